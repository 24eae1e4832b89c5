//! The engine runs the project's code under the guards: version gates, listings and tests.
//!
//! A command makes one [`Engine`], asks it for what it needs, and closes it:
//!
//! ```text
//! Engine::new -> unmet_gate (gates.rs) -> list (queries.rs) -> run (run.rs) -> close (outcome.rs) -> RunOutcome
//! ```
//!
//! A *job* is one command that a worker runs in a sandbox. Every job takes the same way down, and each level owns the
//! one below it:
//!
//! | Level | Owns |
//! |---|---|
//! | [`Engine`] | The options, and each family's runtime (`runtime.rs`) |
//! | `dispatcher` | The checks before a job may start, and what the guards have found |
//! | `machine.rs` | The run's folder (`run_directory.rs`), and the host's state at the last comparison |
//! | `pool.rs` | The worker processes, each behind a `worker_handle.rs` |
//!
//! To follow a test, read `test_run.rs`, then `test_jobs.rs`, then the dispatcher, and go on in [`crate::worker`]. The
//! decisions on the way do no I/O: `batches.rs`, `overlap.rs` and `schedule.rs` pick the next job, `judge.rs`,
//! `cases.rs` and `quarantine.rs` make an outcome of what a worker saw, and `attempts` says whether a test runs again.
//! `caching.rs` and `cache_key.rs` serve `--cached`.
//!
//! The engine runs on one thread, except that another thread reads the host's state for the first comparison. Jobs run
//! side by side because workers are processes.

mod artifacts;
mod attempts;
mod batches;
mod cache_key;
mod caching;
mod cases;
mod coverage;
mod dispatcher;
mod event;
mod forks;
mod gates;
mod hints;
mod judge;
mod machine;
mod on_behalf;
mod options;
mod outcome;
mod overlap;
mod pool;
mod prepare;
mod quarantine;
mod queries;
mod restarts;
mod run;
mod run_directory;
mod runtime;
mod schedule;
mod shared_starts;
mod single_reruns;
mod start_up;
mod test_jobs;
mod test_locks;
mod test_results;
mod test_run;
mod worker_handle;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Instant, SystemTime};

pub use self::artifacts::ArtifactStore;
pub use self::caching::{CacheForecast, RunInputs};
use self::dispatcher::Dispatcher;
pub use self::event::{Event, Reporter};
use self::machine::LocalMachine;
pub use self::options::RunOptions;
pub use self::outcome::{FamilyProtection, LayerAbsence, Occasion, RunOutcome};
pub use self::run_directory::RunDirectory;
pub use self::runtime::FamilyRuntime;
use self::runtime::RuntimeId;
pub use self::test_locks::wait_for_turn_of_steps;
use crate::base::error::{Error, Result};
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::config::Registry;
use crate::confine::{Confinement, Enforcement, Hiding};
use crate::guards::backups;
use crate::guards::checkout::{self, NoCheckout};
use crate::guards::control::{ControlPlan, ControlResults};
use crate::guards::watch::WatchedAreas;
use crate::model::{Cancellation, FamilyId, Layers, Reason, Refusal, SettingsId, TestNote, VersionAnswer};
use crate::policy::ownership::{RunHistory, leftovers};
use crate::policy::{self, DeclaredSession, Policy, Surroundings};
use crate::sys::signals;

/// Runs the jobs of one command. It makes no folder and starts no process until something needs one.
///
/// What the guards find comes out only of [`Self::close`].
#[must_use]
pub struct Engine<'a> {
    host: &'a Host,
    registry: &'a Registry,
    options: RunOptions,
    /// Where the next call of [`Self::run`] keeps what its tests hand back.
    pub artifacts: Option<ArtifactStore>,
    /// `ulimit -n` leaves room for fewer jobs than were asked for.
    is_short_of_descriptors: bool,
    started: Option<StartedEngine>,
    /// What programs have told of their versions, so that none is asked twice in the same way.
    versions: Vec<(gates::VersionQuestion, VersionAnswer)>,
    /// Each of those programs, with the line in which it told its version. That is empty if it told none.
    printed_versions: BTreeSet<(String, String)>,
    /// For each set of layers that a gate has asked for, those that the host really gives.
    available_layers: BTreeMap<Layers, Layers>,
    /// What listings have looked at in other work trees.
    in_other_trees: caching::OtherTreeReads,
    tests: Option<run::FinishedTests>,
    /// A run's time includes its builds and listings.
    began: Instant,
    began_at: SystemTime,
}

