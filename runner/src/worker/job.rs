//! One job from end to end: its sandbox, its steps, the evidence and the clean-up.
//!
//! [`JobRunner`] owns all that lasts from job to job in a worker. A job enters at `JobRunner::run` in `forking.rs`,
//! which in most cases calls [`JobRunner::run_in_new_process`]. Start reading there:
//!
//! 1. [`JobRunner::make_sandbox`] makes the job's folders, or renames those that the last job left untouched.
//! 2. [`JobRunner::run_in_sandbox`] tells the observer of the job, and has `steps.rs` run its processes. It then reads
//!    the verdict from the output, and gathers what the guards saw.
//! 3. [`JobRunner::leave_sandbox`] removes the sandbox, and empties a private `/tmp`.
//!
//! A job that goes wrong still has a [`JobOutcome`], so none of this ends the worker.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use super::artifacts;
use super::capture::{Capture, OutputPipe};
use super::channel::ProcessMessage;
use super::clean_state::ComparedFolders;
use super::forking::ForkServers;
use super::git_settings::GitSettings;
use super::inherited_settings::{FolderSettings, InheritedSettings, folder_settings};
use super::launch::Launcher;
use super::progress::ProgressWatch;
use super::protocol::{Hello, Job, JobOutcome, Profile, Streams};
use super::result_files::{read_verdict, with_report_path};
use super::sandbox::{self, FolderStamps};
use super::sandbox_image::FolderImage;
use super::steps::{Steps, TestStart};
use super::supervise::{Supervisor, WorkerResources};
use super::test_process::TestProcess;
use crate::base::paths::{AnyPath, resolve};
use crate::base::remove::{empty_folder, remove_tree};
use crate::confine::{Confinement, Evidence, ObservedTest};
use crate::guards::daemons::Daemons;
use crate::guards::shims::ShimFolder;
use crate::kinds::{OutputReader, RESULTS_FILE};
use crate::model::variables::NameSet;
use crate::model::{FileIdentity, GitWrite, Refusal, Residue};
use crate::policy::environment;
use crate::sys::group_tether::GroupTether;
use crate::sys::process::Descendants;

/// A worker that is ready for jobs.
pub struct JobRunner {
    resources: WorkerResources,
    launcher: Launcher,
    /// The standard input of each test.
    input: OwnedFd,
    private_tmp: Option<PrivateTmp>,
    confinement: Confinement,
    /// What tests inherit from the worker, as it was before the first job.
    settings: InheritedSettings,
    /// One for each list of shims that a job has had.
    shim_folders: Vec<ShimFolder>,
    git: GitSettings,
    /// The folder that held the last sandbox.
    sandbox_parent: PathBuf,
    /// That folder with symlinks resolved, which saves resolving them for each job.
    resolved_sandbox_parent: PathBuf,
    /// A sandbox that its test left as it found it. Renaming one costs far less than making one.
    unused: Option<(AnyPath, FolderStamps)>,
    pub(super) servers: ForkServers,
    /// The process that has gone on after the last job.
    pub(super) process: Option<TestProcess>,
    carried_over: CarriedOver,
}

/// What a job whose process goes on leaves to the next.
#[derive(Default)]
struct CarriedOver {
    pipes: Vec<OutputPipe>,
    results_file: Option<File>,
    daemons: Option<Daemons>,
}

/// The folder that the namespaces have mounted over `/tmp`, as it was before the first job.
struct PrivateTmp {
    identity: FileIdentity,
    settings: Option<FolderSettings>,
    /// The entries that outlast a test.
    needed: Vec<AnyPath>,
}

impl PrivateTmp {
    /// Returns `None` for a worker that sees the real `/tmp`.
    fn find(confinement: &Confinement) -> io::Result<Option<Self>> {
        let Confinement { enforcement, policy, .. } = confinement;
        let Some(needed) = policy.shown_in_tmp(enforcement.layers) else { return Ok(None) };
        if !enforcement.has_private_tmp(policy) {
            return Ok(None);
        }
        Ok(Some(Self { identity: tmp_identity()?, settings: folder_settings(Path::new("/tmp")), needed }))
    }
}

