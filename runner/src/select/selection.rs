//! What the command line asks for, before and after the tests are listed.
//!
//! Selectors of one kind add up: two `--family` flags select both families. Selectors of different kinds narrow each
//! other: `--family` with `-k` selects the tests that match both.
//!
//! Before listing, a [`Selection`] says which families and files must be listed. [`Selection::plan`] then applies the
//! selectors to the listed tests: paths and names, `-k`, families, `--changed` and `--rerun-failed`, and last shards.
//! A lane is always split as a whole, so no other selector can move a test to another shard.

use std::path::PathBuf;

use super::affected::AffectedFamilies;
use super::choice::Choice;
use super::plan::{SelectedLane, SelectionStamp};
use super::selector::TestIndex;
use super::timings::Timings;
use super::{Plan, Shard, TestSelector, groups, lane_names, shard};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorClass, Result};
use crate::base::text::listed;
use crate::config::{Lane, Registry};
use crate::kinds::Discovered;
use crate::model::{FamilyId, IdExpression, Layers, TestCase};

#[derive(Debug)]
pub struct Selection {
    /// The shards that `--lane` names, sorted.
    shards: Vec<Shard>,
    /// The paths and names on the command line.
    selectors: Vec<TestSelector>,
    /// The value of `-k`.
    expression: Option<IdExpression>,
    /// One entry for `--changed` and one for `--rerun-failed`, if they were given.
    affected: Vec<AffectedFamilies>,
    /// Whether `--family` or `--exclude-family` was given.
    names_families: bool,
    /// For each family, whether `--family`, `--lane` and `--exclude-family` let it in.
    admitted: Vec<bool>,
    /// For each family, whether its tests must be listed.
    needed: Vec<bool>,
}

impl Selection {
    /// `named` and `excluded` come from `--family` and `--exclude-family`. An empty list leaves nothing out.
    pub fn new(
        registry: &Registry,
        named: &[FamilyId],
        excluded: &[FamilyId],
        shards: Vec<Shard>,
        selectors: Vec<TestSelector>,
        affected: Vec<AffectedFamilies>,
    ) -> Self {
        let mut admitted = Vec::new();
        let mut may_run = Vec::new();
        for id in 0..registry.families.len() {
            let is_named = named.is_empty() || named.contains(&id);
            let is_in_lane = shards.is_empty()
                || shards.iter().any(|shard| registry.lanes[shard.lane].families.contains(&id));
            let is_admitted = is_named && is_in_lane && !excluded.contains(&id);
            let may_match =
                selectors.is_empty() || selectors.iter().any(|selector| selector.families.contains(&id));
            admitted.push(is_admitted);
            may_run.push(is_admitted && may_match && is_affected_by_all(&affected, id));
        }
        // A shard needs all families of its lane, since the shard of one test depends on every other test.
        let mut needed = may_run.clone();
        for (lane, asked) in by_lane(registry, &shards) {
            if asked.len() < lane.shards && lane.families.iter().any(|id| may_run[*id]) {
                for id in &lane.families {
                    needed[*id] = true;
                }
            }
        }
        let names_families = !named.is_empty() || !excluded.is_empty();
        Self { shards, selectors, expression: None, affected, names_families, admitted, needed }
    }

    /// Adds the value of `-k`.
    pub fn matching(self, expression: Option<IdExpression>) -> Self {
        Self { expression, ..self }
    }

    /// The only files and folders that need listing. Returns `None` if everything does.
    pub fn focus(&self, registry: &Registry) -> Option<Vec<PathBuf>> {
        if self.selectors.is_empty() || self.is_sharded(registry) {
            return None;
        }
        let mut paths = Vec::new();
        for selector in &self.selectors {
            paths.extend(selector.focus()?);
        }
        Some(paths)
    }

    /// Whether the selectors take a test from each file that is listed for them.
    pub fn keeps_every_listed_file(&self, registry: &Registry) -> bool {
        let names_files = self.selectors.is_empty() || self.focus(registry).is_some();
        names_files && self.expression.is_none() && self.affected.is_empty() && !self.is_sharded(registry)
    }

    /// The families whose `before` runs ahead of any listing.
    ///
    /// Those are the families that are sure to run a test, if they have one at all. Under shards they are all that get
    /// listed, since every shard must split the same tests.
    pub fn certain_families(&self, registry: &Registry) -> Vec<FamilyId> {
        let mut families = self.families();
        if !self.is_sharded(registry) {
            families.retain(|id| self.is_sure_to_run(*id));
        }
        families
    }

    fn is_sure_to_run(&self, id: FamilyId) -> bool {
        // What `-k` or a part of an id matches is known only after listing.
        let is_named_by_path = self.selectors.is_empty()
            || self.selectors.iter().any(|selector| selector.is_path() && selector.families.contains(&id));
        self.expression.is_none()
            && self.admitted[id]
            && is_named_by_path
            && is_affected_by_all(&self.affected, id)
    }

