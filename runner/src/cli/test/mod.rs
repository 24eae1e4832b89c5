//! `tripline test`.

mod caching;
mod coverage;
mod planning;
mod watch;

use std::collections::HashSet;
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::{Duration, Instant};

use self::planning::PreparedRun;
use super::runner_args::RunnerArgs;
use super::select::SelectArgs;
use super::terminal_loan::TerminalLoan;
use super::{Invoked, listing};
use crate::base::error::{Error, Result, exit};
use crate::config::FamilyFlags;
use crate::engine::{Event, Reporter, RunInputs, RunOptions};
use crate::kinds::BuildOptions;
use crate::model::{Layer, Layers, Status, TestCase};
use crate::project::Project;
use crate::project::run_steps::RunSteps;
use crate::report::{self, Outputs, Problem, Report, Terminal, TerminalOptions, Wording};
use crate::select::{RecordedResults, last_run};
use crate::worker::protocol::Streams;

#[derive(clap::Args)]
#[command(override_usage = "tripline test [OPTIONS] [PATH or NAME]... [-- FLAGS for the tests' runner]")]
pub struct Args {
    #[command(flatten)]
    select: SelectArgs,
    #[command(flatten)]
    listing: listing::Args,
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

pub fn run(invoked: &Invoked, args: Args) -> Result<u8> {
    if args.listing.is_asked() || !(args.cached || args.watch) {
        return run_once(invoked, &args, &mut |_| {});
    }
    let invoked =
        Invoked { host: caching::as_outside_git(&invoked.host), registry: invoked.registry.clone() };
    if args.watch { watch::run(&invoked, &args) } else { run_once(&invoked, &args, &mut |_| {}) }
}

/// `after_tests` is called before `after` runs and the reports are written.
fn run_once(invoked: &Invoked, args: &Args, after_tests: &mut dyn FnMut(RunInputs)) -> Result<u8> {
    let (host, began) = (&invoked.host, Instant::now());
    if !args.listing.is_asked() {
        args.outputs.clear(&[])?;
    }
    let registry = invoked.load_registry()?.with_flags(&args.family_flags());
    let selection = args.select.resolve(&registry, host)?;
    let required_layers = args.required_layers() | selection.required_layers(&registry);
    let options = args.options(selection.is_serial(&registry), required_layers);
    if args.listing.is_asked() {
        return listing::run(host, &registry, &args.listing, &selection, &args.build, &options);
    }
    if let Some(path) =
        args.fail_on_gate_skip.iter().find(|text| text.contains('/') && host.cwd.join(text).exists())
    {
        return Err(Error::usage(format!(
            "`{path}` would be the TEXT of --fail-on-gate-skip, and select nothing"
        ))
        .help("put tests before that flag, or after `--`"));
    }
    let (mut cache, without_cache) = caching::open(host, &registry, args);
    let mut steps = RunSteps::new(host, &registry);
    let mut project = Project::new(host, &registry, RunOptions { record_inputs: cache.is_some(), ..options });
    let prepared = match planning::prepare(&mut project, &mut steps, &selection, args) {
        Ok(prepared) => prepared,
        Err(error) => return project.close(Err(error)),
    };
    let PreparedRun { plan, whole_families, absent_families, notes } = prepared;

    let wording = Wording::new(host, &registry);
    let options = TerminalOptions {
        echoes_output: args.shows_output(),
        quiet_passes: args.quiet,
        ..invoked.terminal_options(&args.build, &args.runner)
    };
    let mut terminal = Terminal::new(host, &wording, options);
    plan.notices.iter().for_each(|notice| terminal.notice(notice));
    let loan = args.debug.then(TerminalLoan::begin).flatten();
    let mut reporter = |event: Event| {
        if let (Some(loan), Event::TestFinished(test) | Event::TestRetried { attempt: test }) = (&loan, event)
        {
            loan.end(Some(test));
        }
        terminal.report(event);
    };
    match project.engine.run(&plan.tests, &project.unmet, cache.as_mut(), &mut reporter) {
        Ok(inputs) => after_tests(inputs),
        Err(error) => return project.close(Err(error)),
    }
    let coverage = coverage::sum_up(&mut project, &whole_families, &mut terminal);
    let mut report = wording.report(&project.engine.close()?);
    let unsaved = match cache {
        Some(cache) => caching::save(cache, &report),
        None => caching::forget_failures(host, &registry, &report),
    };
    report.notes.extend(notes.into_iter().chain(coverage.notes).chain(without_cache).chain(unsaved));
    report.problems.extend(coverage.failures.iter().chain(&steps.finish()).map(Problem::from));

    let required: Vec<&str> = plan.required.iter().map(|id| &*registry.families[*id].name).collect();
    let files = plan.tests.iter().filter(|case| case.holds_whole_tests(&registry.families[case.family]));
    let files = files.map(|case| case.id.as_str()).collect();
    report.problems.extend(report::forbidden_skips(&report, &required, &args.fail_on_gate_skip, &files));
    report.problems.extend(absent_families);
    let took = began.elapsed().as_millis();
    if let Some(most) = args.max_wall_ms.filter(|most| took > u128::from(*most)) {
        let detail = format!("the run took {took} ms, and --max-wall-ms is {most}");
        report.problems.push(Problem { exit_code: exit::FAILED, detail });
    }
    report.runs[0].plan = plan.stamp.into();
    report.runs[0].signal = crate::sys::signals::interruption();
    if args.outputs.paths().next().is_some() {
        report.runs[0].commit =
            crate::base::git::line(&registry.root, &["rev-parse", "--verify", "--quiet", "HEAD"]).ok();
    }
    // The files first: a terminal that has gone may end the process when it is written to.
    let written = args.outputs.write(&report);
    last_run::save(&registry, host, &without_partial_passes(&report, &plan.tests, args.runner.may_narrow()));
    terminal.finish(&report);
    report::github::publish(host, &report, &args.outputs);
    if let Err(error) = written {
        super::remark(format_args!("error: {error}"));
        report.problems.push(Problem::from(&error));
    }
    Ok(report.exit_code())
}

/// Some of a file's cases that pass say nothing of one that failed before.
fn without_partial_passes<'a>(
    report: &'a Report,
    tests: &[TestCase],
    may_narrow: bool,
) -> RecordedResults<'a> {
    let in_doubt =
        tests.iter().filter(|test| may_narrow || test.part.as_ref().is_some_and(|part| !part.is_whole));
    let in_doubt: HashSet<&str> = in_doubt.map(|test| test.id.as_str()).collect();
    let with_cases =
        report.tests.iter().filter(|test| !test.cases.is_empty() && in_doubt.contains(&*test.id));
    let partial: HashSet<&str> = with_cases.map(|test| &*test.id).collect();
    let mut results = report.recorded();
    results
        .tests
        .retain(|test| !(partial.contains(test.id) && matches!(test.status, Status::Pass | Status::Skip)));
    results
}

