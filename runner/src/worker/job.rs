//! One job, from end to end: sandbox, labs, set-up, test, teardown, evidence, clean-up.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{
    Read, Seek, {self},
};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::capture::{Capture, Source};
use super::launch::{Command, Environment, Launcher};
use super::protocol::{End, Hello, Job, Outcome, Profile, Streams, Variables};
use super::sandbox::{self};
use super::supervise::{Order, Senses, Supervisor};
use crate::base::paths::AnyPath;
use crate::confine::observer::Observer;
use crate::confine::{Refusal, Subject};
use crate::guards::daemons::{Daemons, tool_of};
use crate::guards::is_blinded;
use crate::kinds::OutputReader;
use crate::model::variables::NameSet;
use crate::model::{Guard, Layer, Verdict};
use crate::policy::environment;
use crate::report::Finding;
use crate::sys::process::{
    Descendants, Describer, Process, {self},
};

/// Labs keep deadlines of their own; this one is for a helper that hangs all the same.
const LAB_LIMIT: Duration = Duration::from_secs(180);
const LONGEST_LISTING: u64 = 256 << 20;

/// A worker that is ready for jobs.
pub struct Station {
    senses: Senses,
    launcher: Launcher,
    input: OwnedFd,
    /// The entries that outlast a test in a private `/tmp`, if there is one.
    private_tmp: Option<Vec<AnyPath>>,
    /// The folder of the last sandbox, and the same with symlinks resolved.
    sandboxes: (PathBuf, PathBuf),
    /// A sandbox that its test left as it found it. Renaming one costs far less than making one.
    unused: Option<AnyPath>,
}

impl Station {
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
        let started = Launcher::start(confinement)?.and_then(|(launcher, filter)| {
            Ok((launcher, filter.map(|filter| Observer::start(confinement, filter)).transpose()?))
        });
        let (launcher, observer) = match started {
            Ok(started) => started,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let descendants = Descendants::adopt_all()?;
        Ok(Ok(Self {
            senses: Senses { socket: socket.try_clone()?, child_signals, descendants, observer, terminal },
            launcher,
            input: input.map_or_else(|| File::open("/dev/null").map(Into::into), Ok)?,
            private_tmp: confinement
                .policy
                .needed_in_tmp
                .clone()
                .filter(|_| confinement.layers.contains(Layer::Namespaces)),
            sandboxes: Default::default(),
            unused: None,
        }))
    }

    pub fn run(&mut self, profile: &Profile, job: &Job) -> Outcome {
        let made = match self.unused.take().map(|unused| std::fs::rename(unused, &job.sandbox)) {
            Some(Ok(())) => Ok(()),
            _ => sandbox::create(&job.sandbox, &profile.git_config),
        };
        let mut outcome = match made {
            Ok(()) => self.run_in_sandbox(profile, job),
            Err(cause) => {
                let end = End::Broken(format!("cannot make the sandbox {}: {cause}", job.sandbox.display()));
                return Outcome { end, ..Outcome::default() };
            }
        };
        // A crash leaves a core file without a call, so only a pass will do.
        let has_passed = matches!(outcome.verdict, Some(Verdict::Pass { .. }));
        if outcome.evidence.changed_no_file && has_passed && !job.keep {
            self.unused = Some(job.sandbox.clone());
        } else if let Err(cause) = self.clean_up(job) {
            outcome.residue.get_or_insert(format!("its sandbox could not be removed: {cause}"));
        }
        outcome
    }

    fn run_in_sandbox(&mut self, profile: &Profile, job: &Job) -> Outcome {
        let forbidden = match &profile.forbid_in_daemons[..] {
            [] => NameSet::default(),
            patterns => NameSet::new(patterns).unwrap_or_default(),
        };
        let daemons = Daemons::forbidding(&forbidden);
        let describer = profile.describer();
        let sandbox = self.resolve(&job.sandbox);
        if let Some(observer) = &self.senses.observer {
            let family = profile.family.clone();
            observer.begin(Subject {
                sandbox,
                family,
                describer: describer.clone(),
                daemons: daemons.clone(),
            });
        }
        self.senses.descendants.begin(&job.sandbox);

        let capture = Capture::new(OutputReader::new(&job.protocol), job.streams == Streams::Echoed);
        let supervisor = Supervisor::new(&mut self.senses, capture, daemons.clone());
        let mut own: Variables = environment::of_sandbox(&job.sandbox).collect();
        own.extend([
            ("TRIPLINE".into(), profile.program.as_os_str().into()),
            ("PWD".into(), job.invocation.cwd.clone()),
        ]);
        let (launcher, input, outcome) = (&self.launcher, &self.input, Outcome::default());
        let mut steps =
            Steps { supervisor, launcher, input, profile, job, forbidden, own, of_labs: Vec::new(), outcome };
        steps.outcome.end =
            steps.run_all().unwrap_or_else(|cause| End::Broken(format!("cannot start a test: {cause}")));
        steps.collect_leaks(&describer);

        let Steps { mut supervisor, mut outcome, .. } = steps;
        supervisor.tick();
        outcome.duration = supervisor.elapsed;
        let (reader, excerpt) = supervisor.capture.finish();
        if let End::Exited(exit) = outcome.end {
            outcome.verdict = Some(reader.finish(exit));
        }
        let has_passed =
            matches!(outcome.verdict, Some(Verdict::Pass { .. })) && outcome.teardown_failure.is_none();
        if let Some(observer) = &self.senses.observer {
            if !has_passed && !observer.traces() {
                self.launcher.roll_call();
            }
            outcome.evidence = observer.end();
            outcome.findings.splice(..0, std::mem::take(&mut outcome.evidence.findings));
        }
        outcome.findings.extend(daemons.findings(&profile.family));
        let is_clean = outcome.findings.is_empty()
            && outcome.leaks.is_empty()
            && outcome.evidence.left_in_checkout.is_empty();
        if !has_passed || !is_clean || job.streams == Streams::Listing {
            outcome.output = excerpt.into_text();
        }
        outcome
    }

