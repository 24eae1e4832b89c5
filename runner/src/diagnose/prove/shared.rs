//! Finds what two tests share, from what the observer saw each of them touch.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Resource, TestOutcome, Touch};

/// For each path or port that one test changes and another uses, those tests and whether each changes it.
pub type SharedResources = BTreeMap<Resource, BTreeSet<(String, bool)>>;

/// `tests` must come from one run: process ids, which scripts put in names, repeat from run to run.
pub fn shared(tests: &[TestOutcome]) -> SharedResources {
    let mut users_of: BTreeMap<&Resource, Vec<(&str, bool)>> = BTreeMap::new();
    for test in tests {
        for (resource, touch) in &test.touches {
            users_of.entry(resource).or_default().push((&test.id, *touch == Touch::Change));
        }
    }
    let mut shared = SharedResources::new();
    for (resource, users) in users_of {
        // Two tests may both read a file, or both make sure that a folder is there.
        if users.len() > 1 && users.iter().any(|(_, changes)| *changes) {
            let users = users.into_iter().map(|(test, changes)| (test.to_owned(), changes));
            shared.insert(resource.clone(), users.collect());
        }
    }
    shared
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Status, TestId};

    #[test]
    fn sharing_takes_one_test_that_changes_and_another() {
        let test = |id: &str, all: [(&str, Touch); 4]| TestOutcome {
            touches: all.map(|(path, how)| (Resource::Path(path.into()), how)).into(),
            ..TestOutcome::new(&TestId::whole(id), "unit", Status::Pass, None)
        };
        let first = [
            ("fixture", Touch::Read),
            ("build", Touch::MakeFolder),
            ("db", Touch::Change),
            ("a", Touch::Change),
        ];
        let second = [
            ("fixture", Touch::Read),
            ("build", Touch::MakeFolder),
            ("db", Touch::Read),
            ("b", Touch::Change),
        ];
        let found = shared(&[test("one", first), test("two", second)]);
        assert_eq!(
            found,
            [(Resource::Path("db".into()), [("one".into(), true), ("two".into(), false)].into())].into()
        );
    }
}
