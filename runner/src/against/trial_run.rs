//! The process that runs a trial's tests. It writes none of the user's reports and records, and only answers.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use super::trial::{Expectation, TestAttempt, TrialAnswer, TrialRequest, TriedTest, WantedTest};
use crate::base::error::{Context, Result, exit};
use crate::base::host::Host;
use crate::base::paths::lies_in;
use crate::checkout::save_reads;
use crate::config::{FamilyFlags, Registry};
use crate::engine::{Event, RunOptions, RunOutcome};
use crate::kinds::{self, BuildOptions, Discovered};
use crate::model::{Action, Layer, TestCase, Violation};
use crate::project::{BeforeAndAfter, Project};
use crate::report::Wording;

/// What the user's command line says about running tests.
pub struct TrialFlags {
    pub family: FamilyFlags,
    pub options: RunOptions,
    pub build: BuildOptions,
}

/// The tests to run, and for each the wanted tests that it stands for.
#[derive(Default)]
struct TrialPlan {
    tests: Vec<TestCase>,
    wanted_ids: HashMap<String, Vec<String>>,
}

pub fn run(host: &Host, request_file: &Path, flags: TrialFlags) -> Result<u8> {
    let json = std::fs::read(request_file).context(|| "cannot read which tests to run")?;
    let request: TrialRequest = serde_json::from_slice(&json).context(|| "cannot read which tests to run")?;
    let host = Host { developers_tree: Some(request.work_tree.to_path_buf()), ..host.clone() };
    let answer = match answer(&host, &request, flags) {
        Ok(answer) => answer,
        Err(error) => TrialAnswer { error: Some(error.message()), ..TrialAnswer::default() },
    };
    let json = serde_json::to_vec(&answer).context(|| "cannot hand the results back")?;
    std::fs::write(&*request.answer_file, json).context(|| "cannot hand the results back")?;
    Ok(exit::PASSED)
}

fn answer(host: &Host, request: &TrialRequest, flags: TrialFlags) -> Result<TrialAnswer> {
    let (retries, runs) = match request.expected {
        Expectation::Failure => (1, 1),
        Expectation::Pass => (0, 2),
    };
    let registry = Registry::load(host, Some(&request.registry), &kinds::syntaxes())?
        .with_flags(&FamilyFlags { retries: Some(retries), ..flags.family });
    let options = RunOptions {
        jobs: request.settings.jobs,
        required_layers: request.settings.required_layers,
        runs,
        spares_repository: request.spares_repository,
        record_inputs: request.records_reads,
        is_uncached: true,
        record_every_family: true,
        other_trees: request.other_trees.clone(),
        ..flags.options
    };
    let mut steps = BeforeAndAfter::new(host, &registry);
    let mut project = Project::new(host, &registry, options);
    let ran = run_tests(&mut project, &mut steps, request, flags.build);
    let wording = Wording::new(host, &registry);
    let mut outcome = project.engine.close()?;

    let mut answer = TrialAnswer::default();
    match ran {
        Ok(plan) => answer.tests = results(&outcome, &plan, &wording),
        Err(error) => answer.error = Some(wording.hide_in_output(&error.message())),
    }
    // The checkout's own files are thrown away with it.
    let is_harm = |violation: &Violation| match violation {
        Violation::Litter(_) => false,
        Violation::FilesChanged { changes, .. } => !changes.iter().all(|change| {
            lies_in(&change.path, &host.cwd)
                && !change.has_other_names
                && !change.path.iter().any(|name| name == ".git")
        }),
        other => !other.is_harmless(),
    };
    outcome.violations.retain(|(_, violation)| is_harm(violation));
    answer.report = wording.report(&outcome);
    for test in &mut outcome.tests {
        let earlier = std::mem::take(&mut test.earlier_attempts);
        test.violations.extend(earlier.into_iter().flat_map(|attempt| attempt.violations));
        test.violations.retain(is_harm);
        for mut finding in wording.test(test).findings {
            finding.detail = format!("{}: {}", wording.hide_in_id(&test.id), finding.detail);
            answer.report.findings.push(finding);
        }
    }
    answer.report.notes = steps.finish().iter().map(|error| error.message()).collect();
    Ok(answer)
}

