//! The keys of a Cargo family.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::error::Result;
use crate::base::text::suggest;
use crate::config::{
    KeySet, KindKeys, KindSettings, KindSyntax, ListValue, Located, Pattern, RegistrySource, TestGlobs,
    WrittenFamily, is_set, items,
};

pub static SYNTAX: KindSyntax = KindSyntax {
    name: "cargo",
    description: "The tests and doctests that Cargo builds.",
    test_globs: TestGlobs::OverIds,
    is_parallel_by_default: true,
    builds_with_cargo: true,
    alternatives: &[],
    own_keys: KeySet::of::<CargoKeys>(),
};

/// Which Cargo tests a family builds and takes.
#[derive(Debug)]
pub struct CargoSettings {
    /// A `Cargo.toml` other than the one beside the registry.
    pub manifest: Option<String>,
    /// Globs over package names; none means all.
    pub packages: Vec<Pattern>,
    /// `lib`, `doc`, or `bin:`, `test:`, `example:` or `bench:` and a glob; none means all.
    pub targets: Vec<Pattern>,
    pub features: Vec<String>,
    pub all_features: bool,
    pub no_default_features: bool,
    pub profile: Option<String>,
    /// Also run tests marked `#[ignore]`.
    pub run_ignored: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct CargoKeys {
    /// Cargo: a `Cargo.toml` other than the one beside the registry.
    manifest: Option<Located<String>>,
    /// Cargo: globs over package names. A leading `!` leaves some out. Default: all.
    packages: Option<ListValue<String>>,
    /// Cargo: `lib`, `doc`, or `bin:`, `test:`, `example:` or `bench:` and a glob. A leading `!` leaves some out.
    /// Default: all.
    targets: Option<ListValue<String>>,
    /// Cargo: features to build with.
    features: Option<ListValue<String>>,
    /// Cargo: build with every feature.
    all_features: Option<Located<bool>>,
    /// Cargo: build without the default features.
    no_default_features: Option<Located<bool>>,
    /// Cargo: the profile to build with.
    profile: Option<Located<String>>,
    /// Cargo: also run tests marked `#[ignore]`.
    run_ignored: Option<Located<bool>>,
}

impl KindKeys for CargoKeys {
    fn validate(self, written: &WrittenFamily) -> Result<KindSettings> {
        let source = written.source;
        Ok(KindSettings::new(CargoSettings {
            manifest: source.optional_text(&self.manifest)?,
            packages: source.globs(&self.packages)?,
            targets: items(&self.targets).map(|text| target_pattern(source, text)).collect::<Result<_>>()?,
            features: items(&self.features).map(|name| source.filled(name)).collect::<Result<_>>()?,
            all_features: is_set(&self.all_features),
            no_default_features: is_set(&self.no_default_features),
            profile: source.optional_text(&self.profile)?,
            run_ignored: is_set(&self.run_ignored),
        }))
    }
}

/// Checks one item of `targets`.
fn target_pattern(source: &RegistrySource, text: &Located<String>) -> Result<Pattern> {
    let form = text.strip_prefix('!').unwrap_or(text);
    let is_valid = match form.split_once(':') {
        Some((kind, name)) => matches!(kind, "bin" | "test" | "example" | "bench") && !name.is_empty(),
        None => matches!(form, "lib" | "doc"),
    };
    if is_valid {
        return source.glob(text, text);
    }
    let forms = ["lib", "doc", "bin:*", "test:*", "example:*", "bench:*"];
    let error = source.error(&text.span, format!("unknown target `{}`", text.value));
    Err(error.help(suggest(text, forms, "forms, where * is a name or a glob,")))
}
