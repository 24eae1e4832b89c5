//! What the arguments of `tripline test` decide before the first test: which tests run, and which flags are refused.

use std::collections::BTreeMap;

use super::Args;
use crate::base::error::{Error, Result, exit};
use crate::checkout::require_own_code;
use crate::cli::needless_flags;
use crate::kinds::{BuildOptions, Discovered, OwnershipCheck, ownership_faults};
use crate::model::{FamilyId, TestCase, UnmetGate};
use crate::project::{BeforeAndAfter, Project, overrides};
use crate::report::Problem;
use crate::select::timings::Timings;
use crate::select::{Plan, Selection, name_one_of};

pub struct PreparedRun {
    pub plan: Plan,
    /// The families of which the selectors can leave no test out, whatever the runner's own flags do.
    pub whole_families: Vec<String>,
    /// The tests that will not run though they should, and the families that have none.
    pub problems: Vec<Problem>,
}

/// Checks the layers and gates, builds, runs `before`, lists the tests and chooses among them.
pub fn prepare(
    project: &mut Project,
    steps: &mut BeforeAndAfter,
    selection: &Selection,
    args: &Args,
    is_for_push: bool,
) -> Result<PreparedRun> {
    let registry = project.registry;
    let timings = Timings::load(registry)?;
    project.check_required_layers()?;
    let is_whole = selection.is_whole() && !args.build.leaves_tests_out() && !args.runner.may_narrow();
    let checks_ownership = is_whole || is_for_push;
    let build = BuildOptions {
        ownership_check: if checks_ownership { OwnershipCheck::OfRun } else { OwnershipCheck::Off },
        focus: selection.focus(registry),
        shows_output: args.shows_output(),
        runs_every_file: selection.keeps_every_listed_file(registry),
        starts_files_singly: args.keep || args.compare.is_asked(),
        may_leave_cases_out: args.runner.may_narrow(),
        needs_lines: selection.needs_lines(),
        ..args.build.clone()
    };
    let choose = |mut found: Discovered, unmet: &BTreeMap<FamilyId, UnmetGate>| {
        let may_be_empty = |id: FamilyId| {
            let family = &registry.families[id];
            // With `-p`, the globs of a family have not met all its tests.
            family.remainder
                || unmet.contains_key(&id)
                || family.awaits_before()
                || args.build.leaves_tests_out()
        };
        let mut faults =
            if checks_ownership { ownership_faults(registry, &found, may_be_empty)? } else { Vec::new() };
        let mut doubts = Vec::new();
        if is_whole && overrides::are_all_listed(&args.build) {
            let unmatched = overrides::unmatched(registry, &found.cases, unmet);
            faults.extend(unmatched.faults);
            doubts = unmatched.doubts;
        }
        selection.refuse_left_out(registry, &mut found)?;
        let cases = std::mem::take(&mut found.cases);
        let mut plan = if faults.is_empty() {
            selection.plan(registry, cases, &timings)?
        } else {
            selection.plan_even_if_empty(registry, cases, &timings)?
        };
        plan.notices.extend(doubts);
        plan.mark_partly_listed(registry, &found.partly_listed);
        if args.debug {
            check_one_test(&plan.tests)?;
        }
        let families = plan.families_to_run();
        needless_flags::check_runner_flags(registry, &families, &args.runner.flags)?;
        Ok(((plan, faults), families))
    };
    let certain = selection.certain_families(registry);
    let (mut plan, faults) = project.choose_to_run(&selection.families(), &certain, &build, steps, choose)?;
    tracing::debug!(tests = plan.tests.len(), "chose the tests");
    let mut to_check = plan.families_to_run();
    if is_for_push {
        // The hook has pointed the caller's tools at the commit's code, but cannot do that for one that a family names.
        to_check.retain(|id| registry.families[*id].env.set.contains_key("VIRTUAL_ENV"));
    }
    require_own_code(project, &to_check, &plan.tests)?;

    let mut whole_families = plan.stamp.whole_families.clone();
    // A shard leaves the floor for coverage to `merge`, even if it happens to get all of a family's tests.
    for lane in plan.stamp.lanes.iter().filter(|lane| lane.shards.len() < lane.of) {
        whole_families.retain(|family| !lane.families.contains(family));
    }
    if args.build.leaves_tests_out() || args.runner.may_narrow() {
        plan.mark_narrowed();
    } else if args.build.changes_what_is_built() {
        plan.mark_built_otherwise(registry);
    }
    let mut problems = absent_families(project, &plan);
    problems.extend(faults.into_iter().map(|detail| Problem { exit_code: exit::SETUP, detail }));
    Ok(PreparedRun { plan, whole_families, problems })
}

fn check_one_test(tests: &[TestCase]) -> Result<()> {
    if tests.len() == 1 {
        return Ok(());
    }
    let error = Error::usage(format!("--debug runs one test, and {} are selected", tests.len()));
    Err(if tests.is_empty() { error } else { error.help(name_one_of(tests.iter())) })
}

/// A problem for each family of a required lane that has nothing to run here.
fn absent_families(project: &Project, plan: &Plan) -> Vec<Problem> {
    let registry = project.registry;
    let mut problems = Vec::new();
    for unlisted in plan.unlisted(registry, &project.unmet) {
        let name = &registry.families[unlisted.family].name;
        let why = project.wording.unmet_gate(unlisted.unmet);
        let detail = format!("family `{name}` of a required lane cannot run here: {why}");
        problems.push(Problem { exit_code: exit::FAILED, detail });
    }
    for family in plan.empty(registry, &project.unmet) {
        let at = registry.at(family.line);
        let detail = format!("{at}: family `{}` of a required lane has no test", family.name);
        problems.push(Problem { exit_code: exit::FAILED, detail });
    }
    problems
}
