//! The layers: kernel mechanisms that hold a worker's tests to its policy.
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
pub use self::evidence::{Evidence, ObservedTest, ObserverFindings};
pub use self::hiding::Hiding;
pub use self::inputs::{InputTrace, Sighting, names_in, stamps};
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
use self::linux::LAYERS;
use crate::base::host::Environment;
use crate::model::{Feature, FileChange, Guard, Layer, Layers, Mechanism, Network, Obstacle, Refusal};
use crate::policy::{Decision, Policy};

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
const LAYERS: &[&dyn ConfiningLayer] = &[&seatbelt::SeatbeltLayer];

/// The variables by which the guards are tested. A worker gets them.
pub const TESTING_VARIABLES: &[&str] =
    &["TRIPLINE_BLIND", "TRIPLINE_LANDLOCK_ABI", seatbelt::STAND_IN_VARIABLE];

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
    /// Also observe reads, and report what each test touched.
    pub record_touches: bool,
    /// Also observe look-ups, and report the inputs of each test.
    pub record_inputs: bool,
    /// Tests get the runner's standard input and terminal, and stay in its session.
    pub takes_input: bool,
}

/// How much of one guard's violations a layer stops, in rising order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coverage {
    None,
    /// Writes to the usual targets, but not their modes and times.
    Content,
    /// The usual targets, without a finding.
    Unnamed,
    /// Every call that the policy refuses, with the test's name.
    Whole,
}

/// One layer. A worker calls the three steps of setting up in order, and gives up at the first refusal.
pub trait ConfiningLayer: Sync {
    fn layer(&self) -> Layer;

    /// The version of the kernel's interface, where that decides what the layer can do.
    fn abi(&self) -> Option<i32> {
        None
    }

    fn coverage(&self, guard: Guard) -> Coverage;

    /// Whether no call of a test under this layer can have made a change. `decision` is the policy's on its path.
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

/// Call it on a thread that is not confined, before the launcher thread makes another call.
pub type ObserverStart = Box<dyn FnOnce() -> Result<Box<dyn CallObserver>, Refusal> + Send>;

/// The running part of a layer that sees a test's calls.
pub trait CallObserver {
    fn begin(&self, test: ObservedTest);

    /// Books what the worker itself has looked at to start a process, if inputs are recorded.
    fn add_inputs(&self, paths: &mut dyn Iterator<Item = PathBuf>);

    /// Call it when none of the test's processes is left.
    fn end(&self) -> Evidence;

    /// Whether each new process must wait until [`Self::attach`] has been called on it.
    fn traces(&self) -> bool;

    fn attach(&self, pid: i32) -> io::Result<()>;

    /// Deals with a traced thread that has stopped with this status. Call it on the thread that attached.
    fn resume(&self, pid: i32, status: i32);
}

/// The layers of this set that this system has at all, in the order of setting up.
pub fn each_layer(layers: Layers) -> impl Iterator<Item = &'static dyn ConfiningLayer> {
    LAYERS.iter().copied().filter(move |it| layers.contains(it.layer()))
}

/// The refusals that need no trying.
pub fn refusals_of_this_system(env: &Environment) -> Vec<Refusal> {
    let present: Layers = LAYERS.iter().map(|it| it.layer()).collect();
    let no_mac = seatbelt::launcher(env).is_none().then(|| Obstacle::NoMac.to(Layer::Seatbelt));
    (!present).iter().map(|layer| Obstacle::OtherSystem.to(layer)).chain(no_mac).collect()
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

    /// The most that any of the layers does for a guard.
    pub fn coverage(self, guard: Guard) -> Coverage {
        each_layer(self.layers).map(|layer| layer.coverage(guard)).max().unwrap_or(Coverage::None)
    }

    /// What is left after these refusals.
    pub fn despite<'a>(mut self, refusals: impl IntoIterator<Item = &'a Refusal>) -> Self {
        let (mut has_private_network, mut has_notification) = (true, true);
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
    /// For a worker that runs none of the project's code.
    pub fn plain(enforcement: Enforcement, policy: Policy) -> Self {
        Self { enforcement, policy, record_touches: false, record_inputs: false, takes_input: false }
    }
}
