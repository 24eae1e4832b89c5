//! `tripline exec`: one command, or a shell, in a guarded sandbox.

use std::ffi::OsString;

use super::CommandContext;
use super::one_command::{self, EndedCommand, SandboxArgs, empty_invocation};
use crate::base::error::{Error, Result};
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::checkout::with_own_programs;
use crate::config::{Family, Registry};
use crate::diagnose::explain::command_line;
use crate::engine::RunOptions;
use crate::kinds::{self, BuildOptions};
use crate::model::{Action, Invocation, NO_FAMILY, SettingsId};
use crate::project::{BeforeAndAfter, Project, remark};
use crate::report::{Outputs, Wording};

#[derive(clap::Args)]
pub struct Args {
    /// Use this family's variables, labs and permissions
    #[arg(long, value_name = "F")]
    family: Option<String>,
    /// Use exactly this test's environment, labs and directory
    #[arg(long, conflicts_with = "family")]
    test: Option<String>,
    #[command(flatten)]
    sandbox: SandboxArgs,
    #[command(flatten)]
    outputs: Outputs,
    /// The command and its arguments [default: a shell]
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    words: Vec<OsString>,
}

/// What the command takes over from a test or a family.
struct StartingPoint {
    settings: SettingsId,
    /// The directory and variables to start with. The command replaces its program and arguments.
    invocation: Invocation,
    /// These hold the folders that builds have used.
    options: RunOptions,
}

pub fn run(context: &CommandContext, args: Args) -> Result<u8> {
    args.outputs.clear(&[])?;
    let registry = load_registry(context, &args)?;
    let host = &with_own_programs(&context.host, &registry);
    let words = if args.words.is_empty() { vec![default_shell(host)] } else { args.words.clone() };
    let mut steps = BeforeAndAfter::new(host, &registry);
    let start = Project::consult(host, &registry, |project| starting_point(project, &mut steps, &args))?;
    let options = args.sandbox.options(start.options);
    let options = RunOptions { own_files: args.outputs.paths().map(Into::into).collect(), ..options };
    let EndedCommand { code, report, .. } =
        one_command::run(host, &registry, start.settings, start.invocation, words, options)?;
    let code = steps.finish_with(code);
    if args.outputs.paths().next().is_some() {
        args.outputs.write(&Wording::new(host, &registry).for_storing(&report))?;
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
    Ok(registry.with_flags(&args.sandbox.family_flags()))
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
    if let Some(why) = project.skip_reason(start.settings.family) {
        let name = &project.registry.families[start.settings.family].name;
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
    let settings = case.settings();
    let invocation = match case.action {
        Action::Run(invocation, _) => invocation,
        Action::Ignore(_) | Action::Broken(_) => empty_invocation(&project.registry.root),
    };
    if args.words.is_empty() && !invocation.program.is_empty() {
        remark(format_args!("tripline: the test's command is: {}", command_line(&invocation)));
    }
    Ok(StartingPoint { settings, invocation, options: project.engine.options().clone() })
}

fn start_in_family(project: &mut Project, steps: &mut BeforeAndAfter, name: &str) -> Result<StartingPoint> {
    let family = project.registry.family_named(name)?;
    project.check_gates(&[family])?;
    project.run_before(&[family], steps)?;
    // Nothing was built, but the command itself may build.
    let build_folders =
        kinds::presumed_build_directories(&project.registry.root, project.host, &BuildOptions::default());
    let options = RunOptions { build_folders, ..project.engine.options().clone() };
    let settings = SettingsId::of_family(family);
    Ok(StartingPoint { settings, invocation: empty_invocation(&project.host.cwd), options })
}
