//! The report files that a command was asked for.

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
    /// Those of the old reports, which the new ones inherit.
    #[arg(skip)]
    permissions: OnceCell<HashMap<PathBuf, Permissions>>,
}

type Render = fn(&Report) -> Result<String>;

impl Outputs {
    /// Takes these flags out of words that may not parse, and returns the others. Paths start from `folder`.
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
            let joined = parts.next().map(|path| OsStr::from_bytes(path).to_owned());
            match joined.or_else(|| words.next_if(|next| !next.as_bytes().starts_with(b"-"))) {
                Some(path) => _ = format.get_or_insert(folder.join(path)),
                None => others.push(word),
            }
        }
        others.extend(words);
        (outputs, others)
    }

    /// A command's first step. Removes the old reports, so that none can pass for this run's however it ends, and
    /// then checks the paths.
    pub fn clear(&self, inputs: &[PathBuf]) -> Result<()> {
        self.discard_old(inputs);
        self.check()
    }

    /// A file among `inputs` stays until it is replaced.
    pub fn discard_old(&self, inputs: &[PathBuf]) {
        let identity = |path: &Path| path.metadata().ok().map(|file| FileIdentity::from(&file));
        let is_input = |path: &Path| inputs.iter().any(|input| identity(input) == identity(path));
        let old = self.paths().filter(|path| may_be_report(path) && !is_input(path));
        let discarded = old.filter_map(|path| Some((path.to_owned(), atomic::discard(path)?)));
        self.permissions.get_or_init(|| discarded.collect());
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

    pub fn go_to(&self, stream: BorrowedFd<'_>) -> bool {
        self.paths().any(|path| atomic::leads_to(path, stream))
    }

    /// Writes every file that can be written, and names all that could not.
    pub fn write(&self, report: &Report) -> Result<()> {
        let written = self.formats().map(|(path, render)| {
            let former = self.permissions.get().and_then(|all| all.get(path)).cloned();
            atomic::write_again(path, render(report)?.as_bytes(), former)
        });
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

/// False for what a slip such as `--json tests/a.sh` names, which a run that is refused must not lose.
fn may_be_report(path: &Path) -> bool {
    let starts_like_one = || {
        let mut first = [0];
        File::open(path).and_then(|mut file| file.read_exact(&mut first)).is_ok() && b"{<".contains(&first[0])
    };
    let is_named_like_one = path.extension().is_some_and(|it| it == "json" || it == "xml" || it == "html");
    path.is_file() && (is_named_like_one || starts_like_one())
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
