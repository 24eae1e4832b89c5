//! `tripline lab`: lab sessions, by hand or from a test.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{CommandContext, print};
use crate::base::error::{Error, ErrorClass, Result, exit};
use crate::base::host::Host;
use crate::model::Tool;
use crate::project::remark;
use crate::report::wording;
use crate::sessions::lab::{self, Lab};
use crate::sys::inheritance::close_inherited_descriptors;
use crate::sys::signals;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: LabAction,
    /// The lab's tool, where there are two
    #[arg(long, global = true)]
    tool: Option<Tool>,
}

#[derive(clap::Subcommand)]
enum LabAction {
    /// Print a fresh name for a lab
    Name {
        /// A word to recognise the lab by
        label: Option<String>,
    },
    /// Start a lab with one pane, or start a stopped one again
    Provision { name: String },
    /// Run one herdr or tmux command in a lab
    Run {
        /// The lab's name, then the tool's arguments, which are passed on as they are
        // One list, because clap stops looking for its own options only after the list's first word.
        #[arg(required = true, trailing_var_arg = true, value_names = ["NAME", "ARGS"], num_args = 1..)]
        words: Vec<OsString>,
    },
    /// Run any command so that a plain herdr or tmux in it reaches a lab
    Exec {
        name: String,
        /// The command and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
        words: Vec<OsString>,
    },
    /// Stop a lab's server, and keep the lab
    Stop { name: String },
    /// Stop and delete a lab, and check that the default session is unchanged
    Teardown { name: String },
}

pub fn run(context: &CommandContext, args: Args) -> Result<u8> {
    let host = &context.host;
    match args.action {
        LabAction::Name { label } => print(lab::new_name(&label.unwrap_or_default()) + "\n"),
        LabAction::Provision { name } => provision(host, args.tool, &name),
        LabAction::Run { words } => run_tool(host, args.tool, &words[0].to_string_lossy(), &words[1..]),
        LabAction::Exec { name, words } => run_command(host, args.tool, &name, &words),
        LabAction::Stop { name } => stop(host, args.tool, &name),
        LabAction::Teardown { name } => teardown(host, args.tool, &name),
    }
}

fn provision(host: &Host, tool: Option<Tool>, name: &str) -> Result<u8> {
    // The lab's server outlives this command, and must hold none of the caller's pipes open.
    close_inherited_descriptors();
    signals::listen()?;
    Lab::find(host, tool, name)?.provision(host)?;
    Ok(exit::PASSED)
}

/// Replaces this process by herdr or tmux, and so returns only if that fails.
fn run_tool(host: &Host, tool: Option<Tool>, name: &str, tool_args: &[OsString]) -> Result<u8> {
    let mut command = Lab::find(host, tool, name)?.command(host, tool_args)?;
    let cause = command.exec();
    Err(Error::setup(format!("cannot run {}: {cause}", command.get_program().display())))
}

/// Replaces this process by the command, and so returns only if that fails.
fn run_command(host: &Host, tool: Option<Tool>, name: &str, words: &[OsString]) -> Result<u8> {
    let mut command = Command::new(&words[0]);
    for lab in Lab::find_all(host, tool, name)? {
        lab.lead(host, &mut command)?;
    }
    let cause = command.args(&words[1..]).exec();
    remark(format_args!("error: cannot run {}: {cause}", words[0].display()));
    Ok(exit::CANNOT_RUN)
}

fn stop(host: &Host, tool: Option<Tool>, name: &str) -> Result<u8> {
    signals::listen()?;
    Lab::find(host, tool, name)?.stop(host)?;
    Ok(exit::PASSED)
}

fn teardown(host: &Host, tool: Option<Tool>, name: &str) -> Result<u8> {
    signals::listen()?;
    let Some(changed) = Lab::find(host, tool, name)?.teardown(host)? else { return Ok(exit::PASSED) };
    let changes = wording::session_changes(&changed);
    let summary = format!("while the {} lab `{name}` existed, {changes}", changed.tool);
    Err(Error::new(ErrorClass::Tripped, summary).help(
        "the lab is removed; unless you made that change, look for a call that bypasses `tripline lab run`",
    ))
}
