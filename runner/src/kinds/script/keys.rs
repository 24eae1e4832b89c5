//! The keys of a script family.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::error::Result;
use crate::config::{
    KeySet, KindKeys, KindSettings, KindSyntax, ListValue, Located, TestGlobs, WrittenFamily,
};
use crate::kinds::results::ResultsFormat;
use crate::kinds::working_folder;

pub static SYNTAX: KindSyntax = KindSyntax {
    name: "script",
    description: "Each file is one test, judged by its exit status and its TAP lines.",
    test_globs: TestGlobs::OverFiles,
    is_parallel_by_default: false,
    builds_with_cargo: false,
    alternatives: &[],
    own_keys: KeySet::of::<ScriptKeys>(),
};

#[derive(Debug)]
pub struct ScriptSettings {
    /// Without one, a script runs by its `#!` line.
    pub command: Vec<String>,
    pub cwd: Option<String>,
    pub results: Option<ResultsFormat>,
}

#[derive(Deserialize, JsonSchema)]
struct ScriptKeys {
    /// Scripts: the words before the file's path, or around a `{}`.
    command: Option<ListValue<String>>,
    /// The words before a script's path, or around a `{}`. Another spelling of `command`.
    interpreter: Option<ListValue<String>>,
    /// Scripts: the folder that they start in, relative to the registry.
    cwd: Option<Located<String>>,
    /// Scripts: each writes a file with the results of its cases. In a command, `{results}` is that file.
    results: Option<Located<ResultsFormat>>,
}

impl KindKeys for ScriptKeys {
    fn validate(self, written: &WrittenFamily) -> Result<KindSettings> {
        if let (Some(_), Some(second)) = (&self.command, &self.interpreter) {
            let why = "`interpreter` and `command` are two spellings of one key";
            return Err(written.source.error(&second.span, why).help("keep one of them"));
        }
        let command = written.source.command(&self.command.or(self.interpreter))?;
        if written.family.tests.is_empty() && !command.is_empty() {
            let help = "name its scripts, or set kind = \"command\" to run the command as one test";
            return Err(written.lacks("tests").help(help));
        }
        let cwd = working_folder::read_key(&self.cwd, written)?;
        Ok(KindSettings::new(ScriptSettings {
            command,
            cwd,
            results: self.results.map(|format| format.value),
        }))
    }
}