/// The part of an engine that exists once the run has its folder.
struct StartedEngine {
    dispatcher: Dispatcher<LocalMachine>,
    surroundings: Surroundings,
    /// Why the checkout is not guarded, if it is not.
    no_checkout: Option<NoCheckout>,
    /// The current runtime of each family that has needed one, and of each set of overrides on top of a family.
    runtimes: BTreeMap<SettingsId, Rc<FamilyRuntime>>,
    runtimes_made: usize,
}

/// Why the engine could not do what it was asked.
#[derive(Debug)]
pub enum EngineFailure {
    /// Any other error, such as a worker that cannot be started.
    Other(Error),
    /// No job may start.
    Refused(Cancellation),
    /// A command that lists this family's tests did not come to its end.
    NotListed { family: String, reason: Box<Reason> },
    /// A gate's program failed, and the hints say that a layer may be the cause. A skip would hide that.
    GateHindered { family: String, program: String, hints: Vec<TestNote> },
}

impl From<Error> for EngineFailure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl<'a> Engine<'a> {
    pub fn new(host: &'a Host, registry: &'a Registry, options: RunOptions) -> Self {
        let most_jobs = pool::jobs_within_descriptor_limit(options.jobs);
        Self {
            host,
            registry,
            options: RunOptions { jobs: most_jobs.unwrap_or(options.jobs), ..options },
            is_short_of_descriptors: most_jobs.is_some(),
            artifacts: None,
            started: None,
            versions: Vec::new(),
            printed_versions: BTreeSet::new(),
            in_other_trees: Default::default(),
            tests: None,
            began: Instant::now(),
            began_at: SystemTime::now(),
            available_layers: BTreeMap::new(),
        }
    }

    pub fn options(&self) -> &RunOptions {
        &self.options
    }

    /// Runs a build or a `before` line, which has the caller's rights, while the guards are not watching.
    ///
    /// `build` returns its own result, and the folders that it builds in. Tests may write in those.
    pub fn unguarded<T>(&mut self, build: impl FnOnce() -> Result<(T, Vec<PathBuf>)>) -> Result<T> {
        if let Some(started) = &mut self.started {
            started.dispatcher.compare_unattributed()?;
            started.dispatcher.machine.end_watch();
            started.runtimes.clear();
            // A `before` may start servers.
            started.surroundings.listening.take();
        }
        let (built, folders) = build()?;
        if let Some(started) = &mut self.started {
            started.surroundings.build_folders.extend(folders.iter().cloned());
        }
        self.options.build_folders.extend(folders);
        Ok(built)
    }

    /// What the family's tests get, and what they may touch.
    pub fn runtime_of(&mut self, family: FamilyId) -> Result<Rc<FamilyRuntime>> {
        self.runtime_with(&SettingsId::of_family(family))
    }

    /// The same for the tests that have these settings.
    pub fn runtime_with(&mut self, settings: &SettingsId) -> Result<Rc<FamilyRuntime>> {
        let (host, registry) = (self.host, self.registry);
        let options = self.options.clone();
        let started = self.start()?;
        if let Some(known) = started.runtimes.get(settings) {
            return Ok(Rc::clone(known));
        }
        started.runtimes_made += 1;
        let id = RuntimeId(started.runtimes_made);
        let program = started.dispatcher.machine.directory.program();
        let family = registry.settings_of(settings);
        let runtime =
            Rc::new(FamilyRuntime::new(id, host, &family, &options, &started.surroundings, &program)?);
        started.runtimes.insert(settings.clone(), Rc::clone(&runtime));
        Ok(runtime)
    }

    /// Why the checkout is not guarded, if it is not.
    pub fn no_checkout(&mut self) -> Result<Option<NoCheckout>> {
        Ok(self.start()?.no_checkout.clone())
    }

    /// Starts a worker, but no job, to learn which of the wanted layers the host gives, and why it refuses the others.
    pub fn try_confinement(&mut self, wanted: &Rc<Confinement>) -> Result<(Enforcement, Vec<Refusal>)> {
        let dispatcher = &mut self.start()?.dispatcher;
        let (worker, granted) = dispatcher.take_worker(wanted)?;
        let machine = &mut dispatcher.machine;
        machine.pool.dismiss(worker);
        Ok((granted, machine.pool.refusals(wanted).cloned().collect()))
    }

