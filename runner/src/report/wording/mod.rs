//! Puts a run's typed outcome into words. Nothing reads these words back.
//!
//! `run` builds the report. The other files each word one group of values: `violations`, `reasons`, `notes` and so on.
//! `needs` works out the `allow` entries for a blocked change of a file.
//!
//! No message may show a confidential value. So whatever comes from a test must pass through [`Wording::hide`],
//! [`Wording::path`] or [`Wording::command`], or if the test printed it, through [`Wording::hide_in_output`]. It does
//! so before it is shortened or reshaped, after which a value could no longer be recognised.

mod caching;
mod details;
mod grants;
mod hints;
mod needs;
mod notes;
mod protection;
mod reasons;
mod redaction;
mod run;
mod stand_in;
mod violations;

use std::cell::RefCell;
use std::ffi::OsStr;
use std::path::Path;
use std::rc::Rc;

pub use self::grants::reachable;
pub use self::protection::{layer_absence, refusal, session_changes};
use self::redaction::{Redacted, Redactors};
use crate::base::host::Host;
use crate::base::paths::lies_in;
use crate::base::text::{shell_word, shortened};
use crate::config::Registry;
use crate::kinds::runner_with_plugin;
use crate::model::{CommandLine, Resource, SessionComparison, SessionEvent};
use crate::policy::environment::{ConfidentialValues, dotenvs_beside, named_values, secret_parts};

/// How many of a test's leaked processes or left files are named.
const MOST_NAMED: usize = 5;
const LONGEST_COMMAND: usize = 72;
const LONGEST_ID: usize = 120;

/// Knows what the words depend on: where the project and the home are, and which values to hide.
pub struct Wording<'a> {
    host: &'a Host,
    registry: &'a Registry,
    /// These are read at once, since a test may print one and then overwrite it.
    dotenvs: Vec<String>,
    /// They are made on first use, since most runs have nothing to say that needs them. The number says how many
    /// families' `before` had run by then.
    redactors: RefCell<Option<(usize, Rc<Redactors>)>>,
}

impl<'a> Wording<'a> {
    pub fn new(host: &'a Host, registry: &'a Registry) -> Self {
        Self { host, registry, dotenvs: dotenvs_beside(&registry.root), redactors: RefCell::default() }
    }

    /// A path as the registry would spell it: from the registry's folder, from `~`, or whole.
    pub fn path(&self, path: &Path) -> String {
        let redactors = self.redactors();
        // A test may make a name up from any value, but the name of a file that is there is the file's own.
        let redactor =
            if path.symlink_metadata().is_ok() { &redactors.for_names } else { &redactors.for_findings };
        let Some((folder, prefix)) = self.starting_folder(path) else {
            return redactor.hide(&path.to_string_lossy());
        };
        let rest = path.strip_prefix(folder).unwrap_or(path).to_string_lossy();
        match redactor.hide_end(&path.to_string_lossy(), &rest) {
            Redacted::End(rest) if rest.is_empty() && prefix.is_empty() => ".".to_owned(),
            Redacted::End(rest) => format!("{prefix}{rest}"),
            Redacted::Whole(whole) => whole,
        }
    }

    /// The project's folder or the home, whichever holds the path more closely, and what is written in its place.
    /// Neither counts if it is `/`.
    fn starting_folder(&self, path: &Path) -> Option<(&Path, &'static str)> {
        let holds_path = |folder: &Path| folder.parent().is_some() && lies_in(path, folder);
        let root = &self.registry.root;
        let home = self.host.home().filter(|home| holds_path(home));
        let is_home_closer = home.is_some_and(|home| lies_in(home, root));
        if holds_path(root) && !is_home_closer {
            return Some((root, ""));
        }
        Some((home?, "~/"))
    }

    pub fn resource(&self, resource: &Resource) -> String {
        match resource {
            Resource::Path(path) => self.path(path),
            Resource::AbstractSocket(name) => self.hide(name),
            Resource::Port(port) => format!("port {port}"),
        }
    }

    /// The text with `$NAME` in place of each confidential value.
    fn hide(&self, text: impl AsRef<OsStr>) -> String {
        self.redactors().for_findings.hide(&text.as_ref().to_string_lossy())
    }

    /// Like [`Self::hide`], for a host or a port, which a `.env` file is likely to name and the registry may need to.
    fn hide_in_name(&self, name: &str) -> String {
        self.redactors().for_names.hide(name)
    }

    /// Like [`Self::hide`], but only for the values that look like secrets.
    pub fn hide_in_output(&self, output: &str) -> String {
        self.redactors().for_output.hide(output)
    }

    /// The comparison with values hidden in the errors of its probes, which may have printed one.
    fn without_values(&self, comparison: &SessionComparison) -> SessionComparison {
        let mut shown = comparison.clone();
        for session in &mut shown.sessions {
            if let SessionEvent::Unreadable(cause) = &mut session.event {
                *cause = self.hide(&cause);
            }
        }
        shown
    }

