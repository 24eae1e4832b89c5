//! Words for why `--cached` runs a test, or leaves it out.

use super::Wording;
use crate::engine::CacheForecast;
use crate::model::{CacheMiss, KeyPart, Lookup, Uncacheable};

impl Wording<'_> {
    /// The lines in which `explain` says whether `--cached` would leave a test out.
    pub fn forecast(&self, CacheForecast { record, obstacle }: &CacheForecast) -> Vec<String> {
        let obstacle = obstacle.as_ref().map(|why| self.uncacheable(why));
        match record {
            Some(Ok(passed_at)) => {
                let time = humantime::format_rfc3339_seconds(*passed_at);
                vec![format!("yes: it passed with the same inputs at {time}")]
            }
            Some(Err(miss)) => {
                let mut lines = vec![format!("no: {}", self.miss(miss))];
                if let Some(why) = obstacle {
                    lines.push(format!("its last run left no record: {why}"));
                }
                lines
            }
            None => vec![format!("never: {}", obstacle.as_deref().unwrap_or("it has no command"))],
        }
    }

    fn miss(&self, miss: &CacheMiss) -> String {
        let what = match miss {
            CacheMiss::NoRecord => return "there is no record of a pass under --cached".to_owned(),
            CacheMiss::Input(path, Lookup::List) => format!("the list of files in {}", self.path(path)),
            CacheMiss::Input(path, _) => self.path(path),
            CacheMiss::Key(KeyPart::Variable(name)) => format!("the variable {}", name.display()),
            CacheMiss::Key(KeyPart::Release) => "the build of tripline".to_owned(),
            CacheMiss::Key(KeyPart::System) => "the kernel, the user or the umask".to_owned(),
            CacheMiss::Key(KeyPart::Policy) => "what its family may and must do".to_owned(),
            CacheMiss::Key(KeyPart::Timeout) => "its timeout".to_owned(),
            CacheMiss::Key(KeyPart::Layers) => "the set of layers".to_owned(),
            CacheMiss::Key(KeyPart::Steps) => "`setup`, `teardown`, `before` or `after`".to_owned(),
            CacheMiss::Key(KeyPart::Home) => "what its HOME starts with".to_owned(),
            CacheMiss::Key(KeyPart::Command) => "its command, with any parameters,".to_owned(),
            CacheMiss::Key(KeyPart::Loaded) => {
                "the choice of files and tests that share its process".to_owned()
            }
            CacheMiss::Key(KeyPart::Spelling) => {
                "the set of unusual characters in the checkout's path".to_owned()
            }
        };
        format!("{what} differs from when it passed")
    }

    /// Says why a test's run left no record.
    pub(super) fn uncacheable(&self, why: &Uncacheable) -> String {
        match why {
            Uncacheable::OptedOut => "its family has `cache = false`".to_owned(),
            Uncacheable::NoObserver => "only the observer can see what a test reads".to_owned(),
            Uncacheable::NotPassed => "it did not pass".to_owned(),
            Uncacheable::NotPlain => "it was flaky, skipped a part or has a note".to_owned(),
            Uncacheable::NotObserved => "it was not fully observed".to_owned(),
            Uncacheable::Interrupted => {
                "a signal interrupted one of its calls, and it could not be recorded under ptrace".to_owned()
            }
            Uncacheable::ReachedServer => "it reached a server that is not its own".to_owned(),
            Uncacheable::OpenToClients => "an outside client may have reached its server".to_owned(),
            Uncacheable::TriedPort => "it tried a port at which it had no server".to_owned(),
            Uncacheable::Coverage => "it measures coverage, which the report needs anew".to_owned(),
            Uncacheable::AfterUnrecordedTest => {
                "it may depend on an earlier test that could not be recorded".to_owned()
            }
            Uncacheable::TooManyInputs => "it looked at too many paths".to_owned(),
            Uncacheable::Wrote(path) => format!("it changed {}, outside its sandbox", self.path(path)),
            Uncacheable::ChangedMeanwhile(path) => {
                format!("{} changed around the time that it ran", self.path(path))
            }
            Uncacheable::NoFile(path) => format!("it opened {}, a pipe or a device", self.path(path)),
        }
    }
}