    fn resolve(&mut self, sandbox: &Path) -> PathBuf {
        let (folder, name) = (sandbox.parent().unwrap_or(sandbox), sandbox.file_name().unwrap_or_default());
        if self.sandboxes.0 != folder {
            self.sandboxes = (folder.to_owned(), crate::base::paths::resolve(folder));
        }
        self.sandboxes.1.join(name)
    }

    fn clean_up(&self, job: &Job) -> io::Result<()> {
        if let Some(needed) = &self.private_tmp {
            let is_needed = |name: &OsStr| needed.iter().any(|entry| entry.ends_with(name));
            if job.keep {
                // Copied, since `/tmp` is a mount of its own.
                sandbox::copy_folder(Path::new("/tmp"), &job.sandbox.join("tmp"), &is_needed);
            }
            crate::base::remove::empty_folder(Path::new("/tmp"), is_needed)?;
        }
        if job.keep { Ok(()) } else { crate::base::remove::remove_tree(&job.sandbox) }
    }
}

impl Drop for Station {
    fn drop(&mut self) {
        let _ = self.unused.as_deref().map(crate::base::remove::remove_tree);
    }
}

/// The processes of one job, in their order.
struct Steps<'a> {
    supervisor: Supervisor<'a>,
    launcher: &'a Launcher,
    input: &'a OwnedFd,
    profile: &'a Profile,
    job: &'a Job,
    forbidden: NameSet,
    own: Variables,
    of_labs: Variables,
    outcome: Outcome,
}

