//! The commands by which tripline starts parts of itself. They are hidden, and may change in any release.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Parser;

use super::{dispatch, print};
use crate::base::error::{Context, Result, exit};
use crate::base::host::Host;
use crate::guards::{culprit, shims};
use crate::model::{InPane, Tool};
use crate::project::TetheredRun;
use crate::sessions::{self, labs};
use crate::sys::{held_line, signals, tether};
use crate::worker;

#[derive(clap::Parser)]
enum InternalCommand {
    /// Run jobs for the process that started this one
    #[command(name = "__worker")]
    Worker,
    /// Run `tripline test` for the hook, the harness or `--against`
    #[command(name = TetheredRun::COMMAND)]
    Test(TetheredRun),
    /// Run a `before` or `after`, and hold what it leaves running
    #[command(name = held_line::COMMAND)]
    Hold { line: String },
    /// Commit the violations of a control, against decoys
    #[command(name = "__violate")]
    Violate {
        decoys: PathBuf,
        #[arg(long)]
        port: Option<u16>,
        #[arg(long)]
        signal: Option<i32>,
        #[arg(long)]
        by_name: bool,
    },
    /// Pass requests on to a stand-in session, and record them
    #[command(name = "__relay")]
    Relay { socket: PathBuf, state: PathBuf },
    /// Read the log of tmux's stand-in
    #[command(name = sessions::RECORD_COMMAND)]
    Record { root: PathBuf, state: PathBuf },
    /// Start, read or finish the labs of one test
    #[command(name = "__labs")]
    Labs {
        action: String,
        tools: Vec<Tool>,
        #[arg(long)]
        in_pane: InPane,
    },
}

pub fn run() -> Result<u8> {
    // The words after these two commands are another program's, and no parser of ours may read them.
    let mut words = std::env::args_os().skip(1);
    let command = words.next().unwrap_or_default();
    if let Some(program) = words.next() {
        if command == shims::COMMAND {
            return shims::run(program.as_ref(), words.collect());
        }
        if command == tether::COMMAND {
            return tether::run(program, words);
        }
    }
    match InternalCommand::parse() {
        InternalCommand::Relay { socket, state } => {
            sessions::relay(&socket, &state).context(|| "the stand-in's relay failed")?;
            Ok(exit::PASSED)
        }
        InternalCommand::Record { root, state } => {
            sessions::record_tmux(&root, &state).context(|| "the stand-in's recorder failed")?;
            Ok(exit::PASSED)
        }
        InternalCommand::Test(run) => run_tethered(run),
        InternalCommand::Hold { line } => {
            signals::listen()?;
            held_line::hold(&line).context(|| "cannot run /bin/sh")?;
            Ok(exit::PASSED)
        }
        InternalCommand::Worker => Ok(worker::main()),
        InternalCommand::Violate { decoys, port, signal, by_name } => {
            Ok(culprit::run(&decoys, port, signal, by_name))
        }
        InternalCommand::Labs { action, tools, in_pane } if action == "start" => {
            answer_worker(labs::start(&Host::read()?, &tools, in_pane))
        }
        InternalCommand::Labs { action, tools, .. } if action == "screens" => {
            answer_worker(Ok(labs::screens(&Host::read()?, &tools)))
        }
        InternalCommand::Labs { tools, .. } => answer_worker(labs::finish(&Host::read()?, &tools)),
    }
}

fn run_tethered(run: TetheredRun) -> Result<u8> {
    let _lock = run.attach()?;
    let mut words: Vec<OsString> = vec!["tripline".into(), "test".into()];
    words.extend(run.flags);
    dispatch(words, run.push, run.trial)
}

/// The worker reads the result, or the error, as JSON from standard output.
fn answer_worker(result: Result<impl serde::Serialize>) -> Result<u8> {
    let answer = result.map_err(|error| error.to_string());
    print(serde_json::to_vec(&answer).context(|| "cannot answer the worker")?)
}
