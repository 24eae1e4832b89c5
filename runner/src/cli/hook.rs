//! `tripline hook`.

use std::ffi::OsString;

use clap::Parser;

use super::{Cli, CommandContext, print};
use crate::base::error::{Error, Result};
use crate::config::Registry;
use crate::hook::{self, Push};
use crate::report::Outputs;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: HookAction,
}

#[derive(clap::Subcommand)]
enum HookAction {
    /// Write a pre-push hook that tests what is being pushed
    Install {
        /// The shell words that start tripline [default: as it was started now]
        #[arg(long, value_name = "WORDS")]
        command: Option<String>,
        /// Let a test fail if it fails just so in the remote's commit
        #[arg(long)]
        against: bool,
        /// More flags for `tripline test`, such as --exclude-family slow
        #[arg(last = true, value_name = "FLAGS")]
        test_flags: Vec<String>,
    },
    /// Remove the hook that `hook install` wrote, and put back the one from before
    Uninstall,
    /// Run the hook that was there before tripline's
    #[command(hide = true)]
    RunOther {
        #[arg(last = true)]
        words: Vec<OsString>,
    },
    /// Test the commits that git names on standard input, as it does to a pre-push hook
    Run {
        /// The remote's name
        remote: Option<String>,
        /// The remote's address, which is not used
        url: Option<OsString>,
        /// Let a test fail if it fails just so in the remote's commit
        #[arg(long)]
        against: bool,
        /// More flags for `tripline test`
        #[arg(last = true, value_name = "FLAGS")]
        test_flags: Vec<String>,
    },
}

pub fn run(context: &CommandContext, args: Args) -> Result<u8> {
    let host = &context.host;
    let named_registry = context.registry.as_deref();
    let registry_path = Registry::locate(&host.cwd, named_registry);
    let project_folder = registry_path.as_deref().and_then(|path| path.parent()).unwrap_or(&host.cwd);
    match args.action {
        HookAction::Install { command, against, test_flags } => {
            let test_flags = with_against(test_flags, against);
            check_flags(&test_flags)?;
            print(hook::install(host, &context.load_registry()?, command.as_deref(), &test_flags)?)
        }
        HookAction::Uninstall => print(hook::uninstall(project_folder)?),
        HookAction::RunOther { words } => hook::run_other(&host.cwd, &words),
        HookAction::Run { remote, against, test_flags, .. } => {
            // The hook writes the report files itself, as a run in a checkout would put them there.
            let test_flags = with_against(test_flags, against).into_iter().map(OsString::from);
            let (outputs, test_flags) = Outputs::split_off(test_flags, project_folder);
            outputs.clear(&[])?;
            let push = match Push::from_pre_commit(host) {
                Some(push) => push,
                None => Push::from_standard_input(remote)?,
            };
            hook::run(host, named_registry, &push, &test_flags, &outputs)
        }
    }
}

/// Puts `--against` last among tripline's own flags, where it takes no word for its value.
fn with_against(mut flags: Vec<String>, is_asked: bool) -> Vec<String> {
    if is_asked {
        let end = flags.iter().position(|flag| flag == "--").unwrap_or(flags.len());
        flags.insert(end, "--against".to_owned());
    }
    flags
}

/// A mistyped flag would otherwise show only at the next push.
fn check_flags(flags: &[String]) -> Result<()> {
    if flags.is_empty() {
        return Ok(());
    }
    let mut words = vec!["tripline", "test", "--cached"];
    words.extend(flags.iter().map(String::as_str));
    let Err(refusal) = Cli::try_parse_from(words) else { return Ok(()) };
    let refusal = refusal.to_string();
    let why = refusal.lines().next().unwrap_or_default().trim_start_matches("error: ");
    Err(Error::usage(format!("the hook could not run `test --cached` with these flags: {why}")))
}
