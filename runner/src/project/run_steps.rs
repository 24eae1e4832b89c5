//! The families' `before` and `after`: shell lines that run once a run, with the caller's rights.
//!
//! Families with the same line share one run of it. A `before` may leave servers running, and may hand variables to
//! the tests and to `after` by writing them to the file `$TRIPLINE_ENV`.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use super::remark;
use crate::base::clock::STAMP_LAG;
use crate::base::error::{Context, Error, ErrorClass, Result, exit};
use crate::base::host::{Environment, Host};
use crate::base::text::one_line;
use crate::config::{Family, Registry};
use crate::engine::{Engine, RunDirectory, wait_for_turn_of_steps};
use crate::model::{BeforeOutput, Endpoints, FamilyId};
use crate::sys::held_line::HeldLine;
use crate::sys::named_lock::NamedLock;
use crate::sys::signals;

const VARIABLES_FILE: &str = "TRIPLINE_ENV";
const MOST_VARIABLE_BYTES: u64 = 1 << 20;

/// The steps that have run so far. Dropping the value runs each `after` that is still due.
///
/// It must outlive the engines that run the tests, so that no guard takes the work of an `after` for a test's.
pub struct BeforeAndAfter<'a> {
    host: &'a Host,
    registry: &'a Registry,
    /// The families whose `after` is due, in the order in which they began.
    begun: Vec<&'a Family>,
    /// What each line has left running. Dropping one ends its processes.
    held: Vec<HeldLine>,
    /// Each `before` line, and the variables that it has handed on.
    variables: Vec<(&'a str, Environment)>,
    /// Present from the first `before` of a family with a `lock` until the last `after`.
    turn: Option<Vec<NamedLock>>,
}

#[derive(Clone, Copy)]
enum RunStep {
    Before,
    After,
}

impl RunStep {
    /// The step's key in the registry.
    fn key(self) -> &'static str {
        match self {
            Self::Before => "before",
            Self::After => "after",
        }
    }

    /// The word that starts the step's line on the terminal.
    fn label(self) -> &'static str {
        match self {
            Self::Before => "Before",
            Self::After => "After",
        }
    }
}

impl<'a> BeforeAndAfter<'a> {
    pub fn new(host: &'a Host, registry: &'a Registry) -> Self {
        Self { host, registry, begun: Vec::new(), held: Vec::new(), variables: Vec::new(), turn: None }
    }

    /// Runs each `before` of these families that has not run yet. Returns whether there was one.
    pub(super) fn begin(&mut self, engine: &mut Engine, families: &[FamilyId]) -> Result<bool> {
        let mut ran_one = false;
        for &id in families {
            let family = &self.registry.families[id];
            if family.has_steps() && !family.locks.is_empty() && self.turn.is_none() {
                let say = |notice: &str| remark(format_args!("{:>12} {notice}", "Note"));
                let wait = || Ok((wait_for_turn_of_steps(self.host, self.registry, say)?, Vec::new()));
                self.turn = Some(engine.unguarded(wait)?);
            }
            let has_run = self.begun.iter().any(|other| other.before == family.before);
            self.begun.push(family);
            if let Some(line) = &family.before
                && !has_run
            {
                let output = engine.unguarded(|| Ok((self.run_before(family, line)?, Vec::new())))?;
                self.registry.record_before_output(line, &output);
                ran_one = true;
            }
        }
        Ok(ran_one)
    }

    /// Runs each `after`, the last one first, and then ends the servers. Returns the failures.
    pub fn finish(&mut self) -> Vec<Error> {
        let mut lines_run = Vec::new();
        let mut failures = Vec::new();
        while let Some(family) = self.begun.pop() {
            let Some(line) = &family.after else { continue };
            if lines_run.contains(&line) {
                continue;
            }
            lines_run.push(line);
            let variables = self.variables_for_after(family);
            if let Err(error) = self.run_line(RunStep::After, family, line, variables) {
                failures.push(error);
            }
        }
        self.held.clear();
        self.turn = None;
        failures
    }

    /// Finishes for a command that has no report, and returns its exit code. A failed `after` outranks only success.
    pub fn finish_with(mut self, code: u8) -> u8 {
        match self.finish_and_print_failures().first() {
            Some(error) if code == exit::PASSED => error.code(),
            _ => code,
        }
    }

