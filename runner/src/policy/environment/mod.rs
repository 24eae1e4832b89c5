//! A test's environment. This is the only place that works it out.
//!
//! Variables come from several sources, which [`VariableSource`] ranks. There are two steps, because part of the
//! environment is known only once a job has its sandbox:
//!
//! 1. [`FamilyEnvironment::new`] gathers what all tests of a family share. The runner sends this to its workers.
//! 2. [`FamilyEnvironment::for_job`] adds one job's variables, and gives the [`TestEnvironment`] that the job gets.
//!
//! Gates, shims, the policy, `explain` and `diagnose` need a test's variables before it starts, and use
//! [`FamilyEnvironment::preview`]. That takes the same second step, with placeholders for the job's part.

mod cargo;
mod confidential;
mod from_caller;
mod sandbox;
mod withheld;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::confidential::{ConfidentialValues, dotenvs_beside, named_values, secret_parts};
pub use self::from_caller::homes_on_request;
pub use self::sandbox::{LAB_VARIABLES, sandbox_variables};
pub use self::withheld::withheld_by_default;
use crate::base::host::{self, Environment, Host};
use crate::config::Family;
use crate::model::template;

/// Where a variable's value comes from. If two sources have the same name, the later one in this list wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum VariableSource {
    /// Tripline's value for every test, such as `LANG`.
    Default,
    /// The caller's value, as the name is on the built-in list.
    Kept,
    /// A path of this job, such as `HOME`.
    Sandbox,
    /// The caller's value, as `env.pass` asks for it.
    Passed,
    /// What the family's `before` wrote to `$TRIPLINE_ENV`.
    Before,
    /// What the test's own runner would set, such as Cargo.
    Runner,
    /// The registry's `env.set`.
    Set,
    /// `--env NAME=VALUE`.
    Flag,
    /// The variables by which the test finds its labs and stand-ins.
    Labs,
}

/// The part of the environment that all tests of a family share.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FamilyEnvironment {
    /// For each name, the value of its highest source.
    values: BTreeMap<OsString, (OsString, VariableSource)>,
    /// The [templates](template) of `env.set`, which may name a job's variables.
    templates: BTreeMap<String, String>,
}

/// The variables that differ from job to job.
#[derive(Default)]
pub struct JobVariables<'a> {
    pub sandbox: &'a [(OsString, OsString)],
    /// What the test's own runner would set, such as `CARGO_PKG_NAME`.
    pub runner: &'a [(OsString, OsString)],
    /// What that runner would set for this one attempt, such as `NEXTEST_ATTEMPT`.
    pub attempt: &'a [(OsString, OsString)],
    pub labs: &'a [(OsString, OsString)],
}

