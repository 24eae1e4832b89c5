//! `tripline merge`.

use std::io::Write;
use std::path::PathBuf;

use super::CommandContext;
use crate::base::atomic;
use crate::base::error::Result;
use crate::base::text::counted;
use crate::config::Registry;
use crate::project::remark;
use crate::report::{self, Outputs, Part};
use crate::select::timings::Timings;
use crate::sys::signals;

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

pub fn run(context: &CommandContext, args: Args) -> Result<u8> {
    args.outputs.clear(&args.reports)?;
    let mut parts = Vec::new();
    for path in &args.reports {
        parts.push(Part { file: path.display().to_string(), report: report::read(path)? });
    }
    let merged = report::merge(parts, args.all_lanes)?;
    let timings = if args.update_timings { Some(current_timings(context)?) } else { None };

    // From here on there are temporary files, which a signal must not leave behind.
    signals::listen()?;
    let written = args.outputs.write(&merged);
    let _ = std::io::stderr().write_all(report::summary_text(&merged).as_bytes());
    report::github::publish(&context.host, &merged, &args.outputs);
    written?;
    if let Some((registry, timings)) = timings {
        let saved = timings.updated(&registry, &merged.recorded()).save(&registry)?;
        let tests = counted(saved, "test", "tests");
        remark(format_args!("{} has the times of {tests}", Timings::path(&registry).display()));
    }
    Ok(merged.exit_code())
}

/// Also checks that the file can be written, so that the command fails before it writes anything.
fn current_timings(context: &CommandContext) -> Result<(Registry, Timings)> {
    let registry = context.load_registry()?;
    let timings = Timings::load(&registry)?;
    atomic::check_writable(&Timings::path(&registry))?;
    Ok((registry, timings))
}
