//! Finds the other tests of a family that decide a test's verdict.
//!
//! A test that passes alone may fail after another one, or beside it. A test that fails alone may pass after another
//! one in the same process. The nearest tests are tried first and a few at a time, until the time is up. A neighbour is
//! named as a cause only if the test was seen to end otherwise with it, and did so again.

use std::time::{Duration, Instant};

use super::narrow;
use super::prove::describe_finding;
use super::prove::shared::shared;
use super::trial::{TrialResult, TrialRunner, Variant};
use crate::base::error::{ErrorClass, Result};
use crate::kinds::kind_of;
use crate::model::{Layer, Resource, Status, TestCase, TestOutcome};
use crate::report::Wording;

/// No further neighbours are tried after this time. What has been found by then is still narrowed down.
const SEARCH_TIME: Duration = Duration::from_secs(45);
/// A neighbour gets at least this long, and otherwise ten times as long as the test itself takes.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(15);
/// How many neighbours run in one trial.
const AT_ONCE: usize = 8;
/// How often tests run side by side before it is concluded that they did not collide.
const ROUNDS: usize = 4;
/// The most neighbours that are tried one by one, because they share something with the test.
const MOST_SHARERS: usize = 4;

/// What the neighbours have shown. Each list of strings holds the ids of tests.
#[derive(Debug, PartialEq)]
pub enum NeighbourEffect {
    /// The test ends so while these run at the same time.
    Beside(Vec<String>, Status, Vec<Resource>),
    /// The test ends so after these, and not if each has a process of its own.
    PollutedProcess(Vec<String>, Status),
    /// The test ends so after these, even if each has a process of its own.
    After(Vec<String>, Status, Vec<Resource>),
    /// The test has ended so ever since these ran, alone too.
    EverSince(Vec<String>, Status, Vec<Resource>),
    /// The test passes after these, in one process.
    Needs(Vec<String>),
    /// The test shares these resources with this one, but was not seen to fail beside it.
    OnlyShares(String, Vec<Resource>),
    /// The test passed with `tried` of the family's `all` other tests.
    Passes { tried: usize, all: usize },
    /// The search ended at these findings, which no observer was there to block.
    Escaped(Vec<String>),
    /// The family's tests could not be listed.
    Unlisted,
}

/// How the test ended in a run with some of its neighbours.
struct JointResult {
    status: Status,
    /// Each neighbour with which it shares something, and what.
    shared: Vec<(String, Vec<Resource>)>,
}

struct NeighbourSearch<'t, 'a> {
    trials: &'t mut TrialRunner<'a>,
    /// The test as `tripline test` runs it, which may be in a shared process.
    test: TestCase,
    /// The family's other tests, the nearest first.
    others: Vec<TestCase>,
    timeout: Duration,
    deadline: Instant,
    /// What the guards have found where no observer could block it. After that, no neighbour runs again.
    escapes: Vec<String>,
}

/// `alone` is how the test ends by itself.
pub fn search(trials: &mut TrialRunner, alone: &TrialResult) -> Result<Option<NeighbourEffect>> {
    let passes_alone = alone.status == Status::Pass;
    let may_share_a_process =
        trials.case.order.is_some() || kind_of(trials.family()).in_one_process(trials.case, &[]).is_some();
    if !passes_alone && !may_share_a_process {
        return Ok(None);
    }
    let mut others = match trials.list_family(false) {
        Ok(tests) => tests,
        Err(error) if matches!(error.class, ErrorClass::Build | ErrorClass::Setup) => {
            return Ok(Some(NeighbourEffect::Unlisted));
        }
        Err(error) => return Err(error),
    };
    // A case of a larger test is not listed by itself.
    let own = trials.case;
    let is_own = |test: &TestCase| test.id == own.id || test.id.as_str() == own.id.container();
    let Some(place) = others.iter().position(is_own) else { return Ok(None) };
    let listed = others.remove(place);
    let test = if listed.id == own.id { listed } else { own.clone() };
    let others = nearest_first(others, &test, place);
    if others.is_empty() {
        return Ok(None);
    }

    let timeout = SHORTEST_TIMEOUT.max(alone.duration * 10);
    let timeout = timeout.min(trials.family().timeout.unwrap_or(timeout)).max(alone.duration * 2);
    let deadline = Instant::now() + SEARCH_TIME;
    let mut search = NeighbourSearch { trials, test, others, timeout, deadline, escapes: Vec::new() };
    let effect = if passes_alone {
        Some(search.find_polluters(alone.layers.contains(Layer::Observer))?)
    } else {
        search.find_prerequisites()?
    };
    Ok(if search.escapes.is_empty() { effect } else { Some(NeighbourEffect::Escaped(search.escapes)) })
}

