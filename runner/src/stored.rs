//! The versioned JSON files that tripline keeps between runs.

use std::io::ErrorKind;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::{Context, Error, Result};
use crate::registry::read_text;
use crate::report::{MOST_DEPTH, one_line, too_deep};

#[derive(Clone, Copy)]
pub struct Format {
    pub noun: &'static str,
    pub version: u64,
    pub most_mebibytes: u64,
}

/// `None` if there is no such file.
pub fn read<T: DeserializeOwned>(path: &Path, format: Format) -> Result<Option<T>> {
    if path.symlink_metadata().is_err_and(|cause| cause.kind() == ErrorKind::NotFound) {
        return Ok(None);
    }
    let text = read_text(path, format.most_mebibytes)?;
    parse(&text, format)
        .map(Some)
        .map_err(|error| Error { message: format!("{} {}", path.display(), error.message), ..error })
}

/// An error's message goes on from the file's name.
fn parse<T: DeserializeOwned>(text: &str, format: Format) -> Result<T> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object")]
    struct Versioned {
        version: u64,
    }

    let wrong = |why: &str| Error::setup(format!("is not a {}: {}", format.noun, one_line(why)));
    let unreadable = |cause: serde_json::Error| match cause.is_eof() {
        true => Error::setup(if text.trim().is_empty() { "is empty" } else { "is cut short" }),
        false if text.lines().any(|line| line.starts_with("<<<<<<<")) => Error::setup("has a merge conflict"),
        false => wrong(&cause.to_string()),
    };
    if too_deep(text.as_bytes()) {
        return Err(wrong(&format!("it is nested too deep, over {MOST_DEPTH} levels")));
    }
    // The version comes first, since a newer file may differ in anything else.
    match serde_json::from_str::<Versioned>(text).map_err(unreadable)?.version {
        0 => Err(wrong("there is no version 0")),
        newer if newer > format.version => Err(Error::setup(format!(
            "is of version {newer}, newer than the version {} that this tripline reads",
            format.version
        ))
        .help("upgrade tripline")),
        _ => serde_json::from_str(text).map_err(unreadable),
    }
}

/// Creates a folder that git ignores, as CI jobs often put the cache inside the checkout.
pub fn create_ignored_folder(folder: &Path) -> Result<()> {
    let marker = folder.join(".gitignore");
    if marker.exists() {
        return Ok(());
    }
    std::fs::create_dir_all(folder)
        .and_then(|()| std::fs::write(marker, "*\n"))
        .context(|| format!("cannot create {}", folder.display()))
}
