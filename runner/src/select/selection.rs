//! What the command line asks for, before and after discovery.

use std::cmp::Reverse;
use std::path::PathBuf;

use super::affected::AffectedFamilies;
use super::choice::Choice;
use super::plan::{SelectedLane, SelectionStamp};
use super::selector::TestIndex;
use super::timings::Timings;
use super::{IdExpression, Plan, Shard, TestSelector, lane_names, shard};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorClass, Result};
use crate::base::text::listed;
use crate::config::{Lane, Registry};
use crate::model::{FamilyId, Layers, TestCase};

#[derive(Debug)]
pub struct Selection {
    shards: Vec<Shard>,
    terms: Vec<TestSelector>,
    expression: Option<IdExpression>,
    reaches: Vec<AffectedFamilies>,
    /// For each family, whether `--family`, `--lane` and `--exclude-family` let it in.
    admitted: Vec<bool>,
    /// For each family, whether its tests must be known.
    needed: Vec<bool>,
}

impl Selection {
    /// An empty list leaves nothing out.
    pub fn new(
        registry: &Registry,
        named: &[FamilyId],
        excluded: &[FamilyId],
        shards: Vec<Shard>,
        terms: Vec<TestSelector>,
        reaches: Vec<AffectedFamilies>,
    ) -> Self {
        let lanes = || shards.iter().map(|shard| &registry.lanes[shard.lane]);
        let admits = |id: FamilyId| {
            (named.is_empty() || named.contains(&id))
                && (shards.is_empty() || lanes().any(|lane| lane.families.contains(&id)))
                && !excluded.contains(&id)
        };
        let admitted: Vec<bool> = (0..registry.families.len()).map(admits).collect();
        let may_run = |id: FamilyId| {
            admitted[id]
                && (terms.is_empty() || terms.iter().any(|term| term.families.contains(&id)))
                && reaches.iter().all(|reach| reach.parts.contains_key(&id))
        };
        let mut needed: Vec<bool> = (0..registry.families.len()).map(may_run).collect();
        // A shard needs all families of its lane, since a test's shard hangs on every other test.
        for asked in shards.chunk_by(|a, b| a.lane == b.lane) {
            let lane = &registry.lanes[asked[0].lane];
            if asked.len() < lane.shards && lane.families.iter().any(|id| may_run(*id)) {
                lane.families.iter().for_each(|id| needed[*id] = true);
            }
        }
        Self { shards, terms, expression: None, reaches, admitted, needed }
    }

    pub fn matching(self, expression: Option<IdExpression>) -> Self {
        Self { expression, ..self }
    }

    /// The only files and folders that need listing, if the command line names them.
    pub fn focus(&self, registry: &Registry) -> Option<Vec<PathBuf>> {
        if self.terms.is_empty() || self.is_sharded(registry) {
            return None;
        }
        let places: Option<Vec<_>> = self.terms.iter().map(TestSelector::focus).collect();
        Some(places?.into_iter().flatten().collect())
    }

    /// The families whose `before` runs ahead of any listing: those known to have a test run, if they have one at all.
    /// Under shards it is all of them, since every shard must split the same tests.
    pub fn certain_families(&self, registry: &Registry) -> Vec<FamilyId> {
        let is_certain = |id: &FamilyId| {
            self.admitted[*id]
                && (self.terms.is_empty()
                    || self.terms.iter().any(|it| it.is_path() && it.families.contains(id)))
                && self.reaches.iter().all(|reach| reach.parts.contains_key(id))
        };
        let mut families = self.families();
        if !self.is_sharded(registry) {
            families.retain(|id| self.expression.is_none() && is_certain(id));
        }
        families
    }

    /// The families whose tests [`Self::plan`] needs.
    pub fn families(&self) -> Vec<FamilyId> {
        (0..self.needed.len()).filter(|id| self.needed[*id]).collect()
    }

    /// A `--lane` says `parallel = false`, so even parallel families run one test at a time.
    pub fn is_serial(&self, registry: &Registry) -> bool {
        self.lanes(registry).any(|(lane, _)| lane.serial)
    }

    /// The layers that the selected lanes demand.
    pub fn required_layers(&self, registry: &Registry) -> Layers {
        self.lanes(registry).flat_map(|(lane, _)| lane.require_layers.iter()).collect()
    }