/// `place` is where the test stood in the list.
fn nearest_first(others: Vec<TestCase>, test: &TestCase, place: usize) -> Vec<TestCase> {
    let mut numbered = Vec::from_iter(others.into_iter().enumerate());
    numbered
        .sort_by_key(|(index, other)| (other.id.container() != test.id.container(), index.abs_diff(place)));
    numbered.into_iter().map(|(_, other)| other).collect()
}

fn ids(tests: &[TestCase]) -> Vec<String> {
    tests.iter().map(|test| test.id.to_string()).collect()
}

impl NeighbourSearch<'_, '_> {
    /// Looks for the tests that break a test which passes alone.
    fn find_polluters(&mut self, is_observed: bool) -> Result<NeighbourEffect> {
        let family = self.trials.family();
        let may_overlap = family.parallel && family.jobs != Some(1) && family.locks.is_empty();
        let others = self.others.clone();
        let mut tried = 0;
        let mut sharers = Vec::new();
        for some in others.chunks(AT_ONCE) {
            if Instant::now() > self.deadline {
                break;
            }
            let result = self.run_after(some)?;
            if result.status.is_failure()
                && let Some(effect) = self.explain_failure_after(some, &result)?
            {
                return Ok(effect);
            }
            // The observer shows which neighbours could collide with the test. Without it, any of them may.
            if may_overlap && is_observed {
                for (id, resources) in result.shared {
                    let Some(other) = some.iter().find(|other| other.id.as_str() == id) else { continue };
                    if sharers.len() < MOST_SHARERS && !self.always_follows(other) {
                        if let Some(effect) = self.try_beside(std::slice::from_ref(other), &resources)? {
                            return Ok(effect);
                        }
                        sharers.push(NeighbourEffect::OnlyShares(id, resources));
                    }
                }
            } else if may_overlap && let Some(effect) = self.try_beside(some, &[])? {
                return Ok(effect);
            }
            tried += some.len();
        }
        Ok(sharers.into_iter().next().unwrap_or(NeighbourEffect::Passes { tried, all: others.len() }))
    }

    /// Whether the two tests always run one after the other.
    fn always_follows(&self, other: &TestCase) -> bool {
        let settings_of = |test: &TestCase| self.trials.registry.settings_of(&test.settings());
        if !settings_of(self.trials.case).locks.is_disjoint(&settings_of(other).locks) {
            return true;
        }
        let group_of = |test: &TestCase| test.order?.group;
        group_of(other).is_some() && group_of(other) == group_of(&self.test)
    }

    /// Returns `None` if the failure does not come again.
    fn explain_failure_after(
        &mut self,
        some: &[TestCase],
        result: &JointResult,
    ) -> Result<Option<NeighbourEffect>> {
        let status = result.status;
        if self.trials.run(&Variant::default())?.status == status {
            // What the neighbours left is still there, so no further run can tell them apart.
            let sharers: Vec<String> = result.shared.iter().map(|(id, _)| id.clone()).collect();
            let named = if sharers.is_empty() { ids(some) } else { sharers };
            return Ok(Some(NeighbourEffect::EverSince(named, status, result.resources())));
        }
        let found = self.narrow(some, |search, some| Ok(search.run_after(some)?.status == status))?;
        let Some(culprits) = found else { return Ok(None) };

        let names = ids(&culprits);
        if self.test.reuses_process() || self.test.shared_start.is_some() {
            let mut apart = self.trials.list_family(true)?;
            apart.retain(|test| culprits.iter().any(|culprit| culprit.id == test.id));
            apart.push(self.trials.case.clone());
            if self.run_all(&apart, 1)?.status == Status::Pass {
                return Ok(Some(NeighbourEffect::PollutedProcess(names, status)));
            }
        }
        let resources = self.run_after(&culprits)?.resources();
        Ok(Some(NeighbourEffect::After(names, status, resources)))
    }

    fn try_beside(&mut self, some: &[TestCase], shared: &[Resource]) -> Result<Option<NeighbourEffect>> {
        let Some(status) = self.failure_beside(some)? else { return Ok(None) };
        let found = self.narrow(some, |search, some| Ok(search.failure_beside(some)?.is_some()))?;
        Ok(found.map(|culprits| NeighbourEffect::Beside(ids(&culprits), status, shared.to_vec())))
    }

