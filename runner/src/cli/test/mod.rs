//! `tripline test`.
//!
//! [`run_once`] is one whole run, from top to bottom. `planning` does what comes before the first test, `progress`
//! follows the tests, and `reporting` does what comes after the last. `push` has what only the run of the pre-push hook
//! does, and `comparing` the flags of `--against`.

mod artifacts;
mod comparing;
mod planning;
mod progress;
mod push;
mod reporting;

use std::collections::BTreeSet;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use self::comparing::CompareArgs;
use self::planning::PreparedRun;
use self::progress::RunFollower;
use super::runner_args::RunnerArgs;
use super::select::SelectArgs;
use super::terminal_loan::TerminalLoan;
use super::{CommandContext, listing};
use crate::base::error::{Error, Result};
use crate::base::host::Host;
use crate::checkout::{OtherCodeWatch, with_own_programs};
use crate::config::{FamilyFlags, Registry};
use crate::engine::{RunInputs, RunOptions};
use crate::kinds::BuildOptions;
use crate::model::{Layer, Layers};
use crate::project::junit_files::JunitFiles;
use crate::project::{BeforeAndAfter, Project, caching, coverage, watch};
use crate::report::{Outputs, Problem, Terminal, TerminalOptions, Wording, nothing_tested};
use crate::select::cache::Cache;
use crate::select::{Selection, code, last_run};
use crate::worker::protocol::Streams;

#[derive(clap::Args)]
#[command(override_usage = "tripline test [OPTIONS] [PATH or NAME]... [-- FLAGS for the tests' runner]")]
pub struct Args {
    #[command(flatten)]
    select: SelectArgs,
    #[command(flatten)]
    listing: listing::Args,
    #[command(flatten)]
    compare: CompareArgs,
    /// How many tests run at once [default: one a processor]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Leave out tests that passed before with the same inputs
    #[arg(long, overrides_with = "cached")]
    cached: bool,
    /// Run with --cached, again whenever a file is saved
    #[arg(long, conflicts_with_all = ["debug", "repeat"])]
    watch: bool,
    /// Start no more tests after a failure
    #[arg(long)]
    fail_fast: bool,
    /// Run a failed test again, up to N times
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// Run each test N times, and fail it if any run does
    #[arg(long, value_name = "N", conflicts_with = "retries")]
    repeat: Option<NonZeroU32>,
    /// Give one test your terminal, with no timeout
    #[arg(long, conflicts_with_all = ["retries", "per_script_timeout_secs"])]
    debug: bool,
    #[command(flatten)]
    runner: RunnerArgs,
    /// Show output as it comes, one test at a time
    #[arg(long, alias = "nocapture")]
    no_capture: bool,
    /// Print no line for a test that passes
    #[arg(short, long)]
    quiet: bool,
    /// Keep the sandboxes of tests that fail
    #[arg(long)]
    keep: bool,
    /// Keep what tests put in $TRIPLINE_ARTIFACTS
    #[arg(long, value_name = "DIR")]
    artifacts: Option<PathBuf>,
    /// Fail on a skip, or on one whose reason starts with TEXT
    #[arg(long, value_name = "TEXT", num_args = 0..=1, default_missing_value = "")]
    fail_on_gate_skip: Vec<String>,
    /// Override every timeout (0: none)
    #[arg(long, value_name = "N")]
    per_script_timeout_secs: Option<u64>,
    /// Fail a run that took longer, once it is over
    #[arg(long, value_name = "N")]
    max_wall_ms: Option<u64>,
    /// Let tests write here too
    #[arg(long, value_name = "GLOB")]
    allow_write: Vec<String>,
    /// Fail on a host that lacks these layers [default: Linux's three]
    #[arg(long, value_name = "LAYERS", num_args = 0..=1, value_delimiter = ',', hide_possible_values = true)]
    require_layers: Option<Vec<Layer>>,
    /// Switch these layers off
    #[arg(long, value_name = "LAYERS", value_delimiter = ',', hide_possible_values = true)]
    without_layers: Vec<Layer>,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    build: BuildOptions,
}

