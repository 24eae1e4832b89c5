//! The keys of a bats family.

use schemars::JsonSchema;
use serde::Deserialize;

use super::tags::TagFilter;
use crate::base::error::Result;
use crate::config::{
    KeySet, KindKeys, KindSettings, KindSyntax, ListValue, Located, TestGlobs, WrittenFamily, items,
};
use crate::kinds::file_tests::Granularity;
use crate::kinds::working_folder;

pub static SYNTAX: KindSyntax = KindSyntax {
    name: "bats",
    description: "The tests in bats files.",
    test_globs: TestGlobs::OverFiles,
    is_parallel_by_default: false,
    builds_with_cargo: false,
    alternatives: &[],
    own_keys: KeySet::of::<BatsKeys>(),
};

#[derive(Debug)]
pub struct BatsSettings {
    /// The words that start bats. If there are none, the `bats` on PATH runs.
    pub command: Vec<String>,
    pub cwd: Option<String>,
    pub per: Granularity,
    pub tags: Option<TagFilter>,
}

#[derive(Deserialize, JsonSchema)]
struct BatsKeys {
    /// bats: the words that start it.
    command: Option<ListValue<String>>,
    /// bats: the folder that it starts in.
    cwd: Option<Located<String>>,
    /// bats: what gets a sandbox of its own, `test` or `file`. Default: test.
    per: Option<Located<Granularity>>,
    /// bats: the tests to take, each entry as for `--filter-tags`, such as `slow,!net`.
    tags: Option<ListValue<String>>,
}

impl KindKeys for BatsKeys {
    fn validate(self, written: &WrittenFamily) -> Result<KindSettings> {
        if let Some(bad) = items(&self.tags).find(|text| TagFilter::parse([text.as_str()]).is_none()) {
            let help = "a tag has letters, digits, `-`, `_` and `:`; write a choice like \"slow,!net\"";
            return Err(written.source.error(&bad.span, format!("bad tags `{}`", bad.value)).help(help));
        }
        Ok(KindSettings::new(BatsSettings {
            tags: TagFilter::parse(items(&self.tags).map(|text| text.as_str()))
                .filter(|filter| !filter.takes_nothing()),
            command: written.source.command(&self.command)?,
            cwd: working_folder::read_key(&self.cwd, written)?,
            per: Granularity::File.or_test(&self.per, written)?,
        }))
    }
}
