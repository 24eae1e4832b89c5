//! `tripline test`.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use super::project::Project;
use super::select::SelectArgs;
use super::{Invoked, listing};
use crate::base::error::{Error, ErrorClass, Result, exit};
use crate::confine::Enforcement;
use crate::engine::{FamilyOverrides, LayerAbsence, RunOptions};
use crate::kinds::BuildOptions;
use crate::model::{Feature, Layer, Layers};
use crate::report::{self, Outputs, Problem, Terminal, TerminalOptions, Wording, wording};
use crate::select::last_run;
use crate::select::timings::Timings;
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
    if !args.listing.is_asked() {
        args.outputs.clear(&[])?;
    }
    let registry = invoked.load_registry()?;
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
    let timings = Timings::load(&registry)?;

    let mut project = Project::new(host, &registry, options);
    let planned = require_layers(&mut project)
        .and_then(|()| project.discover(&selection.families(), &args.build))
        .and_then(|found| selection.plan(&registry, found.cases, &timings));
    let mut plan = match planned {
        Ok(plan) => plan,
        Err(error) => return project.close(Err(error)),
    };
    if args.build.leaves_tests_out() {
        plan.mark_narrowed();
    } else if args.build.changes_what_is_built() {
        plan.mark_built_otherwise(&registry);
    }
    let wording = Wording::new(host, &registry);
    let unlisted = plan.unlisted(&registry, &project.unmet).into_iter().map(|unlisted| {
        let (name, why) = (&registry.families[unlisted.family].name, wording.unmet_gate(unlisted.unmet));
        Problem {
            exit_code: exit::FAILED,
            detail: format!("family `{name}` of a required lane cannot run here: {why}"),
        }
    });
    let empty = plan.empty(&registry, &project.unmet).map(|family| Problem {
        exit_code: exit::FAILED,
        detail: format!(
            "{}: family `{}` of a required lane has no test",
            registry.at(family.line),
            family.name
        ),
    });
    let absent_families: Vec<Problem> = unlisted.chain(empty).collect();

    let options = TerminalOptions {
        echoes_output: args.no_capture,
        quiet_passes: args.quiet,
        ..invoked.terminal_options(&args.build)
    };
    let mut terminal = Terminal::new(host, &wording, options);
    plan.notices.iter().for_each(|notice| terminal.notice(notice));
    let mut report = wording.report(&project.run(&plan.tests, &mut terminal)?);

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
    if args.outputs.paths().next().is_some() {
        report.runs[0].commit =
            crate::base::git::line(&registry.root, &["rev-parse", "--verify", "--quiet", "HEAD"]).ok();
    }
    // The files first: a terminal that has gone may end the process when it is written to.
    let written = args.outputs.write(&report);
    last_run::save(&registry, host, &report.recorded());
    terminal.finish(&report);
    report::github::publish(host, &report, &args.outputs);
    if let Err(error) = written {
        super::remark(format_args!("error: {error}"));
        report.problems.push(Problem { exit_code: error.code(), detail: error.message() });
    }
    Ok(report.exit_code())
}

impl Args {
    fn options(&self, is_serial: bool, required_layers: Layers) -> RunOptions {
        let default = RunOptions::default();
        let timeout =
            self.per_script_timeout_secs.map(|seconds| (seconds > 0).then(|| Duration::from_secs(seconds)));
        RunOptions {
            jobs: if is_serial || self.no_capture { 1 } else { self.jobs.map_or(default.jobs, usize::from) },
            retries: self.retries,
            fail_fast: self.fail_fast,
            keep: self.keep,
            streams: if self.no_capture { Streams::Echoed } else { Streams::Captured },
            layers: !Layers::from_iter(self.without_layers.iter().copied()),
            allow_write: self.allow_write.clone(),
            own_files: self.outputs.paths().map(Into::into).collect(),
            required_layers,
            overrides: FamilyOverrides { timeout, ..FamilyOverrides::default() },
            ..default
        }
    }

    fn required_layers(&self) -> Layers {
        match self.require_layers.as_deref() {
            Some([]) => Layers::ALL,
            named => named.unwrap_or_default().iter().copied().collect(),
        }
    }
}

/// Before any of the project's code runs, since the point is not to run it unconfined.
fn require_layers(project: &mut Project) -> Result<()> {
    let (required, left_on) = (project.engine.options().required_layers, project.engine.options().layers);
    if required.is_empty() {
        return Ok(());
    }
    let (granted, refusals) = project.engine.probe_host(Enforcement::of(left_on))?;
    let missing = (required & !granted.layers).iter().map(|layer| {
        let refusal = Feature::Layer(layer).refusal_among(&refusals);
        let absence = refusal.cloned().map_or(LayerAbsence::OffForRun, LayerAbsence::Refused);
        format!("{layer} ({})", wording::layer_absence(&absence))
    });
    let missing: Vec<String> = missing.collect();
    if missing.is_empty() {
        return Ok(());
    }
    Err(Error::new(
        ErrorClass::Tripped,
        format!("no test ran, as required layers are missing: {}", missing.join("; ")),
    )
    .help("`tripline doctor` says how to get them"))
}