pub fn run(context: &CommandContext, mut args: Args) -> Result<u8> {
    if let Some(request_file) = &context.trial {
        return comparing::run_trial(context, &args, request_file);
    }
    // `--changed` and `--against` have the same base, unless each names its own.
    if args.select.base.is_none() {
        args.select.base = args.compare.named_base().map(str::to_owned);
    }
    if args.listing.is_asked() {
        return list(context, &args);
    }
    if !args.asks_for_cache() {
        return run_once(context, &args, &mut |_| {});
    }
    let context = CommandContext { host: caching::as_outside_git(&context.host), ..context.clone() };
    if args.watch {
        let registry = context.load_registry()?;
        watch::run(&context.host, &registry, &args.outputs, |after_tests| {
            run_once(&context, &args, after_tests)
        })
    } else {
        run_once(&context, &args, &mut |_| {})
    }
}

fn list(context: &CommandContext, args: &Args) -> Result<u8> {
    args.listing.check_format()?;
    args.listing.check_other_flags(&context.words)?;
    let registry = context.load_registry()?.with_flags(&args.family_flags());
    let selection = args.select.resolve(&args.build, &registry, &context.host)?;
    let options = args.run_options(&selection, &registry);
    listing::run(
        &context.host,
        &registry,
        &args.listing,
        &selection,
        &args.build,
        &args.runner.flags,
        &options,
    )
}