impl JobRunner {
    /// Starts the launcher thread and the observer. The inner error is a layer that the host has refused.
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
        let (launcher, start_observer) = match Launcher::start(confinement)? {
            Ok(started) => started,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let observer = match start_observer.map(|start| start()).transpose() {
            Ok(observer) => observer,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let mut descendants = Descendants::adopt_all();
        descendants.save_markers_in(hello.note_for_keeper());
        let private_tmp = PrivateTmp::find(confinement)?;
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
            input: match input {
                Some(input) => input,
                None => File::open("/dev/null")?.into(),
            },
            private_tmp,
            confinement: confinement.clone(),
            shim_folders: Vec::new(),
            git: GitSettings::new(confinement),
            sandbox_parent: PathBuf::new(),
            resolved_sandbox_parent: PathBuf::new(),
            unused: None,
            servers: ForkServers::default(),
            process: None,
            carried_over: CarriedOver::default(),
        }))
    }

    /// Call this when the next job's HOME must hold other things.
    pub fn discard_unused_sandbox(&mut self) {
        if let Some((sandbox, _)) = self.unused.take() {
            let _ = remove_tree(&sandbox);
        }
    }

    pub(super) fn run_in_new_process(&mut self, profile: &Profile, job: &Job) -> JobOutcome {
        let stamps = match self.make_sandbox(profile, job) {
            Ok(stamps) => stamps,
            Err(cause) => return JobOutcome::without_sandbox(job, &cause),
        };
        let (mut outcome, _) = self.run_in_sandbox(profile, job, TestStart::NewProcess);
        if job.keeps_artifacts {
            artifacts::set_aside(job, &job.sandbox, &mut outcome);
        }
        if outcome.evidence.cleanup.changed_no_file && !job.keep && stamps == self.stamps(job) {
            tracing::debug!("the sandbox is untouched, and stays for the next job");
            self.unused = Some((job.sandbox.clone(), stamps));
        } else {
            self.leave_sandbox(job, &mut outcome);
        }
        outcome
    }

    /// Cleans up after a job, and notes in its outcome whatever makes the worker unfit for another.
    pub(super) fn leave_sandbox(&self, job: &Job, outcome: &mut JobOutcome) {
        if let Some(tmp) = &self.private_tmp {
            outcome.has_altered_worker |= tmp.settings != folder_settings(Path::new("/tmp"));
        }
        if let Err(residue) = self.clean_up(job) {
            outcome.residue.get_or_insert(residue);
        }
        tracing::debug!(
            keeps_sandbox = job.keep,
            has_residue = outcome.residue.is_some(),
            has_altered_worker = outcome.has_altered_worker,
            "cleaned up"
        );
    }

    /// What the last job left in a private `/tmp`.
    pub(super) fn image_of_tmp(&self) -> io::Result<FolderImage> {
        let Some(PrivateTmp { needed, .. }) = &self.private_tmp else { return Ok(FolderImage::default()) };
        let tmp = Path::new("/tmp");
        FolderImage::take(tmp, &|name| needed.iter().any(|entry| **entry == tmp.join(name)))
    }

    /// Returns the stamps of the sandbox's folders, which later show whether the job has changed them.
    pub(super) fn make_sandbox(&mut self, profile: &Profile, job: &Job) -> io::Result<FolderStamps> {
        self.make_shims(profile)?;
        if let Some((unused, stamps)) = self.unused.take()
            && std::fs::rename(&*unused, &job.sandbox).is_ok()
        {
            tracing::debug!("the last job's sandbox is reused");
            return Ok(stamps);
        }
        sandbox::create(&job.sandbox, &profile.home)?;
        self.git.write_into(&job.sandbox)?;
        tracing::debug!("a sandbox is made");
        Ok(self.stamps(job))
    }

    fn stamps(&self, job: &Job) -> FolderStamps {
        // Only the observer can show that a sandbox may be used again.
        if self.resources.observer.is_none() {
            return FolderStamps::new();
        }
        let tmp = self.private_tmp.is_some().then_some(Path::new("/tmp"));
        sandbox::folder_stamps(&job.sandbox, tmp)
    }

    fn make_shims(&mut self, Profile { shims, program, .. }: &Profile) -> io::Result<()> {
        let are_needed = self.resources.observer.is_none() && !shims.is_empty();
        if are_needed && self.shim_folders.iter().all(|folder| folder.shims != *shims) {
            self.shim_folders.push(ShimFolder::create(shims, program, &self.confinement.policy)?);
        }
        Ok(())
    }

    /// Runs a job whose sandbox is there. It also returns a server's last answer, if the job involves one.
    pub(super) fn run_in_sandbox(
        &mut self,
        profile: &Profile,
        job: &Job,
        start: TestStart,
    ) -> (JobOutcome, Option<ProcessMessage>) {
        self.resources.program.clone_from(&profile.program);

        // Some tests give their results in a file. `report` is the JUnit or jest file of a family with `results`.
        // `results_file` is the one that tripline's pytest plugin appends to.
        let reader = OutputReader::new(&job.format);
        let report = reader.report_place().map(|place| (place.variable, job.sandbox.join(place.name)));
        let job_with_report = report.as_ref().map(|(_, path)| with_report_path(job, path));
        let job = job_with_report.as_ref().unwrap_or(job);
        let CarriedOver { pipes, mut results_file, daemons } = std::mem::take(&mut self.carried_over);
        if reader.has_results_file() && results_file.is_none() {
            match File::create_new(job.sandbox.join(RESULTS_FILE)) {
                Ok(file) => results_file = Some(file),
                Err(cause) => return (JobOutcome::without_sandbox(job, &cause), None),
            }
        }

        let mut server_processes = self.servers.processes();
        if let TestStart::Loaded(TestProcess { server: Some(server), .. }) = &start {
            server_processes.extend(&server.processes);
        }
        let forbidden = match &profile.forbid_in_daemons[..] {
            [] => NameSet::default(),
            patterns => NameSet::new(patterns).unwrap_or_default(),
        };
        let daemons = daemons.unwrap_or_else(|| Daemons::forbidding(&forbidden));
        self.begin_watching(job, &start, &daemons, results_file.as_ref(), &server_processes);

        let mut sandbox_variables =
            environment::sandbox_variables(&job.sandbox, &profile.program, job.invocation.cwd.as_ref());
        if let Some((variable, path)) = &report {
            sandbox_variables.push((variable.into(), path.into()));
        }
        // A daemon must not trip the `env` guard by a variable that tripline gave it.
        sandbox_variables.extend(
            self.git.variables(&job.sandbox).into_iter().filter(|(name, _)| !forbidden.contains(name)),
        );
        let progress = match (reader.report_place(), job.timeout) {
            (Some(place), Some(timeout)) if place.shows_progress => {
                Some(ProgressWatch::new(job.sandbox.join(place.name), timeout))
            }
            _ => None,
        };
        let capture = Capture::new(reader, job.streams).with_pipes(pipes);
        let compared_folders = || compared_folders(&job.sandbox, self.private_tmp.as_ref());
        let is_worker_altered =
            || InheritedSettings::read(self.launcher.thread, &self.confinement) != self.settings;
        let mut supervisor = Supervisor::new(&mut self.resources, capture, daemons.clone());
        supervisor.progress = progress;
        let steps = Steps {
            supervisor,
            launcher: &self.launcher,
            input: &self.input,
            profile,
            job,
            start,
            server_input: None,
            server_processes,
            shims: shims_for(&self.shim_folders, profile),
            git: &self.git,
            forbidden,
            sandbox_variables,
            lab_variables: Vec::new(),
            policy: &self.confinement.policy,
            compared_folders: &compared_folders,
            is_worker_altered: &is_worker_altered,
            outcome: JobOutcome::default(),
        };
        let (mut outcome, mut supervisor) = steps.run();
        let answer = supervisor.answer.take();
        let (reader, excerpt, pipes) = supervisor.capture.finish();

        read_verdict(
            &mut outcome,
            reader,
            results_file.as_ref(),
            report.as_ref().map(|(_, path)| path.as_path()),
        );
        if outcome.goes_on {
            self.carried_over = CarriedOver { pipes, results_file, daemons: Some(daemons.clone()) };
        }
        self.gather_evidence(&mut outcome, profile, &daemons);
        let has_no_finding = outcome.violations.is_empty()
            && outcome.leaks.is_empty()
            && outcome.evidence.findings.left_in_checkout.is_empty();
        if !outcome.is_plain_pass() || !has_no_finding || job.streams == Streams::Listing {
            outcome.output = excerpt.into_text();
        }
        outcome.has_altered_worker = self.may_be_altered(&outcome.evidence);
        (outcome, answer)
    }

    /// Tells the observer, and the list of the worker's descendants, that a new job begins.
    fn begin_watching(
        &mut self,
        job: &Job,
        start: &TestStart,
        daemons: &Daemons,
        results_file: Option<&File>,
        server_processes: &[i32],
    ) {
        let sandbox = self.resolve_sandbox(&job.sandbox);
        if let Some(observer) = &self.resources.observer {
            let mut test = ObservedTest {
                sandbox,
                daemon_check: None,
                progress: results_file.and_then(|file| file.try_clone().ok()),
                servers: server_processes.to_vec(),
                is_server: matches!(start, TestStart::Server { .. }),
            };
            if daemons.is_armed() {
                let daemons = daemons.clone();
                test.daemon_check = Some(Box::new(move |pid| daemons.inspect(pid)));
            }
            observer.begin(test);
        }
        self.resources.descendants.begin(&job.sandbox);
        self.resources.descendants.spare(server_processes.to_vec());
    }

    /// Adds what the shims, the observer, the `env` guard and git's trace saw of the job.
    fn gather_evidence(&self, outcome: &mut JobOutcome, profile: &Profile, daemons: &Daemons) {
        if let Some(observer) = &self.resources.observer {
            // An interrupted call matters only if the test was no plain pass, or its inputs are recorded. One more call
            // then shows the observer whether it missed the job's last ones.
            if (!outcome.is_plain_pass() || self.confinement.record_inputs) && !observer.traces() {
                self.launcher.make_sentinel_call();
            }
            outcome.evidence =
                if outcome.goes_on { observer.end_job_of_live_process() } else { observer.end() };
            outcome.violations.splice(..0, std::mem::take(&mut outcome.evidence.findings.violations));
            outcome.tools_run.extend(&outcome.evidence.symptoms.tools_run);
        }
        if let Some(shims) = shims_for(&self.shim_folders, profile) {
            outcome.violations.splice(..0, shims.take_violations());
            outcome.tools_run = shims.take_tools_run();
        }
        outcome.violations.extend(daemons.take_violations());
        outcome.git_write = GitWrite::graver(self.git.take_write(), outcome.git_write.take());

        let evidence = &outcome.evidence;
        tracing::debug!(
            layers = %self.confinement.enforcement.layers,
            violations = outcome.violations.len(),
            left_in_checkout = evidence.findings.left_in_checkout.len(),
            allowed_changes = evidence.reach.allowed_changes.len(),
            quiet_refusals = evidence.symptoms.quiet_refusals.len(),
            blind_spots = evidence.reach.blind_spots.len(),
            was_interrupted = evidence.symptoms.interrupted,
            cases = outcome.cases.len(),
            "the evidence is gathered"
        );
    }

    /// Whether the job has changed settings of the worker that later tests would inherit. The observer blocks such
    /// calls, so this needs checking only if it may have missed one.
    fn may_be_altered(&self, evidence: &Evidence) -> bool {
        let has_seen_all = self.resources.observer.is_some() && evidence.reach.blind_spots.is_empty();
        !has_seen_all && InheritedSettings::read(self.launcher.thread, &self.confinement) != self.settings
    }

    fn resolve_sandbox(&mut self, sandbox: &Path) -> PathBuf {
        let parent = sandbox.parent().unwrap_or(sandbox);
        if self.sandbox_parent != parent {
            self.sandbox_parent = parent.to_owned();
            self.resolved_sandbox_parent = resolve(parent);
        }
        self.resolved_sandbox_parent.join(sandbox.file_name().unwrap_or_default())
    }

    fn clean_up(&self, job: &Job) -> Result<(), Residue> {
        let not_removed = |cause: io::Error| Residue::Sandbox { cause: cause.to_string() };
        if let Some(PrivateTmp { identity, needed, .. }) = &self.private_tmp {
            // Only the worker's own folder may be emptied. A test may have mounted one of the user's there, or
            // uncovered the real `/tmp`.
            if tmp_identity().map_err(not_removed)? != *identity {
                return Err(Residue::MountOverTmp);
            }
            let is_needed = |name: &OsStr| needed.iter().any(|entry| entry.ends_with(name));
            if job.keep {
                // The files are copied and not moved, since `/tmp` is a mount of its own.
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

fn compared_folders(sandbox: &Path, private_tmp: Option<&PrivateTmp>) -> ComparedFolders {
    let sandbox = resolve(sandbox);
    let mut folders = ComparedFolders { left_out: vec![sandbox.join(RESULTS_FILE)], tops: vec![sandbox] };
    if let Some(PrivateTmp { needed, .. }) = private_tmp {
        folders.tops.push("/tmp".into());
        folders.left_out.extend(needed.iter().map(|entry| entry.to_path_buf()));
    }
    folders
}

fn shims_for<'a>(folders: &'a [ShimFolder], profile: &Profile) -> Option<&'a ShimFolder> {
    folders.iter().find(|folder| folder.shims == profile.shims)
}

fn tmp_identity() -> io::Result<FileIdentity> {
    Ok((&Path::new("/tmp").metadata()?).into())
}
