//! What the worker tells the observer of a job ([`ObservedTest`]), and what the observer tells of it ([`Evidence`]).

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::InputTrace;
use crate::base::fingerprint::Fingerprint;
use crate::base::paths::AnyPath;
use crate::model::{BlindSpot, FileIdentity, Resource, SideEffect, Tool, Touch, Violation};

/// The test that is about to run.
#[derive(Default)]
pub struct ObservedTest {
    /// The test's sandbox, with symlinks resolved.
    pub sandbox: PathBuf,
    /// Called for each process that starts to listen or is signalled, as that may be the last chance to see the
    /// process.
    pub daemon_check: Option<Box<dyn Fn(i32) + Send>>,
    /// A file that the test's runner appends to between cases, so that its length tells which case is running.
    pub progress: Option<File>,
    /// The process ids of the worker's fork servers, which no test may signal.
    pub servers: Vec<i32>,
    /// Whether the job is a fork server, whose tests need the files that it makes.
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
    /// The session tools that looked for a server.
    pub tools_run: BTreeSet<Tool>,
}

/// What the job may have changed without being stopped. The guards use this to attribute changes and limit claims.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct JobReach {
    /// What the job changed under one of its family's allowances, and the folders that it moved in with all they hold.
    pub allowed_changes: BTreeSet<AnyPath>,
    /// Files that the job could change and that have another name, which may be a guarded one.
    pub linked_files: Vec<FileIdentity>,
    /// The job was let through to an outside server, which may do anything on the job's behalf.
    pub reached_outside_server: bool,
    pub blind_spots: Vec<BlindSpot>,
    /// Another seccomp listener took each `bind` and `listen`, so the observer saw none.
    pub missed_binds: bool,
}

/// What the job has left behind.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct CleanupFacts {
    /// Every call was read, and none could have changed a file.
    pub changed_no_file: bool,
    /// What a fork server made outside its sandbox.
    pub made_outside: BTreeSet<AnyPath>,
    /// What the job left among the user's files, for the record of leftovers.
    pub leftovers: Vec<Fingerprint>,
}

/// What the test used. Each field is filled only if the command asked for it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ResourceUsage {
    /// `prove` compares these between tests.
    pub touches: Vec<(Resource, Touch)>,
    /// `--cached` makes its record of these.
    pub inputs: Option<InputTrace>,
}
