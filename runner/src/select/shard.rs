//! Splits a lane into shards of about equal time.
//!
//! Each CI machine works the split out for itself, so the split depends only on the registry, the timings and the ids
//! of the tests. The tests are dealt out longest first, each to the shard that has the least time so far. The
//! tests of a group are dealt out as one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::groups::{self, Bundle};
use super::timings::Timings;
use crate::base::digest::Digest;
use crate::base::error::{Error, Result};
use crate::base::text::{listed, suggest};
use crate::config::{Family, Lane, Registry};
use crate::kinds::kind_of;
use crate::model::{FamilyId, TestCase};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shard {
    /// An index into [`Registry::lanes`].
    pub lane: usize,
    /// The shard's number, counted from 1.
    pub number: usize,
}

impl Shard {
    /// The shards that `--lane` names, in order and each once. A lane's own name means all of its shards.
    pub fn named(registry: &Registry, names: &[String]) -> Result<Vec<Self>> {
        let mut shards = Vec::new();
        for name in names {
            let (lane, numbers) = look_up(registry, name)?;
            shards.extend(numbers.map(|number| Self { lane, number }));
        }
        shards.sort_unstable();
        shards.dedup();
        Ok(shards)
    }
}

/// The index of the lane that `name` means, and the numbers of the shards that it means.
fn look_up(registry: &Registry, name: &str) -> Result<(usize, std::ops::RangeInclusive<usize>)> {
    if let Some(index) = registry.lanes.iter().position(|lane| lane.name == name) {
        return Ok((index, 1..=registry.lanes[index].shards));
    }
    for (index, lane) in registry.lanes.iter().enumerate() {
        let Some((number, of)) = lane.shard_in(name) else { continue };
        if of == lane.shards && (1..=of).contains(&number) {
            return Ok((index, number..=number));
        }
        return Err(no_such_shard(lane, name));
    }
    Err(no_such_lane(registry, name))
}

fn no_such_shard(lane: &Lane, name: &str) -> Error {
    let has = match lane.shards {
        1 => "is not split".to_owned(),
        shards => format!("has {shards} shards"),
    };
    Error::usage(format!("there is no shard `{name}`: lane `{}` {has}", lane.name))
        .help(format!("run {}, or change the lane's `shards`", listed(names_of(lane))))
}

fn no_such_lane(registry: &Registry, name: &str) -> Error {
    let help = if registry.families.iter().any(|family| family.name == name) {
        format!("`{name}` is a family; select it with --family")
    } else if registry.lanes.is_empty() {
        "the registry has no [lane.NAME]".to_owned()
    } else {
        let shards = lane_names(registry);
        let split = registry.lanes.iter().filter(|lane| lane.shards > 1).map(|lane| &lane.name);
        suggest(name, shards.iter().chain(split).map(String::as_str), "lanes")
    };
    Error::usage(format!("there is no lane `{name}`")).help(help)
}

/// The name of every lane. A sharded lane gives the names of its shards.
pub fn lane_names(registry: &Registry) -> Vec<String> {
    registry.lanes.iter().flat_map(names_of).collect()
}

fn names_of(lane: &Lane) -> impl Iterator<Item = String> {
    (1..=lane.shards).map(|number| lane.shard_name(number))
}

