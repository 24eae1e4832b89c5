//! `TRIPLINE_BLIND` switches off one guard or one detector, which is how the controls themselves are tested.
//!
//! A control that misses its violation fails the run, so the variable cannot make a run look better.

use std::sync::LazyLock;

use crate::model::Guard;

static BLINDED: LazyLock<String> = LazyLock::new(|| std::env::var("TRIPLINE_BLIND").unwrap_or_default());

/// A way of finding violations.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Detector {
    Observer,
    Comparison,
    Processes,
    Shims,
}

/// Whether the variable names this guard or this detector.
pub fn is_blinded(guard: Guard, detector: Detector) -> bool {
    is_guard_blinded(guard) || *BLINDED == <&str>::from(detector)
}

pub fn is_guard_blinded(guard: Guard) -> bool {
    *BLINDED == guard.name()
}