/// The whole environment of one job. It borrows most values, since one is made for every process of every test.
#[derive(Debug, Default)]
pub struct TestEnvironment<'a>(BTreeMap<Cow<'a, OsStr>, (Cow<'a, OsStr>, VariableSource)>);

impl FamilyEnvironment {
    pub fn new(host: &Host, family: &Family) -> Self {
        let mut environment = Self::without_family(host);
        // Only a full name withholds one of the built-in variables, since `!*` is not meant for PATH.
        for name in family.env.pass.iter().filter_map(|glob| glob.strip_prefix('!')).map(OsStr::new) {
            if environment.values.get(name).is_some_and(|(_, source)| *source == VariableSource::Kept) {
                environment.values.remove(name);
            }
        }
        environment.add_default_cargo_home(host, family);
        environment.add(VariableSource::Passed, from_caller::passed(host, family));
        if let Some(before) = family.before_output.get() {
            environment.add(VariableSource::Before, before.variables.iter().cloned());
        }
        let from_flags = family.env.from_flags.iter().map(|(name, value)| (name.into(), value.into()));
        environment.add(VariableSource::Flag, from_flags);
        environment.templates = family.env.set.clone();
        // gpg takes the user's agent for its own, unless its folder is spelled otherwise than `$HOME/.gnupg`. The
        // variable also reaches a test that makes another HOME, so it is set only where there is an agent to avoid.
        if has_shared_gpg_sockets() && !environment.values.contains_key(OsStr::new("GNUPGHOME")) {
            environment.templates.entry("GNUPGHOME".to_owned()).or_insert("${HOME}/./.gnupg".to_owned());
        }
        environment
    }

    /// What a family without any `env` key gets. Workers and controls start from this too.
    pub fn without_family(host: &Host) -> Self {
        let mut environment = Self::default();
        environment.add(VariableSource::Default, from_caller::defaults(host));
        environment.add(VariableSource::Kept, from_caller::kept(host));
        environment
    }

    /// Sets a variable as `env.set` would.
    pub fn set(&mut self, name: &str, value: &str) {
        self.templates.insert(name.to_owned(), template::literal(value));
    }

    /// Sources must be added in rising rank.
    fn add(&mut self, source: VariableSource, variables: impl IntoIterator<Item = (OsString, OsString)>) {
        self.values.extend(variables.into_iter().map(|(name, value)| (name, (value, source))));
    }

    /// The value that the caller, a flag or `before` gives the family. A kind of test that extends a search path, as
    /// Cargo does the library path, starts from this.
    pub fn inherited(&self, name: impl AsRef<OsStr>) -> Option<&OsStr> {
        let (value, source) = self.values.get(name.as_ref())?;
        if *source == VariableSource::Default { None } else { Some(value) }
    }

    /// The variables whose values do not depend on the job.
    pub fn plain_values(&self) -> Environment {
        self.values.iter().map(|(name, (value, _))| (name.clone(), value.clone())).collect()
    }

    /// The values of `env.set`, not yet expanded.
    pub fn templates(&self) -> &BTreeMap<String, String> {
        &self.templates
    }

    /// The environment that a job gets. This fails only if a value of `env.set` grows too long.
    pub fn for_job<'a>(&'a self, job: &JobVariables<'a>) -> io::Result<TestEnvironment<'a>> {
        let mut environment = self.without_env_set(job);
        environment.expand(&self.templates, None)?;
        Ok(environment)
    }

    /// The environment that a test in `cwd` will get, as far as that is known before it starts.
    ///
    /// `placeholder` stands for its sandbox, and for any other variable that `env.set` names and only a job may have.
    /// It must be a path that does not exist, so that no value which is made from it leads anywhere.
    pub fn preview(
        &self,
        cwd: &Path,
        placeholder: &Path,
        runner: &[(OsString, OsString)],
    ) -> TestEnvironment<'static> {
        let sandbox = sandbox_variables(placeholder, placeholder, cwd);
        let mut environment =
            self.without_env_set(&JobVariables { sandbox: &sandbox, runner, ..JobVariables::default() });
        // A value that grows too long is reported when a job starts.
        let _ = environment.expand(&self.templates, Some(placeholder.as_os_str()));
        environment.into_owned()
    }

    /// The program that `name` means to a test of the family that runs in `cwd`.
    pub fn which(&self, name: impl AsRef<OsStr>, cwd: &Path) -> Option<PathBuf> {
        self.preview(cwd, Path::new("/dev/null"), &[]).which(name, cwd)
    }

    /// The variables of every source but `env.set`, whose templates may refer to them.
    fn without_env_set<'a>(&'a self, job: &JobVariables<'a>) -> TestEnvironment<'a> {
        let shared = self.values.iter().map(|(name, (value, source))| (name.into(), (value.into(), *source)));
        let mut environment = TestEnvironment(shared.collect());
        for (source, variables) in [
            (VariableSource::Sandbox, job.sandbox),
            (VariableSource::Runner, job.runner),
            (VariableSource::Runner, job.attempt),
            (VariableSource::Labs, job.labs),
        ] {
            for (name, value) in variables {
                environment.offer(name.into(), value.into(), source);
            }
        }
        environment
    }
}

/// Whether gpg keeps the sockets of the user's agent outside the home, where a new HOME does not replace them.
fn has_shared_gpg_sockets() -> bool {
    Path::new(&format!("/run/user/{}/gnupg", rustix::process::getuid().as_raw())).exists()
}

impl<'a> TestEnvironment<'a> {
    pub fn get(&self, name: impl AsRef<OsStr>) -> Option<&OsStr> {
        self.0.get(name.as_ref()).map(|(value, _)| &**value)
    }

    pub fn source_of(&self, name: impl AsRef<OsStr>) -> Option<VariableSource> {
        self.0.get(name.as_ref()).map(|(_, source)| *source)
    }

