//! Finds a step's program, and starts it from the launcher thread.
//!
//! Landlock and the seccomp filter bind the thread that sets them up, and all that it starts. So one thread carries
//! them and starts every process, and the rest of the worker stays free.

use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};

use rustix::process::Pid;

use crate::base::host::candidates;
use crate::confine::{Confinement, ObserverStart, each_layer};
use crate::kinds::first_words;
use crate::model::{Invocation, Mechanism, ProgramFault, Refusal, StartFailure};
use crate::policy::environment::TestEnvironment;
use crate::sys::inheritance::block_signals_in_thread;
use crate::sys::spawn::Program;

/// The main thread's handle on the launcher thread.
pub struct Launcher {
    tasks: Sender<LauncherTask>,
    /// The answer to each task, which for a spawn is the process's id.
    answers: Receiver<io::Result<i32>>,
    /// The launcher thread's id, on a system where threads have one.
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
    /// Starts and confines the thread. The inner error is a layer that the host has refused.
    pub fn start(confinement: &Confinement) -> io::Result<Result<(Self, Option<ObserverStart>), Refusal>> {
        let (tasks, task_receiver) = channel();
        let (answer_sender, answers) = channel();
        let (ready_sender, ready) = channel();
        let confinement = confinement.clone();
        std::thread::Builder::new().spawn(move || {
            block_signals_in_thread();
            let thread = current_thread();
            let _ = ready_sender.send((thread, confine_thread(&confinement)));
            for task in task_receiver {
                let _ = answer_sender.send(carry_out(task, &confinement));
            }
        })?;
        let (thread, confined) = ready.recv().map_err(io::Error::other)?;
        Ok(confined.map(|observer| (Self { tasks, answers, thread }, observer)))
    }

    /// Starts a process and returns its id. It calls `meanwhile` before it waits for the launcher thread.
    pub fn spawn(
        &self,
        command: &FoundCommand,
        env: &TestEnvironment,
        streams: [OwnedFd; 3],
        meanwhile: &dyn Fn(),
    ) -> io::Result<i32> {
        let words = command.words.iter().map(|word| CString::new(word.as_bytes()));
        let program = Program {
            path: CString::new(command.program.as_os_str().as_bytes())?,
            words: words.collect::<Result<_, _>>()?,
            env: env.iter().map(|(name, value)| environment_entry(name, value)).collect::<Result<_, _>>()?,
            streams,
        };
        self.ask(LauncherTask::Spawn(program), meanwhile)
    }

    /// Makes a harmless observed call, by which the observer can tell whether the calls before it all arrived.
    pub fn make_sentinel_call(&self) {
        let _ = self.ask(LauncherTask::SentinelCall, &|| {});
    }

    fn ask(&self, task: LauncherTask, meanwhile: &dyn Fn()) -> io::Result<i32> {
        self.tasks.send(task).map_err(|_| io::Error::other("the launcher has ended"))?;
        meanwhile();
        self.answers.recv().map_err(io::Error::other)?
    }
}

/// Runs on the launcher thread.
fn carry_out(task: LauncherTask, confinement: &Confinement) -> io::Result<i32> {
    let LauncherTask::Spawn(program) = task else {
        sentinel_call();
        return Ok(0);
    };
    if !confinement.enforcement.observes() {
        return program.spawn();
    }
    match confinement.enforcement.mechanism {
        Mechanism::Ptrace => program.spawn_paused(),
        Mechanism::Notify => {
            // The observer finds an interrupted call by a gap in the ids of calls. This call marks where the step's
            // own ids begin, so that a call which an earlier job lost is not counted against this one.
            sentinel_call();
            program.spawn()
        }
    }
}

fn sentinel_call() {
    let _ = rustix::fs::unlinkat(rustix::fs::CWD, c"", rustix::fs::AtFlags::empty());
}

#[cfg(target_os = "linux")]
fn current_thread() -> Option<Pid> {
    Some(rustix::thread::gettid())
}

#[cfg(not(target_os = "linux"))]
fn current_thread() -> Option<Pid> {
    None
}

/// Applies each layer to the calling thread. If the observer is among them, it returns the way to start that.
fn confine_thread(confinement: &Confinement) -> Result<Option<ObserverStart>, Refusal> {
    let mut observer = None;
    for layer in each_layer(confinement.enforcement.layers) {
        if let Some(start) = layer.on_launcher_thread(confinement)? {
            observer = Some(start);
        }
    }
    Ok(observer)
}

