//! Reads the files that users keep: text of bounded size, and JSON that carries a version.
//!
//! Such a file may have been cut short, merged badly or written by a newer release. Each sort of file has one
//! [`StoredFormat`], which turns every such fault into a message that names the file and says what to do.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::bounded::read_whole;
use super::error::{Context, Error, Result};
use super::text::{one_line, shortened};

const MAX_NESTING: usize = 32;

/// One sort of JSON file, whose top-level object has a `version`.
#[derive(Clone, Copy)]
pub struct StoredFormat {
    /// What messages call such a file, without an article.
    pub noun: &'static str,
    /// The newest version that this release reads, and the one that it writes.
    pub version: u64,
    pub max_mebibytes: u64,
    /// What to do about a damaged file.
    pub remedy: &'static str,
}

impl StoredFormat {
    /// Reads a file that the user named, which may be a pipe.
    pub fn read<T: DeserializeOwned>(self, path: &Path) -> Result<T> {
        self.parse(path, &read_stream(path, self.max_mebibytes)?)
    }

    /// Reads a regular file at its usual place, or gives `None` if it is missing.
    pub fn read_if_present<T: DeserializeOwned>(self, path: &Path) -> Result<Option<T>> {
        if path.symlink_metadata().is_err_and(|cause| cause.kind() == ErrorKind::NotFound) {
            return Ok(None);
        }
        let text = read_text(path, self.max_mebibytes).map_err(|error| error.help(self.remedy))?;
        self.parse(path, &text).map(Some)
    }

    /// The error for a file that is not of this format.
    pub fn refuse(self, path: &Path, why: &str) -> Error {
        self.damaged(path, &format!("is not a {}: {}", self.noun, one_line(&shortened(why, 300))))
    }

    fn damaged(self, path: &Path, how: &str) -> Error {
        Error::setup(format!("{} {how}", path.display())).help(self.remedy)
    }

    fn parse<T: DeserializeOwned>(self, path: &Path, text: &str) -> Result<T> {
        self.check_shape(path, text)?;
        // The version comes first, since a newer file may differ in anything else.
        self.check_version(path, text)?;
        self.deserialize(path, text)
    }

    /// Catches the faults for which the JSON parser has a poor message, or none.
    fn check_shape(self, path: &Path, text: &str) -> Result<()> {
        if text.trim().is_empty() {
            return Err(self.damaged(path, "is empty"));
        }
        if text.lines().any(|line| line.starts_with("<<<<<<<")) {
            return Err(self.damaged(path, "has a merge conflict"));
        }
        if is_too_deep(text.as_bytes()) {
            return Err(self.refuse(path, &format!("it is nested too deep, over {MAX_NESTING} levels")));
        }
        if !text.trim_start().starts_with('{') {
            return Err(self.refuse(path, "it is not a JSON object"));
        }
        Ok(())
    }

    fn check_version(self, path: &Path, text: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let Versioned { version } = self.deserialize(path, text)?;
        if version == 0 {
            return Err(self.refuse(path, "there is no version 0"));
        }
        if version > self.version {
            return Err(Error::setup(format!(
                "{} is a {} of version {version}, newer than the version {} that this tripline reads",
                path.display(),
                self.noun,
                self.version
            ))
            .help("upgrade tripline, or use one release on every machine"));
        }
        Ok(())
    }

    fn deserialize<T: DeserializeOwned>(self, path: &Path, text: &str) -> Result<T> {
        match serde_json::from_str(text) {
            Ok(value) => Ok(value),
            Err(cause) if cause.is_eof() => Err(self.damaged(path, "is cut short")),
            Err(cause) => Err(self.refuse(path, &cause.to_string())),
        }
    }
}

/// Reads a regular UTF-8 file of bounded size, and drops any byte order mark.
pub fn read_text(path: &Path, max_mebibytes: u64) -> Result<String> {
    // Opening a named pipe would wait for ever.
    if !path.metadata().context(|| format!("cannot read {}", path.display()))?.is_file() {
        return Err(Error::setup(format!("{} is not a regular file", path.display())));
    }
    read_stream(path, max_mebibytes)
}

fn read_stream(path: &Path, max_mebibytes: u64) -> Result<String> {
    let shown = path.display();
    let max_bytes = max_mebibytes << 20;
    let reading = || format!("cannot read {shown}");
    let file = File::open(path).context(reading)?;
    let too_large = || Error::setup(format!("{shown} is too large: the limit is {max_mebibytes} MiB"));
    // A large file is refused by its length, without reading it. A pipe has no length, so the read has a limit too.
    if file.metadata().context(reading)?.len() > max_bytes {
        return Err(too_large());
    }
    let bytes = read_whole(file, max_bytes).context(reading)?.ok_or_else(too_large)?;
    match str::from_utf8(&bytes) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(cause) => {
            let line = memchr::memchr_iter(b'\n', &bytes[..cause.valid_up_to()]).count() + 1;
            Err(Error::setup(format!("{shown}:{line}: this line is not UTF-8"))
                .help("save the file as UTF-8"))
        }
    }
}

/// Whether the JSON is nested deeper than [`MAX_NESTING`]. serde_json's own limit does not hold in ignored fields.
fn is_too_deep(json: &[u8]) -> bool {
    let mut depth = 0_usize;
    let mut quoted = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => quoted = !quoted,
            b'\\' if quoted => {
                // The next byte is escaped, and so cannot end the string.
                bytes.next();
            }
            b'[' | b'{' if !quoted && depth == MAX_NESTING => return true,
            b'[' | b'{' if !quoted => depth += 1,
            b']' | b'}' if !quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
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
