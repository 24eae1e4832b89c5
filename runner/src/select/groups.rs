//! The groups of tests that must stay together: in one shard, and side by side in the plan.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::timings::Timings;
use crate::model::{FamilyId, TestCase};

/// Tests that go to the same shard. A test without a group is a bundle by itself.
pub struct Bundle {
    /// The sum of the tests' weights.
    pub weight: u64,
    /// Indices into the list of all tests, in the order of the tests' ids. There is at least one.
    pub tests: Vec<usize>,
}

/// Each family numbers its groups by itself, so the number alone does not tell a group.
pub fn group_of(test: &TestCase) -> Option<(FamilyId, usize)> {
    Some((test.family, test.order?.group?))
}

/// Bundles the tests at these indices of `cases`.
pub fn bundles(members: impl Iterator<Item = usize>, cases: &[TestCase], timings: &Timings) -> Vec<Bundle> {
    let mut bundles: Vec<Bundle> = Vec::new();
    let mut place_of_group = HashMap::new();
    for index in members {
        let place = match group_of(&cases[index]) {
            Some(group) => *place_of_group.entry(group).or_insert(bundles.len()),
            None => bundles.len(),
        };
        if place == bundles.len() {
            bundles.push(Bundle { weight: 0, tests: Vec::new() });
        }
        bundles[place].weight += timings.weight(&cases[index]);
        bundles[place].tests.push(index);
    }
    for bundle in &mut bundles {
        bundle.tests.sort_unstable_by_key(|index| &cases[*index].id);
    }
    bundles
}

/// Puts the longest tests first. Each test of a group weighs as much as the whole group, and tests of equal weight keep
/// their order.
pub fn sort_longest_first(tests: &mut [TestCase], timings: &Timings) {
    let mut totals: HashMap<(FamilyId, usize), u64> = HashMap::new();
    for test in tests.iter() {
        if let Some(group) = group_of(test) {
            *totals.entry(group).or_default() += timings.weight(test);
        }
    }
    tests.sort_by_cached_key(|test| match group_of(test) {
        Some(group) => Reverse(totals[&group]),
        None => Reverse(timings.weight(test)),
    });
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::config::Registry;
    use crate::model::RunOrder;
    use crate::select::samples::{case, registry};
    use crate::select::shard;

    /// Each test is a family, an id, a group and a time.
    fn project(tests: &[(FamilyId, &str, Option<usize>, u64)]) -> (Registry, Vec<TestCase>, Timings) {
        let registry = registry(
            "family.a.tests = 'a'\nfamily.b.tests = 'b'\n\
             lane.ci = { families = ['a', 'b'], portable = false, shards = 2 }",
        );
        let mut times = BTreeMap::<String, BTreeMap<String, u64>>::new();
        let mut cases = Vec::new();
        for (position, &(family, id, group, time)) in tests.iter().enumerate() {
            let order = Some(RunOrder { position, group, reuses_process: true });
            cases.push(TestCase { order, ..case(family, id) });
            times.entry(registry.families[family].name.clone()).or_default().insert(id.to_owned(), time);
        }
        let timings = Timings::new(&registry, times);
        (registry, cases, timings)
    }

    fn shards(tests: &[(FamilyId, &str, Option<usize>, u64)]) -> Vec<String> {
        let (registry, cases, timings) = project(tests);
        let shards = shard::split(&registry, &registry.lanes[0], &cases, &timings);
        shards.iter().map(|shard| shard.iter().map(|index| cases[*index].id.as_str()).collect()).collect()
    }

    #[test]
    fn a_group_stays_in_one_shard_and_weighs_its_sum() {
        let tests = [(0, "p", Some(7), 30), (0, "x", None, 40), (0, "q", Some(7), 30), (0, "y", None, 20)];
        assert_eq!(shards(&tests), ["pq", "xy"]);
    }

    #[test]
    fn the_same_number_in_two_families_makes_two_groups() {
        assert_eq!(shards(&[(0, "p", Some(0), 10), (1, "q", Some(0), 10)]), ["p", "q"]);
    }

    #[test]
    fn neither_the_numbers_nor_the_order_of_discovery_have_a_say() {
        let here = [(0, "p", Some(0), 5), (0, "s", Some(0), 5), (0, "q", Some(1), 5), (0, "r", Some(1), 5)];
        let there = [(0, "r", Some(0), 5), (0, "s", Some(1), 5), (0, "q", Some(0), 5), (0, "p", Some(1), 5)];
        assert_eq!(shards(&here), ["ps", "qr"]);
        assert_eq!(shards(&there), ["ps", "qr"]);
    }

    #[test]
    fn the_plan_weighs_a_test_by_its_group_and_keeps_the_groups_order() {
        let (_, mut cases, timings) = project(&[
            (0, "y", None, 20),
            (0, "q", Some(0), 1),
            (0, "x", None, 40),
            (0, "p", Some(0), 30),
            (1, "z", Some(0), 2),
        ]);
        sort_longest_first(&mut cases, &timings);
        assert_eq!(String::from_iter(cases.iter().map(|case| case.id.as_str())), "xqpyz");
    }
}
