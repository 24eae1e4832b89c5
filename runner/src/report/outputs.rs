//! The report files that a command was asked for.

use std::path::{Path, PathBuf};

use super::{Report, html, junit};
use crate::base::atomic;
use crate::base::error::{Context, Error, Result};
use crate::base::paths::resolve;

#[derive(Debug, Clone, Default, clap::Args)]
pub struct Outputs {
    /// Write the report as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Write the report as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Write the report as one HTML page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

type Render = fn(&Report) -> Result<String>;

impl Outputs {
    /// Refuses, before any work is done, a path that cannot be written or that two formats share.
    pub fn check(&self) -> Result<()> {
        let mut files = Vec::new();
        for path in self.paths() {
            atomic::check_writable(path)?;
            let file = resolve(&std::path::absolute(path).context(|| path.display())?);
            if files.contains(&file) && (file.is_file() || !path.exists()) {
                let message = format!("two reports would be written to {}", path.display());
                return Err(Error::setup(message).help("give each format a file of its own"));
            }
            files.push(file);
        }
        Ok(())
    }

    /// The paths as they were given.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.formats().map(|(path, _)| path)
    }

    /// Writes every file that can be written, and names all that could not.
    pub fn write(&self, report: &Report) -> Result<()> {
        let written = self.formats().map(|(path, render)| atomic::write(path, render(report)?.as_bytes()));
        let failures: Vec<String> = written.filter_map(Result::err).map(|error| error.message()).collect();
        if failures.is_empty() { Ok(()) } else { Err(Error::setup(failures.join("; "))) }
    }

    fn formats(&self) -> impl Iterator<Item = (&Path, Render)> {
        let formats: [(_, Render); _] = [
            (&self.json, json),
            (&self.junit, junit::render),
            (&self.html, |report| Ok(html::render(report))),
        ];
        formats.into_iter().filter_map(|(path, render)| Some((path.as_deref()?, render)))
    }
}

fn json(report: &Report) -> Result<String> {
    Ok(serde_json::to_string_pretty(report).context(|| "cannot make the JSON report")? + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::samples;

    #[test]
    fn one_failure_does_not_lose_the_other_files() {
        let scratch = tempfile::tempdir().unwrap();
        let junit = scratch.path().join("junit.xml");
        let outputs = Outputs { json: Some(scratch.path().into()), junit: Some(junit.clone()), html: None };
        assert!(outputs.write(&samples::eventful()).unwrap_err().message().contains("it is a directory"));
        assert!(junit.is_file());
    }

    #[test]
    fn two_formats_cannot_share_a_file() {
        let scratch = tempfile::tempdir().unwrap();
        let outputs = Outputs {
            json: Some(scratch.path().join("a")),
            junit: None,
            html: Some(scratch.path().join("./a")),
        };
        assert!(outputs.check().unwrap_err().message().contains("two reports"));
    }
}
