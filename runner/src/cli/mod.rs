//! Arguments, wiring and exit codes. Each command has a file with its `Args` and its `run`.

mod exec;
#[cfg(feature = "harness")]
pub mod harness;
mod hook;
mod internal;
mod lab;
mod listing;
mod merge;
pub mod runner_args;
mod schema;
mod select;
mod terminal_loan;
mod test;
mod tips;

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::base::error::{Result, exit};
use crate::base::host::Host;
use crate::base::log;
use crate::diagnose::{self, doctor, explain, prove};
use crate::init;
use crate::project;
use crate::report::Outputs;
use crate::sys::signals;

/// Run each test in its own sandbox, and block and name what still gets out
#[derive(Parser)]
#[command(name = "tripline", bin_name = "tripline", version, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The registry [default: the nearest families.toml]
    #[arg(long, global = true, value_name = "FILE")]
    registry: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Run tests, or list them
    Test(Box<test::Args>),
    /// Run any command, or a shell, in a guarded sandbox
    Exec(exec::Args),
    /// Say where and how a test runs
    Explain(project::TestArgs),
    /// Find the variable or layer that a test's verdict hangs on
    Diagnose(project::TestArgs),
    /// Find out whether a family may run in parallel
    Prove(prove::Args),
    /// Show this host's layers, and try each of them
    Doctor,
    /// Join the reports of shards and lanes, and exit as one run would have
    Merge(merge::Args),
    /// Start, use and remove lab sessions of herdr or tmux
    Lab(lab::Args),
    /// Look at the project, and write its first families.toml
    Init,
    /// Install or remove a pre-push hook that tests what is being pushed
    Hook(hook::Args),
    /// Print the JSON schema of the report or of the registry
    Schema(schema::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// What every command starts from.
pub struct Invoked {
    pub host: Host,
    /// The value of `--registry`.
    pub registry: Option<PathBuf>,
}

pub fn main() -> ExitCode {
    let is_internal =
        std::env::args_os().nth(1).is_some_and(|word| word.as_encoded_bytes().starts_with(b"__"));
    let ended =
        if is_internal { internal::run() } else { dispatch(parse(std::env::args_os().collect()), None) };
    let code = ended.map_err(signals::blame).unwrap_or_else(|error| {
        remark(format_args!("error: {error}"));
        error.code()
    });
    let code =
        if code == exit::PASSED { signals::interruption().map_or(code, exit::on_signal) } else { code };
    // A shell leaves its loop only if the command died of the Ctrl-C.
    if code == exit::on_signal(libc::SIGINT) && std::io::stderr().is_terminal() {
        let _ = signal_hook::low_level::emulate_default_handler(libc::SIGINT);
    }
    ExitCode::from(code)
}

pub fn parse(words: Vec<OsString>) -> Cli {
    let is_test = words.iter().any(|word| word == "test");
    Cli::try_parse_from(runner_args::spelled_for_parser(words)).unwrap_or_else(|mut error| {
        if error.use_stderr() {
            discard_reports_of_refused_line();
        }
        if is_test {
            tips::add_to(&mut error);
        }
        error.exit()
    })
}

/// An old report must not pass for that of a command whose arguments were refused.
fn discard_reports_of_refused_line() {
    let (outputs, others) = Outputs::split_off(std::env::args_os().skip(1), Path::new(""));
    let writes_reports = match others.iter().find_map(|word| Cli::command().find_subcommand(word).cloned()) {
        // Without `--`, the flags may be those of the program that was to run.
        Some(command) if command.get_name() == "exec" => others.iter().any(|word| word == "--"),
        Some(command) => ["test", "merge"].contains(&command.get_name()),
        None => false,
    };
    if writes_reports {
        outputs.discard_old(&Vec::from_iter(others.into_iter().map(PathBuf::from)));
    }
}

pub fn dispatch(cli: Cli, pushed_from: Option<PathBuf>) -> Result<u8> {
    // `lab` becomes other programs, which must inherit no handler's traces. `merge` may wait for its input.
    if !matches!(cli.command, Command::Lab(_) | Command::Merge(_)) {
        signals::listen()?;
    }
    log::start()?;
    let invoked = Invoked { host: Host { pushed_from, ..Host::read()? }, registry: cli.registry };
    match cli.command {
        Command::Test(args) => test::run(&invoked, *args),
        Command::Exec(args) => exec::run(&invoked, args),
        Command::Explain(args) => explain::run(&invoked, args),
        Command::Diagnose(args) => diagnose::run(&invoked, args),
        Command::Prove(args) => prove::run(&invoked, args),
        Command::Doctor => doctor::run(&invoked),
        Command::Merge(args) => merge::run(&invoked, args),
        Command::Lab(args) => lab::run(&invoked, args),
        Command::Init => init::run(&invoked),
        Command::Hook(args) => hook::run(&invoked, args),
        Command::Schema(args) => schema::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tripline", &mut script);
            print(script)
        }
    }
}

/// Writes a command's result to standard output. A reader that has gone, like `head`, is no error.
pub fn print(text: impl AsRef<[u8]>) -> Result<u8> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(crate::base::error::Error::setup(format!("cannot write to standard output: {cause}")))
        }
        _ => Ok(exit::PASSED),
    }
}

/// Writes a line to standard error, which may be closed.
pub fn remark(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}
