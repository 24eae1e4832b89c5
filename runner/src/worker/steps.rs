//! The processes of one job, in their order. Each of them is a *step*:
//!
//! ```text
//! start the labs -> setup -> the test -> teardown -> finish the labs -> look for leaks
//! ```
//!
//! Most jobs have only the test. A listing and the start of a fork server never have more. After a failed `setup` the
//! test is left out, and the teardown still runs. Only the runner's `Kill` skips the steps that clean up.
//!
//! [`Steps`] lives for one job, and fills in that job's outcome. It decides which process starts next, and with which
//! environment and streams. The [`Supervisor`] waits for each. Start reading at [`Steps::run`].

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::capture::OutputSource;
use super::channel::{ProcessChannel, ProcessMessage};
use super::clean_state::ComparedFolders;
use super::git_settings::GitSettings;
use super::launch::{FoundCommand, Launcher};
use super::protocol::{Job, JobEnd, JobOutcome, Profile, Streams, Variables};
use super::sandbox;
use super::supervise::{Supervisor, Urgency};
use super::test_process::TestProcess;
use crate::base::bounded::read_start;
use crate::confine::{Detector, is_blinded};
use crate::guards::shims::ShimFolder;
use crate::model::variables::NameSet;
use crate::model::{
    ForkObstacle, GitWrite, Guard, LabFailure, PaneScreen, ProgramFault, Residue, StartFailure, StepFailure,
    Tool, Violation,
};
use crate::policy::Policy;
use crate::policy::environment::{JobVariables, TestEnvironment};
use crate::sessions::server_tool;
use crate::sys::process::{self, Process};

/// Labs keep deadlines of their own; this one is for a helper that hangs all the same.
const LAB_LIMIT: Duration = Duration::from_secs(180);
/// The most bytes that are read of a listing.
const LONGEST_LISTING: u64 = 256 << 20;

pub struct Steps<'a> {
    pub supervisor: Supervisor<'a>,
    pub launcher: &'a Launcher,
    /// The test's standard input.
    pub input: &'a OwnedFd,
    pub profile: &'a Profile,
    pub job: &'a Job,
    pub start: TestStart<'a>,
    /// The channel that the next process gets as its standard input.
    pub server_input: Option<UnixStream>,
    /// The processes of the worker's fork servers.
    pub server_processes: Vec<i32>,
    pub shims: Option<&'a ShimFolder>,
    pub git: &'a GitSettings,
    /// The variables that no daemon may inherit.
    pub forbidden: NameSet,
    pub sandbox_variables: Variables,
    /// The variables by which the job finds its labs, once they have started.
    pub lab_variables: Variables,
    pub policy: &'a Policy,
    /// These two serve only a process that may go on after the job.
    pub compared_folders: &'a dyn Fn() -> ComparedFolders,
    pub is_worker_altered: &'a dyn Fn() -> bool,
    pub outcome: JobOutcome,
}

/// Where the test's process comes from.
pub enum TestStart<'a> {
    NewProcess,
    /// The process has loaded the tests in an earlier job, or is a fork of one that has.
    Loaded(&'a mut TestProcess),
    /// The process only loads the tests, and stays if it gets ready. Its process ids are then put in `processes`.
    Server {
        /// Whether it is to be a fork server, or to run tests itself.
        forks: bool,
        channel: Rc<ProcessChannel>,
        /// The process's end of the channel.
        far_end: UnixStream,
        processes: &'a mut Vec<i32>,
    },
}

/// Which step a process is. In a variant with a file, the step's standard output goes to that file.
#[derive(Clone, Copy)]
enum StepRole<'a> {
    Labs(&'a File),
    Setup,
    Test,
    Listing(&'a File),
    Teardown,
}

impl StepRole<'_> {
    fn name(self) -> &'static str {
        match self {
            Self::Labs(_) => "labs",
            Self::Setup => "setup",
            Self::Test => "test",
            Self::Listing(_) => "listing",
            Self::Teardown => "teardown",
        }
    }
}

impl<'a> Steps<'a> {
    /// Runs every step, and ends all that they left running, unless the process goes on.
    ///
    /// The returned supervisor holds their output.
    pub fn run(mut self) -> (JobOutcome, Supervisor<'a>) {
        self.outcome.end = match self.run_all() {
            Ok(JobEnd::NotStarted(StartFailure::Labs(_))) if sandbox::is_full(&self.job.sandbox) => {
                JobEnd::Broken(format!("no space is left for labs in {}", self.job.sandbox.display()))
            }
            Ok(end) => end,
            Err(cause) => JobEnd::Broken(format!("cannot start a test: {cause}")),
        };
        if !self.outcome.goes_on {
            self.collect_leaks();
        }
        self.supervisor.tick();
        self.outcome.duration = self.supervisor.elapsed;
        (self.outcome, self.supervisor)
    }