/// For each shard of a lane, its tests as indices into `cases`. The order of `cases` does not affect the split.
pub fn split(registry: &Registry, lane: &Lane, cases: &[TestCase], timings: &Timings) -> Vec<Vec<usize>> {
    let mut in_lane = vec![false; registry.families.len()];
    for family in &lane.families {
        in_lane[*family] = true;
    }
    let members = (0..cases.len()).filter(|index| in_lane[cases[*index].family]);
    if lane.shards == 1 {
        return vec![members.collect()];
    }
    // A family that some machine may be unable to list is a pile of its own, so that its absence there moves no other
    // test. All other families form the pile `None`.
    let is_own_pile: Vec<bool> = registry.families.iter().map(listing_depends_on_gate).collect();
    let mut piles: BTreeMap<Option<FamilyId>, Vec<Bundle>> = BTreeMap::new();
    for bundle in groups::bundles(members, cases, timings) {
        let family = cases[bundle.tests[0]].family;
        piles.entry(is_own_pile[family].then_some(family)).or_default().push(bundle);
    }
    let mut shards = vec![Vec::new(); lane.shards];
    for (pile, mut bundles) in piles {
        bundles.sort_unstable_by_key(|bundle| (Reverse(bundle.weight), &cases[bundle.tests[0]].id));
        // Each pile starts at another shard, so that their longest tests do not all meet in the first.
        let first_shard = match lane.families.iter().position(|family| Some(*family) == pile) {
            Some(position) => position + 1,
            None => 0,
        };
        let mut loads: BinaryHeap<_> = (0..lane.shards).map(|shard| Reverse((0_u64, shard))).collect();
        for bundle in bundles {
            if let Some(mut lightest) = loads.peek_mut() {
                let Reverse((load, shard)) = &mut *lightest;
                *load += bundle.weight;
                shards[(*shard + first_shard) % lane.shards].extend(bundle.tests);
            }
        }
    }
    shards
}

/// Whether a machine on which one of the family's gates is unmet cannot list the family's tests.
pub fn listing_depends_on_gate(family: &Family) -> bool {
    kind_of(family).needs_tools_to_list() && !family.gates().is_empty()
}

/// A digest that is equal on two machines only if they split the same tests in the same way.
pub fn digest(shards: &[Vec<usize>], cases: &[TestCase]) -> String {
    let mut digest = Digest::default();
    for shard in shards {
        let mut ids: Vec<&str> = shard.iter().map(|index| cases[*index].id.as_str()).collect();
        ids.sort_unstable();
        digest = digest.number(shard.len() as u64);
        for id in ids {
            digest = digest.text(id);
        }
    }
    digest.finish()
}

