//! `tripline test`.

use std::num::NonZeroUsize;
use std::ops::BitAnd;
use std::time::{Duration, Instant};

use strum::VariantArray;

use super::project::Project;
use super::select::SelectArgs;
use super::{Invoked, listing};
use crate::base::error::{Error, ErrorClass, Result, exit};
use crate::base::host::Host;
use crate::config::Registry;
use crate::confine::Feature;
use crate::engine::{Options, Rig};
use crate::kinds::BuildOptions;
use crate::model::{Layer, Layers, Status};
use crate::report::{
    Event, Outputs, Problem, Report, Reporter, Terminal, TerminalOptions, TestResult, {self},
};
use crate::select::timings::Timings;
use crate::select::{Plan, last_run};
use crate::worker::protocol::Streams;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    select: SelectArgs,
    #[command(flatten)]
    listing: listing::Args,
    /// How many tests run at once [default: one a processor]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Start no more tests after a failure
    #[arg(long)]
    fail_fast: bool,
    /// Run a failed test again, up to N times
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    retries: u32,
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
    /// Fail on a host that lacks these layers [default: all]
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
    let (host, began) = (&invoked.host, Instant::now());
    let mut registry = invoked.load_registry()?;
    if let Some(seconds) = args.per_script_timeout_secs {
        let timeout = (seconds > 0).then(|| Duration::from_secs(seconds));
        registry.families.iter_mut().for_each(|family| family.timeout = timeout);
    }
    let selection = args.select.resolve(&registry, host)?;
    if args.listing.is_asked() {
        return listing::run(host, &registry, &args.listing, &selection, &args.build);
    }
    if let Some(path) =
        args.fail_on_gate_skip.iter().find(|text| text.contains('/') && host.cwd.join(text).exists())
    {
        return Err(Error::usage(format!(
            "`{path}` would be the TEXT of --fail-on-gate-skip, and select nothing"
        ))
        .help("put tests before that flag, or after `--`"));
    }
    args.outputs.check()?;
    let timings = Timings::load(&registry)?;
    let options = args.options(selection.is_serial(&registry));
    let mut project = Project::open(host, &registry, &selection.families(), &args.build, options)?;
    let mut plan = selection.plan(&registry, host, std::mem::take(&mut project.found.cases), &timings)?;
    if !args.build.packages.is_empty() {
        plan.mark_narrowed();
    }
    let required = args.required_layers().chain(plan.require_layers.iter()).collect();
    require_layers(host, required, project.starter.options.layers)?;

    let options = invoked.terminal_options(&args.build);
    let mut terminal = Terminal::new(
        host,
        TerminalOptions { progress: !args.no_capture, quiet_passes: args.quiet, ..options },
    );
    plan.notices.iter().for_each(|notice| terminal.report(Event::Notice(notice)));
    let mut reporter = |event: Event| match event {
        // Its output has been shown already.
        Event::TestFinished(test) if args.no_capture => {
            terminal.report(Event::TestFinished(&TestResult { output: None, ..test.clone() }));
        }
        _ => terminal.report(event),
    };
    let mut report = project.starter.engine()?.run(&plan.tests, &project.unmet, &mut reporter)?.report;

    report.problems.extend(forbidden_skips(&report, &args.fail_on_gate_skip, &plan, &registry));
    report.problems.extend(plan.unlisted(&registry, &project.unmet).into_iter().map(|unlisted| Problem {
        exit_code: exit::FAILED,
        detail: format!(
            "family `{}` of a required lane cannot run here: {}",
            registry.families[unlisted.family].name, unlisted.unmet
        ),
    }));
    report.problems.extend(lost_layers(&report, required, &registry));
    let took = began.elapsed().as_millis();
    if let Some(most) = args.max_wall_ms.filter(|most| took > u128::from(*most)) {
        let detail = format!("the run took {took} ms, and --max-wall-ms is {most}");
        report.problems.push(Problem { exit_code: exit::FAILED, detail });
    }
    report.runs[0].plan = plan.stamp.into();
    if args.outputs.paths().next().is_some() {
        report.runs[0].commit =
            crate::base::git::line(&registry.root, &["rev-parse", "--verify", "--quiet", "HEAD"]).ok();
    }
    // The files first: a terminal that has gone may end the process when it is written to.
    let written = args.outputs.write(&report);
    last_run::save(&registry, host, &report.recorded());
    terminal.report(Event::RunFinished(&report));
    report::github::publish(host, &report);
    written.map(|()| report.exit_code()).or_else(|error| {
        super::remark(format_args!("error: {error}"));
        Ok(error.code().max(report.exit_code()))
    })
}

