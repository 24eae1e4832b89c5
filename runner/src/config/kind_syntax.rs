//! What the registry needs to know of a kind of test. The kinds themselves hand it in.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use toml::de::Deserializer;

use super::keys::field_names;
use super::{Family, Located, RegistrySource};
use crate::base::error::{Error, Result};

/// Every kind that a registry may name. The first is that of a family without `kind`.
pub type KnownKinds = [&'static KindSyntax];

pub struct KindSyntax {
    /// The value of `kind`.
    pub name: &'static str,
    /// For the schema.
    pub description: &'static str,
    pub test_globs: TestGlobs,
    pub is_parallel_by_default: bool,
    /// For some keys of other kinds, what to write instead.
    pub alternatives: &'static [(&'static str, &'static str)],
    pub own_keys: KeySet,
}

/// What a kind's `tests` and `exclude` are matched against.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TestGlobs {
    /// A family must have `tests`.
    OverFiles,
    /// A family without `tests` takes every test.
    OverIds,
    /// A family is one test, named after it.
    Refused,
}

impl KindSyntax {
    pub fn takes_files(&self) -> bool {
        self.test_globs == TestGlobs::OverFiles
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

/// One [`KindKeys`], with its type erased.
pub struct KeySet {
    pub(super) names: fn() -> &'static [&'static str],
    pub(super) schema: fn(&mut SchemaGenerator) -> Schema,
    pub(super) read: fn(Deserializer, &WrittenFamily) -> Result<KindSettings>,
}

impl KeySet {
    pub const fn of<K: KindKeys>() -> Self {
        Self {
            names: field_names::<K>,
            schema: K::json_schema,
            read: |keys, written| {
                K::deserialize(keys).map_err(|cause| written.source.shape_error(&cause))?.validate(written)
            },
        }
    }
}

/// A family whose common keys have been read.
pub struct WrittenFamily<'a> {
    pub source: &'a RegistrySource<'a>,
    pub family: &'a Family,
    pub(super) name: &'a Located<String>,
}

impl WrittenFamily<'_> {
    pub fn lacks(&self, key: &str) -> Error {
        self.source.error(&self.name.span, format!("family `{}` has no `{key}`", self.family.name))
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
