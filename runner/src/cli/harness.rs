//! The libtest harness: each script of the registry is a trial, which one `tripline test` runs.
//!
//! `cargo test` runs all trials on threads of one process, and nextest starts a process for each. Neither knows of a
//! family's `parallel` and `jobs`, so the trials keep to those by locking files.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use libtest_mimic::{Arguments, Completion, Failed, Trial};

use super::print_error;
use crate::base::digest::Digest;
use crate::base::error::{Context, Error, ErrorClass, Result, exit};
use crate::base::host::Host;
use crate::base::text::one_line;
use crate::config::Registry;
use crate::engine::RunDirectory;
use crate::kinds;
use crate::model::{FamilyId, Status, TestCase};
use crate::project::{Project, TetheredRun, remark};
use crate::report::{self, TestResult};
use crate::sys::signals;

pub fn main() -> ExitCode {
    if is_started_as_tripline() {
        return super::main();
    }
    match run(&Arguments::from_args()) {
        Ok(code) => code,
        Err(error) => ExitCode::from(print_error(error)),
    }
}

/// Workers, trials and a test's `$TRIPLINE` are all this program, started under the name `tripline`.
fn is_started_as_tripline() -> bool {
    let mut words = std::env::args_os();
    let has_the_name = words.next().is_some_and(|name| Path::new(&name).ends_with("tripline"));
    // `sandbox-exec` hands on no name, so a worker under it is known by its command.
    has_the_name || words.next().is_some_and(|command| command == "__worker")
}

struct Harness {
    host: Host,
    registry: Registry,
    /// nextest starts this program once for each trial, and reads only its exit code.
    is_nextest_trial: bool,
    shows_output: bool,
}

fn run(arguments: &Arguments) -> Result<ExitCode> {
    signals::listen()?;
    let host = Host::read()?;
    let registry = Registry::load(&host, None, &kinds::syntaxes())?;
    let cases = kinds::scripts(&registry)?;
    if cases.is_empty() {
        return Err(Error::new(
            ErrorClass::NoTests,
            format!("{} registers no script", registry.path.display()),
        ));
    }
    let is_nextest_trial = host.var("NEXTEST").is_some() && arguments.exact && !arguments.list;
    // nextest always passes --nocapture.
    let shows_output = arguments.nocapture && !is_nextest_trial;
    let harness = Arc::new(Harness { host, registry, is_nextest_trial, shows_output });
    // In a run, the trial finds its own gate unmet, and can say why.
    let gated_out = if arguments.list || arguments.ignored { harness.gated_out(&cases)? } else { Vec::new() };

    let mut trials = Vec::new();
    for case in cases {
        let is_gated_out = gated_out.contains(&case.family);
        let harness = Arc::clone(&harness);
        let trial = Trial::ignorable_test(case.id.to_string(), move || harness.run_trial(&case));
        trials.push(trial.with_ignored_flag(is_gated_out));
    }
    let conclusion = libtest_mimic::run(arguments, trials);
    if let Some(signal) = signals::interruption() {
        return Ok(exit::on_signal(signal).into());
    }
    if is_nextest_trial && conclusion.num_passed + conclusion.num_failed == 0 {
        return Err(Error::new(
            ErrorClass::NoTests,
            "the script that nextest listed is no longer registered",
        ));
    }
    Ok(conclusion.exit_code())
}

impl Harness {
    /// The families of these tests that have an unmet gate.
    fn gated_out(&self, cases: &[TestCase]) -> Result<Vec<FamilyId>> {
        let mut families: Vec<FamilyId> = cases.iter().map(|case| case.family).collect();
        families.dedup();
        Project::consult(&self.host, &self.registry, |project| {
            project.check_gates(&families)?;
            Ok(project.unmet.keys().copied().collect())
        })
    }

