//! Finds out whether a family may have `parallel = true`.
//!
//! The family's tests run one at a time, and then side by side in several shuffled orders. Two things speak against
//! the family: a test that ends otherwise beside the others, and a path or port that one test changes and another
//! uses (`shared`). The second shows a race even if it did not strike.

pub(super) mod shared;

use std::collections::{BTreeMap, BTreeSet};

use self::shared::SharedResources;
use crate::base::error::{Error, ErrorClass, Result, exit};
use crate::base::host::Host;
use crate::base::text::{counted, listed, one_line};
use crate::config::Registry;
use crate::engine::{RunOptions, RunOutcome};
use crate::kinds::BuildOptions;
use crate::model::{Action, Layer, Resource, Status, TestCase, TestNote};
use crate::project::{BeforeAndAfter, Project, remark};
use crate::report::{Finding, Wording};

const MOST_SHOWN: usize = 50;

/// What to try, and how hard.
pub struct ProofRequest<'a> {
    pub family: &'a str,
    /// How often the tests run side by side.
    pub rounds: usize,
    /// How many run at once then. The default is two a processor.
    pub jobs: Option<usize>,
    pub seed: u64,
    pub build: &'a BuildOptions,
}

pub struct Proof {
    /// The verdict and its reasons, as text to print.
    pub page: String,
    pub exit_code: u8,
}

/// The families of `registry` must be set to run in parallel, and without retries.
pub fn run(
    host: &Host,
    registry: &Registry,
    request: &ProofRequest,
    steps: &mut BeforeAndAfter,
) -> Result<Proof> {
    let (mut cases, options) = find_tests(host, registry, request, steps)?;
    let options = RunOptions { record_touches: true, ..options };
    let wording = Wording::new(host, registry);
    let at_once = request.jobs.unwrap_or(options.jobs * 2).min(cases.len());
    let mut results = RoundResults::default();
    let mut random = fastrand::Rng::with_seed(request.seed);
    for round in 0..=request.rounds {
        let is_alone = round == 0;
        let jobs = if is_alone { 1 } else { at_once };
        remark(format_args!("Running {}, {jobs} at a time", counted(cases.len(), "test", "tests")));
        random.shuffle(&mut cases);
        let project = Project::new(host, registry, RunOptions { jobs, ..options.clone() });
        let outcome = project.run_to_end(&cases)?;
        results.add_touches(&outcome, &wording, is_alone);
        results.add_verdicts(&outcome, &wording, is_alone);
        if is_alone && !results.objections.is_empty() {
            break;
        }
    }
    Ok(results.conclude(request, &wording, at_once))
}

/// The family's tests that can run, and the options that their build has left.
fn find_tests(
    host: &Host,
    registry: &Registry,
    request: &ProofRequest,
    steps: &mut BeforeAndAfter,
) -> Result<(Vec<TestCase>, RunOptions)> {
    let id = registry.family_named(request.family)?;
    let build = BuildOptions { isolates_tests: true, ..request.build.clone() };
    let (mut cases, options) = Project::consult(host, registry, |project| {
        let cases =
            project.choose_to_run(&[id], &[], &build, steps, |found, _| Ok((found.cases, vec![id])))?;
        if let Some(why) = project.skip_reason(id) {
            let summary = format!("nothing is proven, as the family is skipped here: {why}");
            return Err(Error::new(ErrorClass::Failed, summary));
        }
        Ok((cases, project.engine.options().clone()))
    })?;
    cases.retain(|case| !matches!(case.action, Action::Ignore(_)));
    if cases.is_empty() {
        return Err(Error::new(ErrorClass::NoTests, format!("family `{}` has no tests", request.family)));
    }
    Ok((cases, options))
}

/// What the rounds have shown so far.
#[derive(Default)]
struct RoundResults {
    /// Each test's status when it ran alone.
    alone: BTreeMap<String, Status>,
    /// What speaks against the family, other than what its tests share.
    objections: BTreeSet<String>,
    shared: SharedResources,
    /// All that the tests touched outside their sandboxes when they ran alone.
    touched: BTreeSet<Resource>,
    /// Why the observer may have missed something that the tests share.
    blind_spot: Option<String>,
    has_tripped: bool,
}

