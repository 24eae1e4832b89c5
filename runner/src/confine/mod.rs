//! The layers: kernel mechanisms that hold a worker's tests to its [`Policy`].
//!
//! | Layer | System | What it does |
//! |---|---|---|
//! | Namespaces | Linux | Makes the home read-only, masks secrets, and hides other processes |
//! | Landlock | Linux | Refuses writes, signals and connections outside the grants, and reads of secrets |
//! | Observer | Linux | Stops each call that could reach outside, decides on it, and names the test |
//! | Seatbelt | macOS | Refuses what the policy refuses, without naming the test |
//!
//! Each layer implements [`ConfiningLayer`]; start reading there. The runner asks a worker for an [`Enforcement`]. The
//! worker sets the layers up once, and keeps them for all its jobs. A host may refuse any layer, so the enforcement
//! that is in force can be less than the one that was asked for, and only the one in force may be reported.
//!
//! The policy decides what is allowed, and this folder enforces it. What the observer saw of a job goes back to the
//! runner as [`Evidence`].
#![allow(unsafe_code)]

mod blinding;
mod evidence;
mod hiding;
mod inputs;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod linux;

pub mod seatbelt;

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::blinding::{Detector, is_blinded};
#[cfg(target_os = "linux")]
use self::evidence::ObserverFindings;
pub use self::evidence::{Evidence, ObservedTest};
pub use self::hiding::Hiding;
pub use self::inputs::{InputTrace, Sighting, names_in, stamps};
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
use self::linux::LAYERS;
use crate::base::host::Environment;
use crate::base::paths::AnyPath;
use crate::model::{Feature, FileChange, Guard, Layer, Layers, Mechanism, Network, Obstacle, Refusal};
use crate::policy::{Decision, Policy};

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
const LAYERS: &[&dyn ConfiningLayer] = &[&seatbelt::SeatbeltLayer];

/// The variables that tripline's own tests use to weaken a guard or imitate a layer. Workers inherit them.
pub const TESTING_VARIABLES: &[&str] = &["TRIPLINE_BLIND", "TRIPLINE_LANDLOCK_ABI", Layer::SEATBELT_STAND_IN];

/// What is asked of a worker, or what is really in force in one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enforcement {
    pub layers: Layers,
    pub network: Network,
    pub mechanism: Mechanism,
}

/// All that is fixed for a worker's life.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Confinement {
    pub enforcement: Enforcement,
    pub policy: Policy,
    /// Whether to observe reads too, and report what each test touched, for `prove`.
    pub record_touches: bool,
    /// Whether to observe look-ups of paths too, and report each test's inputs, for `--cached`.
    pub record_inputs: bool,
    /// Tests get the runner's standard input and terminal, and stay in its session.
    pub takes_input: bool,
}

/// A layer's strength for one guard: how much of that guard's violations the layer stops, in rising order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    None,
    /// The layer stops writes to the usual targets, but not changes of their modes and times.
    ContentOnly,
    /// The layer protects the usual targets, and reports no violation.
    StopsSilently,
    /// The layer stops every call that the policy refuses, and names the test.
    StopsAndNames,
}

/// One layer. A worker sets it up by calling `before_fork`, `in_worker` and `on_launcher_thread` in that order, and
/// gives up at the first refusal.
pub trait ConfiningLayer: Sync {
    fn layer(&self) -> Layer;

    /// The version of the kernel's interface, where that decides what the layer can do.
    fn abi(&self) -> Option<i32> {
        None
    }

    /// Match on every guard by name, so that a new guard does not compile until each layer states its strength.
    fn strength(&self, guard: Guard) -> Strength;

    /// Whether no call of a test under this layer can have made the change.
    ///
    /// `decision` is the policy's decision on the changed path, and `layers` are all the layers in force.
    fn rules_out(&self, change: &FileChange, decision: Decision, policy: &Policy, layers: Layers) -> bool;

    /// Runs in the keeper, which has one thread, before it forks the worker.
    fn before_fork(&self, _: &Confinement) -> Result<(), Refusal> {
        Ok(())
    }

    /// Runs in the worker, which may make a folder at `scratch`. `serial` counts the run's workers.
    fn in_worker(&self, _: &Confinement, _scratch: &Path, _serial: u32) -> Result<(), Refusal> {
        Ok(())
    }

    /// Confines the calling thread, and all that it starts.
    fn on_launcher_thread(&self, _: &Confinement) -> Result<Option<ObserverStart>, Refusal> {
        Ok(None)
    }
}

