//! `tripline exec`: one command, or a shell, in a guarded sandbox.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::runner_args::VariableArgs;
use super::terminal_loan::TerminalLoan;
use super::{Invoked, remark};
use crate::base::error::{Error, Result, exit};
use crate::base::host::Host;
use crate::base::text::{listed, one_line};
use crate::config::{Family, FamilyFlags, Registry};
use crate::engine::{Event, RunOptions};
use crate::kinds::{BuildOptions, kind_of, presumed_build_directories};
use crate::model::{
    Action, Exit, FamilyId, Invocation, Layer, Layers, Mechanism, NO_FAMILY, OutputFormat, Reason,
    StartFailure, TestCase, TestId, TestOutcome,
};
use crate::project::Project;
use crate::project::run_steps::RunSteps;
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

pub fn run(invoked: &Invoked, args: Args) -> Result<u8> {
    let host = &invoked.host;
    args.outputs.clear(&[])?;
    let mut registry = match Registry::find(host, invoked.registry.as_deref(), &crate::kinds::syntaxes())? {
        Some(registry) => registry,
        None if args.family.is_some() || args.test.is_some() => invoked.load_registry()?,
        None => Registry { root: crate::base::paths::resolve(&host.cwd), ..Registry::default() },
    };
    let mut words = args.words.clone();
    if words.is_empty() {
        words.push(host.which("bash").map_or("/bin/sh".into(), |_| "bash".into()));
    }
    if args.family.is_none() && args.test.is_none() {
        registry
            .families
            .push(Family { env: registry.env.clone(), ..crate::kinds::command_family(NO_FAMILY) });
    }
    let registry = registry.with_flags(&FamilyFlags {
        timeout: Some(None),
        observe_by: args.ptrace.then_some(Mechanism::Ptrace),
        expect_no_trip: true,
        ..args.env.family_flags()
    });
    let mut steps = RunSteps::new(host, &registry);
    let (id, mut invocation, prepared) = Project::consult(host, &registry, |project| {
        starting_point(project, &mut steps, host, &registry, &args)
    })?;
    let command = words.clone();
    let name = TestId::whole(words[0].to_string_lossy());
    let mut words = kind_of(&registry.families[id]).in_place_of_test(&invocation, words);
    (invocation.program, invocation.by_shebang) = (words.remove(0), false);
    invocation.args = words;
    let case = TestCase::new(name, id, Action::Run(invocation, OutputFormat::ExitStatus));
    let options = RunOptions {
        jobs: 1,
        streams: Streams::Inherited,
        layers: !Layers::from_iter(args.without_layers.iter().copied()),
        allow_write: args.allow_write.clone(),
        output_streams: redirected_streams().collect(),
        own_files: args.outputs.paths().map(Into::into).collect(),
        command,
        ..prepared
    };

    let loan = TerminalLoan::begin();
    let outcome = Project::new(host, &registry, options).run(&[case], &mut |_: Event| {});
    loan.inspect(|loan| loan.end(outcome.as_ref().ok().map(|outcome| &outcome.tests[0])));
    let outcome = outcome?;
    let report = Wording::new(host, &registry).report(&outcome);
    let code = steps.finish_with(conclude(&outcome.tests[0], &report));
    args.outputs.write(&report).map(|()| code)
}

/// The family, the directory and variables to start from, and what builds and `before` have left.
fn starting_point(
    project: &mut Project,
    steps: &mut RunSteps,
    host: &Host,
    registry: &Registry,
    args: &Args,
) -> Result<(FamilyId, Invocation, RunOptions)> {
    let build = BuildOptions::default();
    let here = |cwd: &Path| Invocation {
        program: OsString::new(),
        args: Vec::new(),
        cwd: cwd.into(),
        env: Default::default(),
        by_shebang: false,
    };
    let (family, invocation, build_folders) = if let Some(typed) = &args.test {
        let case = project.find_test(typed, &build, Some(steps))?;
        let invocation = match case.action {
            Action::Run(invocation, _) => invocation,
            Action::Ignore(_) | Action::Broken(_) => here(&registry.root),
        };
        if args.words.is_empty() && !invocation.program.is_empty() {
            let command = crate::diagnose::explain::command_line(&invocation);
            remark(format_args!("tripline: the test's command is: {command}"));
        }
        (case.family, invocation, project.engine.options().build_folders.clone())
    } else {
        let family = registry.family_named(args.family.as_deref().unwrap_or(NO_FAMILY))?;
        project.check_gates(&[family])?;
        project.prepare(&[family], steps)?;
        (family, here(&host.cwd), presumed_build_directories(&registry.root, host, &build))
    };
    match project.skip_reason(family) {
        Some(why) => {
            Err(Error::setup(format!("family `{}` cannot run here: {why}", registry.families[family].name)))
        }
        None => Ok((family, invocation, RunOptions { build_folders, ..project.engine.options().clone() })),
    }
}

/// The files that the caller has sent the output to. A command may open them again, as `/dev/stdout`.
fn redirected_streams() -> impl Iterator<Item = PathBuf> {
    ["/proc/self/fd/1", "/proc/self/fd/2"]
        .into_iter()
        .filter_map(|link| std::fs::read_link(link).ok())
        .filter(|it| it.is_file())
}

/// Says what the guards have to say, and gives the exit code: the command's own, unless a guard outranks it.
fn conclude(outcome: &TestOutcome, report: &Report) -> u8 {
    let test = &report.tests[0];
    let mut notes = Vec::new();
    if cfg!(target_os = "linux") && outcome.started.is_some() && !report.missing_layers.is_empty() {
        notes.push(format!("ran without {}", listed(report::protection::layers_lacking(report))));
    }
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
