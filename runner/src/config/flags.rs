//! The flags that outrank the registry's settings for one run.
//!
//! A command applies its flags once, with [`Registry::with_flags`], and hands that registry to everything else. So
//! other code reads a family's settings without asking where each came from. Flags for the run as a whole, such as
//! `--allow-write`, are in the engine's `RunOptions` instead.

use std::path::PathBuf;
use std::time::Duration;

use super::{Family, Override, Registry};
use crate::model::{InPane, Mechanism, Tool};

/// The default changes nothing.
#[derive(Debug, Default)]
pub struct FamilyFlags {
    /// The words after `--`, for each test's runner.
    pub args: Vec<String>,
    /// From `--env`: a name with its value, or a glob over names that tests take from the caller.
    pub variables: Vec<(String, Option<String>)>,
    /// Replaces `timeout`. `Some(None)` never times out.
    pub timeout: Option<Option<Duration>>,
    pub retries: Option<u32>,
    pub in_pane: Option<InPane>,
    pub observe_by: Option<Mechanism>,
    /// These three are added to `allow.read`, `share` and `labs`.
    pub read: Vec<String>,
    pub share: Vec<PathBuf>,
    pub labs: Vec<Tool>,
    pub without_shims: bool,
    /// Runs a family's tests side by side, whatever its `parallel` and `jobs` say.
    pub force_parallel: bool,
    /// Ignores `expect-trip` and `quarantine`, for a command that is not one of the family's tests.
    pub expect_no_trip: bool,
}

impl Registry {
    /// The same registry, with the flags applied to every family and override. Its digest stays that of the file.
    pub fn with_flags(mut self, flags: &FamilyFlags) -> Self {
        for family in &mut self.families {
            flags.apply_to(family);
        }
        for entry in &mut self.overrides {
            flags.outrank(entry);
        }
        self
    }
}

impl FamilyFlags {
    /// Keeps an override from undoing what the flags have done to the families.
    fn outrank(&self, entry: &mut Override) {
        for (name, value) in &self.variables {
            entry.env.set.remove(name);
            // Only an entry that has `pass` can withhold a variable.
            if value.is_none() && !entry.env.pass.is_empty() {
                entry.env.pass.retain(|glob| glob.strip_prefix('!') != Some(name));
                entry.env.pass.push(name.clone());
            }
        }
        if self.timeout.is_some() {
            entry.timeout = None;
        }
        if self.retries.is_some() {
            entry.retries = None;
        }
        if self.expect_no_trip {
            entry.quarantine = None;
        }
    }

    fn apply_to(&self, family: &mut Family) {
        family.args.extend_from_slice(&self.args);
        for (name, value) in &self.variables {
            // The flag outranks the registry's value, and an earlier flag's.
            family.env.set.remove(name);
            family.env.from_flags.remove(name);
            if let Some(value) = value {
                family.env.from_flags.insert(name.clone(), value.clone());
            } else {
                family.env.pass.push(name.clone());
            }
        }
        family.timeout = self.timeout.unwrap_or(family.timeout);
        family.retries = self.retries.unwrap_or(family.retries);
        family.in_pane = self.in_pane.unwrap_or(family.in_pane);
        family.observe_by = self.observe_by.unwrap_or(family.observe_by);
        family.allow.read.extend_from_slice(&self.read);
        family.share.extend_from_slice(&self.share);
        family.labs.extend_from_slice(&self.labs);
        if self.without_shims {
            family.shims = false;
        }
        if self.force_parallel {
            family.parallel = true;
            family.jobs = None;
        }
        if self.expect_no_trip {
            family.expect_trip.clear();
        }
    }
}
