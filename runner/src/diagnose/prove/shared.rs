//! Finds what two tests share, from what the observer saw each of them touch.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Resource, TestOutcome, Touch};

/// For each path or port that one test changes and another uses, those tests and whether each changes it.
pub type SharedResources = BTreeMap<Resource, BTreeSet<(String, bool)>>;

/// `tests` must come from one run: process ids, which scripts put in names, repeat from run to run.
pub fn shared(tests: &[TestOutcome]) -> SharedResources {
    let mut users: BTreeMap<&Resource, Vec<(&str, Touch)>> = BTreeMap::new();
    for test in tests {
        test.touches.iter().for_each(|(what, how)| users.entry(what).or_default().push((&test.id, *how)));
    }
    // Two tests may both read a file, or both make sure that a folder is there.
    users.retain(|_, users| users.len() > 1 && users.iter().any(|(_, how)| *how == Touch::Change));
    let owned = |users: Vec<(&str, Touch)>| {
        users.into_iter().map(|(test, how)| (test.to_owned(), how == Touch::Change)).collect()
    };
    users.into_iter().map(|(what, users)| (what.to_owned(), owned(users))).collect()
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
