//! `tripline merge`.

use crate::sys::signals;
use std::io::Write;
use std::path::PathBuf;

use super::Invoked;
use crate::base::atomic;
use crate::base::error::Result;
use crate::base::text::counted;
use crate::config::Registry;
use crate::report::{self, Outputs, Part};
use crate::select::timings::Timings;

#[derive(clap::Args)]
pub struct Args {
    /// The files that `tripline test --json` or an earlier merge wrote
    #[arg(required = true, value_name = "REPORT")]
    reports: Vec<PathBuf>,
    #[command(flatten)]
    outputs: Outputs,
    /// Refuse unless every lane of the registry is there, whole
    #[arg(long)]
    all_lanes: bool,
    /// Write the tests' times to the file that shards are balanced on
    #[arg(long)]
    update_timings: bool,
}

pub fn run(invoked: &Invoked, args: Args) -> Result<u8> {
    args.outputs.clear(&args.reports)?;
    let parts = args
        .reports
        .iter()
        .map(|path| Ok(Part { file: path.display().to_string(), report: report::read(path)? }));
    let merged = report::merge(parts.collect::<Result<_>>()?, args.all_lanes)?;
    let timings = args.update_timings.then(|| current_timings(invoked)).transpose()?;

    // From here on there are drafts, which a signal must not leave behind.
    signals::listen()?;
    let written = args.outputs.write(&merged);
    let _ = std::io::stderr().write_all(report::summary_text(&merged).as_bytes());
    report::github::publish(&invoked.host, &merged, &args.outputs);
    written?;
    if let Some((registry, timings)) = timings {
        let count = counted(timings.updated(&registry, &merged.recorded()).save(&registry)?, "test", "tests");
        let _ =
            writeln!(std::io::stderr(), "{} has the times of {count}", Timings::path(&registry).display());
    }
    Ok(merged.exit_code())
}

/// Fails before anything is written.
fn current_timings(invoked: &Invoked) -> Result<(Registry, Timings)> {
    let registry = invoked.load_registry()?;
    let timings = Timings::load(&registry)?;
    atomic::check_writable(&Timings::path(&registry))?;
    Ok((registry, timings))
}
