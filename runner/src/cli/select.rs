//! The flags that choose tests.

use std::ffi::OsString;

use crate::changed;
use crate::error::Result;
use crate::host::Host;
use crate::plan::{Selection, Shard, Term, last_run};
use crate::registry::Registry;

/// Selectors of one kind add up, and selectors of different kinds narrow each other.
#[derive(clap::Args, Clone, Default)]
pub struct SelectArgs {
    /// A test's id, a file or folder of tests, or a part of an id
    #[arg(value_name = "PATH or NAME")]
    pub names: Vec<OsString>,
    /// Every test, as with no selector
    #[arg(long, conflicts_with_all = ["names", "families", "lanes", "changed", "rerun_failed"])]
    pub all: bool,
    /// The tests of this family
    #[arg(long = "family", value_name = "F")]
    pub families: Vec<String>,
    /// The tests of this lane, or of a shard: LANE-1of2
    #[arg(long = "lane", value_name = "L")]
    pub lanes: Vec<String>,
    /// Leave this family out
    #[arg(long = "exclude-family", value_name = "F")]
    pub excluded_families: Vec<String>,
    /// The tests that changes since the merge base can affect
    #[arg(long)]
    pub changed: bool,
    /// What --changed compares with [default: origin's default branch]
    #[arg(long, value_name = "REF", requires = "changed")]
    pub base: Option<String>,
    /// The tests that failed, or were cancelled, when they last ran here
    #[arg(long)]
    pub rerun_failed: bool,
}

impl SelectArgs {
    /// Checks every name, and asks git what changed. Builds and lists no test.
    pub fn resolve(&self, registry: &Registry, host: &Host) -> Result<Selection> {
        let ids = |names: &[String]| -> Result<Vec<_>> {
            names.iter().map(|name| registry.family_named(name)).collect()
        };
        let named = ids(&self.families)?;
        let excluded = ids(&self.excluded_families)?;
        let shards = Shard::named(registry, &self.lanes)?;
        let terms = Term::read_all(&self.names, registry, host)?;
        let changed = self.changed.then(|| changed::reach(registry, self.base.as_deref())).transpose()?;
        let failed = self.rerun_failed.then(|| last_run::reach(registry, host)).transpose()?;
        let reaches = changed.into_iter().chain(failed).collect();
        Ok(Selection::new(registry, &named, &excluded, shards, terms, reaches))
    }
}