impl RoundResults {
    /// Takes in what the observer saw in one round.
    fn add_touches(&mut self, outcome: &RunOutcome, wording: &Wording, is_alone: bool) {
        for (resource, users) in shared::shared(&outcome.tests) {
            self.shared.entry(resource).or_default().extend(users);
        }
        for test in &outcome.tests {
            if is_alone {
                for (resource, _) in &test.touches {
                    self.touched.insert(resource.clone());
                }
            }
            for note in &test.notes {
                if let TestNote::BlindSpot(spot) = note
                    && self.blind_spot.is_none()
                {
                    self.blind_spot = Some(wording.blind_spot(spot));
                }
            }
        }
    }

    /// Takes in how the tests of one round ended.
    fn add_verdicts(&mut self, outcome: &RunOutcome, wording: &Wording, is_alone: bool) {
        let report = wording.report(outcome);
        for test in &report.tests {
            let status_alone = *self.alone.entry(test.id.clone()).or_insert(test.status);
            let why = listed(test.reason.iter().cloned().chain(test.findings.iter().map(describe_finding)));
            if is_alone && test.status.is_failure() {
                self.objections.insert(format!("{} fails even alone: {why}", test.id));
            } else if test.status != status_alone {
                let objection = format!("{} ends otherwise beside the others than alone: {why}", test.id);
                self.objections.insert(objection);
            }
        }
        self.objections.extend(report.findings.iter().map(describe_finding));
        self.has_tripped |= report.exit_code() == exit::TRIPPED;
        if let Some(missing) = report.missing_layers.iter().find(|missing| missing.name == Layer::Observer) {
            self.blind_spot = Some(format!("there is no observer: {}", missing.reason));
        }
    }

    fn conclude(mut self, request: &ProofRequest, wording: &Wording, at_once: usize) -> Proof {
        let mut skipped = Vec::new();
        for (id, status) in &self.alone {
            if *status == Status::Skip {
                skipped.push(id);
            }
        }
        let ran = self.alone.len() - skipped.len();
        if ran == 0 {
            self.objections.insert("every test skipped, so nothing is proven".to_owned());
        }
        let is_safe = self.shared.is_empty() && self.objections.is_empty();

        let mut lines = self.describe_shared(wording);
        lines.extend(self.objections.iter().cloned());
        if is_safe {
            lines.push(format!(
                "{} passed alone, and {at_once} at a time in {} shuffled with seed {}",
                counted(ran, "test", "tests"),
                counted(request.rounds, "order", "orders"),
                request.seed
            ));
        }
        if let Some(why) = &self.blind_spot {
            lines.push(format!("only the repeated runs count, and a race may not have struck; {why}"));
        } else if is_safe {
            let touched = counted(self.touched.len(), "path or port", "paths and ports");
            lines.push(format!(
                "of the {touched} that they touched outside their sandboxes, \
                 none is changed by one and used by another"
            ));
        }
        if ran > 0 && !skipped.is_empty() {
            lines.push(format!("nothing is known of what skipped: {}", listed(skipped)));
        }

        let (verdict, exit_code) = if !is_safe {
            ("is not safe", if self.has_tripped { exit::TRIPPED } else { exit::FAILED })
        } else if self.blind_spot.is_some() {
            ("looks safe", exit::PASSED)
        } else {
            ("is safe", exit::PASSED)
        };
        let mut page = format!("`parallel = true` {verdict} for family `{}`:\n", one_line(request.family));
        for line in &lines {
            page += &format!("  {}\n", one_line(line));
        }
        Proof { page, exit_code }
    }

    fn describe_shared(&self, wording: &Wording) -> Vec<String> {
        let mut lines = Vec::new();
        for (resource, users) in self.shared.iter().take(MOST_SHOWN) {
            let mut names = Vec::new();
            for (test, changes) in users {
                names.push(if *changes { test.clone() } else { format!("{test} (reads it)") });
            }
            lines.push(format!("{} is shared by {}", wording.resource(resource), listed(names)));
        }
        if self.shared.len() > MOST_SHOWN {
            lines.push(format!("{} more are shared", self.shared.len() - MOST_SHOWN));
        }
        lines
    }
}

pub(super) fn describe_finding(finding: &Finding) -> String {
    format!("{}: {}", finding.guard, finding.detail)
}