/// Selects, builds and runs the tests, writes the reports, and returns the exit code.
///
/// `after_tests` gets the paths that the tests read, for `--watch`. It is called before the families' `after` lines run
/// and the reports are written.
fn run_once(context: &CommandContext, args: &Args, after_tests: &mut dyn FnMut(RunInputs)) -> Result<u8> {
    let began = Instant::now();
    let record = reporting::begin_record(context);
    args.outputs.clear(&[])?;
    args.check_combinations()?;
    let registry = context.load_registry()?.with_flags(&args.family_flags());
    // The hook has pointed PATH at the commit's code, or refused.
    let host = &if context.push.is_none() {
        with_own_programs(&context.host, &registry)
    } else {
        context.host.clone()
    };
    let limit = push::reach(context, &registry, args)?;
    let selection = args.select.resolve_within(limit, &args.build, &registry, host)?;
    args.check_skip_texts(host)?;
    // Only the files name the code, so a run without them need not start git.
    let code = if args.outputs.paths().next().is_some() { code::read(&registry)? } else { None };

    let mut notes = Vec::new();
    let mut cache = open_cache(host, &registry, args, &mut notes);
    let mut options =
        RunOptions { record_inputs: cache.is_some(), ..args.run_options(&selection, &registry) };
    push::adjust_options(context, &mut options);
    let comparison =
        args.compare.begin(context, &registry, args.select.base.as_deref(), &options, &mut notes)?;
    let store = artifacts::open(args.artifacts.as_deref(), context, &mut options)?;
    let artifacts_folder = store.as_ref().map(|store| store.path.clone());
    options.own_files.extend(last_run::files(&registry, host).into_iter().chain(Cache::folder(host)));
    // The hook makes sure by itself that its run tests the commit.
    let other_code = match context.push {
        None => OtherCodeWatch::begin(host, &registry, &selection.families(), &mut options),
        Some(_) => None,
    };
    let mut steps = BeforeAndAfter::new(host, &registry);
    let mut project = Project::new(host, &registry, options);
    if comparison.is_some()
        && let Err(error) = args.compare.check_layers(&mut project, &selection.families())
    {
        return project.close(Err(error));
    }
    let prepared = match planning::prepare(&mut project, &mut steps, &selection, args, context.push.is_some())
    {
        Ok(prepared) => prepared,
        Err(error) => return project.close(Err(error)),
    };
    let PreparedRun { plan, whole_families, mut problems } = prepared;

    let families = Vec::from_iter(BTreeSet::from_iter(plan.tests.iter().map(|test| test.family)));
    let junit_files = match JunitFiles::prepare(&mut project, &families, &args.outputs) {
        Ok(files) => files,
        Err(error) => return project.close(Err(error)),
    };

    if comparison.is_some() || args.outputs.markdown.is_some() || push::writes_markdown(context) {
        for family in families.iter().filter(|family| !project.unmet.contains_key(family)) {
            project.engine.note_versions(*family)?;
        }
    }

    let wording = Wording::new(host, &registry);
    project.engine.artifacts = store.map(|store| artifacts::for_tests(store, &plan.tests, &wording));
    let mut terminal = Terminal::new(host, &wording, args.terminal_options(context));
    for notice in &plan.notices {
        terminal.notice(notice);
    }
    let mut reporter = RunFollower::new(host, &registry, &mut terminal);
    reporter.loan = if args.debug { TerminalLoan::begin() } else { None };
    reporter.has_cache = cache.is_some();
    match project.engine.run(&plan.tests, &project.unmet, cache.as_mut(), &mut reporter) {
        Ok(mut inputs) => {
            problems.extend(push::save_reads(context, &inputs).err().as_ref().map(Problem::from));
            problems.extend(other_code.and_then(|watch| watch.problem(&inputs)));
            // Under `--watch`, writing these must not start another run.
            inputs.written.extend(junit_files.paths().map(Into::into));
            inputs.written.extend(artifacts_folder.clone().map(Into::into));
            after_tests(inputs);
        }
        Err(error) => return project.close(Err(error)),
    }
    let coverage = coverage::sum_up(&mut project, &whole_families, &mut terminal);

    project.release_builds();
    let outcome = project.engine.close()?;
    let mut report = wording.report(&outcome);
    for listed in families.iter().filter_map(|family| project.listed.get(family)) {
        wording.add_warnings(&mut report.warnings, &listed.warnings);
    }
    notes.extend(match cache {
        Some(cache) => caching::save(cache, &report),
        None => caching::forget_failures(host, &registry, &report.tests),
    });
    notes.extend(artifacts_folder.map(|folder| artifacts::note(&folder, &report, &wording)));
    if let Some(runs) = args.repeat {
        report.notes.push(format!("under --repeat, a test passes only if none of its {runs} runs fails"));
    }
    report.notes.extend(coverage.notes);
    report.notes.extend(notes);
    report.problems.extend(coverage.failures.iter().map(Problem::from));
    report.problems.extend(steps.finish().iter().map(Problem::from));
    report.problems.extend(reporting::forbidden_skips(&report, &registry, &plan, args));
    report.problems.extend(reporting::withheld_variables(&report, host, &registry, &plan));
    report.problems.extend(problems);
    report.problems.extend(reporting::overtime(began.elapsed(), args));
    if let Some(comparison) = &comparison {
        comparison.compare(&plan.tests, &outcome.tests, &mut report, &mut terminal);
    }
    if context.push.is_none() && !selection.may_skip_all(&registry) {
        report.problems.extend(nothing_tested(&report));
    }
    junit_files.write(&outcome.tests, &mut report, host, &registry, &wording);
    report.runs[0].command = Some(reporting::command_line(context, &wording));
    reporting::describe_run(&mut report.runs[0], code, coverage.parts);
    Ok(reporting::publish(report, plan, host, &registry, args, terminal, record))
}

/// If the cache is asked for and cannot be used, every test runs, and `notes` says why.
fn open_cache(host: &Host, registry: &Registry, args: &Args, notes: &mut Vec<String>) -> Option<Cache> {
    if !args.asks_for_cache() {
        return None;
    }
    let why = if args.repeat.is_some() || args.debug {
        // This is no error, since the hook adds --cached to the user's own flags.
        "--repeat and --debug ask for that".to_owned()
    } else {
        match Cache::open(host, registry) {
            Ok(cache) => {
                cache.make_folder();
                return Some(cache);
            }
            Err(error) => error.message(),
        }
    };
    notes.push(format!("every test ran in spite of --cached: {why}"));
    None
}

