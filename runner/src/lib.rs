//! Tripline runs each test in a sandbox of its own, and blocks and names what still gets out.
//!
//! The library has two entry points: [`main`] is the whole command line, and `harness` runs a project's scripts under
//! `cargo test`. Everything else is private. `docs/architecture.md` in the repository is the map of the modules.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "much serves only the layers"))]

mod against;
mod base;
mod checkout;
mod cli;
mod config;
mod confine;
mod diagnose;
mod engine;
mod enter;
mod guards;
mod hook;
mod init;
mod kinds;
mod model;
mod policy;
mod project;
mod report;
mod select;
mod sessions;
mod sys;
mod worker;

/// Runs the `tripline` command line with this process's arguments.
///
/// Call it first thing in `main`: tripline starts its workers by running the same program again.
pub fn main() -> std::process::ExitCode {
    cli::main()
}

/// Runs the registry's scripts as the trials of a test target with `harness = false`, each sandboxed and guarded.
///
/// `cargo test` and `cargo nextest run` then list and filter them by path. The registry is the nearest
/// `families.toml` at or above the package. A script with an unmet gate is ignored. One that skips as it runs is
/// ignored under `cargo test`. nextest cannot show that, so there it passes, with the reason in its output.
///
/// Call it first thing in the target's `main`, for the same reason as [`main`]:
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     tripline::harness()
/// }
/// ```
#[cfg(feature = "harness")]
pub fn harness() -> std::process::ExitCode {
    cli::harness::main()
}