    /// An error is the machine's fault. What is the test's own fault comes as a [`JobEnd`].
    fn run_all(&mut self) -> io::Result<JobEnd> {
        let cwd = Path::new(&self.job.invocation.cwd);
        if let Err(cause) = std::env::set_current_dir(cwd) {
            let failure = StartFailure::Directory { path: cwd.into(), cause: cause.to_string() };
            return Ok(JobEnd::NotStarted(failure));
        }
        if self.job.streams == Streams::Listing {
            self.run_listing()
        } else if matches!(self.start, TestStart::Server { .. }) {
            self.run_test(StepRole::Test)
        } else if self.profile.labs.is_empty() {
            self.run_with_setup_and_teardown()
        } else {
            self.run_with_labs()
        }
    }

    fn run_listing(&mut self) -> io::Result<JobEnd> {
        let mut file = tempfile::tempfile_in(&self.job.sandbox)?;
        let end = self.run_test(StepRole::Listing(&file))?;
        file.rewind()?;
        self.outcome.listing = read_start(file, LONGEST_LISTING)?;
        Ok(end)
    }

    fn run_with_labs(&mut self) -> io::Result<JobEnd> {
        let variables: Vec<(String, String)> = match self.run_lab_helper("start")? {
            Ok(variables) => variables,
            Err(_) if self.supervisor.urgency != Urgency::Proceed => return Ok(JobEnd::Cancelled),
            Err(why) => return Ok(JobEnd::NotStarted(StartFailure::Labs(why))),
        };
        for (name, value) in variables {
            self.lab_variables.push((name.into(), value.into()));
        }
        let end = self.run_with_setup_and_teardown()?;
        if self.supervisor.urgency != Urgency::Kill {
            match self.run_lab_helper::<(Vec<Violation>, Vec<PaneScreen>)>("finish")? {
                Ok((violations, screens)) => {
                    self.outcome.violations.extend(violations);
                    if self.outcome.screens.is_empty() {
                        self.outcome.screens = screens;
                    }
                }
                Err(why) => self.outcome.violations.push(Violation::LabsUnchecked(why)),
            }
        }
        Ok(end)
    }

    fn run_with_setup_and_teardown(&mut self) -> io::Result<JobEnd> {
        let setup_failure = self.run_shell_line(self.profile.setup.as_deref(), StepRole::Setup)?;
        let end = if self.supervisor.urgency != Urgency::Proceed {
            JobEnd::Cancelled
        } else if let Some(failure) = setup_failure {
            JobEnd::NotStarted(StartFailure::Setup(failure))
        } else {
            self.run_test(StepRole::Test)?
        };
        // The teardown may end daemons that the `env` guard has not seen yet.
        self.supervisor.inspect_processes();
        // It may also close the panes that show why the test failed.
        if self.profile.teardown.is_some()
            && !self.profile.labs.is_empty()
            && self.supervisor.urgency == Urgency::Proceed
            && let Ok(Ok(screens)) = self.run_lab_helper("screens")
        {
            self.outcome.screens = screens;
        }
        if self.supervisor.urgency != Urgency::Kill {
            self.outcome.teardown_failure =
                self.run_shell_line(self.profile.teardown.as_deref(), StepRole::Teardown)?;
        }
        Ok(end)
    }

    /// Runs the job's own command.
    fn run_test(&mut self, role: StepRole) -> io::Result<JobEnd> {
        let job = self.job;
        match std::mem::replace(&mut self.start, TestStart::NewProcess) {
            TestStart::NewProcess => self.launch(role, |env| FoundCommand::find(&job.invocation, env)),
            TestStart::Loaded(process) => self.run_in_loaded_process(process),
            TestStart::Server { forks, channel, far_end, processes } => {
                let pipe = rustix::fs::fstat(self.supervisor.capture.writing_end(OutputSource::Test)?)?;
                channel.send(&[if forks { "fork" } else { "stay" }.into(), pipe.st_ino.to_string().into()]);
                self.supervisor.awaited = Some(channel);
                self.server_input = Some(far_end);
                let end = self.launch(role, |env| FoundCommand::find(&job.invocation, env));
                self.supervisor.awaited = None;
                *processes = self.keep_server(forks);
                end
            }
        }
    }