    fn redactors(&self) -> Rc<Redactors> {
        let befores_run = self.registry.before_times().len();
        let mut known = self.redactors.borrow_mut();
        known.take_if(|(befores_known, _)| *befores_known != befores_run);
        let make = || {
            (
                befores_run,
                Rc::new(Redactors::new(&ConfidentialValues::gather(self.host, self.registry, &self.dotenvs))),
            )
        };
        Rc::clone(&known.get_or_insert_with(make).1)
    }

    /// The words that the user typed, quoted for a shell and without any secret.
    pub fn typed_command(&self, words: &[String]) -> String {
        let mut shown = Vec::new();
        let mut is_for_runner = false;
        for (index, word) in words.iter().enumerate() {
            let flag = if index == 0 { "" } else { &words[index - 1] };
            let mut hidden = word.clone();
            // Of tripline's own flags, only `--env` takes secrets.
            if is_for_runner || flag == "--env" || word.starts_with("--env=") {
                for (name, value) in named_values(flag, word) {
                    for secret in secret_parts(&name, &value) {
                        if !secret.is_empty() {
                            hidden = hidden.replace(&secret, "...");
                        }
                    }
                }
            }
            is_for_runner |= word == "--";
            shown.push(shell_word(&self.hide_in_id(&self.hide_in_output(&hidden))).into_owned());
        }
        shown.join(" ")
    }

    /// Like [`Self::command`]. A runner that tripline has started is named with the test, as the user would type it.
    fn command_of_test(&self, process: &CommandLine, test: &str) -> String {
        match runner_with_plugin(&process.words) {
            Some(runner) if !test.is_empty() => {
                format!("`{runner} {}`", shortened(&self.redactors().for_names.hide(test), LONGEST_ID))
            }
            _ => self.command(process),
        }
    }

    /// A command in backticks, with the program's bare name, on one short line.
    fn command(&self, CommandLine { name, words }: &CommandLine) -> String {
        if let Some(runner) = runner_with_plugin(words) {
            return format!("`{runner}`");
        }
        let Some((program, arguments)) = words.split_first() else { return format!("`{}`", self.hide(name)) };
        let bare_name = Path::new(program).file_name().unwrap_or(program).to_string_lossy();
        let (Redacted::End(program) | Redacted::Whole(program)) =
            self.redactors().for_names.hide_end(&program.to_string_lossy(), &bare_name);
        let arguments: Vec<String> =
            arguments.iter().map(|word| without_assigned_value(&word.to_string_lossy())).collect();
        // The arguments are joined before values are hidden, as a shell may have split a value into several words.
        let line = format!("{program} {}", self.hide(arguments.join(" ")));
        let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
        match line.char_indices().nth(LONGEST_COMMAND) {
            Some((cut, _)) => format!("`{}…`", &line[..cut]),
            None => format!("`{line}`"),
        }
    }
}

/// Drops the value of `NAME=value`, as `env` takes it. The test may have worked it out from a value of the caller.
fn without_assigned_value(word: &str) -> String {
    let is_variable = |name: &str| name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
    match word.split_once('=') {
        Some((name, _)) if is_variable(name) => format!("{name}=…"),
        _ => word.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::samples;

    /// The project is `/no/home/app`, and its family passes `VALUE`.
    fn worded(value: &str, word: impl Fn(&Wording) -> String) -> String {
        let mut registry =
            samples::parse("version = 2\nfamily.unit = { tests = '*.sh', env.pass = ['VALUE'] }").unwrap();
        registry.root = "/no/home/app".into();
        let env = [("VALUE".into(), value.into())].into();
        word(&Wording::new(&Host { env, homes: vec!["/no/home".into()], ..Host::default() }, &registry))
    }

    #[test]
    fn a_path_is_short_unless_that_would_show_part_of_a_value() {
        for (value, path, shown) in [
            ("1", "/no/home/app/src/a.rs", "src/a.rs"),
            ("1", "/no/home/app", "."),
            ("1", "/no/home/.ssh/config", "~/.ssh/config"),
            ("1", "/no/homely", "/no/homely"),
            ("/no/home/app", "/no/home/app/a", "a"),
            ("/no/home/private", "/no/home/private/a", "$VALUE/a"),
            ("s3cret", "/no/home/out-s3cret.log", "~/out-$VALUE.log"),
        ] {
            assert_eq!(worded(value, |wording| wording.path(path.as_ref())), shown);
        }
    }

    #[test]
    fn a_command_shows_no_value_however_it_was_cut() {
        let long = "x".repeat(64);
        for (value, words, shown) in [
            (
                "hunter2",
                &["/bin/env", "FM_X=own", "curl", "Key:\nhunter2"][..],
                "`env FM_X=… curl Key: $VALUE`",
            ),
            ("Bearer s3cret", &["curl", "-H", "Bearer", "s3cret"], "`curl -H $VALUE`"),
            ("a  b\tc", &["echo", "a", "b", "c"], "`echo $VALUE`"),
            ("/opt/private", &["/opt/private", "run"], "`$VALUE run`"),
            ("s3cret-s3cret", &["a", &long, "s3cret-s3cret"], &format!("`a {long} $VALU…`")),
        ] {
            let line = CommandLine { name: String::new(), words: words.iter().map(Into::into).collect() };
            assert_eq!(worded(value, |wording| wording.command(&line)), shown);
        }
    }
}