    /// The families whose tests [`Self::plan`] needs.
    pub fn families(&self) -> Vec<FamilyId> {
        (0..self.needed.len()).filter(|id| self.needed[*id]).collect()
    }

    /// Whether a selected lane has `parallel = false`, so that even parallel families run one test at a time.
    pub fn is_serial(&self, registry: &Registry) -> bool {
        self.lanes(registry).any(|lane| lane.serial)
    }

    /// Whether no selector was given.
    pub fn is_whole(&self) -> bool {
        self.shards.is_empty()
            && self.selectors.is_empty()
            && self.expression.is_none()
            && self.affected.is_empty()
            && !self.names_families
    }

    /// Whether the run passes if every test skips. It does if tripline, and not the user, chose which part of the tests
    /// runs, and in a lane that is not required.
    pub fn may_skip_all(&self, registry: &Registry) -> bool {
        let may_skip = |(lane, asked): (&Lane, &[Shard])| !lane.required || asked.len() < lane.shards;
        !self.affected.is_empty()
            || (!self.shards.is_empty() && by_lane(registry, &self.shards).all(may_skip))
    }

    /// The layers that the selected lanes demand.
    pub fn required_layers(&self, registry: &Registry) -> Layers {
        self.lanes(registry).flat_map(|lane| lane.require_layers.iter()).collect()
    }

    /// Whether a selector is a `FILE:LINE`.
    pub fn needs_lines(&self) -> bool {
        self.selectors.iter().any(TestSelector::has_line)
    }

    /// Fails if a path or a name means only tests that are deselected or excluded.
    pub fn refuse_left_out(&self, registry: &Registry, found: &mut Discovered) -> Result<()> {
        // A command line may have thousands of paths, of which only those with a left-out test need the slow search.
        let left_out = TestIndex::new(registry, &found.left_out);
        let mut selectors = Vec::from_iter(&self.selectors);
        selectors
            .retain(|selector| !self.may_match_nothing(selector) && !selector.choose(&left_out).is_empty());
        for selector in selectors {
            selector.refuse_left_out(registry, found)?;
        }
        Ok(())
    }

    /// Chooses among `all_tests`, which must hold the tests of [`Self::families`].
    pub fn plan(&self, registry: &Registry, all_tests: Vec<TestCase>, timings: &Timings) -> Result<Plan> {
        let plan = self.plan_even_if_empty(registry, all_tests, timings)?;
        if plan.matches_nothing { Err(self.nothing_matched(registry)) } else { Ok(plan) }
    }

    /// Like [`Self::plan`], for a run that has a fault to report whether or not it has a test.
    pub fn plan_even_if_empty(
        &self,
        registry: &Registry,
        all_tests: Vec<TestCase>,
        timings: &Timings,
    ) -> Result<Plan> {
        // `choices`, `chosen` and `is_whole` each have one entry for each listed test.
        let mut choices = self.choose_by_name(registry, &all_tests)?;
        let mut chosen = Vec::with_capacity(all_tests.len());
        let mut is_whole = Vec::with_capacity(all_tests.len());
        for (choice, test) in choices.iter_mut().zip(&all_tests) {
            if let Some(expression) = &self.expression {
                choice.keep_matching(test, expression);
            }
            chosen.push(!choice.is_nothing() && self.admitted[test.family]);
            is_whole.push(choice.is_all_of(test));
        }
        // If nothing changed or failed, or a shard is empty, there is nothing to run and that is no error.
        let matches_nothing =
            !chosen.contains(&true) && (self.affected.is_empty() || !self.admitted.contains(&true));
        for affected in &self.affected {
            keep_only(&mut chosen, &affected.marks(registry, &all_tests));
        }
        let lanes = self.keep_shards(registry, &all_tests, timings, &mut chosen, &is_whole);

        let stamp = SelectionStamp {
            digest: Digest::default().text(&registry.digest).text(&timings.digest()).finish(),
            all_lanes: lane_names(registry),
            lanes,
            whole_families: self.whole_families(registry, &all_tests, &chosen, &is_whole),
        };
        let mut without_tests = self.families();
        without_tests.retain(|id| self.admitted[*id] && !all_tests.iter().any(|test| test.family == *id));

        let mut tests = Vec::new();
        for (index, test) in all_tests.into_iter().enumerate() {
            if chosen[index] {
                tests.push(choices[index].apply(test));
            }
        }
        groups::sort_longest_first(&mut tests, timings);
        tracing::debug!(listed = chosen.len(), selected = tests.len(), "the plan is made");

        let required_lanes = self.lanes(registry).filter(|lane| lane.required);
        Ok(Plan {
            notices: if matches_nothing { Vec::new() } else { self.notices(registry, &tests) },
            matches_nothing,
            tests,
            stamp,
            without_tests,
            required: required_lanes.flat_map(|lane| lane.families.clone()).collect(),
        })
    }

