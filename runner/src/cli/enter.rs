//! `tripline enter`: a test command as it was typed, in one guarded sandbox of its tests' family.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::sync::Arc;

use super::one_command::{self, SandboxArgs, empty_invocation};
use super::{CommandContext, print};
use crate::base::error::{Context, Error, Result, exit};
use crate::base::glob;
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::base::text::listed;
use crate::checkout::{OtherCodeWatch, require_own_code, with_own_programs};
use crate::config::{Family, Gate, Registry};
use crate::engine::RunOptions;
use crate::enter::{self, CommandOutputs, Entry, install};
use crate::kinds::{self, BuildOptions, TypedRun};
use crate::model::variables::NameSet;
use crate::model::{FamilyId, Invocation, PortRange, SettingsId, TestCase};
use crate::project::{BeforeAndAfter, Project, remark};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("task").required(true).args(["install", "uninstall", "python", "words"]))]
pub struct Args {
    /// Add the lines that send a plain pytest, script or `cargo test` here
    #[arg(long, conflicts_with_all = FLAGS_OF_A_COMMAND)]
    install: bool,
    /// Remove those lines
    #[arg(long, conflicts_with_all = FLAGS_OF_A_COMMAND)]
    uninstall: bool,
    /// Print the code that the lines in a Python file execute
    #[arg(long, hide = true)]
    python: bool,
    /// Print the line that the lines in a shell file execute, in the shell with this process id
    #[arg(long, hide = true, requires = "words")]
    shell: Option<i32>,
    /// Use this family, whichever tests the command names
    #[arg(long, value_name = "F")]
    family: Option<String>,
    #[command(flatten)]
    sandbox: SandboxArgs,
    /// The command and its arguments
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    words: Vec<OsString>,
}

const FLAGS_OF_A_COMMAND: [&str; 5] = ["family", "variables", "allow_write", "without_layers", "ptrace"];

pub fn run(context: &CommandContext, args: Args) -> Result<u8> {
    if args.python {
        print(enter::PYTHON_LOADER)
    } else if let Some(shell) = args.shell {
        print(enter::restarting_line(&context.host, shell, &args.words[0])?)
    } else if args.install || args.uninstall {
        change_lines(context, args.install)
    } else {
        run_command(context, args)
    }
}

fn change_lines(context: &CommandContext, is_install: bool) -> Result<u8> {
    let change = if is_install { install::install } else { install::uninstall };
    let changes = change(&context.load_registry()?, &context.host)?;
    let code = print(changes.done)?;
    if is_install && context.host.which("tripline").is_none() {
        remark("tripline: the lines will refuse to run the tests until `tripline` is on PATH");
    }
    if changes.edited.is_empty() {
        return Ok(code);
    }
    let message =
        format!("tripline's lines have been edited, and stay as they are, in {}", listed(changes.edited));
    Err(Error::setup(message).help("remove them by hand, from `# tripline: begin` to `# tripline: end`"))
}

fn run_command(context: &CommandContext, args: Args) -> Result<u8> {
    let mut words = args.words;
    let entry = Entry::find(&context.host, context.registry.as_deref(), &words)?;
    let host = &with_own_programs(&context.host, &entry.registry);
    if entry.run.as_ref().is_some_and(|run| run.guards_itself) {
        let cause = std::process::Command::new(&words[0]).args(&words[1..]).exec();
        return Err(cause).context(|| format!("cannot start {}", words[0].display()));
    }
    let families = Project::consult(host, &entry.registry, |project| {
        families_that_can_run(project, &entry, args.family.as_deref())
    })?;
    let mut registry = entry.registry.clone();
    let family = if let [only] = families[..] {
        only
    } else {
        registry.families.push(combined_family(&entry, &families));
        registry.families.len() - 1
    };
    if let Some(run) = &entry.run {
        open_channels(&mut registry.families[family], run, host);
    }
    let registry = registry.with_flags(&args.sandbox.family_flags());

    let mut steps = BeforeAndAfter::new(host, &registry);
    Project::consult(host, &registry, |project| {
        project.run_before(&families, &mut steps)?;
        require_own_code(project, &families, &[])
    })?;
    if families.len() > 1 {
        enter::share_before_outputs(&registry, &families, family);
    }
    let settings = settings_of_command(host, &registry, family, &words)?;
    let start = start_of(&entry, host);
    let mut withheld = entry.withheld_variables(host, &registry.settings_of(&settings));
    withheld.retain(|name| !start.env.iter().any(|(given, _)| given == name.as_str()));
    if !withheld.is_empty() {
        remark(format_args!(
            "tripline: the tests read {}, which only `env.pass` would give them",
            listed(withheld)
        ));
    }

    let outputs = CommandOutputs::find(&entry, host, &mut words)?;
    let mut options = args.sandbox.options(options_for(&entry, host, &outputs));
    let other_code = OtherCodeWatch::begin(host, &registry, &families, &mut options);
    let mut ended = one_command::run(host, &registry, settings, start, words, options)?;
    outputs.record_as_leftovers(host);
    if let Some(problem) = other_code.and_then(|watch| watch.problem(&ended.inputs)) {
        remark(format_args!("tripline: {}", problem.detail));
        if ended.code == exit::PASSED {
            ended.code = problem.exit_code;
        }
    }
    Ok(steps.finish_with(ended.code))
}

