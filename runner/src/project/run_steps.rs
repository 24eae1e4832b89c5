//! The families' `before` and `after`: shell lines that run once a run, with the caller's rights.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::base::error::{Context, Error, ErrorClass, Result, exit};
use crate::base::host::{Environment, Host};
use crate::base::text::one_line;
use crate::cli::remark;
use crate::config::{Family, Registry};
use crate::engine::Engine;
use crate::model::{BeforeOutput, Endpoints, FamilyId};
use crate::sys::held_line::HeldLine;
use crate::sys::signals;

const VARIABLES_FILE: &str = "TRIPLINE_ENV";
const MOST_VARIABLE_BYTES: u64 = 1 << 20;

/// It must outlive the engines that run the tests, so that no guard takes the work of an `after` for theirs.
pub struct RunSteps<'a> {
    host: &'a Host,
    registry: &'a Registry,
    /// In the order in which they began.
    begun: Vec<&'a Family>,
    /// What each `before` has left running.
    held: Vec<HeldLine>,
    /// What each has handed on, by its line.
    variables: Vec<(&'a str, Environment)>,
}

impl<'a> RunSteps<'a> {
    pub fn new(host: &'a Host, registry: &'a Registry) -> Self {
        Self { host, registry, begun: Vec::new(), held: Vec::new(), variables: Vec::new() }
    }

    /// Runs each `before` of these families that has not run yet, and tells whether there was one.
    pub fn begin(&mut self, engine: &mut Engine, families: &[FamilyId]) -> Result<bool> {
        let known = self.held.len();
        for family in families.iter().map(|id| &self.registry.families[*id]) {
            let has_run = self.begun.iter().any(|other| other.before == family.before);
            self.begun.push(family);
            if let Some(line) = &family.before
                && !has_run
            {
                let output = engine.unguarded(|| Ok((self.before(family, line)?, Vec::new())))?;
                self.registry.record_before_output(line, &output);
            }
        }
        Ok(self.held.len() > known)
    }

    /// Runs each `after`, the last one first, and then ends the servers. Gives the failures.
    pub fn finish(&mut self) -> Vec<Error> {
        let (mut done, mut failures) = (Vec::new(), Vec::new());
        for family in std::mem::take(&mut self.begun).into_iter().rev() {
            if let Some(line) = &family.after
                && !done.contains(&line)
            {
                done.push(line);
                // Its own family's come last, and so outrank the others'.
                self.variables.sort_by_key(|(before, _)| family.before.as_deref() == Some(before));
                let variables = self.variables.iter().flat_map(|(_, variables)| variables.clone()).collect();
                failures.extend(self.run("after", family, line, variables).err());
            }
        }
        self.held.clear();
        failures
    }

    /// Finishes, for a command that has no report. A failure outranks only success.
    pub fn finish_with(mut self, code: u8) -> u8 {
        match self.finish_aloud().first() {
            Some(error) if code == exit::PASSED => error.code(),
            _ => code,
        }
    }

    fn finish_aloud(&mut self) -> Vec<Error> {
        let failures = self.finish();
        failures.iter().for_each(|error| remark(format_args!("error: {error}")));
        failures
    }

    fn before(&mut self, family: &Family, line: &'a str) -> Result<BeforeOutput> {
        signals::check()?;
        let file = tempfile::NamedTempFile::new().context(|| format!("cannot make ${VARIABLES_FILE}"))?;
        let ran = self.run("before", family, line, [(VARIABLES_FILE.into(), file.path().into())].into());
        // Even a line that failed may have named what `after` must clean up.
        let variables = read_variables(file.path());
        self.variables.push((line, variables.iter().flatten().cloned().collect()));
        let servers = ran?;
        let variables = variables
            .map_err(|why| self.failure("before", family, &format!("wrote a ${VARIABLES_FILE} {why}")))?;
        Ok(BeforeOutput { variables, servers })
    }

    fn run(&mut self, key: &str, family: &Family, line: &str, more: Environment) -> Result<Endpoints> {
        remark(format_args!("{:>12} {}", if key == "before" { "Before" } else { "After" }, one_line(line)));
        let env = self.host.env.clone().into_iter().chain(more).collect();
        let held =
            HeldLine::start(line, &self.registry.root, &env).context(|| format!("cannot run `{key}`"))?;
        let (exit, servers) =
            held.wait().map_err(|cause| self.failure(key, family, &format!("did not end: {cause}")))?;
        self.held.push(held);
        if exit.is_success() { Ok(servers) } else { Err(self.failure(key, family, &exit.to_string())) }
    }

    fn failure(&self, key: &str, family: &Family, what: &str) -> Error {
        let at = self.registry.at(family.line);
        Error::new(ErrorClass::Build, format!("{at}: `{key}` of family `{}` {what}", family.name))
    }
}

impl Drop for RunSteps<'_> {
    fn drop(&mut self) {
        self.finish_aloud();
    }
}

/// An error shows no line of the file, which may hold a password.
fn read_variables(file: &Path) -> Result<Vec<(OsString, OsString)>, String> {
    if file.metadata().is_ok_and(|found| found.len() > MOST_VARIABLE_BYTES) {
        return Err("that is larger than 1 MiB".to_owned());
    }
    let text = std::fs::read(file).map_err(|cause| format!("that cannot be read: {cause}"))?;
    let lines = text.split(|byte| *byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    let variable = |(number, line): (usize, &[u8])| {
        let is_name = |name: &[u8]| name.iter().all(|it| it.is_ascii_alphanumeric() || *it == b'_');
        match memchr::memchr(b'=', line) {
            Some(at @ 1..) if is_name(&line[..at]) && !line.contains(&0) => {
                Ok((OsStr::from_bytes(&line[..at]).into(), OsStr::from_bytes(&line[at + 1..]).into()))
            }
            _ => Err(format!("whose line {number} is not NAME=value")),
        }
    };
    (1..).zip(lines).filter(|(_, line)| !line.trim_ascii().is_empty()).map(variable).collect()
}
