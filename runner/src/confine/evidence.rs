//! What the observer is told of a test, and what it tells of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::InputTrace;
use crate::base::paths::AnyPath;
use crate::model::{BlindSpot, FileIdentity, Resource, SideEffect, Touch, Violation};

/// The test that is about to run.
#[derive(Default)]
pub struct ObservedTest {
    /// With symlinks resolved.
    pub sandbox: PathBuf,
    /// Is told of each process that starts to listen or is signalled, as that may be the last chance to see it.
    pub daemon_check: Option<Box<dyn Fn(i32) + Send>>,
    /// A file that its runner adds to between cases, so that the length tells which case is running.
    pub progress: Option<File>,
    /// The worker's fork servers, which are no test's to signal.
    pub servers: Vec<i32>,
    /// It is a fork server, whose tests need what it makes.
    pub is_server: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Evidence {
    pub violations: Vec<Violation>,
    /// The same again, each with the progress at which it came.
    pub by_progress: Vec<(u64, Violation)>,
    /// Likewise for the files that it wrote in the checkout.
    pub written_at: BTreeMap<AnyPath, u64>,
    /// What a fork server made outside its sandbox.
    pub made_outside: BTreeSet<AnyPath>,
    /// What version 2 would have blocked: the first call for each guard.
    pub tolerated: Vec<Violation>,
    /// What the test wrote in the checkout and left there. Git decides whether that is litter.
    pub left_in_checkout: Vec<AnyPath>,
    /// What it changed as its family is allowed to, and the folders that it moved in with all that they hold.
    pub let_through: BTreeSet<AnyPath>,
    /// What the observer refused without a finding, which may explain a failure.
    pub quiet_refusals: Vec<SideEffect>,
    pub blind_spots: Vec<BlindSpot>,
    /// Another seccomp listener took each `bind` and `listen`.
    pub missed_binds: bool,
    /// Files that the test could change and that have another name, which may be a guarded one.
    pub linked_files: Vec<FileIdentity>,
    /// It was let through to a server outside, which may do anything on its behalf.
    pub reached_outside_server: bool,
    /// It ran Cargo on a target folder outside its sandbox.
    pub shared_a_cargo_build: bool,
    /// A signal cut short a call that was waiting for the observer.
    pub interrupted: bool,
    pub touches: Vec<(Resource, Touch)>,
    /// Every call was read, and none could have changed a file.
    pub changed_no_file: bool,
    /// Only where the run asked for them.
    pub inputs: Option<InputTrace>,
}
