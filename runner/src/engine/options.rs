//! What a command asks of the engine.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::config::Family;
use crate::model::{Layers, Mechanism, Provision, Tool};
use crate::worker::protocol::Streams;

#[derive(Debug, Clone)]
pub struct RunOptions {
    pub jobs: usize,
    /// In place of each family's own.
    pub retries: Option<u32>,
    /// How often each test runs, as long as it passes.
    pub runs: u32,
    pub fail_fast: bool,
    /// Keeps the sandboxes of tests that fail.
    pub keep: bool,
    pub streams: Streams,
    /// The layers that are left on.
    pub layers: Layers,
    /// No job starts without these, unless its family switches them off.
    pub required_layers: Layers,
    pub allow_write: Vec<String>,
    /// Such as Cargo's target directory.
    pub build_folders: Vec<PathBuf>,
    /// The files that the caller sent the output to, with symlinks resolved.
    pub output_streams: Vec<PathBuf>,
    /// Files that the command itself writes meanwhile.
    pub own_files: Vec<PathBuf>,
    pub record_touches: bool,
    /// For `--cached`.
    pub record_inputs: bool,
    /// By the line of a `before` that has run.
    pub provisions: BTreeMap<String, Provision>,
    pub overrides: FamilyOverrides,
}

/// What a command changes of every family. The registry itself stays as it was read.
#[derive(Debug, Clone, Default)]
pub struct FamilyOverrides {
    /// `Some(None)` never times out.
    pub timeout: Option<Option<Duration>>,
    /// More names for `env.pass`.
    pub pass: Vec<String>,
    /// More for `allow.read`, and for `share`.
    pub read: Vec<String>,
    pub share: Vec<PathBuf>,
    /// More tools for `labs`.
    pub labs: Vec<Tool>,
    pub in_pane: Option<bool>,
    pub has_no_shims: bool,
    pub observe_by: Option<Mechanism>,
    /// Its tests run side by side, without a limit of the family's.
    pub is_parallel: bool,
    pub expects_no_trip: bool,
    /// The words of a command that runs in place of its tests. A private `/tmp` goes on showing what they name.
    pub command: Vec<OsString>,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            jobs: std::thread::available_parallelism().map_or(1, usize::from),
            retries: None,
            runs: 1,
            provisions: BTreeMap::new(),
            fail_fast: false,
            keep: false,
            streams: Streams::Captured,
            layers: Layers::ALL,
            required_layers: Layers::EMPTY,
            allow_write: Vec::new(),
            build_folders: Vec::new(),
            output_streams: Vec::new(),
            own_files: Vec::new(),
            record_touches: false,
            record_inputs: false,
            overrides: FamilyOverrides::default(),
        }
    }
}

impl FamilyOverrides {
    pub fn apply(&self, mut family: Family) -> Family {
        family.timeout = self.timeout.unwrap_or(family.timeout);
        family.env.pass.extend(self.pass.iter().cloned());
        family.allow.read.extend(self.read.iter().cloned());
        family.share.extend(self.share.iter().cloned());
        family.labs.extend(&self.labs);
        family.in_pane = self.in_pane.unwrap_or(family.in_pane);
        family.shims &= !self.has_no_shims;
        family.observe_by = self.observe_by.unwrap_or(family.observe_by);
        if self.is_parallel {
            (family.parallel, family.jobs) = (true, None);
        }
        if self.expects_no_trip {
            family.expect_trip.clear();
        }
        family
    }
}