    pub fn plan(&self, registry: &Registry, cases: Vec<TestCase>, timings: &Timings) -> Result<Plan> {
        let mut choices = self.named_tests(registry, &cases)?;
        if let Some(expression) = &self.expression {
            choices.iter_mut().zip(&cases).for_each(|(choice, case)| choice.keep_matching(case, expression));
        }
        let mut chosen: Vec<bool> = choices.iter().map(|choice| !choice.is_nothing()).collect();
        chosen.iter_mut().zip(&cases).for_each(|(chosen, case)| *chosen &= self.admitted[case.family]);
        // Where nothing changed or failed, or a shard is empty, there is nothing to run and that is no error.
        if !chosen.contains(&true) && (self.reaches.is_empty() || !self.admitted.contains(&true)) {
            return Err(self.nothing_matched(registry));
        }
        for reach in &self.reaches {
            keep_only(&mut chosen, &reach.marks(registry, &cases));
        }
        let is_whole =
            Vec::from_iter(choices.iter().zip(&cases).map(|(choice, case)| choice.is_all_of(case)));
        let lane_stamps = self.keep_shards(registry, &cases, timings, &mut chosen, &is_whole);

        let mut whole = self.needed.clone();
        (0..cases.len()).for_each(|at| whole[cases[at].family] &= chosen[at] && is_whole[at]);
        let whole = registry.families.iter().zip(whole).filter(|(_, whole)| *whole);
        let stamp = SelectionStamp {
            digest: Digest::default().text(&registry.digest).text(&timings.digest()).finish(),
            all_lanes: lane_names(registry),
            lanes: lane_stamps,
            whole_families: whole.map(|(family, _)| family.name.clone()).collect(),
        };
        let mut without_tests = self.families();
        without_tests.retain(|id| self.admitted[*id] && !cases.iter().any(|case| case.family == *id));
        let kept = cases.into_iter().enumerate().filter(|(at, _)| chosen[*at]);
        let mut tests: Vec<TestCase> = kept.map(|(at, case)| choices[at].apply(case)).collect();
        tests.sort_by_cached_key(|case| Reverse(timings.weight(case)));

        let lanes = || self.lanes(registry).map(|(lane, _)| lane);
        Ok(Plan {
            notices: self.notices(registry, &tests),
            tests,
            stamp,
            without_tests,
            required: lanes().filter(|lane| lane.required).flat_map(|lane| lane.families.clone()).collect(),
        })
    }

    fn is_sharded(&self, registry: &Registry) -> bool {
        self.lanes(registry).any(|(lane, _)| lane.shards > 1)
    }

    /// Each lane that was asked for, with its shards that were.
    fn lanes<'a>(&'a self, registry: &'a Registry) -> impl Iterator<Item = (&'a Lane, &'a [Shard])> {
        self.shards.chunk_by(|a, b| a.lane == b.lane).map(|shards| (&registry.lanes[shards[0].lane], shards))
    }

    /// A name that matches nothing is refused even when others match, or a mistyped test would look green.
    fn named_tests(&self, registry: &Registry, cases: &[TestCase]) -> Result<Vec<Choice>> {
        if self.terms.is_empty() {
            return Ok(vec![Choice::Whole; cases.len()]);
        }
        let mut named = vec![Choice::NOTHING; cases.len()];
        let index = TestIndex::new(cases);
        for term in &self.terms {
            let found = term.choose(&index);
            // Another selector may have left its family out, as `--exclude-family` does with `tests/*`.
            let left_out = term.families.iter().any(|id| !self.needed[*id]);
            if found.is_empty() && !(left_out && (term.is_path() || !self.reaches.is_empty())) {
                return Err(term.matches_nothing(registry, cases));
            }
            found.into_iter().for_each(|(at, choice)| named[at].add(choice));
        }
        Ok(named)
    }

    fn keep_shards(
        &self,
        registry: &Registry,
        cases: &[TestCase],
        timings: &Timings,
        chosen: &mut [bool],
        is_whole: &[bool],
    ) -> Vec<SelectedLane> {
        let mut in_shards = vec![self.shards.is_empty(); cases.len()];
        let mut stamps = Vec::new();
        for (lane, asked) in self.lanes(registry) {
            let shards = shard::split(registry, lane, cases, timings);
            let mut narrowed = lane.families.iter().any(|id| !self.needed[*id] || !self.admitted[*id]);
            for at in asked.iter().flat_map(|shard| &shards[shard.number - 1]) {
                in_shards[*at] = true;
                narrowed |= !chosen[*at] || !is_whole[*at];
            }
            stamps.push(SelectedLane {
                name: lane.name.clone(),
                shards: asked.iter().map(|shard| shard.number).collect(),
                of: lane.shards,
                digest: shard::digest(&shards, cases),
                narrowed,
            });
        }
        keep_only(chosen, &in_shards);
        stamps
    }

    fn notices(&self, registry: &Registry, tests: &[TestCase]) -> Vec<String> {
        let mut runs = vec![false; registry.families.len()];
        tests.iter().for_each(|case| runs[case.family] = true);
        let notices = self.reaches.iter().flat_map(|reach| &reach.notices);
        let relevant = notices.filter(|(family, _)| family.is_none_or(|id| runs[id]));
        let mut notices: Vec<String> = relevant.map(|(_, notice)| notice.clone()).collect();
        if tests.is_empty() && self.reaches.is_empty() {
            let shards = self.shards.iter().map(|shard| registry.lanes[shard.lane].shard_name(shard.number));
            notices.push(format!("no selected test falls in {}", listed(shards)));
        } else if tests.is_empty() {
            notices.push("that leaves no test to run".to_owned());
        }
        notices
    }

    fn nothing_matched(&self, registry: &Registry) -> Error {
        let searched = self.families().into_iter().filter(|id| self.admitted[*id]);
        let searched: Vec<&str> = searched.map(|id| registry.families[id].name.as_str()).collect();
        let help = if self.expression.is_some() {
            "-k matches none of the tests that `tripline test --list` shows without it".to_owned()
        } else if searched.is_empty() || !self.terms.is_empty() {
            "selectors of different kinds narrow each other, and these have no test in common".to_owned()
        } else {
            format!(
                "there is none in {}; `--check-coverage` names globs that match nothing",
                listed(searched)
            )
        };
        Error::new(ErrorClass::NoTests, "the selection matches no test").help(help)
    }
}

fn keep_only(chosen: &mut [bool], marks: &[bool]) {
    chosen.iter_mut().zip(marks).for_each(|(chosen, marked)| *chosen &= marked);
}
