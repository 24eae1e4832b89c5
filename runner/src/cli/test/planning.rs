//! All that comes before the first test: layers, gates, builds, `before`, listing and the choice of tests.

use super::Args;
use crate::base::error::{Error, ErrorClass, Result, exit};
use crate::config::Registry;
use crate::confine::Enforcement;
use crate::engine::LayerAbsence;
use crate::kinds::{BuildOptions, Discovered, kind_of};
use crate::model::{Feature, Layer, TestCase};
use crate::project::Project;
use crate::project::run_steps::RunSteps;
use crate::report::{Problem, wording};
use crate::select::timings::Timings;
use crate::select::{Plan, Selection, name_one_of};

pub struct PreparedRun {
    pub plan: Plan,
    /// Those of which the selectors leave no test out, whatever the runner's own flags do.
    pub whole_families: Vec<String>,
    /// Families of a required lane that have nothing to run here.
    pub absent_families: Vec<Problem>,
    pub notes: Vec<String>,
}

pub fn prepare(
    project: &mut Project,
    steps: &mut RunSteps,
    selection: &Selection,
    args: &Args,
) -> Result<PreparedRun> {
    let registry = project.registry;
    let timings = Timings::load(registry)?;
    require_layers(project)?;
    let build = BuildOptions {
        focus: selection.focus(registry),
        shows_output: args.shows_output(),
        ..args.build.clone()
    };
    let choose = |found: Discovered| {
        let mut plan = selection.plan(registry, found.cases, &timings)?;
        plan.mark_partly_listed(registry, &found.partly_listed);
        if args.debug && plan.tests.len() != 1 {
            return Err(not_one_test(&plan.tests));
        }
        check_runner_flags(registry, &plan.tests, &args.runner.flags)?;
        let families = plan.families_to_run();
        Ok((plan, families))
    };
    let certain = selection.certain_families(registry);
    let mut plan = project.choose_to_run(&selection.families(), &certain, &build, steps, choose)?;
    let whole_families = plan.stamp.whole_families.clone();
    if args.build.leaves_tests_out() || args.runner.may_narrow() {
        plan.mark_narrowed();
    } else if args.build.changes_what_is_built() {
        plan.mark_built_otherwise(registry);
    }
    let repeats = args
        .repeat
        .map(|runs| format!("under --repeat, a test passes only if none of its {runs} runs fails"));
    let notes = Vec::from_iter(repeats);
    Ok(PreparedRun { absent_families: absent_families(project, &plan), plan, whole_families, notes })
}

fn not_one_test(tests: &[TestCase]) -> Error {
    let error = Error::usage(format!("--debug runs one test, and {} are selected", tests.len()));
    if tests.is_empty() { error } else { error.help(name_one_of(tests.iter())) }
}

fn check_runner_flags(registry: &Registry, tests: &[TestCase], flags: &[String]) -> Result<()> {
    for flag in flags {
        let mut kinds = tests.iter().map(|test| kind_of(&registry.families[test.family]));
        if let Some(spelling) = kinds.find_map(|kind| kind.own_spelling(flag)) {
            return Err(Error::usage(format!(
                "`{flag}` after `--` comes too late, as each test has its own process"
            ))
            .help(format!("use `{spelling}`, before any `--`")));
        }
    }
    Ok(())
}

fn absent_families(project: &Project, plan: &Plan) -> Vec<Problem> {
    let registry = project.registry;
    let unlisted = plan.unlisted(registry, &project.unmet).into_iter().map(|unlisted| {
        let (name, why) =
            (&registry.families[unlisted.family].name, project.wording.unmet_gate(unlisted.unmet));
        format!("family `{name}` of a required lane cannot run here: {why}")
    });
    let empty = plan.empty(registry, &project.unmet).map(|family| {
        format!("{}: family `{}` of a required lane has no test", registry.at(family.line), family.name)
    });
    unlisted.chain(empty).map(|detail| Problem { exit_code: exit::FAILED, detail }).collect()
}

/// Before any of the project's code runs, since the point is not to run it unconfined.
fn require_layers(project: &mut Project) -> Result<()> {
    let (required, left_on) = (project.engine.options().required_layers, project.engine.options().layers);
    if required.is_empty() {
        return Ok(());
    }
    let asks = |family: &crate::config::Family| family.layers.contains(Layer::Seatbelt);
    if required.contains(Layer::Seatbelt) && !project.registry.families.iter().any(asks) {
        return Err(Error::new(
            ErrorClass::Tripped,
            "no test ran, as seatbelt is required and no family asks for it",
        )
        .help("add `layers = { seatbelt = true }` to each family that is to have it"));
    }
    let (granted, refusals) =
        project.engine.probe_host(Enforcement::of(left_on & (Layer::USUAL | required)))?;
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