    /// Lets a process that has got ready outlive this job, if that is sound. Returns its id and those of its wrappers.
    fn keep_server(&mut self, forks: bool) -> Vec<i32> {
        let Some(ProcessMessage::Ready(pid)) = self.supervisor.answer else { return Vec::new() };
        let descendants = &mut self.supervisor.resources.descendants;
        let all = descendants.list();
        let find = |pid: i32| all.iter().find(|process| process.pid == pid);
        let server_and_ancestors: Vec<&Process> =
            std::iter::successors(find(pid), |process| find(process.parent)).collect();
        let processes: Vec<i32> = server_and_ancestors.iter().map(|process| process.pid).collect();
        let obstacle = if processes.last().copied() != self.supervisor.leader_id() {
            ForkObstacle::NotLoaded
        } else if !forks {
            self.outcome.goes_on = true;
            return processes;
        } else if server_and_ancestors.iter().skip(1).any(|wrapper| wrapper.name != "uv") {
            // A fork bypasses whatever started the server. That is safe only for `uv`, which just hands on the exit
            // status.
            ForkObstacle::Wrapped
        } else if processes.len() < all.len() {
            ForkObstacle::Process
        } else {
            self.supervisor.resources.descendants.spare([&self.server_processes[..], &processes].concat());
            self.supervisor.resources.descendants.set_step_running(false);
            return processes;
        };
        self.supervisor.answer = Some(ProcessMessage::Obstacles(vec![(obstacle, None)]));
        self.supervisor.end_all();
        Vec::new()
    }

    /// Runs a `setup` or `teardown` line, if there is one. Returns how it failed, if it did.
    fn run_shell_line(&mut self, line: Option<&str>, role: StepRole) -> io::Result<Option<StepFailure>> {
        let Some(line) = line else { return Ok(None) };
        let command =
            FoundCommand { program: "/bin/sh".into(), words: ["sh", "-c", line].map(Into::into).into() };
        Ok(step_failure(self.launch(role, |_| Ok(command))?))
    }

    /// Runs `tripline __labs ACTION` under the job's layers, and reads its answer.
    fn run_lab_helper<T: DeserializeOwned>(&mut self, action: &str) -> io::Result<Result<T, LabFailure>> {
        tracing::debug!(action, labs = ?self.profile.labs, "the labs' helper runs");
        let mut words: Vec<OsString> = ["tripline", "__labs", action].map(Into::into).into();
        words.extend(self.profile.labs.iter().map(|tool| tool.name().into()));
        words.push(format!("--in-pane={}", self.profile.in_pane).into());
        let command = FoundCommand { program: self.profile.program.to_path_buf(), words };
        // The answer's file lies outside the sandbox, which the test may have made unusable.
        let mut file = tempfile::tempfile_in(self.job.sandbox.parent().unwrap_or(&self.job.sandbox))?;
        if let Some(failure) = step_failure(self.launch(StepRole::Labs(&file), |_| Ok(command))?) {
            return Ok(Err(LabFailure::Helper(failure)));
        }
        file.rewind()?;
        let answer: Result<T, String> = match serde_json::from_reader(io::BufReader::new(file)) {
            Ok(answer) => answer,
            Err(cause) => Err(cause.to_string()),
        };
        Ok(answer.map_err(LabFailure::Reported))
    }

