//! A log of what tripline itself does, on standard error. It holds no variable's value and no test's command.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::error::{Error, Result};

pub const VARIABLE: &str = "TRIPLINE_LOG";

/// Starts the log if [`VARIABLE`] asks for one: a level, or entries such as `tripline::engine=debug`.
pub fn start() -> Result<()> {
    let Some(asked) = std::env::var_os(VARIABLE).filter(|asked| !asked.is_empty()) else { return Ok(()) };
    let targets: Targets = asked.to_string_lossy().parse().map_err(|cause| {
        Error::usage(format!("{VARIABLE} cannot be read: {cause}"))
            .help(format!("set it to a level, such as `{}`", LevelFilter::DEBUG))
    })?;
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    // A program that embeds tripline may have a subscriber of its own, which then stays.
    let _ = tracing_subscriber::registry().with(lines).with(targets).try_init();
    Ok(())
}