    fn finish_and_print_failures(&mut self) -> Vec<Error> {
        let failures = self.finish();
        for error in &failures {
            remark(format_args!("error: {error}"));
        }
        failures
    }

    /// An `after` gets the variables of every `before`.
    fn variables_for_after(&mut self, family: &Family) -> Environment {
        // The variables of the family's own `before` go last, and so outrank the others.
        self.variables.sort_by_key(|(line, _)| family.before.as_deref() == Some(line));
        let mut all = Environment::new();
        for (_, variables) in &self.variables {
            all.extend(variables.clone());
        }
        all
    }

    fn run_before(&mut self, family: &Family, line: &'a str) -> Result<BeforeOutput> {
        signals::check()?;
        // The file may get passwords. If this run is killed, the next one sweeps such a folder away.
        let folder = RunDirectory::create(self.host)?;
        let file = folder.path().join("env");
        File::create_new(&file).context(|| format!("cannot make ${VARIABLES_FILE}"))?;
        let naming_the_file = Environment::from([(VARIABLES_FILE.into(), file.clone().into())]);

        let began = SystemTime::now();
        // After this pause, no file that the line writes can have a stamp from before `began`.
        std::thread::sleep(STAMP_LAG);
        let ended = self.run_line(RunStep::Before, family, line, naming_the_file);
        let time = Some(began..SystemTime::now());

        // Even a line that failed may have named what `after` must clean up.
        let variables = read_variables(&file);
        self.variables.push((line, Environment::from_iter(variables.clone().unwrap_or_default())));
        let servers = ended?;
        match variables {
            Ok(variables) => Ok(BeforeOutput { variables, servers, time }),
            Err(why) => {
                Err(self.failure(RunStep::Before, family, &format!("wrote a ${VARIABLES_FILE} {why}")))
            }
        }
    }

    /// Runs a line with the caller's variables and `added`. Returns where the servers that it left are listening.
    fn run_line(
        &mut self,
        step: RunStep,
        family: &Family,
        line: &str,
        added: Environment,
    ) -> Result<Endpoints> {
        remark(format_args!("{:>12} {}", step.label(), one_line(line)));
        let mut env = self.host.env.clone();
        env.extend(added);
        // The line may start a script that has the lines of `enter --install`.
        env.insert("TRIPLINE_UNGUARDED".into(), "1".into());
        let held = HeldLine::start(line, &self.registry.root, &env)
            .context(|| format!("cannot run `{}`", step.key()))?;
        let (exit, servers) =
            held.wait().map_err(|cause| self.failure(step, family, &format!("did not end: {cause}")))?;
        self.held.push(held);
        if exit.is_success() { Ok(servers) } else { Err(self.failure(step, family, &exit.to_string())) }
    }

    fn failure(&self, step: RunStep, family: &Family, what: &str) -> Error {
        let at = self.registry.at(family.line);
        Error::new(ErrorClass::Build, format!("{at}: `{}` of family `{}` {what}", step.key(), family.name))
    }
}

impl Drop for BeforeAndAfter<'_> {
    fn drop(&mut self) {
        self.finish_and_print_failures();
    }
}

/// Reads lines of `NAME=value`. An error shows no line of the file, which may hold a password.
fn read_variables(file: &Path) -> Result<Vec<(OsString, OsString)>, String> {
    if file.metadata().is_ok_and(|metadata| metadata.len() > MOST_VARIABLE_BYTES) {
        return Err("that is larger than 1 MiB".to_owned());
    }
    let text = std::fs::read(file).map_err(|cause| format!("that cannot be read: {cause}"))?;
    let mut variables = Vec::new();
    for (index, line) in text.split(|byte| *byte == b'\n').enumerate() {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if line.trim_ascii().is_empty() {
            continue;
        }
        match parse_variable(line) {
            Some(variable) => variables.push(variable),
            None => return Err(format!("whose line {} is not NAME=value", index + 1)),
        }
    }
    Ok(variables)
}

fn parse_variable(line: &[u8]) -> Option<(OsString, OsString)> {
    let equals = memchr::memchr(b'=', line)?;
    let name = &line[..equals];
    let value = &line[equals + 1..];
    let is_name = !name.is_empty() && name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    if !is_name || value.contains(&0) {
        return None;
    }
    Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(value).into()))
}
