//! The keys of a Go family.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::error::Result;
use crate::config::{
    KeySet, KindKeys, KindSettings, KindSyntax, ListValue, Located, Pattern, TestGlobs, WrittenFamily,
    is_set, items,
};
use crate::kinds::file_tests::Granularity;

pub static SYNTAX: KindSyntax = KindSyntax {
    name: "go",
    description: "The tests, examples and fuzz seeds that `go test` runs.",
    test_globs: TestGlobs::OverIds,
    is_parallel_by_default: false,
    builds_with_cargo: false,
    alternatives: &[("features", "name build tags, as in tags = [\"integration\"]")],
    own_keys: KeySet::of::<GoKeys>(),
};

#[derive(Debug)]
pub struct GoSettings {
    pub manifest: Option<String>,
    /// An empty list means `./...`.
    pub packages: Vec<Pattern>,
    pub tags: Vec<String>,
    pub race: bool,
    pub per: Granularity,
}

#[derive(Deserialize, JsonSchema)]
struct GoKeys {
    /// Go: a `go.mod` other than the one beside the registry.
    manifest: Option<Located<String>>,
    /// Go: patterns such as `./pane/...`. A leading `!` leaves some out. Default: `./...`.
    packages: Option<ListValue<String>>,
    /// Go: build tags.
    tags: Option<ListValue<String>>,
    /// Go: build with the race detector.
    race: Option<Located<bool>>,
    /// Go: what gets a sandbox of its own, `test` or `package`. Default: test.
    per: Option<Located<Granularity>>,
}

impl KindKeys for GoKeys {
    fn validate(self, written: &WrittenFamily) -> Result<KindSettings> {
        let source = written.source;
        if let Some(glob) = items(&self.packages).find(|pattern| pattern.contains('*')) {
            let error = source.error(&glob.span, "a Go pattern has no `*`");
            return Err(error.help("write `...`, as in \"./pane/...\""));
        }
        Ok(KindSettings::new(GoSettings {
            manifest: source.optional_text(&self.manifest)?,
            packages: source.globs(&self.packages)?,
            tags: items(&self.tags).map(|tag| source.filled(tag)).collect::<Result<_>>()?,
            race: is_set(&self.race),
            per: Granularity::Package.or_test(&self.per, written)?,
        }))
    }
}
