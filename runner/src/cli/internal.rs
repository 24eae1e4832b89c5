//! The commands by which tripline starts parts of itself. They are no interface.

use std::path::PathBuf;

use super::print;
use crate::base::error::{Context, Result};
use crate::base::host::Host;
use crate::model::Tool;
use crate::sessions::labs;

#[derive(clap::Parser)]
pub enum InternalCommand {
    #[command(name = "__worker")]
    Worker,
    #[command(name = "__violate")]
    Violate {
        decoys: PathBuf,
        #[arg(long)]
        port: Option<u16>,
        #[arg(long)]
        signal: Option<i32>,
    },
    #[command(name = "__labs")]
    Labs {
        action: String,
        tools: Vec<Tool>,
        #[arg(long)]
        in_pane: bool,
    },
}

pub fn run(command: InternalCommand) -> Result<u8> {
    match command {
        InternalCommand::Worker => Ok(crate::worker::main()),
        InternalCommand::Violate { decoys, port, signal } => {
            Ok(crate::guards::culprit::run(&decoys, port, signal))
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
