//! Starts `tripline test` so that it ends with the hook, however the hook ends.
//!
//! The run holds one end of a pipe. The other closes when the hook is signalled or killed.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Parser;
use rustix::process::Signal;

use crate::base::error::{Context, Error, Result, exit};
use crate::base::git;
use crate::base::host::Environment;
use crate::cli::{Cli, dispatch};
use crate::config::FILE_NAME;
use crate::sys::{process, signals};

pub const COMMAND: &str = "__test";
pub const PAUSE: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub struct TetheredRun {
    /// Locked while the run lasts
    #[arg(long)]
    pub hold: Option<PathBuf>,
    #[arg(last = true)]
    pub flags: Vec<OsString>,
}

impl TetheredRun {
    /// The hook's side. It outlives the run even when signalled, so that the checkout is removed after it.
    pub fn start(self, exe: &Path, registry: &Path, env: &Environment) -> Result<u8> {
        stop_if_interrupted()?;
        let mut words: Vec<OsString> = vec!["hook".into(), COMMAND.into()];
        words.extend(self.hold.into_iter().flat_map(|file| ["--hold".into(), file.into()]));
        words.push("--".into());
        let name = registry.file_name().filter(|name| *name != FILE_NAME);
        words.extend(name.into_iter().flat_map(|name| ["--registry".into(), name.into()]));
        words.extend(self.flags);
        let (theirs, ours) = io::pipe().context(|| "cannot start the tests")?;
        let command = git::without_hook_variables(duct::cmd(exe, words)).full_env(env);
        let command = command.dir(registry.parent().unwrap_or(registry)).stdin_file(theirs).unchecked();
        let running = command.start().context(|| "cannot start the tests")?;
        let mut tether = Some(ours);
        loop {
            if let Some(done) = running.wait_timeout(PAUSE).context(|| "cannot wait for the tests")? {
                let code = done.status.code().map_or(exit::FAILED, |code| code as u8);
                return Ok(signals::interruption().or(done.status.signal()).map_or(code, exit::on_signal));
            }
            tether.take_if(|_| signals::interruption().is_some());
        }
    }

    /// The run's side.
    pub fn run(self) -> Result<u8> {
        signals::listen()?;
        let hold = |file: &PathBuf| File::create(file).and_then(|file| file.lock().map(|()| file));
        let _held = self.hold.as_ref().map(hold).transpose().context(|| "cannot lock the checkout")?;
        let take_input = || -> io::Result<File> {
            let input = io::stdin().as_fd().try_clone_to_owned()?;
            rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
            Ok(input.into())
        };
        let mut tether = take_input().context(|| "cannot watch the hook")?;
        std::thread::spawn(move || {
            let _ = io::copy(&mut tether, &mut io::sink());
            // A terminal signals the run as well, and a second signal would cut its clean-up short.
            if signals::interruption().is_none() {
                process::send(process::own_pid(), Signal::INT);
            }
        });
        let words = ["tripline".into(), "test".into()].into_iter().chain(self.flags);
        dispatch(Cli::parse_from(words))
    }
}

pub fn stop_if_interrupted() -> Result<(), Error> {
    signals::interruption().map_or(Ok(()), |signal| Err(signals::interrupted(signal)))
}

/// Waits for something that may never come, until a signal does.
pub fn wait_until(mut is_done: impl FnMut() -> bool) -> Result<()> {
    while !is_done() {
        stop_if_interrupted()?;
        std::thread::sleep(PAUSE);
    }
    Ok(())
}