/// `NAME=value`, as `execve` takes it.
fn environment_entry(name: &OsStr, value: &OsStr) -> io::Result<CString> {
    CString::from_vec_with_nul([name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat())
        .map_err(|_| io::Error::other(format!("{} holds a NUL byte", name.display())))
}

impl FoundCommand {
    /// The paths that the choice of this program rests on: the working folder, a script whose first line was read,
    /// and the earlier places on PATH. The worker looks at these outside the observer's sight, so `--cached` is told.
    pub fn paths_consulted<'a>(
        &'a self,
        invocation: &'a Invocation,
        env: &'a TestEnvironment,
    ) -> impl Iterator<Item = PathBuf> {
        let cwd = Path::new(&invocation.cwd);
        let script = invocation.by_shebang.then_some(&*invocation.program);
        let in_cwd = std::iter::once(OsStr::new(".")).chain(script).map(|name| cwd.join(name));
        let on_path = candidates(&self.words[0], env.get("PATH"), cwd);
        in_cwd.chain(on_path.take_while(|place| *place != self.program))
    }

    /// Looks the invocation's program up on the job's PATH. For a script, that is the script's interpreter.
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

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::policy::environment::FamilyEnvironment;

    /// A project whose PATH is `first:second`. Only `second` has `tool`, and `plain` may not be executed.
    fn project() -> (tempfile::TempDir, TestEnvironment<'static>) {
        let root = tempfile::tempdir().unwrap();
        let path = root.path();
        for folder in ["first", "second"] {
            fs::create_dir(path.join(folder)).unwrap();
        }
        for (file, text, mode) in
            [("second/tool", "", 0o755), ("plain", "", 0o644), ("script", "#!/bin/sh -e\n", 0o644)]
        {
            fs::write(path.join(file), text).unwrap();
            fs::set_permissions(path.join(file), Permissions::from_mode(mode)).unwrap();
        }
        let mut shared = FamilyEnvironment::default();
        shared.set("PATH", &format!("{0}/first:{0}/second", path.display()));
        let env = shared.preview(path, Path::new("/dev/null"), &[]);
        (root, env)
    }

    fn invocation(root: &Path, program: &str) -> Invocation {
        Invocation {
            program: program.into(),
            args: vec!["argument".into()],
            cwd: root.into(),
            env: Default::default(),
            by_shebang: false,
        }
    }

    #[test]
    fn a_program_is_found_on_the_jobs_path_and_the_places_before_it_count_as_inputs() {
        let (root, env) = project();
        let root = root.path();
        let invocation = invocation(root, "tool");
        let command = FoundCommand::find(&invocation, &env).unwrap();
        assert_eq!(command.program, root.join("second/tool"));
        assert_eq!(command.words, ["tool", "argument"]);
        let consulted: Vec<PathBuf> = command.paths_consulted(&invocation, &env).collect();
        assert_eq!(consulted, [root.join("."), root.join("first/tool")]);
    }

    #[test]
    fn a_script_runs_by_its_first_line_and_counts_as_an_input() {
        let (root, env) = project();
        let invocation = Invocation { by_shebang: true, ..invocation(root.path(), "./script") };
        let command = FoundCommand::find(&invocation, &env).unwrap();
        assert_eq!(command.words, ["/bin/sh", "-e", "./script", "argument"]);
        assert!(command.paths_consulted(&invocation, &env).any(|path| path == root.path().join("script")));
    }

    #[test]
    fn a_missing_program_is_told_from_one_that_may_not_be_executed() {
        let (root, env) = project();
        for (program, fault) in [
            ("./plain", ProgramFault::NotExecutable),
            ("./absent", ProgramFault::NotFound),
            // A bare name is looked up only on PATH, and the worker's own PATH does not count.
            ("plain", ProgramFault::NotFound),
            ("sh", ProgramFault::NotFound),
        ] {
            let failure = FoundCommand::find(&invocation(root.path(), program), &env).err();
            assert_eq!(failure, Some(StartFailure::Program { name: program.into(), fault }));
        }
    }

    #[test]
    fn a_value_with_a_nul_byte_is_refused_without_being_shown() {
        assert_eq!(environment_entry("A".as_ref(), "b=c".as_ref()).unwrap().as_bytes(), b"A=b=c");
        let error = environment_entry("A".as_ref(), "s3\0cret".as_ref()).unwrap_err();
        assert_eq!(error.to_string(), "A holds a NUL byte");
    }
}