/// Starts the observer. Call this on a thread that is not confined, before the launcher thread makes another call.
pub type ObserverStart = Box<dyn FnOnce() -> Result<Box<dyn CallObserver>, Refusal> + Send>;

/// The running part of a layer that sees a test's calls.
pub trait CallObserver {
    /// Begins the record of a job, before its first process starts.
    fn begin(&self, test: ObservedTest);

    /// Records what the worker itself has looked at to start a process, if inputs are recorded.
    fn add_inputs(&self, paths: &mut dyn Iterator<Item = PathBuf>);

    /// Ends the record of the job. Call this when none of the job's processes is left.
    fn end(&self) -> Evidence;

    /// Like [`Self::end`], for a job whose processes go on into the next. Their servers stay their own, and what they
    /// have left in the checkout is judged with the last of their jobs.
    fn end_job_of_live_process(&self) -> Evidence;

    /// The files in the checkout that have been written since the last call. They may have gone again.
    fn take_written_in_checkout(&self) -> Vec<AnyPath>;

    /// From now on the job tears down a shared process. What it reads is an input of all that process's tests.
    fn begin_last_teardown(&self);

    /// Whether the running job has tripped a guard.
    fn has_violations(&self) -> bool;

    /// Whether a call of the running job has gone ahead unjudged.
    fn has_blind_spots(&self) -> bool;

    /// Whether each new process must wait until [`Self::attach`] has been called on it.
    fn traces(&self) -> bool;

    /// Begins to trace a new process and all that it starts.
    fn attach(&self, pid: i32) -> io::Result<()>;

    /// Deals with a traced thread that has stopped with this status. Call it on the thread that attached.
    fn resume(&self, pid: i32, status: i32);
}

/// The layers of this set that exist on this system, in the order in which they are set up.
pub fn each_layer(layers: Layers) -> impl Iterator<Item = &'static dyn ConfiningLayer> {
    LAYERS.iter().copied().filter(move |layer| layers.contains(layer.layer()))
}

/// The refusals that are known without trying: those of the layers that belong to another system.
pub fn refusals_of_this_system(env: &Environment) -> Vec<Refusal> {
    let present: Layers = LAYERS.iter().map(|layer| layer.layer()).collect();
    let mut refusals: Vec<Refusal> = (!present).iter().map(|layer| Obstacle::OtherSystem.to(layer)).collect();
    if seatbelt::launcher(env).is_none() {
        refusals.push(Obstacle::NoMac.to(Layer::Seatbelt));
    }
    refusals
}

impl Enforcement {
    /// These layers, with the usual network and mechanism.
    pub fn of(layers: Layers) -> Self {
        Self { layers, network: Network::Guarded, mechanism: Mechanism::Notify }
    }

    pub fn observes(self) -> bool {
        self.layers.contains(Layer::Observer)
    }

    pub fn has_private_tmp(self, policy: &Policy) -> bool {
        self.layers.contains(Layer::Namespaces) && policy.needed_in_tmp.is_some()
    }

    /// The strength of the strongest of these layers for a guard.
    pub fn strength(self, guard: Guard) -> Strength {
        each_layer(self.layers).map(|layer| layer.strength(guard)).max().unwrap_or(Strength::None)
    }

    /// What is left of this enforcement after the host has refused these features.
    pub fn after_refusals<'a>(mut self, refusals: impl IntoIterator<Item = &'a Refusal>) -> Self {
        let mut has_private_network = true;
        let mut has_notification = true;
        for refusal in refusals {
            match refusal.feature {
                Feature::Layer(layer) => self.layers.remove(layer),
                Feature::PrivateNetwork => has_private_network = false,
                Feature::Ptrace => self.mechanism = Mechanism::Notify,
                Feature::Notification => has_notification = false,
            }
        }
        if !has_notification {
            self.mechanism = Mechanism::Ptrace;
        }
        if self.network == Network::Private
            && !(has_private_network && self.layers.contains(Layer::Namespaces))
        {
            self.network = Network::Guarded;
        }
        self
    }
}

impl Confinement {
    /// A confinement that records nothing and takes no input, for a worker that runs none of the project's code.
    pub fn plain(enforcement: Enforcement, policy: Policy) -> Self {
        Self { enforcement, policy, record_touches: false, record_inputs: false, takes_input: false }
    }
}
