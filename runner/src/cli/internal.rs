//! The commands by which tripline starts parts of itself. They are no interface.

use std::path::PathBuf;

use clap::Parser;

use super::print;
use crate::base::error::{Context, Result, exit};
use crate::base::host::Host;
use crate::guards::shims;
use crate::model::Tool;
use crate::project::tethered_run::{self, TetheredRun};
use crate::sessions::{self, labs};
use crate::sys::{held_line, signals, tether};

#[derive(clap::Parser)]
enum InternalCommand {
    #[command(name = "__worker")]
    Worker,
    #[command(name = tethered_run::COMMAND)]
    Test(TetheredRun),
    #[command(name = held_line::COMMAND)]
    Hold { line: String },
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
    #[command(name = "__relay")]
    Relay { socket: PathBuf, state: PathBuf },
    #[command(name = "__labs")]
    Labs {
        action: String,
        tools: Vec<Tool>,
        #[arg(long)]
        in_pane: bool,
    },
}

pub fn run() -> Result<u8> {
    // These words are another program's, and no parser of ours may read them.
    let mut words = std::env::args_os().skip(1);
    match (words.next(), words.next()) {
        (Some(first), Some(script)) if first == shims::COMMAND => {
            return shims::run(script.as_ref(), words.collect());
        }
        (Some(first), Some(program)) if first == tether::COMMAND => return tether::run(program, words),
        _ => {}
    }
    match InternalCommand::parse() {
        InternalCommand::Relay { socket, state } => {
            sessions::relay(&socket, &state).map(|()| exit::PASSED).context(|| "the stand-in's relay failed")
        }
        InternalCommand::Test(run) => run.run(),
        InternalCommand::Hold { line } => {
            signals::listen()?;
            held_line::hold(&line).map(|()| exit::PASSED).context(|| "cannot run /bin/sh")
        }
        InternalCommand::Worker => Ok(crate::worker::main()),
        InternalCommand::Violate { decoys, port, signal, by_name } => {
            Ok(crate::guards::culprit::run(&decoys, port, signal, by_name))
        }
        InternalCommand::Labs { action, tools, in_pane } if action == "start" => {
            answer(labs::start(&Host::read()?, &tools, in_pane))
        }
        InternalCommand::Labs { tools, .. } => answer(labs::finish(&Host::read()?, &tools)),
    }
}

fn answer(result: Result<impl serde::Serialize>) -> Result<u8> {
    print(
        serde_json::to_vec(&result.map_err(|error| error.to_string()))
            .context(|| "cannot answer the worker")?,
    )
}
