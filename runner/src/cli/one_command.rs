//! What `exec` and `enter` share: one command, with the caller's streams, in a guarded sandbox.
//!
//! The command runs as the only test of an ordinary run, so it gets exactly the sandbox and guards of a test.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::runner_args::VariableArgs;
use super::terminal_loan::TerminalLoan;
use crate::base::error::{Result, exit};
use crate::base::host::Host;
use crate::base::text::one_line;
use crate::config::{FamilyFlags, Registry};
use crate::engine::{Event, RunInputs, RunOptions};
use crate::kinds;
use crate::model::{
    Action, Exit, Invocation, Layer, Layers, Mechanism, OutputFormat, Reason, RunNote, SettingsId, Shortfall,
    StartFailure, TestCase, TestId, TestOutcome,
};
use crate::project::{Project, remark};
use crate::report::{self, Report, Wording};
use crate::sys::process::path_of_descriptor;
use crate::worker::protocol::Streams;

#[derive(clap::Args)]
pub struct SandboxArgs {
    #[command(flatten)]
    env: VariableArgs,
    /// Let the command write here too
    #[arg(long, value_name = "GLOB")]
    allow_write: Vec<String>,
    /// Switch these layers off
    #[arg(long, value_name = "LAYERS", value_delimiter = ',', hide_possible_values = true)]
    without_layers: Vec<Layer>,
    /// Observe by ptrace, where no signal interrupts a call
    #[arg(long)]
    ptrace: bool,
}

impl SandboxArgs {
    pub fn family_flags(&self) -> FamilyFlags {
        FamilyFlags {
            timeout: Some(None),
            observe_by: if self.ptrace { Some(Mechanism::Ptrace) } else { None },
            expect_no_trip: true,
            ..self.env.family_flags()
        }
    }

    /// `options` with these flags on top.
    pub fn options(&self, mut options: RunOptions) -> RunOptions {
        options.layers = !Layers::from_iter(self.without_layers.iter().copied());
        options.allow_write.extend_from_slice(&self.allow_write);
        options
    }
}

pub struct EndedCommand {
    pub code: u8,
    pub report: Report,
    pub inputs: RunInputs,
}

/// Runs `words` in the folder and with the variables of `start`, and says what the guards have found.
pub fn run(
    host: &Host,
    registry: &Registry,
    settings: SettingsId,
    start: Invocation,
    words: Vec<OsString>,
    mut options: RunOptions,
) -> Result<EndedCommand> {
    let case = as_test(&words, settings, start, registry);
    options.command.extend(words);
    let options =
        RunOptions { jobs: 1, streams: Streams::Inherited, output_streams: redirected_streams(), ..options };
    let loan = TerminalLoan::begin();
    let ran = Project::new(host, registry, options).run_with_inputs(&[case], &mut |_: Event| {});
    if let Some(loan) = loan {
        loan.end(ran.as_ref().ok().map(|(outcome, _)| &outcome.tests[0]));
    }
    let (mut outcome, inputs) = ran?;
    // The line about the guards that were not in force says this already.
    outcome.notes.retain(|note| !matches!(note, RunNote::Shortfall { lack: Shortfall::Observer, .. }));
    let report = Wording::new(host, registry).report(&outcome);
    Ok(EndedCommand { code: conclude(&outcome.tests[0], &report), report, inputs })
}

pub fn empty_invocation(cwd: &Path) -> Invocation {
    Invocation {
        program: OsString::new(),
        args: Vec::new(),
        cwd: cwd.into(),
        env: Default::default(),
        by_shebang: false,
    }
}

/// The command as a test with these settings, whose verdict is its exit status.
fn as_test(
    words: &[OsString],
    settings: SettingsId,
    mut invocation: Invocation,
    registry: &Registry,
) -> TestCase {
    let SettingsId { family, overrides } = settings;
    let id = TestId::whole(words[0].to_string_lossy());
    let mut words = kinds::kind_of(&registry.families[family]).wrap_like_test(&invocation, words.to_vec());
    invocation.program = words.remove(0);
    invocation.args = words;
    invocation.by_shebang = false;
    TestCase { overrides, ..TestCase::new(id, family, Action::Run(invocation, OutputFormat::ExitStatus)) }
}

/// The files that the caller has sent the output to. A command may open them again, as `/dev/stdout`.
fn redirected_streams() -> Vec<PathBuf> {
    let streams = [rustix::stdio::stdout(), rustix::stdio::stderr()];
    streams.into_iter().filter_map(path_of_descriptor).filter(|path| path.is_file()).collect()
}

/// Says what the guards have to say, and gives the exit code: the command's own, unless a guard outranks it.
fn conclude(outcome: &TestOutcome, report: &Report) -> u8 {
    let test = &report.tests[0];
    let mut notes = Vec::from_iter(report::protection::guards_not_in_force(report));
    // What a command reports is its exit code, which the caller gets anyway.
    if !matches!(outcome.reason, Some(Reason::Reported(_))) {
        notes.extend(test.reason.clone());
    }
    for note in notes.iter().chain(&test.notes).chain(&report.notes) {
        remark(format_args!("tripline: {}", one_line(note)));
    }
    let findings = [&test.findings[..], &report.findings].concat();
    if !findings.is_empty() {
        remark(format_args!("tripline: a guard tripped\n{}", report::render_findings(&findings).trim_end()));
    }
    match (report.exit_code(), outcome.exit, &outcome.reason) {
        (exit::FAILED, Some(Exit::Code(code @ 1..)), _) => code as u8,
        (exit::FAILED, Some(Exit::Signal(signal)), _) => exit::on_signal(signal),
        (exit::FAILED, _, Some(Reason::NotStarted(StartFailure::Program { .. }))) => exit::CANNOT_RUN,
        (code, ..) => code,
    }
}
