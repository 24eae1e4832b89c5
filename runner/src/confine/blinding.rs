//! `TRIPLINE_BLIND`, by which the controls are tested. They then fail the run, so it cannot make a run look better.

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
