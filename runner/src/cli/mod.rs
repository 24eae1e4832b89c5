//! The command line: arguments, printing and exit codes.
//!
//! [`main`] parses the words and calls one command. Each command has a file with its `Args` and a `run` that returns
//! the exit code; the work itself is done in the folders below this one. A `///` comment on an argument is its text in
//! `--help`. `internal` has the hidden commands by which tripline starts parts of itself, and `harness` is the entry
//! point for a Cargo test target.

mod context;
mod diagnose;
mod doctor;
mod enter;
mod exec;
mod explain;
#[cfg(feature = "harness")]
pub mod harness;
mod hook;
mod init;
mod internal;
mod lab;
mod listing;
mod merge;
mod needless_flags;
mod one_command;
mod prove;
mod runner_args;
mod schema;
mod select;
mod show;
mod terminal_loan;
mod test;
mod tips;

use std::ffi::OsString;
use std::io::{ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::context::CommandContext;
use self::runner_args::OneTestArgs;
use crate::base::error::{Error, Result, exit};
use crate::base::host::Host;
use crate::base::log;
use crate::project::{PushRun, remark};
use crate::report::Outputs;
use crate::sys::signals;

/// Run each test in its own sandbox, and block and name what still gets out
#[derive(Parser)]
#[command(name = "tripline", bin_name = "tripline", version, max_term_width = 110)]
struct Cli {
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
    /// Show the last run here, or one of its tests with its output
    Show(show::Args),
    /// Run a test command as it was typed, guarded, with its family's settings
    Enter(enter::Args),
    /// Run any command, or a shell, in a guarded sandbox
    Exec(exec::Args),
    /// Say where and how a test runs
    Explain(OneTestArgs),
    /// Find the variable or layer that a test's verdict hangs on
    Diagnose(OneTestArgs),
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

pub fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    let is_internal = words.get(1).is_some_and(|word| word.as_encoded_bytes().starts_with(b"__"));
    let ended = if is_internal { internal::run() } else { dispatch(words, None, None) };
    let mut code = ended.unwrap_or_else(print_error);
    // A command that was interrupted must not look as if it had succeeded.
    if code == exit::PASSED
        && let Some(signal) = signals::interruption()
    {
        code = exit::on_signal(signal);
    }
    // A shell leaves its loop only if the command died of the Ctrl-C.
    if code == exit::on_signal(libc::SIGINT) && std::io::stderr().is_terminal() {
        let _ = signal_hook::low_level::emulate_default_handler(libc::SIGINT);
    }
    ExitCode::from(code)
}

/// Prints the error that ended a command, and returns its exit code.
fn print_error(error: Error) -> u8 {
    let error = signals::blame(error);
    remark(format_args!("error: {error}"));
    error.code()
}

/// Ends the process if the words are refused, or ask for help.
fn parse(words: Vec<OsString>) -> Cli {
    let is_test = words.iter().any(|word| word == "test");
    let mut error = match Cli::try_parse_from(runner_args::spelled_for_parser(words)) {
        Ok(cli) => return cli,
        Err(error) => error,
    };
    // For clap, --help and --version are errors too, which go to standard output.
    if error.use_stderr() {
        discard_reports_of_refused_line();
    }
    if is_test {
        tips::add_to(&mut error);
    }
    error.exit()
}

/// An old report must not pass for that of a command whose arguments were refused.
fn discard_reports_of_refused_line() {
    let (outputs, other_words) = Outputs::split_off(std::env::args_os().skip(1), Path::new(""));
    let parser = Cli::command();
    let Some(command) = other_words.iter().find_map(|word| parser.find_subcommand(word)) else { return };
    let writes_reports = match command.get_name() {
        "test" | "merge" => true,
        // Without `--`, the flags may be those of the program that was to run.
        "exec" => other_words.iter().any(|word| word == "--"),
        _ => false,
    };
    if writes_reports {
        let possible_inputs: Vec<PathBuf> = other_words.into_iter().map(PathBuf::from).collect();
        outputs.discard_old(&possible_inputs);
    }
}

/// Runs the command. `push` is present if this is the hook's run, and `trial` if it is one of `--against`.
fn dispatch(words: Vec<OsString>, push: Option<PushRun>, trial: Option<PathBuf>) -> Result<u8> {
    let cli = parse(words.clone());
    // `lab` becomes other programs, which must inherit no handler's traces. `merge` may wait for its input.
    if !matches!(cli.command, Command::Lab(_) | Command::Merge(_)) {
        signals::listen()?;
    }
    log::start()?;
    // This is no error, since a wrapper may give the flag to every command.
    if cli.registry.is_some()
        && matches!(cli.command, Command::Doctor | Command::Schema(_) | Command::Completions { .. })
    {
        remark("note: this command reads no registry, so --registry has no effect");
    }
    let developers_tree = push.as_ref().and_then(|push| push.pushed_from.as_deref()).map(Path::to_owned);
    let context = CommandContext {
        host: Host { developers_tree, ..Host::read()? },
        registry: cli.registry,
        push,
        trial,
        words: words.into_iter().skip(1).collect(),
    };
    match cli.command {
        Command::Test(args) => test::run(&context, *args),
        Command::Show(args) => show::run(&context, args),
        Command::Enter(args) => enter::run(&context, args),
        Command::Exec(args) => exec::run(&context, args),
        Command::Explain(args) => explain::run(&context, args),
        Command::Diagnose(args) => diagnose::run(&context, args),
        Command::Prove(args) => prove::run(&context, args),
        Command::Doctor => doctor::run(&context),
        Command::Merge(args) => merge::run(&context, args),
        Command::Lab(args) => lab::run(&context, args),
        Command::Init => init::run(&context),
        Command::Hook(args) => hook::run(&context, args),
        Command::Schema(args) => schema::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tripline", &mut script);
            print(script)
        }
    }
}

/// Writes a command's result to standard output, and returns the exit code for success. A reader that has gone, as
/// `head` does, is no error.
fn print(text: impl AsRef<[u8]>) -> Result<u8> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error::setup(format!("cannot write to standard output: {cause}")))
        }
        _ => Ok(exit::PASSED),
    }
}
