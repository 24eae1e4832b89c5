//! `tripline lab`: lab sessions, by hand or from a test.

use crate::sys::signals;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{Invoked, print, remark};
use crate::base::error::{Error, ErrorClass, Result, exit};
use crate::model::Tool;
use crate::report::wording;
use crate::sessions::lab::{self, Lab};
use crate::sys::inheritance::close_inherited_descriptors;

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

pub fn run(Invoked { host, .. }: &Invoked, args: Args) -> Result<u8> {
    let find = |name: &str| Lab::find(host, args.tool, name);
    match args.action {
        LabAction::Name { label } => return print(lab::new_name(&label.unwrap_or_default()) + "\n"),
        LabAction::Provision { name } => {
            close_inherited_descriptors();
            signals::listen()?;
            find(&name)?.provision(host)?;
        }
        LabAction::Run { words } => {
            let mut command = find(&words[0].to_string_lossy())?.command(host, &words[1..])?;
            let cause = command.exec();
            return Err(Error::setup(format!("cannot run {}: {cause}", command.get_program().display())));
        }
        LabAction::Exec { name, words } => {
            let mut command = Command::new(&words[0]);
            for lab in Lab::find_all(host, args.tool, &name)? {
                lab.lead(host, &mut command)?;
            }
            let cause = command.args(&words[1..]).exec();
            remark(format_args!("error: cannot run {}: {cause}", words[0].display()));
            return Ok(exit::CANNOT_RUN);
        }
        LabAction::Stop { name } => signals::listen().and_then(|()| find(&name)?.stop(host))?,
        LabAction::Teardown { name } => {
            signals::listen()?;
            if let Some(changed) = find(&name)?.teardown(host)? {
                let summary = format!(
                    "while the {} lab `{name}` existed, {}",
                    changed.tool,
                    wording::session_changes(&changed)
                );
                return Err(Error::new(ErrorClass::Tripped, summary).help(
"the lab is removed; unless you made that change, look for a call that bypasses `tripline lab run`"));
            }
        }
    }
    Ok(exit::PASSED)
}
