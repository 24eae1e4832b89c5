//! `tripline hook`.

use std::io::IsTerminal;

use clap::Parser;

use super::{Cli, Invoked, print};
use crate::base::error::{Context, Error, Result};
use crate::config::Registry;
use crate::hook::run as hook;
use crate::report::Outputs;
use crate::sys::signals;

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
        /// More flags for `tripline test`, such as --exclude-family slow
        #[arg(last = true, value_name = "FLAGS")]
        test_flags: Vec<String>,
    },
    /// Remove the hook that `hook install` wrote
    Uninstall,
    /// Test the commits that git names on standard input, as it does to a pre-push hook
    Run {
        /// The remote's name
        remote: Option<String>,
        /// The remote's address, which is not used
        url: Option<std::ffi::OsString>,
        /// More flags for `tripline test`
        #[arg(last = true, value_name = "FLAGS")]
        test_flags: Vec<String>,
    },
}

pub fn run(invoked: &Invoked, args: Args) -> Result<u8> {
    let (host, registry) = (&invoked.host, invoked.registry.as_deref());
    let located = Registry::locate(&host.cwd, registry);
    let project = located.as_deref().and_then(|path| path.parent()).unwrap_or(&host.cwd);
    match args.action {
        HookAction::Install { command, test_flags } => {
            check_flags(&test_flags)?;
            print(hook::install(host, &invoked.load_registry()?, command.as_deref(), &test_flags)?)
        }
        HookAction::Uninstall => print(hook::uninstall(project)?),
        HookAction::Run { remote, test_flags, .. } => {
            let (outputs, test_flags) = Outputs::split_off(test_flags.into_iter().map(Into::into), project);
            outputs.clear(&[])?;
            let push = match hook::Push::from_pre_commit(host) {
                Some(push) => push,
                None if std::io::stdin().is_terminal() => {
                    return Err(Error::usage("`hook run` reads the pushed refs from standard input")
                        .help("give lefthook `use_stdin: true`; by hand, run `tripline test --changed`"));
                }
                None => hook::Push::parse(remote, &read_input()?)?,
            };
            hook::run(host, registry, &push, &test_flags, &outputs)
        }
    }
}

/// On a thread, since no signal ends a read.
fn read_input() -> Result<String> {
    let reader = std::thread::spawn(|| {
        let mut lines = Vec::new();
        std::io::copy(&mut std::io::stdin(), &mut lines).map(|_| lines)
    });
    signals::wait_until(|| reader.is_finished())?;
    let lines = reader.join().expect("reading does not panic").context(|| "cannot read the pushed refs")?;
    Ok(String::from_utf8_lossy(&lines).into_owned())
}

/// A mistyped flag would otherwise show only at the next push.
fn check_flags(flags: &[String]) -> Result<()> {
    let words =
        ["tripline", "test", "--changed", "--base=HEAD"].into_iter().chain(flags.iter().map(String::as_str));
    match Cli::try_parse_from(words) {
        Err(cause) if !flags.is_empty() => {
            let cause = cause.to_string();
            let why = cause.lines().next().unwrap_or_default().trim_start_matches("error: ");
            Err(Error::usage(format!(
                "the hook could not run `test --changed --base REF` with these flags: {why}"
            )))
        }
        _ => Ok(()),
    }
}
