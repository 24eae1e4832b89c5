//! A `tripline test` that ends, and cleans up, when the process that started it is signalled or killed.
//!
//! The starter gives the run its lifeline as standard input. The lifeline becomes readable when the starter gets a
//! signal or dies, and the run then interrupts itself.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use crate::base::error::{Context, Result};
use crate::base::paths::AnyPath;
use crate::select::cache::OtherTrees;
use crate::sys::{own_program, process, signals};

/// What the starter tells the run. It travels as the arguments of an internal command.
#[derive(clap::Args)]
pub struct TetheredRun {
    /// A file to keep locked while the run lasts
    #[arg(long)]
    pub hold: Option<PathBuf>,
    /// What the hook tells a run for a push, as JSON
    #[arg(long, value_parser = |json: &str| serde_json::from_str::<PushRun>(json))]
    pub push: Option<PushRun>,
    /// The file that says which tests to run for `--against`, in place of the selectors
    #[arg(long)]
    pub trial: Option<PathBuf>,
    /// The arguments of `tripline test`
    #[arg(last = true)]
    pub flags: Vec<OsString>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PushRun {
    /// The commit that the remote has, if it has any of the pushed history.
    pub remote_commit: Option<String>,
    /// The work tree from which the developer pushes, if the run is in a checkout of its own.
    pub pushed_from: Option<AnyPath>,
    pub other_trees: OtherTrees,
    /// The file in which the run lists what its tests have read in those trees.
    pub reads_file: AnyPath,
    /// The registry's folder in the developer's work tree, from which a relative `--artifacts` starts.
    pub project_folder: AnyPath,
    /// Whether the hook writes a Markdown report.
    pub writes_markdown: bool,
}

impl TetheredRun {
    /// The name of the internal command.
    pub const COMMAND: &str = "__test";

    pub fn new(flags: Vec<OsString>) -> Self {
        Self { hold: None, push: None, trial: None, flags }
    }

    /// The starter's side: the command that starts the run. `exe` is tripline's own program.
    pub fn command(self, exe: &Path) -> Result<duct::Expression> {
        signals::listen()?;
        signals::check()?;
        let lifeline = signals::lifeline().expect("signals are listened for");
        let lifeline = lifeline.try_clone().context(|| "cannot start the tests")?;

        let mut words: Vec<OsString> = vec![Self::COMMAND.into()];
        if let Some(file) = self.hold {
            words.extend(["--hold".into(), file.into()]);
        }
        if let Some(push) = &self.push {
            words.extend([
                "--push".into(),
                serde_json::to_string(push).context(|| "cannot start the tests")?.into(),
            ]);
        }
        if let Some(file) = self.trial {
            words.extend(["--trial".into(), file.into()]);
        }
        words.push("--".into());
        words.extend(self.flags);
        Ok(duct::cmd(exe, words).stdin_file(lifeline).unchecked().before_spawn(|command| {
            command.arg0(own_program::NAME);
            Ok(())
        }))
    }

    /// The run's side: ties this process to its starter. Keep the returned lock until the tests have ended.
    pub fn attach(&self) -> Result<Option<File>> {
        signals::listen()?;
        let lock = match &self.hold {
            Some(path) => Some(lock_file(path).context(|| "cannot lock the checkout")?),
            None => None,
        };
        let lifeline = take_standard_input().context(|| "cannot watch the process that started this run")?;
        std::thread::spawn(move || interrupt_when_readable(&lifeline));
        Ok(lock)
    }
}

fn lock_file(path: &Path) -> io::Result<File> {
    let file = File::create(path)?;
    file.lock()?;
    Ok(file)
}

/// Puts `/dev/null` in its place, so that no child inherits the lifeline.
fn take_standard_input() -> io::Result<OwnedFd> {
    let input = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    Ok(input)
}

fn interrupt_when_readable(lifeline: &OwnedFd) {
    while rustix::event::poll(&mut [PollFd::new(lifeline, PollFlags::IN)], None).is_err() {}
    // A terminal signals the run as well, and a second signal would cut its clean-up short.
    if signals::interruption().is_none() {
        process::send(process::own_pid(), Signal::INT);
    }
}
