//! Finds what two tests share, from what the observer saw each of them touch.

use std::collections::{BTreeMap, BTreeSet};

use crate::confine::Touch;

/// For each path or port that one test changes and another uses, those tests and whether each changes it.
pub type Shared = BTreeMap<String, BTreeSet<(String, bool)>>;

/// `touches` must come from one run: process ids, which scripts put in names, repeat from run to run.
pub fn shared(touches: &BTreeMap<String, Vec<(String, Touch)>>) -> Shared {
    let mut users: BTreeMap<&str, Vec<(&str, Touch)>> = BTreeMap::new();
    for (test, touches) in touches {
        touches.iter().for_each(|(what, how)| users.entry(what).or_default().push((test, *how)));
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

    #[test]
    fn sharing_takes_one_test_that_changes_and_another() {
        let touches = |all: [(&str, Touch); 4]| all.map(|(what, how)| (what.to_owned(), how)).into();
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
        let found = shared(&[("one".into(), touches(first)), ("two".into(), touches(second))].into());
        assert_eq!(found, [("db".into(), [("one".into(), true), ("two".into(), false)].into())].into());
    }
}
