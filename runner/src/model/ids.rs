//! What tests and families are known by.

use std::fmt::{self, Display};
use std::ops::Deref;

/// The index of a family in the registry's list.
pub type FamilyId = usize;

/// The index of an `[[override]]` in the registry's list.
pub type OverrideId = usize;

/// Names the settings of a job: those of a family, with these overrides on top in their order.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SettingsId {
    pub family: FamilyId,
    pub overrides: Vec<OverrideId>,
}

impl SettingsId {
    /// The family's own settings.
    pub fn of_family(family: FamilyId) -> Self {
        Self { family, overrides: Vec::new() }
    }
}

/// A test's id, such as `tests/a.bats::works`. It is unique in a project, and the same on every machine.
///
/// An id remembers its parts, so that no code has to split its text.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TestId {
    text: String,
    /// The offsets in `text` at which the container ends and the name starts. `None` for an id without a name.
    split: Option<(usize, usize)>,
}

impl TestId {
    /// A file or a command that is one test.
    pub fn whole(text: impl Into<String>) -> Self {
        Self { text: text.into(), split: None }
    }

    /// One test of a file or a binary, spelled as its runner does.
    pub fn within(container: &str, separator: &str, name: &str) -> Self {
        let split = Some((container.len(), container.len() + separator.len()));
        Self { text: [container, separator, name].concat(), split }
    }

    /// The file or binary that holds the test, or is it.
    pub fn container(&self) -> &str {
        match self.split {
            Some((end, _)) => &self.text[..end],
            None => &self.text,
        }
    }

    pub fn name(&self) -> Option<&str> {
        self.split.map(|(_, start)| &self.text[start..])
    }

    /// The id of a case in this test, or in its file if the test is a part of one.
    pub fn case(&self, name: &str) -> Self {
        let is_in_file = self.split.is_some_and(|(end, start)| &self.text[end..start] == "::");
        let container = if is_in_file { self.container() } else { &self.text };
        Self::within(container, "::", name)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl Deref for TestId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl Display for TestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

/// The family of a command that `exec` runs without one. No registry can have this name.
pub const NO_FAMILY: &str = "(none)";
