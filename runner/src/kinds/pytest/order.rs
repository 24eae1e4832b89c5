//! Which of a family's tests must run one after another, and in which order.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::keys::PytestSettings;
use super::plugin::ListedTest;
use crate::config::Family;
use crate::model::RunOrder;

/// Whether the family's tests may share a process.
pub fn reuses_process(family: &Family) -> bool {
    family.settings.get::<PytestSettings>().reuses_process && !family.keeps_tests_apart()
}

/// What ties tests together.
#[derive(PartialEq, Eq, Hash)]
enum OrderTie {
    File(PathBuf),
    XdistGroup(String),
}

/// Numbers the groups of one family. Two ties that one test has both become one group.
#[derive(Default)]
pub struct OrderGroups {
    numbers: HashMap<OrderTie, usize>,
    /// For each number, a lower one that it has been joined to, or itself.
    joined_to: Vec<usize>,
}

impl OrderGroups {
    /// The order of a test that runs `tests` of the file. Its group is final only after [`Self::settle`].
    pub fn order_of(&mut self, file: &Path, tests: &[&ListedTest], reuses_process: bool) -> RunOrder {
        let marks = tests.iter().flat_map(|test| &test.groups).map(|name| OrderTie::XdistGroup(name.clone()));
        let mut groups = Vec::new();
        for tie in marks.chain(reuses_process.then(|| OrderTie::File(file.to_owned()))) {
            let unused = self.joined_to.len();
            let number = *self.numbers.entry(tie).or_insert(unused);
            if number == unused {
                self.joined_to.push(number);
            }
            groups.push(self.lowest(number));
        }
        let group = groups.iter().min().copied();
        for other in groups {
            self.joined_to[other] = group.unwrap_or(other);
        }
        let position = tests.iter().map(|test| test.position).min().unwrap_or_default();
        RunOrder { position, group, reuses_process }
    }

    /// Call this for each order, once all have been made.
    pub fn settle(&self, order: &mut RunOrder) {
        order.group = order.group.map(|group| self.lowest(group));
    }

    fn lowest(&self, mut group: usize) -> usize {
        while self.joined_to[group] != group {
            group = self.joined_to[group];
        }
        group
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_joins_files_only_where_their_tests_share_a_process() {
        let tests = [("a", ""), ("b", ""), ("c", ""), ("b", "db"), ("a", "db")];
        let groups_if = |reuses_process| {
            let mut groups = OrderGroups::default();
            let mut orders = tests.map(|(file, mark)| {
                let marks = Vec::from_iter(mark.split_whitespace());
                let listed = serde_json::json!({"name": "", "identity": 0, "selected": true, "position": 0, "groups": marks});
                groups.order_of(file.as_ref(), &[&serde_json::from_value(listed).unwrap()], reuses_process)
            });
            orders.iter_mut().for_each(|order| groups.settle(order));
            orders.map(|order| order.group)
        };
        assert_eq!(groups_if(true), [0, 0, 2, 0, 0].map(Some));
        assert_eq!(groups_if(false), [None, None, None, Some(0), Some(0)]);
    }
}