    /// Each name with its value, in the order of the names.
    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.0.iter().map(|(name, (value, _))| (&**name, &**value))
    }

    pub fn to_map(&self) -> Environment {
        self.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// The program that `name` means on this PATH, to a process in `cwd`.
    pub fn which(&self, name: impl AsRef<OsStr>, cwd: &Path) -> Option<PathBuf> {
        host::which(name.as_ref(), self.get("PATH"), cwd)
    }

    pub fn remove_where(&mut self, is_unwanted: impl Fn(&OsStr) -> bool) {
        self.0.retain(|name, _| !is_unwanted(name));
    }

    pub fn put_first_on_path(&mut self, folder: &Path) {
        if let Some((search_path, _)) = self.0.get_mut(OsStr::new("PATH")) {
            *search_path = [folder.as_os_str(), search_path].join(OsStr::new(":")).into();
        }
    }

    /// Copies each `DYLD_NAME` to `TRIPLINE_DYLD_NAME`. macOS takes those variables away from its own programs, such
    /// as the shell that loads pytest's plugin, and that shell restores them from the copies.
    pub fn copy_loader_variables(&mut self) {
        let mut copies = Vec::new();
        for (name, entry) in &self.0 {
            if name.as_encoded_bytes().starts_with(b"DYLD_") {
                copies.push((OsString::from_iter([OsStr::new("TRIPLINE_"), name]).into(), entry.clone()));
            }
        }
        self.0.extend(copies);
    }

    /// Takes the value, unless a higher source has given the variable one.
    fn offer(&mut self, name: Cow<'a, OsStr>, value: Cow<'a, OsStr>, source: VariableSource) {
        if self.source_of(&name).is_none_or(|known| known <= source) {
            self.0.insert(name, (value, source));
        }
    }

    /// Adds the values of `env.set`. A `${NAME}` that is not set stands for `fallback`, or else for nothing.
    fn expand(
        &mut self,
        templates: &'a BTreeMap<String, String>,
        fallback: Option<&OsStr>,
    ) -> io::Result<()> {
        let value_of = |name: &str| self.get(name).or(fallback).map(OsStr::to_owned);
        let expanded = template::expand(templates, &value_of)
            .map_err(|(name, _)| io::Error::other(format!("the value of {name} grows too long")))?;
        for (name, value) in expanded {
            self.offer(OsStr::new(name).into(), value.into(), VariableSource::Set);
        }
        Ok(())
    }

    fn into_owned(self) -> TestEnvironment<'static> {
        let mut owned = TestEnvironment::default();
        for (name, (value, source)) in self.0 {
            owned.0.insert(name.into_owned().into(), (value.into_owned().into(), source));
        }
        owned
    }
}

#[cfg(test)]
mod tests {
    use super::VariableSource::{Before, Flag, Kept, Labs, Passed, Runner, Sandbox, Set};
    use super::*;
    use crate::config::samples::family;
    use crate::model::BeforeOutput;

    /// The value of PATH where each of these sources gives it its own name.
    fn winner(sources: &[VariableSource]) -> (String, VariableSource) {
        let given = |source: VariableSource| -> Vec<(OsString, OsString)> {
            Vec::from_iter(sources.contains(&source).then(|| ("PATH".into(), format!("{source:?}").into())))
        };
        let host = Host { env: [("PATH".into(), "caller".into())].into(), ..Host::default() };
        let mut family = family("unit");
        family
            .before_output
            .get_or_init(|| BeforeOutput { variables: given(Before), ..BeforeOutput::default() });
        if sources.contains(&Passed) {
            family.env.pass.push("PATH".into());
        }
        if sources.contains(&Set) {
            family.env.set.insert("PATH".into(), "Set".into());
        }
        if sources.contains(&Flag) {
            family.env.from_flags.insert("PATH".into(), "Flag".into());
        }
        let (sandbox, runner, labs) = (given(Sandbox), given(Runner), given(Labs));
        let shared = FamilyEnvironment::new(&host, &family);
        let job = JobVariables { sandbox: &sandbox, runner: &runner, attempt: &[], labs: &labs };
        let environment = shared.for_job(&job).unwrap();
        (environment.get("PATH").unwrap().display().to_string(), environment.source_of("PATH").unwrap())
    }

    #[test]
    fn each_source_outranks_those_before_it() {
        let ranked = [Kept, Sandbox, Passed, Before, Runner, Set, Flag, Labs];
        for (index, source) in ranked.into_iter().enumerate() {
            let value =
                if matches!(source, Kept | Passed) { "caller".to_owned() } else { format!("{source:?}") };
            assert_eq!(winner(&ranked[..=index]), (value, source));
        }
    }

    #[test]
    fn a_preview_agrees_with_the_job_but_for_the_sandbox() {
        let host = Host { env: [("PATH".into(), "/bin".into())].into(), ..Host::default() };
        let mut family = family("unit");
        family.env.set.insert("PATH".into(), "${PWD}/bin:${PATH}".into());
        family.env.set.insert("STATE".into(), "${HOME}/state".into());
        let shared = FamilyEnvironment::new(&host, &family);
        let sandbox = sandbox_variables("/run/1".as_ref(), "/run/tripline".as_ref(), "/app".as_ref());
        let real = shared.for_job(&JobVariables { sandbox: &sandbox, ..JobVariables::default() }).unwrap();
        let preview = shared.preview("/app".as_ref(), "/nowhere".as_ref(), &[]);

        assert_eq!(real.get("PATH").unwrap(), "/app/bin:/bin");
        assert_eq!(preview.get("PATH"), real.get("PATH"));
        assert_eq!(real.get("STATE").unwrap(), "/run/1/h/state");
        assert_eq!(preview.get("STATE").unwrap(), "/nowhere/h/state");
        assert!(real.iter().map(|(name, _)| name).eq(preview.iter().map(|(name, _)| name)));
    }
}
