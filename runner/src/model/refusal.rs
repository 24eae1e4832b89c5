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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Feature {
    Layer(Layer),
    PrivateNetwork,
    Ptrace,
    /// Seccomp's user notification, in whose place ptrace can serve.
    Notification,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Obstacle {
    OtherSystem,
    NoUserNamespaces,
    NoUserMapping,
    NoMountNamespaces,
    NoNetworkNamespaces,
    NoMounts,
    NoNewProc,
    NoReadOnlyHome,
    NoPrivateTmp,
    NoMasks,
    NoLandlock,
    OldLandlock {
        abi: i32,
    },
    LandlockRules,
    NoSeccomp,
    OldKernel {
        release: String,
    },
    OtherListener,
    NoMemoryReading,
    NoProc,
    PtraceScope(u8),
    AlreadyTraced,
    NoThread,
    NoSubreaper,
    /// The folder on which a grant did not hold.
    LandlockGrant(String),
    NoMac,
    NoSandboxExec,
    InAnotherSandbox,
    ProfileRejected,
    /// With what a correct test could not do.
    SeatbeltHinders(String),
    SeatbeltStopsNothing,
    UnlistedServers,
}

impl Feature {
    pub fn refusal_among<'a>(self, refusals: impl IntoIterator<Item = &'a Refusal>) -> Option<&'a Refusal> {
        refusals.into_iter().find(|refusal| refusal.feature == self)
    }
}

impl Obstacle {
    pub fn to(self, layer: Layer) -> Refusal {
        Refusal { feature: Feature::Layer(layer), obstacle: self, cause: None }
    }

    /// Whether every worker would meet it. The others may come of one policy's paths, or of one moment.
    pub fn is_the_hosts(&self) -> bool {
        let namespaces_lift_it = matches!(self, Self::PtraceScope(2) | Self::NoSubreaper);
        !namespaces_lift_it
            && !matches!(
                self,
                Self::NoReadOnlyHome
                    | Self::NoPrivateTmp
                    | Self::NoMasks
                    | Self::LandlockRules
                    | Self::NoThread
                    | Self::LandlockGrant(_)
                    | Self::ProfileRejected
                    | Self::SeatbeltHinders(_)
            )
    }
}

impl Refusal {
    pub fn because(self, cause: impl ToString) -> Self {
        Self { cause: Some(cause.to_string()), ..self }
    }
}