    /// A race need not strike each time, so this gives it several chances.
    fn failure_beside(&mut self, some: &[TestCase]) -> Result<Option<Status>> {
        let mut tests = [some, std::slice::from_ref(&self.test)].concat();
        for _ in 0..ROUNDS {
            let status = self.run_all(&tests, tests.len())?.status;
            if status.is_failure() {
                return Ok(Some(status));
            }
            // Either the first or the last to start may be the one that loses.
            tests.reverse();
        }
        Ok(None)
    }

    /// Looks for the tests that a test which fails alone depends on. Those of its own file have been tried, if its kind
    /// can join them.
    fn find_prerequisites(&mut self) -> Result<Option<NeighbourEffect>> {
        let mut others = self.others.clone();
        others.retain(|other| self.may_prepare_process(other));
        for some in others.chunks(AT_ONCE) {
            if Instant::now() > self.deadline {
                break;
            }
            let result = self.run_in_one_process(some)?;
            if result.status != Status::Pass {
                continue;
            }
            let found = self
                .narrow(some, |search, some| Ok(search.run_in_one_process(some)?.status == Status::Pass))?;
            if let Some(needed) = found {
                return Ok(Some(NeighbourEffect::Needs(ids(&needed))));
            }
        }
        Ok(None)
    }

    /// Whether the test's own runner could run `other` earlier in the same process.
    fn may_prepare_process(&self, other: &TestCase) -> bool {
        match (self.test.order, other.order) {
            (Some(own), Some(theirs)) => {
                own.reuses_process && theirs.position < own.position && other.file != self.test.file
            }
            _ => other.id.container() == self.test.id.container(),
        }
    }

    fn run_in_one_process(&mut self, some: &[TestCase]) -> Result<JointResult> {
        let others = Vec::from_iter(some);
        match kind_of(self.trials.family()).in_one_process(&self.test, &others) {
            Some(action) => self.run_all(&[TestCase { action, ..self.test.clone() }], 1),
            None => self.run_after(some),
        }
    }

    /// The fewest of these tests that have the effect, or `None` if they do not have it twice more.
    fn narrow(
        &mut self,
        some: &[TestCase],
        has_effect: impl Fn(&mut Self, &[TestCase]) -> Result<bool>,
    ) -> Result<Option<Vec<TestCase>>> {
        if !has_effect(self, some)? {
            return Ok(None);
        }
        let culprits = narrow::smallest(some, |fewer| has_effect(self, fewer))?;
        Ok(if has_effect(self, &culprits)? { Some(culprits) } else { None })
    }

    fn run_all(&mut self, tests: &[TestCase], jobs: usize) -> Result<JointResult> {
        if !self.escapes.is_empty() {
            return Ok(JointResult { status: Status::Cancelled, shared: Vec::new() });
        }
        let outcome = self.trials.run_together(tests, jobs, self.timeout)?;
        if !outcome.layers.contains(Layer::Observer) {
            let report = Wording::new(self.trials.host, self.trials.registry).report(&outcome);
            let of_tests = report.tests.iter().flat_map(|test| &test.findings);
            self.escapes.extend(of_tests.chain(&report.findings).map(describe_finding));
        }
        let own = outcome.tests.iter().find(|test| test.id == self.test.id);
        Ok(JointResult {
            status: own.map_or(Status::Cancelled, |test| test.status),
            shared: shared_with(self.test.id.as_str(), &outcome.tests),
        })
    }

    /// Runs these neighbours, and then the test.
    fn run_after(&mut self, some: &[TestCase]) -> Result<JointResult> {
        self.run_all(&[some, std::slice::from_ref(&self.test)].concat(), 1)
    }
}

impl JointResult {
    fn resources(&self) -> Vec<Resource> {
        let mut all = Vec::from_iter(self.shared.iter().flat_map(|(_, resources)| resources.clone()));
        all.sort();
        all.dedup();
        all
    }
}

/// For each other test, what it and the test `id` both use and one of the two changes.
fn shared_with(id: &str, tests: &[TestOutcome]) -> Vec<(String, Vec<Resource>)> {
    let Some(own) = tests.iter().find(|test| test.id.as_str() == id) else { return Vec::new() };
    let mut found = Vec::new();
    for other in tests.iter().filter(|other| other.id != own.id) {
        let resources = Vec::from_iter(shared(&[own.clone(), other.clone()]).into_keys());
        if !resources.is_empty() {
            found.push((other.id.to_string(), resources));
        }
    }
    found
}
