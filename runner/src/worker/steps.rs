//! The processes of one job, in their order: labs, set-up, test and teardown. Then what they left running.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::capture::OutputSource;
use super::fork_server::{ForkServer, ServerAnswer, ServerChannel};
use super::launch::{FoundCommand, Launcher};
use super::protocol::{Job, JobEnd, JobOutcome, Profile, Streams, Variables};
use super::supervise::{Supervisor, Urgency};
use crate::base::bounded::read_start;
use crate::confine::{Detector, is_blinded};
use crate::guards::shims::ShimFolder;
use crate::model::variables::NameSet;
use crate::model::{
    ForkObstacle, Guard, LabFailure, ProgramFault, Residue, StartFailure, StepFailure, Violation,
};
use crate::policy::environment::{JobVariables, TestEnvironment};
use crate::sessions::server_tool;
use crate::sys::process::{self, Process};

/// Labs keep deadlines of their own; this one is for a helper that hangs all the same.
const LAB_LIMIT: Duration = Duration::from_secs(180);
const LONGEST_LISTING: u64 = 256 << 20;

pub struct Steps<'a> {
    pub supervisor: Supervisor<'a>,
    pub launcher: &'a Launcher,
    pub input: &'a OwnedFd,
    pub profile: &'a Profile,
    pub job: &'a Job,
    pub start: TestStart<'a>,
    /// The processes of the worker's fork servers.
    pub servers: Vec<i32>,
    pub shims: Option<&'a ShimFolder>,
    pub forbidden: NameSet,
    pub own: Variables,
    pub of_labs: Variables,
    pub outcome: JobOutcome,
}

/// Where the test's process comes from.
pub enum TestStart<'a> {
    Anew,
    Fork(&'a ForkServer),
    /// It is a new fork server, which stays if it gets ready. Its processes are then put in `processes`.
    Server {
        channel: &'a ServerChannel,
        far_end: Option<UnixStream>,
        processes: &'a mut Vec<i32>,
    },
}

