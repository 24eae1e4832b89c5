//! Registries and families for the unit tests of modules that may not name the real kinds.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    FILE_NAME, Family, KeySet, KindKeys, KindSettings, KindSyntax, KnownKinds, Located, Registry, TestGlobs,
    WrittenFamily,
};
use crate::base::error::{Result, exit};

/// `script` takes files, and `toy` takes ids and the key `flavour`.
pub static KINDS: &KnownKinds = &[&SCRIPT, &TOY];

static SCRIPT: KindSyntax = KindSyntax {
    name: "script",
    description: "",
    test_globs: TestGlobs::OverFiles,
    is_parallel_by_default: false,
    builds_with_cargo: false,
    alternatives: &[],
    own_keys: KeySet::of::<NoKeys>(),
};

static TOY: KindSyntax = KindSyntax {
    name: "toy",
    description: "",
    test_globs: TestGlobs::OverIds,
    is_parallel_by_default: true,
    builds_with_cargo: false,
    alternatives: &[],
    own_keys: KeySet::of::<ToyKeys>(),
};

#[derive(Deserialize, JsonSchema)]
struct NoKeys {}

impl KindKeys for NoKeys {
    fn validate(self, _: &WrittenFamily) -> Result<KindSettings> {
        Ok(KindSettings::new(()))
    }
}

#[derive(Deserialize, JsonSchema)]
struct ToyKeys {
    flavour: Option<Located<String>>,
}

impl KindKeys for ToyKeys {
    fn validate(self, written: &WrittenFamily) -> Result<KindSettings> {
        written.source.optional_text(&self.flavour).map(KindSettings::new)
    }
}

/// A family with every default.
pub fn family(name: &str) -> Family {
    Family::new(name, &SCRIPT, KindSettings::new(()))
}

pub fn parse(text: &str) -> Result<Registry> {
    Registry::parse(text, Path::new(FILE_NAME), KINDS)
}

/// Checks that `text` is refused, with an error that names and shows the line, has help, and says each of `words`.
#[track_caller]
pub fn check_refusal(kinds: &KnownKinds, text: &str, line: usize, words: &[&str]) {
    let Err(error) = Registry::parse(text, Path::new(FILE_NAME), kinds) else {
        panic!("this was accepted:\n{text}")
    };
    let said = error.to_string();
    let shown: String = text.lines().nth(line - 1).unwrap_or("").chars().take(20).collect();
    assert_eq!(error.code(), exit::SETUP);
    assert!(said.starts_with(&format!("families.toml:{line}: ")), "not at line {line}: {said}");
    assert!(said.contains(&shown) || said.len() > 160, "`{shown}` is not shown: {said}");
    assert!(error.help.is_some(), "there is no suggestion: {said}");
    assert!(words.iter().all(|word| said.contains(word)), "{words:?} are not all in: {said}");
}
