//! A `tripline test` that ends, and cleans up, when the process that started it is signalled or killed.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags};
use rustix::process::Signal;

use crate::base::error::{Context, Result};
use crate::cli::{dispatch, parse};
use crate::sys::{own_program, process, signals};

pub const COMMAND: &str = "__test";

#[derive(clap::Args, Default)]
pub struct TetheredRun {
    /// Locked while the run lasts
    #[arg(long)]
    pub hold: Option<PathBuf>,
    #[arg(long)]
    pub pushed_from: Option<PathBuf>,
    #[arg(last = true)]
    pub flags: Vec<OsString>,
}

impl TetheredRun {
    /// The starter's side. Its lifeline is the run's standard input.
    pub fn command(self, exe: &Path) -> Result<duct::Expression> {
        signals::listen()?;
        signals::check()?;
        let lifeline = signals::lifeline().expect("signals are listened for").try_clone();
        let paths = [("--hold", self.hold), ("--pushed-from", self.pushed_from)].into_iter();
        let paths = paths.filter_map(|(flag, path)| Some([flag.into(), path?.into()])).flatten();
        let words = [COMMAND.into()].into_iter().chain(paths).chain(["--".into()]).chain(self.flags);
        let command = duct::cmd(exe, words).stdin_file(lifeline.context(|| "cannot start the tests")?);
        Ok(command.unchecked().before_spawn(|command| {
            command.arg0(own_program::NAME);
            Ok(())
        }))
    }

    /// The run's side.
    pub fn run(self) -> Result<u8> {
        signals::listen()?;
        let hold = |file: &PathBuf| File::create(file).and_then(|file| file.lock().map(|()| file));
        let _held = self.hold.as_ref().map(hold).transpose().context(|| "cannot lock the checkout")?;
        let take_input = || -> io::Result<_> {
            let input = io::stdin().as_fd().try_clone_to_owned()?;
            rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
            Ok(input)
        };
        let lifeline = take_input().context(|| "cannot watch the process that started this run")?;
        std::thread::spawn(move || {
            while rustix::event::poll(&mut [PollFd::new(&lifeline, PollFlags::IN)], None).is_err() {}
            // A terminal signals the run as well, and a second signal would cut its clean-up short.
            if signals::interruption().is_none() {
                process::send(process::own_pid(), Signal::INT);
            }
        });
        dispatch(
            parse(["tripline".into(), "test".into()].into_iter().chain(self.flags).collect()),
            self.pushed_from,
        )
    }
}
