//! The report files that a command was asked for.
//!
//! A command calls [`Outputs::clear`] first and [`Outputs::write`] last. So a run that dies in between leaves no
//! report, rather than the green one of an earlier run.
//!
//! Tripline removes or replaces only an empty file, or a report of the same format. A slip such as `--json tests/a.sh`
//! is refused.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::Permissions;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Report;
use super::format::ReportFormat;
use crate::base::atomic;
use crate::base::error::{Context, Error, Result};
use crate::base::paths::resolve;
use crate::model::FileIdentity;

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
    /// Write a short report for a pull request
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    /// The permissions of the old reports, which the new ones inherit.
    #[arg(skip)]
    permissions: OnceCell<HashMap<PathBuf, Permissions>>,
}

impl Outputs {
    /// Takes these flags out of a command line that may not parse, and returns them with the other words.
    ///
    /// A relative path is taken to start from `folder`. Of a flag that is given twice, the first counts.
    pub fn split_off(words: impl IntoIterator<Item = OsString>, folder: &Path) -> (Self, Vec<OsString>) {
        let (mut outputs, mut others) = (Self::default(), Vec::new());
        let mut words = words.into_iter().peekable();
        while let Some(word) = words.next_if(|word| word != "--") {
            let mut parts = word.as_bytes().splitn(2, |byte| *byte == b'=');
            let format = match parts.next() {
                Some(b"--json") => &mut outputs.json,
                Some(b"--junit") => &mut outputs.junit,
                Some(b"--html") => &mut outputs.html,
                Some(b"--markdown") => &mut outputs.markdown,
                _ => {
                    others.push(word);
                    continue;
                }
            };
            let path = match parts.next() {
                Some(after_sign) => Some(OsStr::from_bytes(after_sign).to_owned()),
                None => words.next_if(|next| !next.as_bytes().starts_with(b"-")),
            };
            match path {
                Some(path) if format.is_none() => *format = Some(folder.join(path)),
                Some(_) => {}
                None => others.push(word),
            }
        }
        others.extend(words);
        (outputs, others)
    }

    /// Removes the old reports, so that none can be taken for this run's, and then checks the paths.
    pub fn clear(&self, inputs: &[PathBuf]) -> Result<()> {
        self.discard_old(inputs);
        self.check()
    }

    /// Removes the old reports, once. A file among `inputs` is still needed, and stays until it is replaced.
    pub fn discard_old(&self, inputs: &[PathBuf]) {
        self.permissions.get_or_init(|| {
            let mut permissions = HashMap::new();
            for (path, format) in self.formats() {
                if check_replaceable(path, format).is_ok()
                    && !inputs.iter().any(|input| identity(input) == identity(path))
                    && let Some(former) = atomic::discard(path)
                {
                    permissions.insert(path.to_owned(), former);
                }
            }
            permissions
        });
    }

    /// Refuses, before any work is done, a path that cannot be written, holds a file of the user's, or that two formats
    /// share.
    fn check(&self) -> Result<()> {
        let mut files = Vec::new();
        for (path, format) in self.formats() {
            check_replaceable(path, format)?;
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

    /// Whether a report is to be written to this stream, as with `--json /dev/stdout`.
    pub fn has_report_on(&self, stream: BorrowedFd<'_>) -> bool {
        self.paths().any(|path| atomic::leads_to(path, stream))
    }

    /// Writes every file that can be written, and names all that could not.
    pub fn write(&self, report: &Report) -> Result<()> {
        let mut failures = Vec::new();
        for (path, format) in self.formats() {
            let former = self.permissions.get().and_then(|permissions| permissions.get(path)).cloned();
            // The file may have appeared during the run.
            let written = check_replaceable(path, format)
                .and_then(|()| format.render(report))
                .and_then(|text| atomic::write_after_discard(path, text.as_bytes(), former));
            if let Err(error) = written {
                failures.push(error.message());
            }
        }
        if failures.is_empty() { Ok(()) } else { Err(Error::setup(failures.join("; "))) }
    }

    fn formats(&self) -> impl Iterator<Item = (&Path, ReportFormat)> {
        let formats = [
            (&self.json, ReportFormat::Json),
            (&self.junit, ReportFormat::Junit),
            (&self.html, ReportFormat::Html),
            (&self.markdown, ReportFormat::Markdown),
        ];
        formats.into_iter().filter_map(|(path, format)| Some((path.as_deref()?, format)))
    }
}

fn identity(path: &Path) -> Option<FileIdentity> {
    path.metadata().ok().map(|file| FileIdentity::from(&file))
}

/// Fails if writing a report to this path would destroy a file that is not tripline's own.
fn check_replaceable(path: &Path, format: ReportFormat) -> Result<()> {
    let shown = path.display();
    if !atomic::would_replace(path) || format.may_replace(path).context(|| format!("cannot read {shown}"))? {
        return Ok(());
    }
    Err(Error::setup(format!("{shown} exists, and is no {format} report of tripline's"))
        .help("name another file for the report, or remove that one yourself"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::samples;

    #[test]
    fn one_failure_does_not_lose_the_other_files() {
        let scratch = tempfile::tempdir().unwrap();
        let junit = scratch.path().join("junit.xml");
        let outputs =
            Outputs { json: Some(scratch.path().into()), junit: Some(junit.clone()), ..Outputs::default() };
        assert!(outputs.write(&samples::eventful()).unwrap_err().message().contains("it is a directory"));
        assert!(junit.is_file());
    }

    #[test]
    fn two_formats_cannot_share_a_file() {
        let scratch = tempfile::tempdir().unwrap();
        let outputs = Outputs {
            json: Some(scratch.path().join("a")),
            html: Some(scratch.path().join("./a")),
            ..Outputs::default()
        };
        assert!(outputs.check().unwrap_err().message().contains("two reports"));
    }
}
