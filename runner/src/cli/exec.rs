//! `tripline exec`: one command, or a shell, in a guarded sandbox.
//!
//! The command runs as the only test of an ordinary run, so it gets exactly the sandbox and guards of a test.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::CommandContext;
use super::runner_args::VariableArgs;
use super::terminal_loan::TerminalLoan;
use crate::base::error::{Error, Result, exit};
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::base::text::one_line;
use crate::config::{Family, FamilyFlags, Registry};
use crate::diagnose::explain::command_line;
use crate::engine::{Event, RunOptions};
use crate::kinds::{self, BuildOptions};
use crate::model::{
    Action, Exit, FamilyId, Invocation, Layer, Layers, Mechanism, NO_FAMILY, OutputFormat, Reason, RunNote,
    Shortfall, StartFailure, TestCase, TestId, TestOutcome,
};
use crate::project::{BeforeAndAfter, Project, remark};
use crate::report::{self, Outputs, Report, Wording};
use crate::worker::protocol::Streams;

#[derive(clap::Args)]
pub struct Args {
    /// Use this family's variables, labs and permissions
    #[arg(long, value_name = "F")]
    family: Option<String>,
    /// Use exactly this test's environment, labs and directory
    #[arg(long, conflicts_with = "family")]
    test: Option<String>,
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
    #[command(flatten)]
    outputs: Outputs,
    /// The command and its arguments [default: a shell]
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    words: Vec<OsString>,
}

/// What the command takes over from a test or a family.
struct StartingPoint {
    family: FamilyId,
    /// The directory and variables to start with. The command replaces its program and arguments.
    invocation: Invocation,
    /// These hold the folders that builds have used.
    options: RunOptions,
}

pub fn run(context: &CommandContext, args: Args) -> Result<u8> {
    let host = &context.host;
    args.outputs.clear(&[])?;
    let registry = load_registry(context, &args)?;
    let words = if args.words.is_empty() { vec![default_shell(host)] } else { args.words.clone() };
    let mut steps = BeforeAndAfter::new(host, &registry);
    let start = Project::consult(host, &registry, |project| starting_point(project, &mut steps, &args))?;
    let case = as_test(&words, start.family, start.invocation, &registry);
    let options = RunOptions {
        jobs: 1,
        streams: Streams::Inherited,
        layers: !Layers::from_iter(args.without_layers.iter().copied()),
        allow_write: args.allow_write.clone(),
        output_streams: redirected_streams(),
        own_files: args.outputs.paths().map(Into::into).collect(),
        command: words,
        ..start.options
    };

    let wording = Wording::new(host, &registry);
    let loan = TerminalLoan::begin();
    let outcome = Project::new(host, &registry, options).run(&[case], &mut |_: Event| {});
    if let Some(loan) = loan {
        loan.end(outcome.as_ref().ok().map(|outcome| &outcome.tests[0]));
    }
    let mut outcome = outcome?;
    // The line about the guards that were not in force says this already.
    outcome.notes.retain(|note| !matches!(note, RunNote::Shortfall { lack: Shortfall::Observer, .. }));
    let report = wording.report(&outcome);
    let code = steps.finish_with(conclude(&outcome.tests[0], &report));
    if args.outputs.paths().next().is_some() {
        args.outputs.write(&wording.for_storing(&report))?;
    }
    Ok(code)
}

/// The project's registry, or an empty one. A command that names no family gets one of its own in it.
fn load_registry(context: &CommandContext, args: &Args) -> Result<Registry> {
    let host = &context.host;
    let names_a_family = args.family.is_some() || args.test.is_some();
    let mut registry = match Registry::find(host, context.registry.as_deref(), &kinds::syntaxes())? {
        Some(registry) => registry,
        // Loading fails with the usual error for a missing registry.
        None if names_a_family => context.load_registry()?,
        None => Registry { root: resolve(&host.cwd), ..Registry::default() },
    };
    if !names_a_family {
        let family = Family { env: registry.env.clone(), ..kinds::command_family(NO_FAMILY) };
        registry.families.push(family);
    }
    Ok(registry.with_flags(&FamilyFlags {
        timeout: Some(None),
        observe_by: if args.ptrace { Some(Mechanism::Ptrace) } else { None },
        expect_no_trip: true,
        ..args.env.family_flags()
    }))
}

fn default_shell(host: &Host) -> OsString {
    if host.which("bash").is_some() { "bash".into() } else { "/bin/sh".into() }
}

/// Checks the family's gates and runs its `before`.
fn starting_point(project: &mut Project, steps: &mut BeforeAndAfter, args: &Args) -> Result<StartingPoint> {
    let start = match &args.test {
        Some(typed) => start_like_test(project, steps, typed, args)?,
        None => start_in_family(project, steps, args.family.as_deref().unwrap_or(NO_FAMILY))?,
    };
    if let Some(why) = project.skip_reason(start.family) {
        let name = &project.registry.families[start.family].name;
        return Err(Error::setup(format!("family `{name}` cannot run here: {why}")));
    }
    Ok(start)
}

fn start_like_test(
    project: &mut Project,
    steps: &mut BeforeAndAfter,
    typed: &str,
    args: &Args,
) -> Result<StartingPoint> {
    let case = project.find_test(typed, &BuildOptions::default(), Some(steps))?;
    let invocation = match case.action {
        Action::Run(invocation, _) => invocation,
        Action::Ignore(_) | Action::Broken(_) => empty_invocation(&project.registry.root),
    };
    if args.words.is_empty() && !invocation.program.is_empty() {
        remark(format_args!("tripline: the test's command is: {}", command_line(&invocation)));
    }
    Ok(StartingPoint { family: case.family, invocation, options: project.engine.options().clone() })
}

fn start_in_family(project: &mut Project, steps: &mut BeforeAndAfter, name: &str) -> Result<StartingPoint> {
    let family = project.registry.family_named(name)?;
    project.check_gates(&[family])?;
    project.run_before(&[family], steps)?;
    // Nothing was built, but the command itself may build.
    let build_folders =
        kinds::presumed_build_directories(&project.registry.root, project.host, &BuildOptions::default());
    let options = RunOptions { build_folders, ..project.engine.options().clone() };
    Ok(StartingPoint { family, invocation: empty_invocation(&project.host.cwd), options })
}

fn empty_invocation(cwd: &Path) -> Invocation {
    Invocation {
        program: OsString::new(),
        args: Vec::new(),
        cwd: cwd.into(),
        env: Default::default(),
        by_shebang: false,
    }
}

/// The command as a test of `family`, whose verdict is its exit status.
fn as_test(
    words: &[OsString],
    family: FamilyId,
    mut invocation: Invocation,
    registry: &Registry,
) -> TestCase {
    let id = TestId::whole(words[0].to_string_lossy());
    let mut words = kinds::kind_of(&registry.families[family]).wrap_like_test(&invocation, words.to_vec());
    invocation.program = words.remove(0);
    invocation.args = words;
    invocation.by_shebang = false;
    TestCase::new(id, family, Action::Run(invocation, OutputFormat::ExitStatus))
}

/// The files that the caller has sent the output to. A command may open them again, as `/dev/stdout`.
fn redirected_streams() -> Vec<PathBuf> {
    let mut files = Vec::new();
    for link in ["/proc/self/fd/1", "/proc/self/fd/2"] {
        if let Ok(path) = std::fs::read_link(link)
            && path.is_file()
        {
            files.push(path);
        }
    }
    files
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