/// The lane or shard that runs a test, and why. `cases` must hold the tests of that whole lane.
pub fn shard_of(
    registry: &Registry,
    cases: &[TestCase],
    timings: &Timings,
    id: &str,
) -> Option<(String, String)> {
    let index = cases.iter().position(|case| case.id.as_str() == id)?;
    let case = &cases[index];
    let lane = registry.lanes.iter().find(|lane| lane.families.contains(&case.family))?;
    let shard = split(registry, lane, cases, timings).iter().position(|tests| tests.contains(&index))?;
    let mut why = format!("lane `{}` holds family `{}`", lane.name, registry.families[case.family].name);
    if lane.shards > 1 {
        why += &match (timings.measured(case), timings.estimate(case)) {
            (Some(time), _) => format!("; its shards are balanced on time, and this test took {time} ms"),
            (_, Some(time)) => {
                format!("; its shards are balanced on time, and this new test gets the median, {time} ms")
            }
            _ => "; there are no timings, so its tests are dealt out in the order of their ids".to_owned(),
        };
        if groups::group_of(case).is_some() {
            why += "; it shares its shard with the tests that must run on the same worker";
        }
    }
    Some((lane.shard_name(shard + 1), why))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::select::samples::{case, registry};

    const FAMILIES: [&str; 4] = ["a", "b", "gated", "elsewhere"];

    /// Each test is a family and, unless it is new, a time.
    fn project(shards: usize, tests: &[(FamilyId, Option<u64>)]) -> (Registry, Vec<TestCase>, Timings) {
        let registry = registry(&format!(
            "family.a.tests = 'a'\nfamily.b.tests = 'b'\nfamily.gated = {{ kind = 'cargo', requires = 'x' }}\n\
             family.elsewhere.tests = 'c'\n\
             lane.ci = {{ families = ['a', 'b', 'gated'], portable = false, shards = {shards} }}"
        ));
        let mut times = BTreeMap::<String, BTreeMap<String, u64>>::new();
        let mut cases = Vec::new();
        for (number, (family, time)) in tests.iter().enumerate() {
            cases.push(case(*family, &format!("t{number}")));
            times
                .entry(FAMILIES[*family].into())
                .or_default()
                .extend(time.map(|time| (format!("t{number}"), time)));
        }
        let timings = Timings::new(&registry, times);
        (registry, cases, timings)
    }

    fn ids(registry: &Registry, cases: &[TestCase], timings: &Timings) -> Vec<Vec<String>> {
        let shards = split(registry, &registry.lanes[0], cases, timings);
        shards.iter().map(|shard| shard.iter().map(|index| cases[*index].id.to_string()).collect()).collect()
    }

    fn tests(families: FamilyId) -> impl Strategy<Value = Vec<(FamilyId, Option<u64>)>> {
        let time = prop_oneof![0..5_u64, 0..100_000_u64, Just(u64::MAX)];
        prop::collection::vec((0..families, prop::option::of(time)), 0..40)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn each_test_of_the_lane_is_in_one_shard(shards in 1..8_usize, tests in tests(4)) {
            let (registry, cases, timings) = project(shards, &tests);
            let mut dealt = split(&registry, &registry.lanes[0], &cases, &timings).concat();
            dealt.sort_unstable();
            prop_assert_eq!(dealt, (0..tests.len()).filter(|index| tests[*index].0 != 3).collect::<Vec<_>>());
        }

        #[test]
        fn moving_one_test_cannot_relieve_the_longest_shard(shards in 2..8_usize, tests in tests(2)) {
            let (registry, cases, timings) = project(shards, &tests);
            let shards = split(&registry, &registry.lanes[0], &cases, &timings);
            let weight = |index: &usize| timings.weight(&cases[*index]);
            let load = |shard: &Vec<usize>| shard.iter().map(weight).sum::<u64>();
            let least = shards.iter().map(load).min().unwrap();
            prop_assert!(shards.iter().all(|shard| shard.iter().all(|index| load(shard) <= least + weight(index))));
        }

        #[test]
        fn the_order_of_discovery_has_no_say(shards in 2..8_usize, tests in tests(4), turn in 0..40_usize) {
            let (registry, mut cases, timings) = project(shards, &tests);
            let before = ids(&registry, &cases, &timings);
            cases.rotate_left(turn.min(tests.len()));
            cases.reverse();
            prop_assert_eq!(ids(&registry, &cases, &timings), before);
        }

        #[test]
        fn a_family_that_cannot_be_listed_moves_no_other_test(shards in 2..8_usize, tests in tests(3)) {
            let (registry, mut cases, timings) = project(shards, &tests);
            let mut expected = ids(&registry, &cases, &timings);
            cases.retain(|case| case.family != 2);
            expected.iter_mut().for_each(|shard| shard.retain(|id| cases.iter().any(|case| case.id.as_str() == id)));
            prop_assert_eq!(ids(&registry, &cases, &timings), expected);
        }
    }

    #[test]
    fn says_which_shard_has_a_test_and_why() {
        let (registry, cases, timings) =
            project(2, &[(0, Some(90)), (0, Some(20)), (0, Some(10)), (0, None), (3, None)]);
        let of = |id| shard_of(&registry, &cases, &timings, id);
        assert!(matches!(of("t0"), Some((shard, why)) if shard == "ci-1of2" && why.ends_with("took 90 ms")));
        assert!(
            matches!(of("t3"), Some((shard, why)) if shard == "ci-2of2" && why.ends_with("median, 20 ms"))
        );
        assert_eq!(of("t4"), None);
    }

    #[test]
    fn refuses_a_shard_that_the_lane_does_not_have() {
        let (registry, ..) = project(2, &[]);
        let named = |name: &str| Shard::named(&registry, &[name.to_owned()]);
        assert_eq!(named("ci").unwrap().len(), 2);
        for (name, expected) in [
            ("ci-1of3", "has 2 shards"),
            ("ci-0of2", "ci-1of2, ci-2of2"),
            ("ci-3of2", "ci-1of2, ci-2of2"),
            ("ci-1f2", "did you mean `ci-1of2`?"),
            ("gated", "--family"),
        ] {
            let error = named(name).unwrap_err();
            assert!(error.code() == 2 && error.to_string().contains(expected), "{error}");
        }
    }
}
