//! Choosing bats tests by tag.

use std::collections::BTreeSet;

use crate::base::lines::text;

/// Where a family leaves tests to others, its filter has at most this many alternatives.
const MOST_ALTERNATIVES: usize = 1000;

/// As `--filter-tags` has it: a test must meet all the conditions of any one alternative.
#[derive(Debug, Clone, PartialEq)]
pub struct TagFilter(Vec<BTreeSet<TagCondition>>);

/// A tag, and whether a test must have it or lack it.
type TagCondition = (String, bool);

impl TagFilter {
    pub fn all() -> Self {
        Self(vec![BTreeSet::new()])
    }

    /// Each text is like `slow,!net`. `None` if bats would refuse one.
    pub fn parse<'a>(alternatives: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        let condition = |text: &str| {
            let (tag, is_needed) =
                text.trim().strip_prefix('!').map_or((text.trim(), true), |tag| (tag.trim(), false));
            let is_tag = !tag.is_empty() && tag.chars().all(|it| it.is_alphanumeric() || "-_:".contains(it));
            is_tag.then(|| (tag.to_owned(), is_needed))
        };
        alternatives
            .into_iter()
            .map(|text| text.split(',').map(condition).collect())
            .collect::<Option<_>>()
            .map(Self)
    }

    pub fn takes(&self, tags: &[String]) -> bool {
        self.0.iter().any(|all| all.iter().all(|(tag, is_needed)| tags.contains(tag) == *is_needed))
    }

    /// `None` if that takes too many alternatives to say.
    pub fn without(mut self, other: &Self) -> Option<Self> {
        for taken in &other.0 {
            let escapes =
                |own: &BTreeSet<TagCondition>| {
                    let open = taken.iter().filter(|condition| !own.contains(*condition));
                    Vec::from_iter(open.map(|(tag, is_needed)| {
                        own.iter().cloned().chain([(tag.clone(), !is_needed)]).collect()
                    }))
                };
            self.0 = Vec::from_iter(BTreeSet::from_iter(self.0.iter().flat_map(escapes)));
            if self.0.len() > MOST_ALTERNATIVES {
                return None;
            }
        }
        Some(self)
    }

    pub fn takes_nothing(&self) -> bool {
        self.0.is_empty()
    }

    pub fn flags(&self) -> Vec<String> {
        let condition =
            |(tag, is_needed): &TagCondition| if *is_needed { tag.clone() } else { format!("!{tag}") };
        let flag = |all: &BTreeSet<_>| {
            ["--filter-tags".to_owned(), Vec::from_iter(all.iter().map(condition)).join(",")]
        };
        if *self == Self::all() { Vec::new() } else { self.0.iter().flat_map(flag).collect() }
    }
}

/// The tags that a file's comments have set so far.
#[derive(Default)]
pub struct TagComments {
    of_file: Vec<String>,
    of_test: Vec<String>,
}

impl TagComments {
    pub fn read(&mut self, line: &[u8]) {
        let command =
            line.trim_ascii().strip_prefix(b"#").and_then(|it| it.trim_ascii_start().strip_prefix(b"bats"));
        let Some([b' ' | b'\t', command @ ..]) = command else { return };
        for (key, tags) in [("file_tags=", &mut self.of_file), ("test_tags=", &mut self.of_test)] {
            if let Some(list) = command.trim_ascii_start().strip_prefix(key.as_bytes()) {
                *tags = list.split(|byte| *byte == b',').map(text).collect();
            }
        }
    }

    pub fn take_for_test(&mut self) -> Vec<String> {
        [std::mem::take(&mut self.of_test), self.of_file.clone()].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_left_is_what_the_other_does_not_take() {
        let filters = [&["a"][..], &["!a"], &["a, b"], &["a,!b", "c"], &["a", "!a"]];
        let filters = Vec::from_iter(filters.iter().map(|it| TagFilter::parse(it.iter().copied()).unwrap()));
        for (own, other) in
            filters.iter().chain([&TagFilter::all()]).flat_map(|own| filters.iter().map(move |it| (own, it)))
        {
            let left = own.clone().without(other).unwrap();
            for bits in 0..8 {
                let tags = Vec::from_iter(
                    (0..3).filter(|at| bits >> at & 1 == 1).map(|at| ["a", "b", "c"][at].to_owned()),
                );
                assert_eq!(
                    left.takes(&tags),
                    own.takes(&tags) && !other.takes(&tags),
                    "{own:?} {other:?} {tags:?}"
                );
            }
        }
        assert_eq!(TagFilter::parse(["a b"]), None);
    }
}
