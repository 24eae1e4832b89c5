//! Reads the files that users keep: text of bounded size, and JSON that carries a version.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::bounded::read_whole;
use super::error::{Context, Error, Result};
use super::text::{one_line, shortened};

const MOST_DEPTH: usize = 32;

#[derive(Clone, Copy)]
pub struct StoredFormat {
    pub noun: &'static str,
    /// The newest that this release reads, and the one that it writes.
    pub version: u64,
    pub most_mebibytes: u64,
    /// What to do about a damaged file.
    pub remedy: &'static str,
}

impl StoredFormat {
    /// Reads a file that the user named, which may be a pipe.
    pub fn read<T: DeserializeOwned>(self, path: &Path) -> Result<T> {
        self.parse(path, &read_stream(path, self.most_mebibytes)?)
    }

    /// Reads a file at its usual place. `None` if there is none.
    pub fn read_if_present<T: DeserializeOwned>(self, path: &Path) -> Result<Option<T>> {
        if path.symlink_metadata().is_err_and(|cause| cause.kind() == ErrorKind::NotFound) {
            return Ok(None);
        }
        let text = read_text(path, self.most_mebibytes).map_err(|error| error.help(self.remedy))?;
        self.parse(path, &text).map(Some)
    }

    /// The error for a file that is something else.
    pub fn refuse(self, path: &Path, why: &str) -> Error {
        self.damaged(path, &format!("is not a {}: {}", self.noun, one_line(&shortened(why, 300))))
    }

    fn damaged(self, path: &Path, how: &str) -> Error {
        Error::setup(format!("{} {how}", path.display())).help(self.remedy)
    }

    fn parse<T: DeserializeOwned>(self, path: &Path, text: &str) -> Result<T> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let unreadable = |cause: serde_json::Error| {
            if cause.is_eof() {
                self.damaged(path, "is cut short")
            } else {
                self.refuse(path, &cause.to_string())
            }
        };
        if text.trim().is_empty() {
            return Err(self.damaged(path, "is empty"));
        }
        if text.lines().any(|line| line.starts_with("<<<<<<<")) {
            return Err(self.damaged(path, "has a merge conflict"));
        }
        if is_too_deep(text.as_bytes()) {
            return Err(self.refuse(path, &format!("it is nested too deep, over {MOST_DEPTH} levels")));
        }
        if !text.trim_start().starts_with('{') {
            return Err(self.refuse(path, "it is not a JSON object"));
        }
        // The version comes first, since a newer file may differ in anything else.
        match serde_json::from_str::<Versioned>(text).map_err(unreadable)?.version {
            0 => Err(self.refuse(path, "there is no version 0")),
            newer if newer > self.version => Err(Error::setup(format!(
                "{} is a {} of version {newer}, newer than the version {} that this tripline reads",
                path.display(),
                self.noun,
                self.version
            ))
            .help("upgrade tripline, or use one release on every machine")),
            _ => serde_json::from_str(text).map_err(unreadable),
        }
    }
}

/// Reads a regular UTF-8 file of bounded size, less any byte order mark.
pub fn read_text(path: &Path, most_mebibytes: u64) -> Result<String> {
    // Opening a named pipe would wait for ever.
    if !path.metadata().context(|| format!("cannot read {}", path.display()))?.is_file() {
        return Err(Error::setup(format!("{} is not a regular file", path.display())));
    }
    read_stream(path, most_mebibytes)
}

fn read_stream(path: &Path, most_mebibytes: u64) -> Result<String> {
    let (shown, most) = (path.display(), most_mebibytes << 20);
    let reading = || format!("cannot read {shown}");
    let file = File::open(path).context(reading)?;
    let too_large = || Error::setup(format!("{shown} is too large: the limit is {most_mebibytes} MiB"));
    // A file's length refuses it without reading. A pipe has none, so the read has a limit too.
    if file.metadata().context(reading)?.len() > most {
        return Err(too_large());
    }
    let bytes = read_whole(file, most).context(reading)?.ok_or_else(too_large)?;
    match str::from_utf8(&bytes) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(cause) => {
            let line = memchr::memchr_iter(b'\n', &bytes[..cause.valid_up_to()]).count() + 1;
            Err(Error::setup(format!("{shown}:{line}: this line is not UTF-8"))
                .help("save the file as UTF-8"))
        }
    }
}

/// serde_json's own limit does not hold inside the fields that it ignores.
fn is_too_deep(json: &[u8]) -> bool {
    let (mut depth, mut quoted) = (0_usize, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => quoted = !quoted,
            b'\\' if quoted => drop(bytes.next()),
            b'[' | b'{' if !quoted && depth == MOST_DEPTH => return true,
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