/// Which step a process is.
#[derive(Clone, Copy)]
enum Role<'a> {
    Labs(&'a File),
    Setup,
    Test,
    Listing(&'a File),
    Teardown,
}

impl Steps<'_> {
    fn run_all(&mut self) -> io::Result<End> {
        let cwd = Path::new(&self.job.invocation.cwd);
        if let Err(cause) = std::env::set_current_dir(cwd) {
            return Ok(End::NotStarted(format!("cannot enter {}: {cause}", cwd.display())));
        }
        if self.job.streams == Streams::Listing {
            let mut file = tempfile::tempfile_in(&self.job.sandbox)?;
            let end = self.test(Role::Listing(&file))?;
            file.rewind()?;
            file.take(LONGEST_LISTING).read_to_end(&mut self.outcome.listing)?;
            return Ok(end);
        }
        if self.profile.labs.is_empty() {
            return self.test_between_hooks();
        }
        match self.labs::<Vec<(String, String)>>("start")? {
            Ok(variables) => {
                self.of_labs.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())))
            }
            Err(_) if self.supervisor.order != Order::Proceed => return Ok(End::Cancelled),
            Err(why) => return Ok(End::NotStarted(format!("its labs did not start: {why}"))),
        }
        let end = self.test_between_hooks()?;
        if self.supervisor.order != Order::Kill {
            let findings = self.labs("finish")?.unwrap_or_else(|why| {
                vec![Finding::new(
                    Guard::Session,
                    format!("the stand-in session could not be checked: {why}"),
                )]
            });
            self.outcome.findings.extend(findings);
        }
        Ok(end)
    }

    fn test_between_hooks(&mut self) -> io::Result<End> {
        let end = match self.hook(self.profile.setup.as_deref(), Role::Setup)? {
            _ if self.supervisor.order != Order::Proceed => End::Cancelled,
            Some(failure) => End::NotStarted(format!("`setup` {failure}")),
            None => self.test(Role::Test)?,
        };
        self.supervisor.look();
        if self.supervisor.order != Order::Kill {
            let failure = self.hook(self.profile.teardown.as_deref(), Role::Teardown)?;
            self.outcome.teardown_failure = failure.map(|failure| format!("`teardown` {failure}"));
        }
        Ok(end)
    }

    fn test(&mut self, role: Role) -> io::Result<End> {
        let job = self.job;
        self.launch(role, |env| Command::find(&job.invocation, env))
    }

    /// How a `setup` or `teardown` line failed, if there is one and it did.
    fn hook(&mut self, line: Option<&str>, role: Role) -> io::Result<Option<String>> {
        let Some(line) = line else { return Ok(None) };
        let command = Command { program: "/bin/sh".into(), words: ["sh", "-c", line].map(Into::into).into() };
        Ok(failure(self.launch(role, |_| Ok(command))?))
    }

    fn labs<T: DeserializeOwned>(&mut self, action: &str) -> io::Result<Result<T, String>> {
        let mut words: Vec<OsString> = ["tripline", "__labs", action].map(Into::into).into();
        words.extend(self.profile.labs.iter().map(|tool| tool.name().into()));
        words.extend(self.profile.in_pane.then(|| "--in-pane".into()));
        let command = Command { program: self.profile.program.to_path_buf(), words };
        // Not in the sandbox, which the test may have made unusable.
        let mut answer = tempfile::tempfile_in(self.job.sandbox.parent().unwrap_or(&self.job.sandbox))?;
        if let Some(failure) = failure(self.launch(Role::Labs(&answer), |_| Ok(command))?) {
            return Ok(Err(format!("tripline's helper {failure}")));
        }
        answer.rewind()?;
        Ok(serde_json::from_reader(io::BufReader::new(answer)).unwrap_or_else(|cause| Err(cause.to_string())))
    }

    fn launch(
        &mut self,
        role: Role,
        find: impl FnOnce(&Environment) -> Result<Command, String>,
    ) -> io::Result<End> {
        let streams = self.streams(role)?;
        let (profile, job) = (self.profile, self.job);
        let ranks =
            [&profile.kept, &self.own, &profile.passed, &job.invocation.env, &job.of_attempt, &profile.set];
        let mut env: Environment =
            ranks.into_iter().flatten().map(|(name, value)| (&**name, &**value)).collect();
        let (limit, yields_to) = match role {
            Role::Labs(_) => {
                env.retain(|name, _| !self.forbidden.contains(name));
                (Some(LAB_LIMIT), Order::Kill)
            }
            Role::Teardown => (job.timeout, Order::Kill),
            Role::Setup | Role::Test | Role::Listing(_) => (job.timeout, Order::Stop),
        };
        if !matches!(role, Role::Labs(_)) {
            env.extend(self.of_labs.iter().map(|(name, value)| (&**name, &**value)));
        }
        let command = match find(&env) {
            Ok(command) => command,
            Err(why) => return Ok(End::NotStarted(why)),
        };
        let name = command.words[0].clone();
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
            Err(cause) => Ok(End::NotStarted(format!("cannot run {}: {cause}", name.display()))),
            ended => ended,
        }
    }

    fn streams(&mut self, role: Role) -> io::Result<[OwnedFd; 3]> {
        let is_test = matches!(role, Role::Test | Role::Listing(_));
        let is_inherited = self.job.streams == Streams::Inherited;
        let input = if is_test { self.input.try_clone()? } else { File::open("/dev/null")?.into() };
        let errors = if is_inherited {
            io::stderr().as_fd().try_clone_to_owned()?
        } else {
            self.supervisor.capture.writing_end(if is_test { Source::Test } else { Source::Helper })?
        };
        let output = match role {
            Role::Labs(file) | Role::Listing(file) => file.try_clone()?.into(),
            Role::Test if is_inherited => io::stdout().as_fd().try_clone_to_owned()?,
            _ => errors.try_clone()?,
        };
        Ok([input, output, errors])
    }

    fn collect_leaks(&mut self, describer: &Describer) {
        let labs = &self.profile.labs;
        let lab_servers = |all: &[Process]| {
            let servers =
                all.iter().filter(|process| tool_of(process).is_some_and(|tool| labs.contains(&tool)));
            process::with_descendants(all, servers.map(|process| process.pid).collect())
        };
        let leaked = self.supervisor.survivors(self.profile.settle, lab_servers);
        if self.supervisor.order != Order::Kill && !is_blinded(Guard::Leak, "processes") {
            let is_topmost = |process: &&Process| !leaked.iter().any(|other| other.pid == process.parent);
            let topmost = leaked.iter().filter(is_topmost);
            self.outcome.leaks =
                topmost.map(|process| describer.process(process.pid, &process.name)).collect();
        }
        self.supervisor.daemons.convict(&leaked);
        if !self.supervisor.end_all() {
            self.outcome.residue = Some("one of its processes could not be killed".to_owned());
        }
    }
}

/// As in "`setup` ...".
fn failure(end: End) -> Option<String> {
    match end {
        End::Exited(exit) => (!exit.is_success()).then(|| exit.to_string()),
        End::TimedOut => Some("timed out".to_owned()),
        End::Cancelled | End::WorkerLost => Some("was cancelled".to_owned()),
        End::NotStarted(why) | End::Broken(why) => Some(format!("did not start: {why}")),
    }
}
