//! The keys of a command family.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::error::Result;
use crate::config::{
    KeySet, KindKeys, KindSettings, KindSyntax, ListValue, Located, TestGlobs, WrittenFamily,
};
use crate::kinds::results::ResultsFormat;
use crate::kinds::working_folder;

pub static SYNTAX: KindSyntax = KindSyntax {
    name: "command",
    description: "One test, named after the family, that runs `command`.",
    test_globs: TestGlobs::Refused,
    is_parallel_by_default: false,
    builds_with_cargo: false,
    alternatives: &[],
    own_keys: KeySet::of::<CommandKeys>(),
};

#[derive(Debug, Default)]
pub struct CommandSettings {
    pub command: Vec<String>,
    pub cwd: Option<String>,
    pub results: Option<ResultsFormat>,
}

#[derive(Deserialize, JsonSchema)]
struct CommandKeys {
    /// A `command` family: its one test.
    command: Option<ListValue<String>>,
    /// A `command` family: the same.
    results: Option<Located<ResultsFormat>>,
    /// A `command` family: the folder that it starts in.
    cwd: Option<Located<String>>,
}

impl KindKeys for CommandKeys {
    fn validate(self, written: &WrittenFamily) -> Result<KindSettings> {
        let command = written.source.command(&self.command)?;
        if command.is_empty() {
            return Err(written.lacks("command").help("add one, such as command = [\"make\", \"test\"]"));
        }
        let cwd = working_folder::read_key(&self.cwd, written)?;
        Ok(KindSettings::new(CommandSettings {
            command,
            cwd,
            results: self.results.map(|format| format.value),
        }))
    }
}
