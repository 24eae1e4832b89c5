//! The keys of a bats family.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::error::Result;
use crate::config::{
    KeySet, KindKeys, KindSettings, KindSyntax, ListValue, Located, TestGlobs, WrittenFamily, value_or,
};
use crate::kinds::file_tests::Granularity;

pub static SYNTAX: KindSyntax = KindSyntax {
    name: "bats",
    description: "The tests in bats files.",
    test_globs: TestGlobs::OverFiles,
    is_parallel_by_default: false,
    alternatives: &[],
    own_keys: KeySet::of::<BatsKeys>(),
};

#[derive(Debug)]
pub struct BatsSettings {
    /// Without one, the `bats` on PATH runs.
    pub command: Vec<String>,
    pub per: Granularity,
}

#[derive(Deserialize, JsonSchema)]
struct BatsKeys {
    /// bats: the words that start it.
    command: Option<ListValue<String>>,
    /// bats: what gets a sandbox of its own. Default: test.
    per: Option<Located<Granularity>>,
}

impl KindKeys for BatsKeys {
    fn validate(self, written: &WrittenFamily) -> Result<KindSettings> {
        Ok(KindSettings::new(BatsSettings {
            command: written.source.command(&self.command)?,
            per: value_or(&self.per, Granularity::default()),
        }))
    }
}
