//! One job, from end to end: its sandbox, its steps, the evidence and the clean-up.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use super::capture::Capture;
use super::fork_server::ServerAnswer;
use super::forking::ForkServers;
use super::launch::Launcher;
use super::protocol::{Hello, Job, JobEnd, JobOutcome, Profile, Streams};
use super::sandbox::{self, FolderStamps};
use super::sandbox_image::FolderImage;
use super::steps::{Steps, TestStart};
use super::supervise::{Supervisor, WorkerResources};
use super::traces::{FolderSettings, InheritedSettings, folder_settings};
use crate::base::bounded::read_start;
use crate::base::paths::{AnyPath, resolve};
use crate::base::remove::{empty_folder, remove_tree};
use crate::confine::{Confinement, ObservedTest};
use crate::guards::daemons::Daemons;
use crate::guards::shims::ShimFolder;
use crate::kinds::{OutputReader, RESULTS_FILE, RESULTS_PLACEHOLDER};
use crate::model::variables::NameSet;
use crate::model::{FileIdentity, Refusal, Residue, StartFailure, Verdict};
use crate::policy::environment;
use crate::sys::group_tether::GroupTether;
use crate::sys::process::Descendants;

const LONGEST_RESULTS: u64 = 256 << 20;

/// A worker that is ready for jobs.
pub struct JobRunner {
    resources: WorkerResources,
    launcher: Launcher,
    input: OwnedFd,
    private_tmp: Option<PrivateTmp>,
    confinement: Confinement,
    settings: InheritedSettings,

    /// One for each list of shims that a job has had.
    shim_folders: Vec<ShimFolder>,
    /// The folder of the last sandbox, and the same with symlinks resolved.
    sandboxes: (PathBuf, PathBuf),
    /// A sandbox that its test left as it found it. Renaming one costs far less than making one.
    unused: Option<(AnyPath, FolderStamps)>,
    pub(super) servers: ForkServers,
}

struct PrivateTmp {
    identity: FileIdentity,
    settings: Option<FolderSettings>,

    /// The entries that outlast a test.
    needed: Vec<AnyPath>,
}

