//! `tripline exec`: one command, or a shell, in a guarded sandbox.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use rustix::termios;

use super::project::{
    Project, {self},
};
use super::{Invoked, remark};
use crate::base::error::{Error, Result, exit};
use crate::base::host::Host;
use crate::config::{Family, Registry};
use crate::engine::{Engine, Finished, Options};
use crate::guards::NO_FAMILY;
use crate::kinds::{BuildOptions, presumed_build_directories};
use crate::model::{
    Action, Exit, FamilyId, Invocation, Layer, Layers, Mechanism, OutputFormat, Status, TestCase,
};
use crate::report::{
    Event, Outputs, {self},
};
use crate::sys::process;
use crate::worker::protocol::Streams;

/// What a shell answers for a command that it cannot start.
const CANNOT_RUN: u8 = 127;

#[derive(clap::Args)]
pub struct Args {
    /// Use this family's variables, labs and permissions
    #[arg(long, value_name = "F")]
    family: Option<String>,
    /// Use exactly this test's environment, labs and directory
    #[arg(long, conflicts_with = "family")]
    test: Option<String>,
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
    args.outputs.check()?;
    let mut registry = match Registry::find(host, invoked.registry.as_deref(), &crate::kinds::syntaxes())? {
        Some(registry) => registry,
        None if args.family.is_some() || args.test.is_some() => invoked.load_registry()?,
        None => Registry { root: crate::base::paths::resolve(&host.cwd), ..Registry::default() },
    };
    let mut words = args.words.clone();
    if words.is_empty() {
        words.push(host.which("bash").map_or("/bin/sh".into(), |_| "bash".into()));
    }
    let (id, mut invocation, free) = setting(host, &mut registry, &args)?;
    if let Some(reason) = project::gates(host, &registry, &[id], Layers::ALL)?.unmet(&registry.families[id]) {
        return Err(Error::setup(format!(
            "family `{}` cannot run here: {reason}",
            registry.families[id].name
        )));
    }
    let family = &mut registry.families[id];
    (family.timeout, family.expect_trip) = (None, Vec::new());
    if args.ptrace {
        family.observe_by = Mechanism::Ptrace;
    }
    // A private /tmp goes on showing what a family's command names in it.
    family.args.extend(words.iter().map(|word| word.to_string_lossy().into_owned()));

    (invocation.program, invocation.by_shebang) = (words.remove(0), false);
    invocation.args = words;
    let name = invocation.program.to_string_lossy().into_owned();
    let case = TestCase {
        id: crate::model::TestId::whole(name),
        family: id,
        file: None,
        package: None,
        action: Action::Run(invocation, OutputFormat::ExitStatus),
    };
    let options = Options {
        jobs: 1,
        streams: Streams::Inherited,
        layers: !Layers::from_iter(args.without_layers.iter().copied()),
        allow_write: args.allow_write.clone(),
        free: free.into_iter().chain(redirected_streams()).collect(),
        own_files: args.outputs.paths().map(Into::into).collect(),
        ..Options::default()
    };

    let terminal = process::terminal_in_hand().map(|terminal| (termios::tcgetattr(&terminal), terminal));
    let finished =
        Engine::start(host, &registry, options)?.run(&[case], &BTreeMap::new(), &mut |_: Event| {});
    if let Some((settings, terminal)) = terminal {
        let _ = process::give_terminal(&terminal, rustix::process::getpgrp());
        // As a shell does after a command that had no chance to.
        if !finished.as_ref().is_ok_and(|finished| matches!(finished.exit, Some(Exit::Code(_)))) {
            let _ = settings.and_then(|it| termios::tcsetattr(&terminal, termios::OptionalActions::Now, &it));
        }
    }
    let finished = finished?;
    let code = conclude(&finished);
    args.outputs.write(&finished.report).map(|()| code)
}

/// The family, the directory and variables to start from, and the folders that may be written.
fn setting(
    host: &Host,
    registry: &mut Registry,
    args: &Args,
) -> Result<(FamilyId, Invocation, Vec<PathBuf>)> {
    let build = BuildOptions::default();
    let here = |cwd: &std::path::Path| Invocation {
        program: OsString::new(),
        args: Vec::new(),
        cwd: cwd.into(),
        env: Default::default(),
        by_shebang: false,
    };
    if let Some(typed) = &args.test {
        let (project, case) = Project::with_test(host, registry, typed, &build)?;
        let invocation = match case.action {
            Action::Run(invocation, _) => invocation,
            Action::Ignore(_) | Action::Broken(_) => here(&registry.root),
        };
        if args.words.is_empty() && !invocation.program.is_empty() {
            remark(format_args!(
                "tripline: the test's command is: {}",
                super::explain::command_line(&invocation)
            ));
        }
        return Ok((case.family, invocation, project.starter.options.free.clone()));
    }
    let id = match &args.family {
        Some(name) => registry.family_named(name)?,
        None => {
            registry
                .families
                .push(Family { env: registry.env.clone(), ..crate::kinds::command_family(NO_FAMILY) });
            registry.families.len() - 1
        }
    };
    Ok((id, here(&host.cwd), presumed_build_directories(&registry.root, host, &build)))
}

/// The files that the caller has sent the output to. A command may open them again, as `/dev/stdout`.
fn redirected_streams() -> impl Iterator<Item = PathBuf> {
    ["/proc/self/fd/1", "/proc/self/fd/2"]
        .into_iter()
        .filter_map(|link| std::fs::read_link(link).ok())
        .filter(|it| it.is_file())
}

/// Says what the guards have to say, and gives the exit code: the command's own, unless a guard outranks it.
fn conclude(Finished { report, exit, .. }: &Finished) -> u8 {
    let test = &report.tests[0];
    let missing =
        report.missing_layers.iter().filter(|_| cfg!(target_os = "linux") && test.placement.is_some());
    let missing = missing.map(|layer| format!("ran without {} ({})", layer.name, layer.reason));
    // Any other reason only repeats the exit code.
    let reason = test.reason.iter().filter(|reason| exit.is_none_or(|exit| **reason != exit.to_string()));
    for note in missing.chain(reason.chain(&test.notes).chain(&report.notes).cloned()) {
        remark(format_args!("tripline: {}", crate::base::text::one_line(&note)));
    }
    let findings = [&test.findings[..], &report.findings].concat();
    if !findings.is_empty() {
        remark(format_args!("tripline: a guard tripped\n{}", report::render_findings(&findings).trim_end()));
    }
    match (report.exit_code(), exit) {
        (exit::FAILED, Some(Exit::Code(code @ 1..))) => *code as u8,
        (exit::FAILED, Some(Exit::Signal(signal))) => exit::on_signal(*signal),
        (exit::FAILED, None)
            if test.status == Status::Fail
                && test.reason.as_ref().is_some_and(|it| it.contains(&test.id)) =>
        {
            CANNOT_RUN
        }
        (code, _) => code,
    }
}