/// A script gets its overrides. Which tests any other command will run is not known, so that gets only the family's.
fn settings_of_command(
    host: &Host,
    registry: &Registry,
    family: FamilyId,
    words: &[OsString],
) -> Result<SettingsId> {
    if !registry.overrides.iter().any(|entry| entry.changes_sandbox() || entry.lock.is_some()) {
        return Ok(SettingsId::of_family(family));
    }
    let registered = &registry.families[family];
    if registered.has_file_globs() && !kinds::kind_of(registered).needs_tools_to_list() {
        let found = Project::consult(host, registry, |project| {
            project.discover(&[family], &BuildOptions::default())
        })?;
        let typed = BTreeSet::from_iter(words.iter().map(|word| resolve(&host.cwd.join(word))));
        let is_typed = |test: &&TestCase| {
            test.file.as_ref().is_some_and(|file| typed.contains(&resolve(&registry.root.join(file))))
        };
        let mut settings = BTreeSet::from_iter(found.cases.iter().filter(is_typed).map(TestCase::settings));
        if let Some(only) = settings.pop_first()
            && settings.is_empty()
        {
            return Ok(only);
        }
    }
    remark(
        "tripline: these tests share one sandbox, so no [[override]] applies; `tripline test` applies them",
    );
    Ok(SettingsId::of_family(family))
}

/// A family with an unmet gate lends the command nothing. If its tests must not run at all, that is an error.
fn families_that_can_run(project: &mut Project, entry: &Entry, named: Option<&str>) -> Result<Vec<FamilyId>> {
    let mut families = match named {
        Some(name) => vec![entry.registry.family_named(name)?],
        None => entry.families(project.host),
    };
    entry.narrow_by_listing(project, &mut families);
    project.check_gates(&families)?;
    let (runnable, gated_out): (Vec<FamilyId>, _) =
        families.iter().partition(|id| !project.unmet.contains_key(id));
    let has_other_tests = !runnable.is_empty() || entry.run.as_ref().is_some_and(|run| run.is_one_of_several);
    for id in gated_out {
        let family = &entry.registry.families[id];
        let message = format!(
            "family `{}` cannot run here: {}",
            family.name,
            project.skip_reason(id).unwrap_or_default()
        );
        // Tests that ask for a layer may do harm without it.
        let asks_for_a_layer = family.requires.iter().any(|gate| matches!(gate, Gate::Layer(_)));
        if asks_for_a_layer || !has_other_tests {
            return Err(
                Error::setup(message).help("name other tests, or use `tripline test`, which skips these")
            );
        }
        remark(format_args!("tripline: {message}. Its tests run without its settings"));
    }
    if families.is_empty() {
        remark("tripline: no family takes these tests, so they run with the default settings");
    }
    Ok(runnable)
}

fn combined_family(entry: &Entry, families: &[FamilyId]) -> Family {
    let (family, lacking) = enter::combine(&entry.registry, families);
    if !lacking.is_empty() {
        let names = listed(families.iter().map(|id| &entry.registry.families[*id].name));
        remark(format_args!(
            "tripline: the families {names} share this sandbox, so it lacks what they differ in: {}. \
             Name the tests of one family, or use `tripline test`",
            listed(lacking)
        ));
    }
    family
}

/// Lets the runner reach the editor or the debugger that started it.
fn open_channels(family: &mut Family, run: &TypedRun, host: &Host) {
    family.allow.ports.extend(run.ports.iter().copied().map(PortRange::only));
    for channel in &run.channels {
        let path = resolve(&host.cwd.join(channel));
        let list = if crate::sys::socket::is_socket(&path) {
            &mut family.allow.sockets
        } else {
            &mut family.allow.write
        };
        if !path.is_dir() {
            list.push(glob::escape(&path.to_string_lossy()));
        }
    }
}

/// The caller's folder, and the caller's variables that are meant for the runner.
fn start_of(entry: &Entry, host: &Host) -> Invocation {
    let names = entry.run.as_ref().and_then(|run| NameSet::new(&run.variables).ok()).unwrap_or_default();
    let variables = host.env.clone().into_iter().filter(|(name, _)| names.contains(name));
    Invocation { env: Arc::new(variables.collect()), ..empty_invocation(&host.cwd) }
}

fn options_for(entry: &Entry, host: &Host, outputs: &CommandOutputs) -> RunOptions {
    let mut build_folders =
        kinds::presumed_build_directories(&entry.registry.root, host, &BuildOptions::default());
    build_folders.extend(entry.run.iter().flat_map(|run| run.build_folders.iter().cloned()));
    RunOptions {
        build_folders,
        allow_write: outputs.paths.iter().map(|path| glob::escape(&path.to_string_lossy())).collect(),
        own_files: outputs.paths.clone(),
        // A private `/tmp` must go on showing the paths that only the runner's configuration names.
        command: entry.run.iter().flat_map(|run| run.arguments.iter().cloned()).collect(),
        ..RunOptions::default()
    }
}
