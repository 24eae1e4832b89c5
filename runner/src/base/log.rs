//! A log of what tripline itself does, on standard error. It holds no variable's value and no test's command.
//!
//! The runner and its workers write to the same stream. Each line about a job lies in a span `job{id=N}`, so
//! `grep -F 'job{id=7}'` follows that job from the runner through its worker and back.

use std::sync::OnceLock;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::error::{Error, Result};

pub const VARIABLE: &str = "TRIPLINE_LOG";

static ACTIVE_FILTER: OnceLock<String> = OnceLock::new();

/// Starts the log if [`VARIABLE`] asks for one.
pub fn start() -> Result<()> {
    match std::env::var_os(VARIABLE) {
        Some(filter) if !filter.is_empty() => start_with(&filter.to_string_lossy()),
        _ => Ok(()),
    }
}

/// Starts the log. `filter` is a level, or entries such as `tripline::engine=debug`.
pub fn start_with(filter: &str) -> Result<()> {
    let targets: Targets = filter.parse().map_err(|cause| {
        Error::usage(format!("{VARIABLE} cannot be read: {cause}"))
            .help(format!("set it to a level, such as `{}`", LevelFilter::DEBUG))
    })?;
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    // A program that embeds tripline may have a subscriber of its own, which then stays.
    let _ = tracing_subscriber::registry().with(lines).with(targets).try_init();
    let _ = ACTIVE_FILTER.set(filter.to_owned());
    Ok(())
}

/// The filter of this process's log, if it has one. A worker is sent this, since it does not inherit [`VARIABLE`].
pub fn active_filter() -> Option<&'static str> {
    ACTIVE_FILTER.get().map(String::as_str)
}
