//! The kernel's layers, and the handling of processes that Rust has no safe words for.
//!
//! All of the crate's `unsafe` is under this module.

#![allow(unsafe_code)]

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub mod landlock;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub mod namespaces;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub mod observer;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod unsupported;

use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub use self::unsupported::landlock;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub use self::unsupported::namespaces;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub use self::unsupported::observer;
use crate::base::paths::AnyPath;
use crate::guards::daemons::Daemons;
use crate::model::{Layer, Layers, Mechanism, Network};
use crate::policy::Policy;
use crate::report::Finding;
use crate::sys::process::Describer;

/// All that is fixed for a worker's life.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Confinement {
    pub layers: Layers,
    pub network: Network,
    pub mechanism: Mechanism,
    /// Also observe reads, and report what each test touched.
    pub record_touches: bool,
    /// Tests get the runner's standard input and terminal, and stay in its session.
    pub takes_input: bool,
    pub policy: Policy,
}

/// Why a worker could not have something. The runner then starts one that does without.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub feature: Feature,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Feature {
    Layer(Layer),
    PrivateNetwork,
    Ptrace,
}

impl Refusal {
    pub fn of(layer: Layer, reason: impl Into<String>) -> Self {
        Self { feature: Feature::Layer(layer), reason: reason.into() }
    }
}

/// What the observer must know of the test that is about to run.
#[derive(Default)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct Subject {
    /// With symlinks resolved.
    pub sandbox: PathBuf,
    pub family: String,
    pub describer: Describer,
    pub daemons: Daemons,
}

/// What the observer saw of one test.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Evidence {
    pub findings: Vec<Finding>,
    /// What the test made in the checkout and left there. Git decides whether that is litter.
    pub left_in_checkout: Vec<AnyPath>,
    /// What the observer refused without a finding, which may explain a failure.
    pub refused: Vec<String>,
    /// Processes whose calls could not be read, and so went ahead unchecked.
    pub unobserved: Vec<String>,
    /// A signal cut short a call that was waiting for the observer.
    pub interrupted: bool,
    pub touches: Vec<(String, Touch)>,
    /// Every call was read, and none could have changed a file.
    pub changed_no_file: bool,
}

/// How a test used something that other tests can reach too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Touch {
    Read,
    MakeFolder,
    Change,
}

/// Whether a server holds this socket file. It sends nothing, and the server sees no connection.
pub fn is_bound(socket: &Path) -> bool {
    use std::io::ErrorKind::{ConnectionRefused, NotADirectory, NotFound};
    let connected = UnixDatagram::unbound().and_then(|probe| probe.connect(socket));
    !connected.is_err_and(|cause| matches!(cause.kind(), ConnectionRefused | NotFound | NotADirectory))
}