    /// Like [`Self::try_confinement`], with only the grants that every policy has.
    pub fn probe_host(&mut self, wanted: Enforcement) -> Result<(Enforcement, Vec<Refusal>)> {
        let homes = self.host.homes.iter().map(|home| home.clone().into()).collect();
        let run_directory = self.start()?.surroundings.run_directory.clone();
        let grants = policy::built_in_grants(&run_directory, None);
        let policy = Policy {
            homes,
            grants,
            run_directory: run_directory.into(),
            needed_in_tmp: Some(Vec::new()),
            ..Policy::default()
        };
        self.try_confinement(&Rc::new(Confinement::plain(wanted, policy)))
    }

    /// A control for `doctor`. It also commits the violations that only the observer can notice, to see whether
    /// another layer stops them.
    pub fn try_layers(&mut self, asked: Enforcement) -> Result<ControlResults> {
        let with_checkout = self.host.which("git").is_some();
        let plan = ControlPlan { with_checkout, hiding: Hiding::ByKernel, commits_every_violation: true };
        self.start()?.dispatcher.run_control(asked, plan)
    }

    pub fn run_folder(&mut self) -> Result<&Path> {
        Ok(self.start()?.dispatcher.machine.directory.path())
    }

    /// Makes the run's folder and the dispatcher on the first call.
    fn start(&mut self) -> Result<&mut StartedEngine> {
        let started = match self.started {
            Some(ref mut started) => started,
            None => self.started.insert(StartedEngine::new(
                self.host,
                self.registry,
                &self.options,
                self.began_at,
            )?),
        };
        // A `before` discards all runtimes and the guards' last look, so both are made anew with its time.
        if started.runtimes.is_empty() {
            started.surroundings.history.before_times = self.registry.before_times();
            started.dispatcher.machine.areas.history = started.surroundings.history.clone();
        }
        Ok(started)
    }
}

impl StartedEngine {
    fn new(host: &Host, registry: &Registry, options: &RunOptions, began_at: SystemTime) -> Result<Self> {
        signals::listen()?;
        let directory = RunDirectory::create(host)?;
        let found = checkout::find(host, &registry.root, directory.path().join("checkout.list"));
        let history = RunHistory {
            began: Some(began_at),
            before_times: Vec::new(),
            journal: Some(resolve(directory.path()).join("changed.list").into()),
            leftovers: leftovers::record_of(host).map(|record| resolve(&record).into()),
        };
        let mut surroundings = Surroundings {
            history,
            root: registry.root.clone(),
            run_directory: resolve(directory.path()),
            checkout: found.clone().ok(),
            protected: policy::protected_rules(registry, host)?,
            secret_places: Default::default(),
            declared_sessions: DeclaredSession::all_of(registry, host)?,
            build_folders: options.build_folders.clone(),
            output_streams: options.output_streams.clone(),
            allow_write: options.allow_write.clone(),
            spares_repository: options.spares_repository,
            listening: Default::default(),
        };
        surroundings.secret_places = policy::all_secret_places(registry, host, surroundings.project())?;
        let areas = WatchedAreas {
            host: host.clone(),
            protected: surroundings.protected.clone(),
            checkout: surroundings.checkout.clone(),
            history: surroundings.history.clone(),
            declared_sessions: surroundings.declared_sessions.clone(),
        };
        let run_id = directory.id();
        let mut dispatcher =
            Dispatcher::new(LocalMachine::new(directory, areas), &run_id, options.required_layers);
        dispatcher.tolerated.clone_from(&registry.protect.tolerated);
        let cache_marker = host.cache().map(|cache| cache.join(".gitignore"));
        let own_state = [cache_marker, leftovers::record_of(host), backups::folder_of(host)];
        for file in options.own_files.iter().chain(own_state.iter().flatten()) {
            dispatcher.accounted.add(&resolve(&host.cwd.join(file)));
        }
        Ok(Self {
            dispatcher,
            surroundings,
            no_checkout: found.err(),
            runtimes: BTreeMap::new(),
            runtimes_made: 0,
        })
    }
}