fn run_tests(
    project: &mut Project,
    steps: &mut BeforeAndAfter,
    request: &TrialRequest,
    build: BuildOptions,
) -> Result<TrialPlan> {
    let registry = project.registry;
    let mut families = Vec::from_iter(0..registry.families.len());
    families.retain(|id| request.tests.iter().any(|test| test.family == registry.families[*id].name));
    let files: Option<BTreeSet<_>> =
        request.tests.iter().map(|test| Some(test.file.as_ref()?.to_path_buf())).collect();
    let packages =
        if request.packages.is_empty() { build.packages.clone() } else { request.packages.clone() };
    // The user's own build folder must get no build of other code.
    let build = BuildOptions {
        packages,
        focus: files.map(Vec::from_iter),
        target_dir: None,
        runs_every_file: true,
        isolates_tests: request.isolates_tests,
        starts_files_singly: true,
        ..build
    };
    project.check_required_layers()?;
    let mut plan = project.choose_to_run(&families, &[], &build, steps, |found, _| {
        let plan = choose(found, &request.tests);
        let families = BTreeSet::from_iter(plan.tests.iter().map(|test| test.family));
        Ok((plan, Vec::from_iter(families)))
    })?;
    for test in &mut plan.tests {
        if !request.settings.allows_no_layer && !project.has_a_layer(test.family)? {
            test.action = Action::Ignore("its family has no layer, so it needs --allow-no-layer".to_owned());
        }
    }
    let inputs = project.engine.run(&plan.tests, &project.unmet, None, &mut |_: Event| {})?;
    save_reads(&request.reads_file, &inputs)?;
    Ok(plan)
}

fn choose(found: Discovered, wanted: &[WantedTest]) -> TrialPlan {
    let ids: BTreeSet<&str> = wanted.iter().map(|test| test.id.as_str()).collect();
    let mut by_file: HashMap<&Path, Vec<&WantedTest>> = HashMap::new();
    for test in wanted {
        if let Some(file) = &test.file {
            by_file.entry(file).or_default().push(test);
        }
    }
    let mut plan = TrialPlan::default();
    for test in found.cases {
        let of_its_file =
            test.file.as_deref().and_then(|file| by_file.get(file)).map_or(&[][..], Vec::as_slice);
        if matches!(test.action, Action::Broken(_)) && !of_its_file.is_empty() {
            plan.add(test, of_its_file.iter().map(|wanted| wanted.id.clone()).collect());
        } else if ids.contains(test.id.as_str()) {
            let id = test.id.to_string();
            plan.add(test, vec![id]);
        } else if test.has_cases() {
            let cases = test.case_ids();
            // A package has no one file.
            let of_its_package = wanted.iter().filter(|wanted| wanted.id.starts_with(test.id.container()));
            let near = if test.file.is_some() { of_its_file.to_vec() } else { of_its_package.collect() };
            for wanted in near {
                let mut chosen = Vec::from_iter(0..cases.len());
                chosen.retain(|index| wanted.only_cases.contains(cases[*index].as_str()));
                if !chosen.is_empty() {
                    plan.add(test.clone().narrowed_to(&chosen), vec![wanted.id.clone()]);
                }
            }
        }
    }
    plan
}

impl TrialPlan {
    fn add(&mut self, test: TestCase, wanted_ids: Vec<String>) {
        self.wanted_ids.insert(test.id.to_string(), wanted_ids);
        self.tests.push(test);
    }
}

fn results(outcome: &RunOutcome, plan: &TrialPlan, wording: &Wording) -> BTreeMap<String, TriedTest> {
    let mut results = BTreeMap::new();
    for test in &outcome.tests {
        let mut families = outcome.families.iter();
        let was_observed =
            families.any(|family| family.name == test.family && family.layers.contains(Layer::Observer));
        for id in &plan.wanted_ids[test.id.as_str()] {
            let result = TriedTest {
                last: TestAttempt::new(test, wording),
                earlier: test
                    .earlier_attempts
                    .iter()
                    .map(|attempt| TestAttempt::new(attempt, wording))
                    .collect(),
                was_observed,
                doubt: None,
                missed_file: None,
                unseen_files: Vec::new(),
            };
            results.insert(id.clone(), result);
        }
    }
    results
}
