//! The words after `--` that bats would take, but that could not do their job under tripline.

use super::keys::BatsSettings;
use crate::config::Family;
use crate::kinds::file_tests::Granularity;

/// Tripline's flag for one of bats's that tripline overrides, or that needs more than one test in a run.
pub fn replacement_for_flag(family: &Family, flag: &str) -> Option<&'static str> {
    let is_per_test = family.settings.get::<BatsSettings>().per == Granularity::Test;
    match flag {
        "-c" | "--count" => Some("--list"),
        "-F" | "--formatter" | "-p" | "--pretty" => Some("--junit FILE"),
        "-f" | "--filter" if is_per_test => Some("-k EXPR"),
        "-j" | "--jobs" if is_per_test => Some("-j N"),
        "--abort" if is_per_test => Some("--fail-fast"),
        _ => None,
    }
}
