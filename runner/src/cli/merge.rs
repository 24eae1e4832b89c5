//! `tripline merge`.

use std::io::Write;
use std::path::PathBuf;

use super::Invoked;
use crate::error::Result;
use crate::report::{self, Outputs, Part};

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
}

pub fn run(invoked: &Invoked, args: Args) -> Result<u8> {
    let parts = args
        .reports
        .iter()
        .map(|path| Ok(Part { file: path.display().to_string(), report: report::read(path)? }));
    let merged = report::merge(parts.collect::<Result<_>>()?, args.all_lanes)?;
    args.outputs.check()?;

    let _ = std::io::stderr().write_all(report::summary_text(&merged).as_bytes());
    report::github::publish(&invoked.host, &merged);
    args.outputs.write(&merged)?;
    Ok(merged.exit_code())
}