impl Args {
    fn family_flags(&self) -> FamilyFlags {
        let timeout = match self.per_script_timeout_secs {
            Some(0) => Some(None),
            Some(seconds) => Some(Some(Duration::from_secs(seconds))),
            None if self.debug => Some(None),
            None => None,
        };
        let retries = if self.repeat.is_some() || self.debug { Some(0) } else { self.retries };
        FamilyFlags { timeout, retries, ..self.runner.family_flags() }
    }

    fn options(&self, is_serial: bool, required_layers: Layers) -> RunOptions {
        let default = RunOptions::default();
        RunOptions {
            jobs: if is_serial || self.shows_output() {
                1
            } else {
                self.jobs.map_or(default.jobs, usize::from)
            },
            runs: self.repeat.map_or(1, u32::from),
            fail_fast: self.fail_fast,
            keep: self.keep,
            streams: match (self.debug, self.shows_output()) {
                (true, _) => Streams::Interactive,
                (_, true) => Streams::Echoed,
                _ => Streams::Captured,
            },
            layers: !Layers::from_iter(self.without_layers.iter().copied()),
            allow_write: self.allow_write.clone(),
            own_files: self.outputs.paths().map(Into::into).collect(),
            required_layers,
            ..default
        }
    }

    fn shows_output(&self) -> bool {
        self.no_capture || self.debug || self.runner.ask_for_output()
    }

    fn required_layers(&self) -> Layers {
        match self.require_layers.as_deref() {
            Some([]) => Layer::USUAL,
            named => named.unwrap_or_default().iter().copied().collect(),
        }
    }
}