impl Args {
    /// Refuses a flag that another would override.
    fn check_combinations(&self) -> Result<()> {
        self.listing.check_format()?;
        if self.shows_output() && self.jobs.is_some_and(|jobs| jobs.get() > 1) {
            return Err(Error::usage(
                "-j would have no effect, as tests that show their output run one at a time",
            )
            .help("leave out -j, or the flag that shows output, such as --no-capture"));
        }
        Ok(())
    }

    /// `--fail-on-gate-skip` may take a value, and so swallows a test's path that follows it.
    fn check_skip_texts(&self, host: &Host) -> Result<()> {
        for text in &self.fail_on_gate_skip {
            if text.contains('/') && host.cwd.join(text).exists() {
                let summary =
                    format!("`{text}` would be the TEXT of --fail-on-gate-skip, and select nothing");
                return Err(Error::usage(summary).help("put tests before that flag, or after `--`"));
            }
        }
        Ok(())
    }

    fn family_flags(&self) -> FamilyFlags {
        // `Some(None)` removes a family's timeout, and `None` leaves it as it is.
        let timeout = match self.per_script_timeout_secs {
            Some(0) => Some(None),
            Some(seconds) => Some(Some(Duration::from_secs(seconds))),
            None if self.debug => Some(None),
            None => None,
        };
        let retries = if self.repeat.is_some() || self.debug { Some(0) } else { self.retries };
        FamilyFlags { timeout, retries, ..self.runner.family_flags() }
    }

    fn run_options(&self, selection: &Selection, registry: &Registry) -> RunOptions {
        let default = RunOptions::default();
        let jobs = if selection.is_serial(registry) || self.shows_output() {
            1
        } else {
            self.jobs.map_or(default.jobs, usize::from)
        };
        let streams = if self.debug {
            Streams::Interactive
        } else if self.shows_output() {
            Streams::Echoed
        } else {
            Streams::Captured
        };
        RunOptions {
            jobs,
            runs: self.repeat.map_or(1, u32::from),
            fail_fast: self.fail_fast,
            keep: self.keep,
            streams,
            layers: self.layers(),
            allow_write: self.allow_write.clone(),
            own_files: self.outputs.paths().map(Into::into).collect(),
            required_layers: self.required_layers() | selection.required_layers(registry),
            ..default
        }
    }

    fn terminal_options(&self, context: &CommandContext) -> TerminalOptions {
        // The commands that the terminal suggests must find the same registry, build and variables.
        let mut rerun_flags = Vec::new();
        if let Some(path) = &context.registry {
            rerun_flags.extend(["--registry".to_owned(), path.display().to_string()]);
        }
        rerun_flags.extend(self.build.flags());
        rerun_flags.extend(self.runner.variable_flags());
        TerminalOptions {
            echoes_output: self.shows_output(),
            command: context.program_name().to_owned(),
            rerun_flags,
            secret_variables: self.runner.secret_variables(),
            runner_flags: self.runner.flags.clone(),
            quiet_passes: self.quiet,
        }
    }

    fn asks_for_cache(&self) -> bool {
        self.cached || self.watch
    }

    fn shows_output(&self) -> bool {
        self.no_capture || self.debug || self.runner.asks_for_output()
    }

    /// The layers that are left on.
    fn layers(&self) -> Layers {
        !Layers::from_iter(self.without_layers.iter().copied())
    }

    fn required_layers(&self) -> Layers {
        match self.require_layers.as_deref() {
            None => Layers::EMPTY,
            Some([]) => Layer::USUAL,
            Some(named) => named.iter().copied().collect(),
        }
    }
}
