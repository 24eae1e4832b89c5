//! The keys of a pytest family.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::error::Result;
use crate::config::{
    KeySet, KindKeys, KindSettings, KindSyntax, ListValue, Located, TestGlobs, WrittenFamily, value_or,
};
use crate::kinds::file_tests::Granularity;

pub static SYNTAX: KindSyntax = KindSyntax {
    name: "pytest",
    description: "The tests that pytest collects from files.",
    test_globs: TestGlobs::OverFiles,
    is_parallel_by_default: false,
    alternatives: &[(
        "interpreter",
        r#"name the whole command, as in command = ["python3", "-m", "pytest"]"#,
    )],
    own_keys: KeySet::of::<PytestKeys>(),
};

#[derive(Debug)]
pub struct PytestSettings {
    /// The words that start pytest. If there are none, the project's own pytest is looked for.
    pub command: Vec<String>,
    pub per: Granularity,
    pub markers: Option<String>,
    pub forks: bool,
}

#[derive(Deserialize, JsonSchema)]
struct PytestKeys {
    /// pytest: the words that start it.
    command: Option<ListValue<String>>,
    /// pytest: what gets a sandbox of its own. Default: test.
    per: Option<Located<Granularity>>,
    /// pytest: an expression for `-m`.
    markers: Option<Located<String>>,
    /// pytest: collect once a worker, and fork for each test. Default: true.
    fork: Option<bool>,
}

impl KindKeys for PytestKeys {
    fn validate(self, written: &WrittenFamily) -> Result<KindSettings> {
        Ok(KindSettings::new(PytestSettings {
            command: written.source.command(&self.command)?,
            per: value_or(&self.per, Granularity::default()),
            markers: written.source.optional_text(&self.markers)?,
            forks: self.fork.unwrap_or(true),
        }))
    }
}
