//! Starts processes from a thread that carries the layers, so that the rest of the worker stays free.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::io::{self};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};

use crate::base::host::which;
use crate::confine::observer::{
    Filter, {self},
};
use crate::confine::{Confinement, Refusal, landlock};
use crate::kinds::first_words;
use crate::model::{Invocation, Layer, Mechanism};
use crate::sys::inheritance::block_signals_in_thread;
use crate::sys::spawn::Program;

/// Later entries of a test's environment replace earlier ones.
pub type Environment<'a> = BTreeMap<&'a OsStr, &'a OsStr>;

pub struct Launcher {
    tasks: Sender<Task>,
    started: Receiver<io::Result<i32>>,
}

enum Task {
    Spawn(Program),
    RollCall,
}

/// A program that has been found, and the words to start it with.
pub struct Command {
    pub program: PathBuf,
    pub words: Vec<OsString>,
}

impl Launcher {
    pub fn start(confinement: &Confinement) -> io::Result<Result<(Self, Option<Filter>), Refusal>> {
        let ((tasks, queue), (report, started), (ready, readiness)) = (channel(), channel(), channel());
        let confinement = confinement.clone();
        std::thread::Builder::new().spawn(move || {
            block_signals_in_thread();
            let _ = ready.send(confine_thread(&confinement));
            let is_traced =
                confinement.layers.contains(Layer::Observer) && confinement.mechanism == Mechanism::Ptrace;
            let spawn = if is_traced { Program::spawn_held } else { Program::spawn };
            for task in queue {
                let _ = report.send(match task {
                    Task::Spawn(program) => spawn(&program),
                    Task::RollCall => {
                        observer::roll_call();
                        Ok(0)
                    }
                });
            }
        })?;
        Ok(readiness.recv().map_err(io::Error::other)?.map(|filter| (Self { tasks, started }, filter)))
    }

    /// Calls `meanwhile` before it waits for the process's id.
    pub fn spawn(
        &self,
        command: &Command,
        env: &Environment,
        streams: [OwnedFd; 3],
        meanwhile: &dyn Fn(),
    ) -> io::Result<i32> {
        let entry = |(name, value): (&&OsStr, &&OsStr)| {
            CString::from_vec_with_nul([name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat())
                .map_err(|_| io::Error::other(format!("{} holds a NUL byte", name.display())))
        };
        self.ask(
            Task::Spawn(Program {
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

    pub fn roll_call(&self) {
        let _ = self.ask(Task::RollCall, &|| {});
    }

    fn ask(&self, task: Task, meanwhile: &dyn Fn()) -> io::Result<i32> {
        self.tasks.send(task).map_err(|_| io::Error::other("the launcher has ended"))?;
        meanwhile();
        self.started.recv().map_err(io::Error::other)?
    }
}

fn confine_thread(confinement: &Confinement) -> Result<Option<Filter>, Refusal> {
    if confinement.layers.contains(Layer::Landlock) {
        landlock::restrict_thread(confinement)?;
    }
    confinement.layers.contains(Layer::Observer).then(|| observer::filter_thread(confinement)).transpose()
}

impl Command {
    /// The error says why the test cannot start.
    pub fn find(invocation: &Invocation, env: &Environment) -> Result<Self, String> {
        let cwd = Path::new(&invocation.cwd);
        let mut words = first_words(invocation)?;
        words.extend(invocation.args.iter().cloned());
        match which(&words[0], env.get(OsStr::new("PATH")).copied(), cwd) {
            Some(program) => Ok(Self { program, words }),
            None if cwd.join(&words[0]).is_file() && words[0].as_bytes().contains(&b'/') => {
                Err(format!("{} is not executable", words[0].display()))
            }
            None => Err(format!("{} not found", words[0].display())),
        }
    }
}
