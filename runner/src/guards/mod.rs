//! The guards that need no kernel help, and the controls that show that every guard fires.

pub mod checkout;
pub mod control;
pub mod daemons;
mod home;
pub mod stamp;
pub mod violate;
pub mod watch;

use std::sync::LazyLock;

use crate::model::Guard;

/// The family of a command that `exec` runs without one. No registry can have this name.
pub const NO_FAMILY: &str = "(none)";

/// Whether `TRIPLINE_BLIND` names this guard or this detector. It exists to test the controls, which then
/// fail the run, so it cannot make a run look better than it is.
pub fn is_blinded(guard: Guard, detector: &str) -> bool {
    static BLINDED: LazyLock<String> = LazyLock::new(|| std::env::var("TRIPLINE_BLIND").unwrap_or_default());
    *BLINDED == guard.name() || *BLINDED == detector
}

/// A finding's help: what the test should do, or else the registry line that allows what it did.
pub fn advise(advice: &str, line: &str, family: &str) -> String {
    match family {
        NO_FAMILY => format!("{advice}; if it is meant, use --family with a family that has {line}"),
        _ => format!("{advice}; if it is meant, add {line} to [family.{family}]"),
    }
}