    fn is_sharded(&self, registry: &Registry) -> bool {
        self.lanes(registry).any(|lane| lane.shards > 1)
    }

    fn lanes<'a>(&'a self, registry: &'a Registry) -> impl Iterator<Item = &'a Lane> {
        by_lane(registry, &self.shards).map(|(lane, _)| lane)
    }

    /// For each test, how much of it the paths and names on the command line ask for.
    ///
    /// A name that matches nothing is refused even when others match, or a mistyped test would look green.
    fn choose_by_name(&self, registry: &Registry, tests: &[TestCase]) -> Result<Vec<Choice>> {
        if self.selectors.is_empty() {
            return Ok(vec![Choice::Whole; tests.len()]);
        }
        let mut choices = vec![Choice::NOTHING; tests.len()];
        let test_index = TestIndex::new(registry, tests);
        for selector in &self.selectors {
            let found = selector.choose(&test_index);
            if found.is_empty() && !self.may_match_nothing(selector) {
                return Err(selector.no_match_error(registry, tests));
            }
            for (index, choice) in found {
                choices[index].add(choice);
            }
        }
        Ok(choices)
    }

    /// Another selector may have kept its family from being listed, as `--exclude-family` does with `tests/*`.
    fn may_match_nothing(&self, selector: &TestSelector) -> bool {
        let has_unlisted_family = selector.families.iter().any(|id| !self.needed[*id]);
        has_unlisted_family && ((selector.is_path() && !selector.has_line()) || !self.affected.is_empty())
    }

    /// Takes the tests of other shards out of `chosen`, and describes each selected lane.
    fn keep_shards(
        &self,
        registry: &Registry,
        tests: &[TestCase],
        timings: &Timings,
        chosen: &mut [bool],
        is_whole: &[bool],
    ) -> Vec<SelectedLane> {
        let mut in_shards = vec![self.shards.is_empty(); tests.len()];
        let mut lanes = Vec::new();
        for (lane, asked) in by_lane(registry, &self.shards) {
            let shards = shard::split(registry, lane, tests, timings);
            let mut narrowed = lane.families.iter().any(|id| !self.needed[*id] || !self.admitted[*id]);
            for shard in asked {
                for &index in &shards[shard.number - 1] {
                    in_shards[index] = true;
                    narrowed |= !chosen[index] || !is_whole[index];
                }
            }
            lanes.push(SelectedLane {
                name: lane.name.clone(),
                families: lane.families.iter().map(|id| registry.families[*id].name.clone()).collect(),
                shards: asked.iter().map(|shard| shard.number).collect(),
                of: lane.shards,
                digest: shard::digest(&shards, tests),
                narrowed,
            });
        }
        keep_only(chosen, &in_shards);
        lanes
    }

    /// The names of the listed families of which no test, and no case of a test, was left out.
    fn whole_families(
        &self,
        registry: &Registry,
        tests: &[TestCase],
        chosen: &[bool],
        is_whole: &[bool],
    ) -> Vec<String> {
        let mut is_family_whole = self.needed.clone();
        for (index, test) in tests.iter().enumerate() {
            if !chosen[index] || !is_whole[index] {
                is_family_whole[test.family] = false;
            }
        }
        let ids = (0..registry.families.len()).filter(|id| is_family_whole[*id]);
        ids.map(|id| registry.families[id].name.clone()).collect()
    }

    /// The lines that say why these tests were selected, or why none was.
    fn notices(&self, registry: &Registry, tests: &[TestCase]) -> Vec<String> {
        let mut has_test = vec![false; registry.families.len()];
        for test in tests {
            has_test[test.family] = true;
        }
        let mut notices = Vec::new();
        for (family, notice) in self.affected.iter().flat_map(|affected| &affected.notices) {
            if family.is_none_or(|id| has_test[id]) {
                notices.push(notice.clone());
            }
        }
        if tests.is_empty() && self.affected.is_empty() {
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
        } else if searched.is_empty() || !self.selectors.is_empty() {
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

/// Groups sorted shards by their lane.
fn by_lane<'a>(registry: &'a Registry, shards: &'a [Shard]) -> impl Iterator<Item = (&'a Lane, &'a [Shard])> {
    shards.chunk_by(|a, b| a.lane == b.lane).map(|shards| (&registry.lanes[shards[0].lane], shards))
}

fn is_affected_by_all(affected: &[AffectedFamilies], family: FamilyId) -> bool {
    affected.iter().all(|affected| affected.parts.contains_key(&family))
}

fn keep_only(chosen: &mut [bool], marks: &[bool]) {
    for (is_chosen, is_marked) in chosen.iter_mut().zip(marks) {
        *is_chosen &= is_marked;
    }
}
