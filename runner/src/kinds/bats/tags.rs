//! Choosing bats tests by tag.
//!
//! A family with `remainder` takes what other families' tags leave. bats has no flag for that, so
//! [`TagFilter::without`] works out a filter that says the same.

use std::collections::BTreeSet;

use crate::base::lines::text;

/// Where a family leaves tests to others, its filter has at most this many alternatives.
const MOST_ALTERNATIVES: usize = 1000;

/// A filter as `--filter-tags` has it: a test must meet all the conditions of any one alternative.
#[derive(Debug, Clone, PartialEq)]
pub struct TagFilter {
    alternatives: Vec<BTreeSet<TagCondition>>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct TagCondition {
    tag: String,
    /// Whether a test must have the tag, as opposed to lack it.
    is_needed: bool,
}

impl TagFilter {
    /// The filter that takes every test.
    pub fn all() -> Self {
        Self { alternatives: vec![BTreeSet::new()] }
    }

    /// Each text is one alternative, like `slow,!net`. Returns `None` if bats would refuse one.
    pub fn parse<'a>(texts: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        let mut alternatives = Vec::new();
        for text in texts {
            let mut conditions = BTreeSet::new();
            for condition in text.split(',') {
                conditions.insert(TagCondition::parse(condition.trim())?);
            }
            alternatives.push(conditions);
        }
        Some(Self { alternatives })
    }

    /// Whether the filter takes a test with these tags.
    pub fn takes(&self, tags: &[String]) -> bool {
        let is_met = |condition: &TagCondition| tags.contains(&condition.tag) == condition.is_needed;
        self.alternatives.iter().any(|conditions| conditions.iter().all(is_met))
    }

    /// The filter for the tests that this one takes and `other` does not, unless that needs too many alternatives.
    pub fn without(mut self, other: &Self) -> Option<Self> {
        for excluded in &other.alternatives {
            // A test escapes `excluded` by failing any one of its conditions. Each way to do so is a new alternative.
            let mut remaining = BTreeSet::new();
            for own in &self.alternatives {
                for condition in excluded.difference(own) {
                    let mut narrowed = own.clone();
                    narrowed.insert(condition.negated());
                    remaining.insert(narrowed);
                }
            }
            if remaining.len() > MOST_ALTERNATIVES {
                return None;
            }
            self.alternatives = remaining.into_iter().collect();
        }
        Some(self)
    }

    pub fn takes_nothing(&self) -> bool {
        self.alternatives.is_empty()
    }

    /// The arguments that give bats this filter.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        if *self == Self::all() {
            return flags;
        }
        for conditions in &self.alternatives {
            let spelled: Vec<String> = conditions.iter().map(TagCondition::spelled).collect();
            flags.extend(["--filter-tags".to_owned(), spelled.join(",")]);
        }
        flags
    }
}

impl TagCondition {
    fn parse(text: &str) -> Option<Self> {
        let (tag, is_needed) = match text.strip_prefix('!') {
            Some(tag) => (tag.trim(), false),
            None => (text, true),
        };
        let is_valid = !tag.is_empty()
            && tag.chars().all(|character| character.is_alphanumeric() || "-_:".contains(character));
        if is_valid { Some(Self { tag: tag.to_owned(), is_needed }) } else { None }
    }

    fn negated(&self) -> Self {
        Self { tag: self.tag.clone(), is_needed: !self.is_needed }
    }

    fn spelled(&self) -> String {
        if self.is_needed { self.tag.clone() } else { format!("!{}", self.tag) }
    }
}

/// The tags that a file's comments have set so far.
#[derive(Default)]
pub struct TagComments {
    of_file: Vec<String>,
    of_test: Vec<String>,
}

impl TagComments {
    /// Takes note of a line like `# bats test_tags=slow,net`, and passes over any other.
    pub fn read(&mut self, line: &[u8]) {
        let Some(comment) = line.trim_ascii().strip_prefix(b"#") else { return };
        let Some([b' ' | b'\t', command @ ..]) = comment.trim_ascii_start().strip_prefix(b"bats") else {
            return;
        };
        let command = command.trim_ascii_start();
        let tags_in = |list: &[u8]| list.split(|byte| *byte == b',').map(text).collect();
        if let Some(list) = command.strip_prefix(b"file_tags=") {
            self.of_file = tags_in(list);
        } else if let Some(list) = command.strip_prefix(b"test_tags=") {
            self.of_test = tags_in(list);
        }
    }

    /// The tags of the test that is declared next. Only the file's tags stay in force after it.
    pub fn take_for_test(&mut self) -> Vec<String> {
        let mut tags = std::mem::take(&mut self.of_test);
        tags.extend_from_slice(&self.of_file);
        tags
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_left_is_what_the_other_does_not_take() {
        let filters = [&["a"][..], &["!a"], &["a, b"], &["a,!b", "c"], &["a", "!a"]];
        let filters = filters.map(|texts| TagFilter::parse(texts.iter().copied()).unwrap());
        let tag_sets = ["", "a", "b", "c", "a b", "a c", "b c", "a b c"];
        for own in filters.iter().chain([&TagFilter::all()]) {
            for other in &filters {
                let left = own.clone().without(other).unwrap();
                for tag_set in tag_sets {
                    let tags: Vec<String> = tag_set.split_whitespace().map(str::to_owned).collect();
                    assert_eq!(
                        left.takes(&tags),
                        own.takes(&tags) && !other.takes(&tags),
                        "{own:?} {other:?} {tags:?}"
                    );
                }
            }
        }
        assert_eq!(TagFilter::parse(["a b"]), None);
    }
}