    fn run_trial(&self, case: &TestCase) -> Result<Completion, Failed> {
        signals::check()?;
        let locks = self.lock_folder();
        let _turn = self.wait_for_turn(case.family).context(|| format!("cannot lock {}", locks.display()))?;
        let scratch = RunDirectory::create(&self.host)?;
        let path = scratch.path().join("report.json");
        let ended = self.command(case, &path)?.run().context(|| "cannot start tripline")?;
        // A run of one test exits so if that test skipped.
        let has_skipped = ended.status.code() == Some(exit::NO_TESTS.into()) && path.exists();
        if !ended.status.success() && !has_skipped {
            let stderr = String::from_utf8_lossy(&ended.stderr);
            return Err(format!("{stderr}tripline ended with {}", ended.status).into());
        }
        let report = report::read(&path)?;
        let test = report.tests.iter().find(|test| test.id == *case.id).ok_or("the test did not run")?;
        self.completion(test)
    }

    /// What to tell libtest of a test whose run succeeded.
    fn completion(&self, test: &TestResult) -> Result<Completion, Failed> {
        let reason = one_line(test.reason.as_deref().unwrap_or("no reason given"));
        match test.status {
            Status::Pass => {
                for part in &test.partial_skips {
                    remark(format_args!("note: a part was skipped: {}", one_line(part)));
                }
                Ok(Completion::Completed)
            }
            // nextest runs a gated trial only when told to.
            Status::Skip if self.is_nextest_trial && test.placement.is_none() => Err(reason.into()),
            Status::Skip if self.is_nextest_trial => {
                remark(format_args!("skipped, though nextest can only show a pass: {reason}"));
                Ok(Completion::Completed)
            }
            Status::Skip => Ok(Completion::ignored_with(reason)),
            _ if test.is_quarantined_failure() && self.is_nextest_trial => {
                remark(format_args!("failed in quarantine, though nextest can only show a pass: {reason}"));
                Ok(Completion::Completed)
            }
            _ if test.is_quarantined_failure() => {
                Ok(Completion::ignored_with(format!("failed in quarantine: {reason}")))
            }
            _ => Err(reason.into()),
        }
    }

    fn command(&self, case: &TestCase, report: &Path) -> Result<duct::Expression> {
        let family = format!("--family={}", self.registry.families[case.family].name);
        let mut flags = vec![family.into(), "--json".into(), report.into()];
        if self.shows_output {
            flags.push("--no-capture".into());
        }
        flags.extend(["--".into(), case.id.to_string().into()]);
        let command = TetheredRun::new(flags).command(&self.host.exe)?.dir(&self.registry.root);
        // One summary for each trial would bury the step's own.
        let command = command.env_remove("GITHUB_STEP_SUMMARY");
        Ok(if self.shows_output { command } else { command.stdout_null().stderr_capture() })
    }

    /// The folder lies in the target directory, so that every process of a run finds it and no guard minds it.
    fn lock_folder(&self) -> PathBuf {
        let project = Digest::default().text(&self.registry.path.to_string_lossy()).finish();
        self.host.exe.with_file_name("tripline-locks").join(project)
    }

    /// Returns the locks to hold while a test of this family runs: `parallel` and `jobs`, across processes.
    fn wait_for_turn(&self, id: FamilyId) -> io::Result<(File, Option<File>)> {
        let family = &self.registry.families[id];
        let locks = self.lock_folder();
        fs::create_dir_all(&locks)?;
        let slot = match family.jobs {
            Some(jobs) => Some(wait_for_slot(&locks, id, jobs)?),
            None => None,
        };
        let all = File::create(locks.join("all"))?;
        if family.parallel {
            all.lock_shared()?;
        } else {
            all.lock()?;
        }
        Ok((all, slot))
    }
}

/// Locks one of the family's `slots` files, as soon as one is free.
fn wait_for_slot(locks: &Path, family: FamilyId, slots: usize) -> io::Result<File> {
    loop {
        for slot in 0..slots {
            let file = File::create(locks.join(format!("{family}-{slot}")))?;
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(cause)) => return Err(cause),
            }
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}
