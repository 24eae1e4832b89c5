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
    builds_with_cargo: false,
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
    pub reuses_process: bool,
}

#[derive(Deserialize, JsonSchema)]
struct PytestKeys {
    /// pytest: the words that start it.
    command: Option<ListValue<String>>,
    /// pytest: what gets a sandbox of its own, `test` or `file`. Default: test.
    per: Option<Located<Granularity>>,
    /// pytest: an expression for `-m`.
    markers: Option<Located<String>>,
    /// pytest: collect once a worker, and fork whenever a new process is needed. Default: true.
    fork: Option<bool>,
    /// pytest: run the next test in the same process if the sandbox is clean. Default: true, unless `fork` is false.
    #[serde(rename = "reuse-process")]
    reuse_process: Option<Located<bool>>,
}

impl KindKeys for PytestKeys {
    fn validate(self, written: &WrittenFamily) -> Result<KindSettings> {
        written.check_may_reuse_process(&self.reuse_process)?;
        let forks = self.fork.unwrap_or(true);
        let reuses_process = value_or(&self.reuse_process, forks);
        if let Some(key) = &self.reuse_process
            && reuses_process
            && !forks
        {
            return Err(written
                .source
                .error(&key.span, "`fork = false` gives each test a process of its own"));
        }
        Ok(KindSettings::new(PytestSettings {
            command: written.source.command(&self.command)?,
            per: Granularity::File.or_test(&self.per, written)?,
            markers: written.source.optional_text(&self.markers)?,
            forks,
            reuses_process,
        }))
    }
}
