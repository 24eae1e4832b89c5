//! The report files that a command was asked for.
//!
//! A command calls [`Outputs::clear`] first and [`Outputs::write`] last. So a run that dies in between leaves no
//! report, rather than the green one of an earlier run.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::Read;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Report, html, junit};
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
    /// The permissions of the old reports, which the new ones inherit.
    #[arg(skip)]
    permissions: OnceCell<HashMap<PathBuf, Permissions>>,
}

type Render = fn(&Report) -> Result<String>;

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
            for path in self.paths() {
                if may_be_report(path)
                    && !inputs.iter().any(|input| identity(input) == identity(path))
                    && let Some(former) = atomic::discard(path)
                {
                    permissions.insert(path.to_owned(), former);
                }
            }
            permissions
        });
    }

    /// Refuses, before any work is done, a path that cannot be written or that two formats share.
    fn check(&self) -> Result<()> {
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

    /// Whether a report is to be written to this stream, as with `--json /dev/stdout`.
    pub fn has_report_on(&self, stream: BorrowedFd<'_>) -> bool {
        self.paths().any(|path| atomic::leads_to(path, stream))
    }

    /// Writes every file that can be written, and names all that could not.
    pub fn write(&self, report: &Report) -> Result<()> {
        let mut failures = Vec::new();
        for (path, render) in self.formats() {
            let former = self.permissions.get().and_then(|permissions| permissions.get(path)).cloned();
            let written =
                render(report).and_then(|text| atomic::write_after_discard(path, text.as_bytes(), former));
            if let Err(error) = written {
                failures.push(error.message());
            }
        }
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

fn identity(path: &Path) -> Option<FileIdentity> {
    path.metadata().ok().map(|file| FileIdentity::from(&file))
}

/// Whether a file is named like a report, or starts like one.
///
/// A slip such as `--json tests/a.sh` names a file that is neither, and a run that is then refused must not lose it.
fn may_be_report(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    let is_named_like_one = extension == "json" || extension == "xml" || extension == "html";
    path.is_file() && (is_named_like_one || matches!(first_byte(path), Some(b'{' | b'<')))
}

fn first_byte(path: &Path) -> Option<u8> {
    let mut first = [0];
    File::open(path).ok()?.read_exact(&mut first).ok()?;
    Some(first[0])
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