impl Args {
    fn options(&self, is_serial: bool) -> Options {
        let default = Options::default();
        Options {
            jobs: if is_serial || self.no_capture { 1 } else { self.jobs.map_or(default.jobs, usize::from) },
            retries: self.retries,
            fail_fast: self.fail_fast,
            keep: self.keep,
            streams: if self.no_capture { Streams::Echoed } else { Streams::Captured },
            layers: !Layers::from_iter(self.without_layers.iter().copied()),
            allow_write: self.allow_write.clone(),
            own_files: self.outputs.paths().map(Into::into).collect(),
            ..default
        }
    }

    fn required_layers(&self) -> impl Iterator<Item = Layer> {
        let named = self
            .require_layers
            .as_deref()
            .map(|named| if named.is_empty() { Layer::VARIANTS } else { named });
        named.unwrap_or_default().iter().copied()
    }
}

/// Before any test runs, since the point is not to run them unconfined.
fn require_layers(host: &Host, required: Layers, left_on: Layers) -> Result<()> {
    if required == Layers::EMPTY {
        return Ok(());
    }
    let mut rig = Rig::new(host)?;
    let available = rig.host_layers()?.bitand(left_on);
    let missing = required.iter().filter(|layer| !available.contains(*layer));
    let why = |layer| rig.refusal(Feature::Layer(layer)).unwrap_or("switched off for this run");
    let missing: Vec<String> = missing.map(|layer| format!("{layer} ({})", why(layer))).collect();
    if missing.is_empty() {
        return Ok(());
    }
    Err(Error::new(
        ErrorClass::Tripped,
        format!("no test ran, as required layers are missing: {}", missing.join("; ")),
    )
    .help("`tripline doctor` says how to get them"))
}

/// A host may grant a layer to the probe, and then refuse what one family needs of it.
fn lost_layers(report: &Report, required: Layers, registry: &Registry) -> Option<Problem> {
    report.families.iter().find_map(|ran| {
        let family = registry.families.iter().find(|family| family.name == ran.name)?;
        let lost = required.bitand(family.layers).iter().find(|layer| !ran.layers.contains(layer))?;
        let detail = format!("family `{}` ran without the required layer {lost}", ran.name);
        Some(Problem { exit_code: exit::TRIPPED, detail })
    })
}

fn forbidden_skips(report: &Report, prefixes: &[String], plan: &Plan, registry: &Registry) -> Vec<Problem> {
    let is_required =
        |test: &TestResult| plan.required.iter().any(|id| registry.families[*id].name == test.family);
    // With a text, a skipped part counts too: that is how a script says that a tool it needs is missing.
    let matches = |test: &TestResult, prefix: &String| {
        let parts = test.partial_skips.iter().filter(|_| !prefix.is_empty());
        let mut reasons = test.reason.iter().filter(|_| test.status == Status::Skip).chain(parts);
        reasons.any(|reason| reason.starts_with(prefix.as_str()))
    };
    let problem = |because: &str, is_forbidden: &dyn Fn(&TestResult) -> bool| {
        let skipped: Vec<&TestResult> =
            report.tests.iter().filter(|test| !test.ignored && is_forbidden(test)).collect();
        let first = skipped.first()?;
        let count = crate::base::text::counted(skipped.len(), "test", "tests");
        let reason = first.reason.as_ref().or(first.partial_skips.first()).map_or("", String::as_str);
        Some(Problem {
            exit_code: exit::FAILED,
            detail: format!("{count} skipped {because}, such as {}: {reason}", first.id),
        })
    };
    let in_lane = problem("in a required lane", &|test| test.status == Status::Skip && is_required(test));
    let by_flag =
        problem("under --fail-on-gate-skip", &|test| prefixes.iter().any(|prefix| matches(test, prefix)));
    in_lane.into_iter().chain(by_flag).collect()
}
