//! What the registry needs to know of a kind of test.
//!
//! `config` may not use the module `kinds`, so each kind hands in a [`KindSyntax`]. A kind declares its own keys as a
//! struct that implements [`KindKeys`]. Validation turns that struct into [`KindSettings`], which the family carries
//! and only the kind can read.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use toml::de::Deserializer;

use super::field_names::field_names;
use super::{Family, Located, RegistrySource};
use crate::base::error::{Error, Result};

/// Every kind that a registry may name. The first is that of a family without `kind`.
pub type KnownKinds = [&'static KindSyntax];

/// How the registry spells one kind of test.
pub struct KindSyntax {
    /// The value of `kind`.
    pub name: &'static str,
    /// Describes the kind in the JSON schema.
    pub description: &'static str,
    pub test_globs: TestGlobs,
    pub is_parallel_by_default: bool,
    /// Whether its tests get the user's CARGO_HOME unasked.
    pub builds_with_cargo: bool,
    /// Keys of other kinds, each with advice on what to write instead.
    pub alternatives: &'static [(&'static str, &'static str)],
    pub own_keys: KeySet,
}

/// What a kind's `tests` and `exclude` are matched against.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TestGlobs {
    /// The globs match files, and a family must have `tests`.
    OverFiles,
    /// The globs match files, and a family without `tests` takes those that its runner finds.
    OverRunnersFiles,
    /// The globs match test ids, and a family without `tests` takes every test.
    OverIds,
    /// The keys are refused, since a family is one test, named after it.
    Refused,
}

impl KindSyntax {
    pub fn has_own_key(&self, key: &str) -> bool {
        (self.own_keys.names)().contains(&key)
    }

    pub fn takes_files(&self) -> bool {
        matches!(self.test_globs, TestGlobs::OverFiles | TestGlobs::OverRunnersFiles)
    }
}

impl PartialEq for KindSyntax {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Debug for KindSyntax {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

/// A struct with a field for each of a kind's own keys. The fields' comments become the schema's descriptions.
///
/// Kinds that share a key must give it the same type, since the schema has one entry for it.
pub trait KindKeys: DeserializeOwned + JsonSchema {
    fn validate(self, written: &WrittenFamily) -> Result<KindSettings>;
}

/// One implementation of [`KindKeys`] with its type erased, so that all kinds fit in one list.
pub struct KeySet {
    pub(super) names: fn() -> &'static [&'static str],
    pub(super) schema: fn(&mut SchemaGenerator) -> Schema,
    pub(super) read: fn(Deserializer, &WrittenFamily) -> Result<KindSettings>,
}

impl KeySet {
    pub const fn of<K: KindKeys>() -> Self {
        Self { names: field_names::<K>, schema: K::json_schema, read: read_keys::<K> }
    }
}

fn read_keys<K: KindKeys>(table: Deserializer, written: &WrittenFamily) -> Result<KindSettings> {
    let keys = K::deserialize(table).map_err(|cause| written.source.shape_error(&cause))?;
    keys.validate(written)
}

/// What a kind gets for validating its keys: the family with its common keys read, and the text for errors.
pub struct WrittenFamily<'a> {
    pub source: &'a RegistrySource<'a>,
    pub family: &'a Family,
    pub(super) name: &'a Located<String>,
}

impl WrittenFamily<'_> {
    /// The error for a key that the family must have and does not.
    pub fn lacks(&self, key: &str) -> Error {
        self.source.error(&self.name.span, format!("family `{}` has no `{key}`", self.family.name))
    }

    /// Refuses a `reuse-process = true` that the family's other keys rule out.
    pub fn check_may_reuse_process(&self, key: &Option<Located<bool>>) -> Result<()> {
        match key {
            Some(key) if key.value && self.family.keeps_tests_apart() => {
                let why = "tests with `setup`, `teardown`, `labs`, `expect-trip` or a private network share no process";
                Err(self.source.error(&key.span, why).help("remove `reuse-process`"))
            }
            _ => Ok(()),
        }
    }
}

/// What a kind made of its own keys. Only that kind knows the type.
#[derive(Debug, Clone)]
pub struct KindSettings(Arc<dyn AnySettings>);

trait AnySettings: Any + Debug + Send + Sync {}

impl<T: Any + Debug + Send + Sync> AnySettings for T {}

impl KindSettings {
    pub fn new(settings: impl Any + Debug + Send + Sync) -> Self {
        Self(Arc::new(settings))
    }

    /// Panics if a kind asks for the settings of another kind's family.
    pub fn get<T: Any>(&self) -> &T {
        let settings: &dyn Any = &*self.0;
        settings.downcast_ref().expect("a kind reads only the settings of its own families")
    }
}
