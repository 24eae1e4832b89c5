//! Hints: how tripline's own isolation may have made a correct test fail, and what would end that.

use serde::{Deserialize, Serialize};

use super::{Layers, Mechanism};
use crate::base::paths::AnyPath;

/// A way in which tripline's own isolation can make a correct test fail.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum SideEffect {
    NoSetuid,
    NoMounts,
    /// In a user namespace, other users' files seem to be nobody's.
    OwnersUnmapped,
    /// In a user namespace, a change to another user or group fails with EINVAL.
    IdsUnmapped,
    NoLinksAcrossMounts,
    /// This folder, which holds the runs, may be too small.
    NoRoom(AnyPath),
    PortInUse,
    /// Nothing listened at this local port, so the observer refused the connection.
    ClosedPort(u16),
    PrivateNetwork,
    NoSystemBus(AnyPath),
    /// The test cannot have a seccomp listener of its own beside the observer's.
    OneListener,
    ReadOnlyHome,
    LandlockRefusal,
    /// Seatbelt has refused something, and no sign says what.
    SeatbeltRefusal,
    SeatbeltNoNesting,
    SeatbeltNoSetuid,
    SeatbeltNoSignals,
    SeatbeltNoKeychain,
    /// Seatbelt closes the services that would change the user's state for a test.
    SeatbeltNoServices,
    /// Apple's tools write to this folder of the real home, whatever HOME says.
    SeatbeltClosesFolder(AnyPath),
    HiddenInTmp(AnyPath),
    InterruptedCall,
    NoDebugger,
    CacheRefused(AnyPath),
    NoIoUring,
    HiddenSecret(AnyPath),
    /// Under each new HOME, Cargo builds the dependencies again.
    CargoBuildsAgain,
    /// The test has the user's CARGO_HOME, to which Cargo cannot add a download.
    ReadOnlyCargoHome,
    /// A test's streams are pipes, and it has no `/dev/tty`.
    NoTerminal,
}

/// The setting or command that ends a [`SideEffect`].
#[derive(Debug, Clone, PartialEq)]
pub enum Remedy {
    ObserveBy(Mechanism),
    /// `--ptrace`, for `exec`, whose output tripline does not see.
    PtraceFlag,
    /// Keeping the tests apart, and running `tripline prove`.
    Prove,
    GuardedNetwork,
    AllowWrite(AnyPath),
    AllowSocket(AnyPath),
    AllowRead(AnyPath),
    AllowPort(u16),
    /// Naming this variable in `env.pass`.
    Pass(&'static str),
    /// `!CARGO_HOME` in `env.pass`.
    OwnCargoHome,
    /// `--debug`, or a terminal of the test's own.
    Terminal,
    /// Moving the sandboxes to another folder, or switching layers off. At least one of the two is given.
    MoveOrSwitchOff {
        sandboxes_to: Option<AnyPath>,
        layers: Layers,
    },
}