    /// Runs one step in a new process. `find` picks its program, given the step's environment.
    fn launch(
        &mut self,
        role: StepRole,
        find: impl FnOnce(&TestEnvironment) -> Result<FoundCommand, StartFailure>,
    ) -> io::Result<JobEnd> {
        let streams = self.streams(role)?;
        let job = self.job;
        let is_for_labs = matches!(role, StepRole::Labs(_));
        let mut env = self.profile.environment.for_job(&JobVariables {
            sandbox: &self.sandbox_variables,
            runner: &job.invocation.env,
            attempt: &job.attempt_variables,
            // The labs' own helper must not take itself for a process in one of their panes.
            labs: if is_for_labs { &[] } else { &self.lab_variables },
        })?;
        if is_for_labs {
            env.remove_where(|name| self.forbidden.contains(name));
        }
        if let Some(shims) = self.shims {
            env.put_first_on_path(shims.path());
        }
        env.copy_loader_variables();
        if self.git.is_trace_diverted(&env) {
            self.outcome.git_write = Some(GitWrite::Unknown);
        }

        let command = match find(&env) {
            Ok(command) => command,
            Err(why) => {
                tracing::debug!(step = role.name(), "a step has no program that could start");
                return Ok(JobEnd::NotStarted(why));
            }
        };
        if let Some(observer) = &self.supervisor.resources.observer {
            observer.add_inputs(&mut command.paths_consulted(&job.invocation, &env));
        }
        // Steps that clean up go on when the runner only asks to stop.
        let (limit, yields_to) = match role {
            StepRole::Labs(_) => (Some(LAB_LIMIT), Urgency::Kill),
            StepRole::Teardown => (job.timeout, Urgency::Kill),
            StepRole::Setup | StepRole::Test | StepRole::Listing(_) => (job.timeout, Urgency::Stop),
        };
        tracing::debug!(step = role.name(), ?limit, "a step starts");
        let spawn = |meanwhile: &dyn Fn()| self.launcher.spawn(&command, &env, streams, meanwhile);
        let end = match self.supervisor.step(spawn, limit, yields_to) {
            Ok(end) => end,
            Err(cause) if is_shortage(&cause) => return Err(cause),
            Err(cause) => JobEnd::NotStarted(StartFailure::Program {
                name: command.words[0].clone(),
                fault: ProgramFault::Refused(cause.to_string()),
            }),
        };
        tracing::debug!(step = role.name(), end = end.for_log(), "a step ends");
        Ok(end)
    }

    /// A step's standard input, output and error.
    fn streams(&mut self, role: StepRole) -> io::Result<[OwnedFd; 3]> {
        let is_test = matches!(role, StepRole::Test | StepRole::Listing(_));
        let is_inherited = self.job.streams == Streams::Inherited;
        let input = match self.server_input.take() {
            Some(channel) => channel.into(),
            None if is_test => self.input.try_clone()?,
            None => File::open("/dev/null")?.into(),
        };
        let capture = &mut self.supervisor.capture;
        let errors = match role {
            _ if is_inherited => io::stderr().as_fd().try_clone_to_owned()?,
            _ if is_test => capture.writing_end(capture.source_of_test_errors())?,
            _ => capture.writing_end(OutputSource::Helper)?,
        };
        let output = match role {
            StepRole::Labs(file) | StepRole::Listing(file) => file.try_clone()?.into(),
            StepRole::Test if is_inherited => io::stdout().as_fd().try_clone_to_owned()?,
            StepRole::Test => capture.writing_end(OutputSource::Test)?,
            StepRole::Setup | StepRole::Teardown => errors.try_clone()?,
        };
        Ok([input, output, errors])
    }

    /// Notes the processes that have outlived the steps, and ends them.
    fn collect_leaks(&mut self) {
        let labs = &self.profile.labs;
        let leaked = self.supervisor.survivors(self.profile.leak_grace, |all| lab_processes(labs, all));
        if self.supervisor.urgency != Urgency::Kill && !is_blinded(Guard::Leak, Detector::Processes) {
            let is_topmost = |process: &&Process| !leaked.iter().any(|other| other.pid == process.parent);
            self.outcome.leaks = leaked.iter().filter(is_topmost).map(Process::command_line).collect();
        }
        self.supervisor.daemons.inspect_leaked(&leaked);
        let have_all_ended = self.supervisor.end_all();
        if !have_all_ended {
            self.outcome.residue = Some(Residue::Process);
        }
        tracing::debug!(leaked = leaked.len(), have_all_ended, "looked for leaked processes");
    }
}

/// The servers of these labs' tools, with all that they started. None of them is a leak.
fn lab_processes(labs: &[Tool], all: &[Process]) -> HashSet<i32> {
    let mut servers = HashSet::new();
    for process in all {
        if server_tool(process).is_some_and(|tool| labs.iter().any(|lab| lab.name() == tool)) {
            servers.insert(process.pid);
        }
    }
    process::with_descendants(all, servers)
}

/// Whether the machine has run out of processes, memory or descriptors.
fn is_shortage(cause: &io::Error) -> bool {
    matches!(cause.raw_os_error(), Some(libc::EAGAIN | libc::ENOMEM | libc::EMFILE))
}

fn step_failure(end: JobEnd) -> Option<StepFailure> {
    match end {
        JobEnd::Exited(exit) if exit.is_success() => None,
        JobEnd::Exited(exit) => Some(StepFailure::Exited(exit)),
        JobEnd::TimedOut => Some(StepFailure::TimedOut),
        JobEnd::NotStarted(why) => Some(StepFailure::NotStarted(Box::new(why))),
        JobEnd::Cancelled | JobEnd::WorkerLost | JobEnd::Broken(_) => Some(StepFailure::Cancelled),
    }
}