/// Which step a process is.
#[derive(Clone, Copy)]
enum StepRole<'a> {
    Labs(&'a File),
    Setup,
    Test,
    Listing(&'a File),
    Teardown,
}

impl Steps<'_> {
    pub fn run_all(&mut self) -> io::Result<JobEnd> {
        let cwd = Path::new(&self.job.invocation.cwd);
        if let Err(cause) = std::env::set_current_dir(cwd) {
            return Ok(JobEnd::NotStarted(StartFailure::Directory {
                path: cwd.into(),
                cause: cause.to_string(),
            }));
        }
        if self.job.streams == Streams::Listing {
            let mut file = tempfile::tempfile_in(&self.job.sandbox)?;
            let end = self.test(StepRole::Listing(&file))?;
            file.rewind()?;
            self.outcome.listing = read_start(file, LONGEST_LISTING)?;
            return Ok(end);
        }
        if matches!(self.start, TestStart::Server { .. }) {
            return self.test(StepRole::Test);
        }
        if self.profile.labs.is_empty() {
            return self.test_between_hooks();
        }
        match self.labs::<Vec<(String, String)>>("start")? {
            Ok(variables) => {
                self.of_labs.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())))
            }
            Err(_) if self.supervisor.urgency != Urgency::Proceed => return Ok(JobEnd::Cancelled),
            Err(why) => return Ok(JobEnd::NotStarted(StartFailure::Labs(why))),
        }
        let end = self.test_between_hooks()?;
        if self.supervisor.urgency != Urgency::Kill {
            let found = self.labs("finish")?;
            self.outcome.violations.extend(found.unwrap_or_else(|why| vec![Violation::LabsUnchecked(why)]));
        }
        Ok(end)
    }

    fn test_between_hooks(&mut self) -> io::Result<JobEnd> {
        let end = match self.hook(self.profile.setup.as_deref(), StepRole::Setup)? {
            _ if self.supervisor.urgency != Urgency::Proceed => JobEnd::Cancelled,
            Some(failure) => JobEnd::NotStarted(StartFailure::Setup(failure)),
            None => self.test(StepRole::Test)?,
        };
        self.supervisor.look();
        if self.supervisor.urgency != Urgency::Kill {
            self.outcome.teardown_failure =
                self.hook(self.profile.teardown.as_deref(), StepRole::Teardown)?;
        }
        Ok(end)
    }

    fn test(&mut self, role: StepRole) -> io::Result<JobEnd> {
        let job = self.job;
        match self.start {
            TestStart::Anew => self.launch(role, |env| FoundCommand::find(&job.invocation, env)),
            TestStart::Fork(ForkServer { channel, .. }) => {
                let output = self.supervisor.capture.writing_end(OutputSource::Test)?;
                self.supervisor.awaited = Some(channel);
                let fork = |_: &dyn Fn()| channel.fork(&job.invocation.args, output.as_fd());
                let end = self.supervisor.step(fork, job.timeout, Urgency::Stop);
                self.supervisor.stop_awaiting();
                Ok(end.unwrap_or(JobEnd::WorkerLost))
            }
            TestStart::Server { channel, .. } => {
                self.supervisor.awaited = Some(channel);
                let end = self.launch(role, |env| FoundCommand::find(&job.invocation, env));
                self.supervisor.awaited = None;
                self.keep_server();
                end
            }
        }
    }

    /// A server that is ready stays, unless other processes have come with it.
    fn keep_server(&mut self) {
        let (Some(ServerAnswer::Ready(pid)), TestStart::Server { processes, .. }) =
            (&self.supervisor.answer, &mut self.start)
        else {
            return;
        };
        let all = self.supervisor.resources.descendants.list();
        let find = |pid: i32| all.iter().find(|process| process.pid == pid);
        let line = Vec::from_iter(std::iter::successors(find(*pid), |process| find(process.parent)));
        // Any other program may do more than hand on the exit status.
        let obstacle = if line.iter().skip(1).any(|starter| starter.name != "uv") {
            ForkObstacle::Wrapped
        } else if line.is_empty() || line.len() < all.len() {
            ForkObstacle::Process
        } else {
            processes.extend(line.iter().map(|process| process.pid));
            self.supervisor.resources.descendants.spare([&self.servers[..], processes].concat());
            return self.supervisor.resources.descendants.expect_step(false);
        };
        self.supervisor.answer = Some(ServerAnswer::Objects(vec![(obstacle, None)]));
        self.supervisor.end_all();
    }

    /// How a `setup` or `teardown` line failed, if there is one and it did.
    fn hook(&mut self, line: Option<&str>, role: StepRole) -> io::Result<Option<StepFailure>> {
        let Some(line) = line else { return Ok(None) };
        let command =
            FoundCommand { program: "/bin/sh".into(), words: ["sh", "-c", line].map(Into::into).into() };
        Ok(failure(self.launch(role, |_| Ok(command))?))
    }

    fn labs<T: DeserializeOwned>(&mut self, action: &str) -> io::Result<Result<T, LabFailure>> {
        let mut words: Vec<OsString> = ["tripline", "__labs", action].map(Into::into).into();
        words.extend(self.profile.labs.iter().map(|tool| tool.name().into()));
        words.extend(self.profile.in_pane.then(|| "--in-pane".into()));
        let command = FoundCommand { program: self.profile.program.to_path_buf(), words };
        // Not in the sandbox, which the test may have made unusable.
        let mut answer = tempfile::tempfile_in(self.job.sandbox.parent().unwrap_or(&self.job.sandbox))?;
        if let Some(failure) = failure(self.launch(StepRole::Labs(&answer), |_| Ok(command))?) {
            return Ok(Err(LabFailure::Helper(failure)));
        }
        answer.rewind()?;
        let answer: Result<T, String> = serde_json::from_reader(io::BufReader::new(answer))
            .unwrap_or_else(|cause| Err(cause.to_string()));
        Ok(answer.map_err(LabFailure::Reported))
    }

    fn launch(
        &mut self,
        role: StepRole,
        find: impl FnOnce(&TestEnvironment) -> Result<FoundCommand, StartFailure>,
    ) -> io::Result<JobEnd> {
        let streams = self.streams(role)?;
        let (profile, job) = (self.profile, self.job);
        let is_for_labs = matches!(role, StepRole::Labs(_));
        let mut env = profile.environment.for_job(&JobVariables {
            sandbox: &self.own,
            runner: &job.invocation.env,
            attempt: &job.of_attempt,
            // The labs' own helper must not take itself for a process in one of their panes.
            labs: if is_for_labs { &[] } else { &self.of_labs },
        })?;
        if is_for_labs {
            env.remove_where(|name| self.forbidden.contains(name));
        }
        if let Some(shims) = self.shims {
            env.put_first_on_path(shims.path());
        }
        env.copy_loader_variables();
        let (limit, yields_to) = match role {
            StepRole::Labs(_) => (Some(LAB_LIMIT), Urgency::Kill),
            StepRole::Teardown => (job.timeout, Urgency::Kill),
            StepRole::Setup | StepRole::Test | StepRole::Listing(_) => (job.timeout, Urgency::Stop),
        };
        let command = match find(&env) {
            Ok(command) => command,
            Err(why) => return Ok(JobEnd::NotStarted(why)),
        };
        let name = command.words[0].clone();
        if let Some(observer) = &self.supervisor.resources.observer {
            observer.add_inputs(&mut command.passed_over(&job.invocation, &env));
        }
        match self.supervisor.step(
            |meanwhile| self.launcher.spawn(&command, &env, streams, meanwhile),
            limit,
            yields_to,
        ) {
            Err(cause)
                if matches!(cause.raw_os_error(), Some(libc::EAGAIN | libc::ENOMEM | libc::EMFILE)) =>
            {
                Err(cause)
            }
            Err(cause) => Ok(JobEnd::NotStarted(StartFailure::Program {
                name,
                fault: ProgramFault::Refused(cause.to_string()),
            })),
            ended => ended,
        }
    }

    fn streams(&mut self, role: StepRole) -> io::Result<[OwnedFd; 3]> {
        let is_test = matches!(role, StepRole::Test | StepRole::Listing(_));
        let is_inherited = self.job.streams == Streams::Inherited;
        let input = match &mut self.start {
            TestStart::Server { far_end, .. } => far_end.take().ok_or(io::ErrorKind::NotConnected)?.into(),
            _ if is_test => self.input.try_clone()?,
            _ => File::open("/dev/null")?.into(),
        };
        let errors = if is_inherited {
            io::stderr().as_fd().try_clone_to_owned()?
        } else {
            self.supervisor.capture.writing_end(if is_test {
                OutputSource::Test
            } else {
                OutputSource::Helper
            })?
        };
        let output = match role {
            StepRole::Labs(file) | StepRole::Listing(file) => file.try_clone()?.into(),
            StepRole::Test if is_inherited => io::stdout().as_fd().try_clone_to_owned()?,
            _ => errors.try_clone()?,
        };
        Ok([input, output, errors])
    }

    pub fn collect_leaks(&mut self) {
        let labs = &self.profile.labs;
        let lab_servers = |all: &[Process]| {
            let servers = all.iter().filter(|process| {
                server_tool(process).is_some_and(|tool| labs.iter().any(|lab| lab.name() == tool))
            });
            process::with_descendants(all, servers.map(|process| process.pid).collect())
        };
        let leaked = self.supervisor.survivors(self.profile.settle, lab_servers);
        if self.supervisor.urgency != Urgency::Kill && !is_blinded(Guard::Leak, Detector::Processes) {
            let is_topmost = |process: &&Process| !leaked.iter().any(|other| other.pid == process.parent);
            let topmost = leaked.iter().filter(is_topmost);
            self.outcome.leaks = topmost.map(Process::command_line).collect();
        }
        self.supervisor.daemons.inspect_leaked(&leaked);
        if !self.supervisor.end_all() {
            self.outcome.residue = Some(Residue::Process);
        }
    }
}

fn failure(end: JobEnd) -> Option<StepFailure> {
    match end {
        JobEnd::Exited(exit) => (!exit.is_success()).then_some(StepFailure::Exited(exit)),
        JobEnd::TimedOut => Some(StepFailure::TimedOut),
        JobEnd::NotStarted(why) => Some(StepFailure::NotStarted(Box::new(why))),
        JobEnd::Cancelled | JobEnd::WorkerLost | JobEnd::Broken(_) => Some(StepFailure::Cancelled),
    }
}
