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

/// What the observer saw of one job, with one part for each reader.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Evidence {
    pub findings: ObserverFindings,
    pub symptoms: ObservedSymptoms,
    pub reach: JobReach,
    pub cleanup: CleanupFacts,
    pub usage: ResourceUsage,
}

/// What the test did wrong. The engine judges the test and its cases by this.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ObserverFindings {
    pub violations: Vec<Violation>,
    /// The same violations, each with the length that [`ObservedTest::progress`] had then, which tells its case.
    pub by_progress: Vec<(u64, Violation)>,
    /// The files that the test wrote in the checkout, each with that length too.
    pub written_at: BTreeMap<AnyPath, u64>,
    /// What the test wrote in the checkout and left there. Git decides whether that is litter.
    pub left_in_checkout: Vec<AnyPath>,
}

/// How the layers may have got in the test's way. The engine makes hints of these, or runs the test again.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ObservedSymptoms {
    /// What the observer refused without a finding, which may explain a failure.
    pub quiet_refusals: Vec<SideEffect>,
    /// A signal cut short a call that was waiting for the observer.
    pub interrupted: bool,
    /// The test ran Cargo on a target folder outside its sandbox.
    pub shared_a_cargo_build: bool,
}

/// What the job may have changed without being stopped. The guards use this to attribute changes and limit claims.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct JobReach {
    /// What it changed as its family is allowed to, and the folders that it moved in with all that they hold.
    pub let_through: BTreeSet<AnyPath>,
    /// Files that it could change and that have another name, which may be a guarded one.
    pub linked_files: Vec<FileIdentity>,
    /// It was let through to a server outside, which may do anything on its behalf.
    pub reached_outside_server: bool,
    pub blind_spots: Vec<BlindSpot>,
    /// Another seccomp listener took each `bind` and `listen`, so the observer saw none.
    pub missed_binds: bool,
}

/// What the worker needs to know before it gives a sandbox to the next job.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct CleanupFacts {
    /// Every call was read, and none could have changed a file.
    pub changed_no_file: bool,
    /// What a fork server made outside its sandbox.
    pub made_outside: BTreeSet<AnyPath>,
}

/// What the test used. Each field is filled only if the command asked for it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ResourceUsage {
    /// `prove` compares these between tests.
    pub touches: Vec<(Resource, Touch)>,
    /// `--cached` makes its record of these.
    pub inputs: Option<InputTrace>,
}
