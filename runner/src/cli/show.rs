//! `tripline show`.

use super::{CommandContext, print};
use crate::base::error::{Error, ErrorClass, Result};
use crate::config::Registry;
use crate::report::LastRun;

#[derive(clap::Args)]
pub struct Args {
    /// A test's id, its file, or a part of its id [default: the run's summary]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    test: Option<String>,
}

/// Exits with 0 whatever became of the run, since a reader must be able to tell a failed run from a missing one.
pub fn run(context: &CommandContext, args: Args) -> Result<u8> {
    let host = &context.host;
    // The registry is not read, so that an edit which broke it does not hide the last run.
    let Some(registry) = Registry::locate(&host.cwd, context.registry.as_deref()) else {
        let summary = format!("there is no record of a run, and no registry, in {}", host.cwd.display());
        return Err(Error::new(ErrorClass::NoTests, summary)
            .help("go to the project, or name its registry with `--registry FILE`"));
    };
    let last_run = LastRun::read(host, &registry)?;
    match args.test {
        Some(typed) => print(last_run.tests(host, registry.parent().unwrap_or(&registry), &typed)?),
        None => print(last_run.summary(host)),
    }
}
