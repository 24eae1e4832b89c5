//! What the host would not give a worker, and why.

use serde::{Deserialize, Serialize};

use super::Layer;

/// Why a worker could not have something. The runner then starts one that does without.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub feature: Feature,
    pub obstacle: Obstacle,
    /// What the system said.
    pub cause: Option<String>,
}

/// Something that a worker asks of the host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Feature {
    Layer(Layer),
    PrivateNetwork,
    Ptrace,
    /// Seccomp's user notification, in whose place ptrace can serve.
    Notification,
}

/// What stands in the way of a [`Feature`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Obstacle {
    /// The feature needs Linux on x86-64 or AArch64.
    OtherSystem,
    NoUserNamespaces,
    NoUserMapping,
    NoMountNamespaces,
    NoNetworkNamespaces,
    NoMounts,
    NoNewProc,
    NoReadOnlyHome,
    NoPrivateTmp,
    /// A secret cannot be covered by a mount.
    NoMasks,
    NoLandlock,
    OldLandlock {
        abi: i32,
    },
    /// Landlock refused the policy's rules.
    LandlockRules,
    NoSeccomp,
    OldKernel {
        release: String,
    },
    /// Another seccomp listener is in force, and there can be only one.
    OtherListener,
    NoMemoryReading,
    NoProc,
    /// The value of `kernel.yama.ptrace_scope` forbids it.
    PtraceScope(u8),
    AlreadyTraced,
    /// The layer's thread could not be started.
    NoThread,
    NoSubreaper,
    /// A grant did not hold on the file system of this folder.
    LandlockGrant(String),
    /// The feature needs macOS.
    NoMac,
    NoSandboxExec,
    InAnotherSandbox,
    ProfileRejected,
    /// Under seatbelt, a correct test could not do this.
    SeatbeltHinders(String),
    /// Seatbelt stopped none of the violations of its self-check.
    SeatbeltStopsNothing,
    /// The caller's servers could not be listed, so seatbelt could not close them to tests.
    UnlistedServers,
}

impl Feature {
    pub fn refusal_among<'a>(self, refusals: impl IntoIterator<Item = &'a Refusal>) -> Option<&'a Refusal> {
        refusals.into_iter().find(|refusal| refusal.feature == self)
    }
}

impl Obstacle {
    /// The refusal of this layer, for this reason.
    pub fn to(self, layer: Layer) -> Refusal {
        Refusal { feature: Feature::Layer(layer), obstacle: self, cause: None }
    }

    /// Whether every worker on this host would meet the obstacle, so that there is no use in asking again.
    pub fn applies_to_whole_host(&self) -> bool {
        match self {
            // A worker with namespaces does not meet these.
            Self::PtraceScope(2) | Self::NoSubreaper => false,
            // These may come of one policy's paths, or of one moment.
            Self::NoReadOnlyHome
            | Self::NoPrivateTmp
            | Self::NoMasks
            | Self::LandlockRules
            | Self::NoThread
            | Self::LandlockGrant(_)
            | Self::ProfileRejected
            | Self::SeatbeltHinders(_) => false,
            _ => true,
        }
    }
}

impl Refusal {
    /// Adds what the system said.
    pub fn because(self, cause: impl ToString) -> Self {
        Self { cause: Some(cause.to_string()), ..self }
    }
}
