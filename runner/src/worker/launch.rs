//! Starts processes from a thread that carries the layers, so that the rest of the worker stays free.

use rustix::process::Pid;
use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};

use crate::base::host::candidates;
use crate::confine::{Confinement, ObserverStart, each_layer};
use crate::kinds::first_words;
use crate::model::{Invocation, Mechanism, ProgramFault, Refusal, StartFailure};
use crate::policy::environment::TestEnvironment;
use crate::sys::inheritance::block_signals_in_thread;
use crate::sys::spawn::Program;

pub struct Launcher {
    tasks: Sender<LauncherTask>,
    started: Receiver<io::Result<i32>>,
    /// Where threads have ids.
    pub thread: Option<Pid>,
}

enum LauncherTask {
    Spawn(Program),
    SentinelCall,
}

/// A program that has been found, and the words to start it with.
pub struct FoundCommand {
    pub program: PathBuf,
    pub words: Vec<OsString>,
}

impl Launcher {
    pub fn start(confinement: &Confinement) -> io::Result<Result<(Self, Option<ObserverStart>), Refusal>> {
        let ((tasks, queue), (report, started), (ready, readiness)) = (channel(), channel(), channel());
        let confinement = confinement.clone();
        std::thread::Builder::new().spawn(move || {
            block_signals_in_thread();
            #[cfg(target_os = "linux")]
            let thread = Some(rustix::thread::gettid());
            #[cfg(not(target_os = "linux"))]
            let thread = None;
            let _ = ready.send(confine_thread(&confinement).map(|observer| (thread, observer)));
            let mechanism = confinement.enforcement.observes().then_some(confinement.enforcement.mechanism);
            let is_traced = mechanism == Some(Mechanism::Ptrace);
            let spawn = if is_traced { Program::spawn_held } else { Program::spawn };
            for task in queue {
                let _ = report.send(match task {
                    LauncherTask::Spawn(program) => {
                        // So that a job's first call is never its own, and shows what the job before it lost.
                        if mechanism == Some(Mechanism::Notify) {
                            sentinel_call();
                        }
                        spawn(&program)
                    }
                    LauncherTask::SentinelCall => {
                        sentinel_call();
                        Ok(0)
                    }
                });
            }
        })?;
        Ok(readiness
            .recv()
            .map_err(io::Error::other)?
            .map(|(thread, observer)| (Self { tasks, started, thread }, observer)))
    }

    /// Calls `meanwhile` before it waits for the process's id.
    pub fn spawn(
        &self,
        command: &FoundCommand,
        env: &TestEnvironment,
        streams: [OwnedFd; 3],
        meanwhile: &dyn Fn(),
    ) -> io::Result<i32> {
        let entry = |(name, value): (&OsStr, &OsStr)| {
            CString::from_vec_with_nul([name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat())
                .map_err(|_| io::Error::other(format!("{} holds a NUL byte", name.display())))
        };
        self.ask(
            LauncherTask::Spawn(Program {
                path: CString::new(command.program.as_os_str().as_bytes())?,
                words: command
                    .words
                    .iter()
                    .map(|word| CString::new(word.as_bytes()))
                    .collect::<Result<_, _>>()?,
                env: env.iter().map(entry).collect::<Result<_, _>>()?,
                streams,
            }),
            meanwhile,
        )
    }

    /// Makes a harmless observed call, by which the observer can tell whether the calls before it all arrived.
    pub fn make_sentinel_call(&self) {
        let _ = self.ask(LauncherTask::SentinelCall, &|| {});
    }

    fn ask(&self, task: LauncherTask, meanwhile: &dyn Fn()) -> io::Result<i32> {
        self.tasks.send(task).map_err(|_| io::Error::other("the launcher has ended"))?;
        meanwhile();
        self.started.recv().map_err(io::Error::other)?
    }
}

fn sentinel_call() {
    let _ = rustix::fs::unlinkat(rustix::fs::CWD, c"", rustix::fs::AtFlags::empty());
}

fn confine_thread(confinement: &Confinement) -> Result<Option<ObserverStart>, Refusal> {
    let mut layers = each_layer(confinement.enforcement.layers);
    layers.try_fold(None, |observer, layer| Ok(layer.on_launcher_thread(confinement)?.or(observer)))
}

impl FoundCommand {
    /// What the choice of this program rests on: the folder, a script's first line, and the places before it on PATH.
    pub fn passed_over<'a>(
        &'a self,
        invocation: &'a Invocation,
        env: &'a TestEnvironment,
    ) -> impl Iterator<Item = PathBuf> {
        let cwd = Path::new(&invocation.cwd);
        let own = [Some(OsStr::new(".")), invocation.by_shebang.then_some(&*invocation.program)];
        let places = candidates(&self.words[0], env.get("PATH"), cwd);
        own.into_iter()
            .flatten()
            .map(|name| cwd.join(name))
            .chain(places.take_while(|it| *it != self.program))
    }

    pub fn find(invocation: &Invocation, env: &TestEnvironment) -> Result<Self, StartFailure> {
        let cwd = Path::new(&invocation.cwd);
        let failure = |name: &OsString, fault| StartFailure::Program { name: name.clone(), fault };
        let mut words = first_words(invocation).map_err(|fault| failure(&invocation.program, fault))?;
        words.extend(invocation.args.iter().cloned());
        match env.which(&words[0], cwd) {
            Some(program) => Ok(Self { program, words }),
            None if cwd.join(&words[0]).is_file() && words[0].as_bytes().contains(&b'/') => {
                Err(failure(&words[0], ProgramFault::NotExecutable))
            }
            None => Err(failure(&words[0], ProgramFault::NotFound)),
        }
    }
}
