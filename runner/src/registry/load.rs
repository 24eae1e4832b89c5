//! Finds and reads the registry: the only part of this module that touches files.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::{FILE_NAME, Registry};
use crate::error::{Context, Error, Result};
use crate::host::{Host, resolve};

const MOST_MEBIBYTES: u64 = 1;

impl Registry {
    /// The registry that `--registry` names, or else the nearest one.
    pub fn load(host: &Host, explicit: Option<&Path>) -> Result<Self> {
        Self::find(host, explicit)?.ok_or_else(|| {
            Error::setup(format!("there is no {FILE_NAME} in {} or any parent", host.cwd.display()))
                .help("`tripline init` writes one, and `--registry FILE` names one that is elsewhere")
        })
    }

    /// Like [`Self::load`], for commands that can do without.
    pub fn find(host: &Host, explicit: Option<&Path>) -> Result<Option<Self>> {
        let Some(path) = Self::locate(&host.cwd, explicit) else { return Ok(None) };
        let text = read_text(&path, MOST_MEBIBYTES)?;
        let mut registry = Self::parse(&text, path.strip_prefix(&host.cwd).unwrap_or(&path))?;
        registry.root = path.parent().unwrap_or(&path).to_owned();
        registry.path = path;
        Ok(Some(registry))
    }

    /// Where the registry is, without reading it. A named one need not exist.
    pub fn locate(cwd: &Path, explicit: Option<&Path>) -> Option<PathBuf> {
        let mut upwards = cwd.ancestors().map(|folder| folder.join(FILE_NAME));
        let path = match explicit.map(|path| cwd.join(path)) {
            Some(folder) if folder.is_dir() => folder.join(FILE_NAME),
            Some(file) => file,
            // A dangling link is reported, rather than passed over for another project's registry.
            None => upwards.find(|path| path.symlink_metadata().is_ok())?,
        };
        // The file itself may be a link to a shared one; paths are relative to where the link is.
        Some(match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) => resolve(folder).join(name),
            _ => path,
        })
    }
}

/// Reads a UTF-8 file of bounded size, less any byte order mark.
pub fn read_text(path: &Path, most_mebibytes: u64) -> Result<String> {
    let shown = path.display();
    let reading = || format!("cannot read {shown}");
    // Opening a named pipe would wait for ever.
    if !path.metadata().context(reading)?.is_file() {
        return Err(Error::setup(format!("{shown} is not a regular file")));
    }
    let most = most_mebibytes << 20;
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(most + 1).read_to_end(&mut bytes))
        .context(reading)?;
    if bytes.len() as u64 > most {
        return Err(Error::setup(format!("{shown} is too large: the limit is {most_mebibytes} MiB")));
    }
    let refuse =
        |line: usize, why: &str| Error::setup(format!("{shown}:{line}: {why}")).help("save it as UTF-8");
    match bytes[..] {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => Err(refuse(1, "the file is in UTF-32")),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..] => {
            Err(refuse(1, "the file is in UTF-16"))
        }
        _ => match String::from_utf8(bytes) {
            Ok(text) if text.starts_with('\u{feff}') => Ok(text.trim_start_matches('\u{feff}').to_owned()),
            Ok(text) => Ok(text),
            Err(cause) => {
                let good = &cause.as_bytes()[..cause.utf8_error().valid_up_to()];
                let line = memchr::memchr_iter(b'\n', good).count() + 1;
                Err(refuse(line, "this line is not UTF-8; the file may be in Latin-1 or Windows-1252"))
            }
        },
    }
}