impl JobRunner {
    pub fn open(
        socket: &UnixStream,
        hello: &Hello,
        input: Option<OwnedFd>,
        terminal: Option<OwnedFd>,
    ) -> io::Result<Result<Self, Refusal>> {
        let (child_signals, signalled) = UnixStream::pair()?;
        child_signals.set_nonblocking(true)?;
        signal_hook::low_level::pipe::register(libc::SIGCHLD, signalled)?;
        let confinement = &hello.confinement;
        let started = Launcher::start(confinement)?.and_then(|(launcher, start_observer)| {
            Ok((launcher, start_observer.map(|start| start()).transpose()?))
        });
        let (launcher, observer) = match started {
            Ok(started) => started,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let mut descendants = Descendants::adopt_all();
        descendants.leave_notes(hello.note_for_keeper());
        let private_tmp = match confinement.policy.shown_in_tmp(confinement.enforcement.layers) {
            Some(needed) if confinement.enforcement.has_private_tmp(&confinement.policy) => {
                Some(PrivateTmp {
                    identity: tmp_identity()?,
                    settings: folder_settings(Path::new("/tmp")),
                    needed,
                })
            }
            _ => None,
        };
        Ok(Ok(Self {
            resources: WorkerResources {
                socket: socket.try_clone()?,
                child_signals,
                descendants,
                tether: GroupTether::new()?,
                program: AnyPath::default(),
                observer,
                terminal,
            },
            settings: InheritedSettings::read(launcher.thread, confinement),
            launcher,
            input: input.map_or_else(|| File::open("/dev/null").map(Into::into), Ok)?,
            private_tmp,
            confinement: confinement.clone(),
            shim_folders: Vec::new(),
            sandboxes: Default::default(),
            unused: None,
            servers: ForkServers::default(),
        }))
    }

    /// Call it when the next job's HOME must hold other things.
    pub fn discard_unused_sandbox(&mut self) {
        let _ = self.unused.take().map(|(sandbox, _)| remove_tree(&sandbox));
    }

    /// Runs the job in a new process.
    pub(super) fn run_anew(&mut self, profile: &Profile, job: &Job) -> JobOutcome {
        let stamps = match self.make_sandbox(profile, job) {
            Ok(stamps) => stamps,
            Err(cause) => return JobOutcome::without_sandbox(job, &cause),
        };
        let (mut outcome, _) = self.run_in_sandbox(profile, job, TestStart::Anew);
        if outcome.evidence.cleanup.changed_no_file && !job.keep && stamps == self.stamps(job) {
            self.unused = Some((job.sandbox.clone(), stamps));
        } else {
            self.leave_sandbox(job, &mut outcome);
        }
        outcome
    }

    pub(super) fn leave_sandbox(&self, job: &Job, outcome: &mut JobOutcome) {
        outcome.has_marked_worker |=
            self.private_tmp.as_ref().is_some_and(|tmp| tmp.settings != folder_settings(Path::new("/tmp")));
        if let Err(residue) = self.clean_up(job) {
            outcome.residue.get_or_insert(residue);
        }
    }

    /// What the last job left in a private `/tmp`.
    pub(super) fn image_of_tmp(&self) -> io::Result<FolderImage> {
        let Some(PrivateTmp { needed, .. }) = &self.private_tmp else { return Ok(FolderImage::default()) };
        let tmp = Path::new("/tmp");
        FolderImage::take(tmp, &|name| needed.iter().any(|entry| **entry == tmp.join(name)))
    }

    pub(super) fn make_sandbox(&mut self, profile: &Profile, job: &Job) -> io::Result<FolderStamps> {
        self.make_shims(profile)?;
        match self.unused.take() {
            Some((unused, stamps)) if std::fs::rename(&*unused, &job.sandbox).is_ok() => Ok(stamps),
            _ => sandbox::create(&job.sandbox, &profile.home).map(|()| self.stamps(job)),
        }
    }

    /// Only the observer can show that a sandbox may be used again.
    fn stamps(&self, job: &Job) -> FolderStamps {
        let tmp = self.private_tmp.as_ref().map(|_| Path::new("/tmp"));
        self.resources
            .observer
            .as_ref()
            .map(|_| sandbox::folder_stamps(&job.sandbox, tmp))
            .unwrap_or_default()
    }

    fn make_shims(&mut self, Profile { shims, program, .. }: &Profile) -> io::Result<()> {
        let are_needed = self.resources.observer.is_none() && !shims.is_empty();
        if are_needed && self.shim_folders.iter().all(|folder| folder.shims != *shims) {
            self.shim_folders.push(ShimFolder::create(shims, program, &self.confinement.policy)?);
        }
        Ok(())
    }

    /// With the last answer of the fork server, if the job has to do with one.
    pub(super) fn run_in_sandbox(
        &mut self,
        profile: &Profile,
        job: &Job,
        start: TestStart,
    ) -> (JobOutcome, Option<ServerAnswer>) {
        self.resources.program.clone_from(&profile.program);
        let reader = OutputReader::new(&job.format);
        let report = reader.report_place().map(|place| (place.variable, job.sandbox.join(place.name)));
        let filled_in = report.as_ref().map(|(_, path)| with_report_path(job, path));
        let job = filled_in.as_ref().unwrap_or(job);
        let make_results = || File::create_new(job.sandbox.join(RESULTS_FILE));
        let results = match reader.has_results_file().then(make_results).transpose() {
            Ok(results) => results,
            Err(cause) => return (JobOutcome::without_sandbox(job, &cause), None),
        };
        let mut servers = self.servers.processes();
        if let TestStart::Fork(server) = &start {
            servers.extend(&server.processes);
        }
        let forbidden = match &profile.forbid_in_daemons[..] {
            [] => NameSet::default(),
            patterns => NameSet::new(patterns).unwrap_or_default(),
        };
        let daemons = Daemons::forbidding(&forbidden);

        let sandbox = self.resolve(&job.sandbox);
        if let Some(observer) = &self.resources.observer {
            let watching = daemons.is_armed().then(|| daemons.clone());
            observer.begin(ObservedTest {
                sandbox,
                daemon_check: watching.map(|daemons| Box::new(move |pid| daemons.inspect(pid)) as _),
                progress: results.as_ref().and_then(|file| file.try_clone().ok()),
                servers: servers.clone(),
                is_server: matches!(start, TestStart::Server { .. }),
            });
        }
        self.resources.descendants.begin(&job.sandbox);
        self.resources.descendants.spare(servers.clone());

        let capture = Capture::new(reader, job.streams);
        let supervisor = Supervisor::new(&mut self.resources, capture, daemons.clone());
        let mut own =
            environment::sandbox_variables(&job.sandbox, &profile.program, job.invocation.cwd.as_ref());
        own.extend(report.iter().map(|(variable, path)| (variable.into(), path.into())));
        let (launcher, input, outcome) = (&self.launcher, &self.input, JobOutcome::default());
        let shims = self.shim_folders.iter().find(|folder| folder.shims == profile.shims);
        let mut steps = Steps {
            supervisor,
            launcher,
            input,
            profile,
            job,
            start,
            servers,
            shims,
            forbidden,
            own,
            of_labs: Vec::new(),
            outcome,
        };
        steps.outcome.end =
            steps.run_all().unwrap_or_else(|cause| JobEnd::Broken(format!("cannot start a test: {cause}")));
        if matches!(steps.outcome.end, JobEnd::NotStarted(StartFailure::Labs(_)))
            && sandbox::is_full(&job.sandbox)
        {
            steps.outcome.end =
                JobEnd::Broken(format!("no space is left for labs in {}", job.sandbox.display()));
        }
        steps.collect_leaks();

        let Steps { mut supervisor, mut outcome, .. } = steps;
        supervisor.tick();
        outcome.duration = supervisor.elapsed;
        let answer = supervisor.answer.take();
        let (mut reader, excerpt) = supervisor.capture.finish();
        if let Some(file) = results {
            let bytes = read_start(file, LONGEST_RESULTS).unwrap_or_default();
            let results = reader.read_results(&bytes);
            (outcome.cases, outcome.coverage_part) = (results.cases, results.coverage_part);
        }
        match report.map(|(_, path)| open_report(&path)) {
            Some(Ok(mut file)) => reader.read_report(Ok(&mut file)),
            Some(Err(cause)) => reader.read_report(Err(cause)),
            None => {}
        }
        outcome.cases.extend(reader.take_cases());
        if let JobEnd::Exited(exit) = outcome.end {
            outcome.verdict = Some(reader.finish(exit));
        }
        let has_passed = outcome.verdict == Some(Verdict::PASS) && outcome.teardown_failure.is_none();
        if let Some(observer) = &self.resources.observer {
            if (!has_passed || self.confinement.record_inputs) && !observer.traces() {
                self.launcher.make_sentinel_call();
            }
            outcome.evidence = observer.end();
            outcome.violations.splice(..0, std::mem::take(&mut outcome.evidence.findings.violations));
        }
        outcome.violations.splice(..0, shims.into_iter().flat_map(ShimFolder::take_violations));
        outcome.violations.extend(daemons.violations());
        let is_clean = outcome.violations.is_empty()
            && outcome.leaks.is_empty()
            && outcome.evidence.findings.left_in_checkout.is_empty();
        if !has_passed || !is_clean || job.streams == Streams::Listing {
            outcome.output = excerpt.into_text();
        }
        let has_seen_all = self.resources.observer.is_some() && outcome.evidence.reach.blind_spots.is_empty();
        outcome.has_marked_worker = !has_seen_all
            && InheritedSettings::read(self.launcher.thread, &self.confinement) != self.settings;
        (outcome, answer)
    }

    fn resolve(&mut self, sandbox: &Path) -> PathBuf {
        let (folder, name) = (sandbox.parent().unwrap_or(sandbox), sandbox.file_name().unwrap_or_default());
        if self.sandboxes.0 != folder {
            self.sandboxes = (folder.to_owned(), resolve(folder));
        }
        self.sandboxes.1.join(name)
    }

    fn clean_up(&self, job: &Job) -> Result<(), Residue> {
        let not_removed = |cause: io::Error| Residue::Sandbox { cause: cause.to_string() };
        if let Some(PrivateTmp { identity, needed, .. }) = &self.private_tmp {
            // Only the worker's own folder is emptied. A test may have mounted one of the user's there, or uncovered the real one.
            if tmp_identity().map_err(not_removed)? != *identity {
                return Err(Residue::MountOverTmp);
            }
            let is_needed = |name: &OsStr| needed.iter().any(|entry| entry.ends_with(name));
            if job.keep {
                // Copied, since `/tmp` is a mount of its own.
                sandbox::copy_folder(Path::new("/tmp"), &job.sandbox.join("tmp"), &is_needed);
            }
            empty_folder(Path::new("/tmp"), is_needed).map_err(not_removed)?;
        }
        if job.keep { Ok(()) } else { remove_tree(&job.sandbox).map_err(not_removed) }
    }
}

impl Drop for JobRunner {
    fn drop(&mut self) {
        self.discard_unused_sandbox();
    }
}

fn with_report_path(job: &Job, path: &Path) -> Job {
    let mut job = job.clone();
    for word in &mut job.invocation.args {
        if let Some((before, after)) = word.to_str().and_then(|it| it.split_once(RESULTS_PLACEHOLDER)) {
            *word = [before.as_ref(), path.as_os_str(), after.as_ref()].into_iter().collect();
        }
    }
    job
}

/// A link may lead to the results of an earlier run, and a pipe would wait for ever.
fn open_report(path: &Path) -> io::Result<File> {
    if path.symlink_metadata()?.is_file() {
        File::open(path)
    } else {
        Err(io::Error::other("it is no regular file"))
    }
}

fn tmp_identity() -> io::Result<FileIdentity> {
    Ok((&Path::new("/tmp").metadata()?).into())
}
