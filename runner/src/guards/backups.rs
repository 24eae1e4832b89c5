//! Holds the content of the compared files in memory, and writes it out if a test may have changed one.
//!
//! Without the observer nothing keeps a test from overwriting an uncommitted edit, and git cannot bring that back. The
//! copies stay in memory until they are needed, since some are keys, and most runs need none.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::base::bounded::read_whole;
use crate::base::host::Host;
use crate::model::{Backup, FileChange};

const LARGEST_FILE: u64 = 16 << 20;
const MOST_BYTES: u64 = 64 << 20;

/// By the file's path. `None` stands for a folder, or for a file that there was no room for.
#[derive(Default)]
pub struct HeldCopies(HashMap<PathBuf, Option<Vec<u8>>>);

/// Where backups go. Tripline never removes one.
pub fn folder_of(host: &Host) -> Option<PathBuf> {
    let state = match host.var("XDG_STATE_HOME").map(PathBuf::from) {
        Some(named) if named.is_absolute() => named,
        _ => host.home()?.join(".local/state"),
    };
    Some(state.join("tripline/backups"))
}

impl HeldCopies {
    /// Reads those of the files that are not held yet, in their order, for as long as there is room.
    pub fn hold<'a>(&mut self, files: impl Iterator<Item = &'a Path>) {
        let mut room =
            MOST_BYTES - self.0.values().flatten().map(|content| content.len() as u64).sum::<u64>();
        for path in files {
            let Ok(found) = path.symlink_metadata() else { continue };
            if !(found.is_file() || found.is_dir()) || self.0.contains_key(path) {
                continue;
            }
            let limit = room.min(LARGEST_FILE);
            let content = if found.is_dir() || found.len() > limit {
                None
            } else {
                File::open(path).and_then(|file| read_whole(file, limit)).ok().flatten()
            };
            room -= content.as_ref().map_or(0, |content| content.len() as u64);
            self.0.insert(path.to_owned(), content);
        }
    }

    /// Gives up the copies of these changed files, which the next [`Self::hold`] then reads anew.
    pub fn take<'a>(&mut self, changes: impl Iterator<Item = &'a FileChange>) -> Self {
        Self(changes.filter_map(|change| self.0.remove_entry(&*change.path)).collect())
    }

    pub fn content_of(&self, path: &Path) -> Option<&[u8]> {
        self.0.get(path)?.as_deref()
    }

    /// Writes the copies of these files into a new folder, each under its full path.
    pub fn save(&self, changes: &[FileChange], host: &Host) -> Backup {
        let mut backup = Backup::default();
        let mut lost = Vec::new();
        for path in changes.iter().map(|change| &change.path) {
            match self.0.get(&**path) {
                Some(Some(old)) if !has_content(path, old) => lost.push((path, old)),
                Some(None) => backup.not_saved.push(path.clone()),
                _ => {}
            }
        }
        if lost.is_empty() {
            return backup;
        }
        // The home may be read-only, as in a container.
        let mut places = folder_of(host).into_iter().chain([PathBuf::from("/var/tmp")]);
        let folder = places.find_map(|place| make_folder_in(&place).ok());
        for (path, old) in lost {
            match folder.as_ref().and_then(|folder| write_copy(folder, path, old).ok()) {
                Some(copy) if backup.place.is_none() => backup.place = Some(copy.into()),
                Some(_) => backup.place = folder.clone().map(Into::into),
                None => backup.not_saved.push(path.clone()),
            }
        }
        backup
    }
}

fn has_content(path: &Path, content: &[u8]) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() == content.len() as u64)
        && fs::read(path).is_ok_and(|present| present == content)
}

fn make_private_folders(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn make_folder_in(place: &Path) -> io::Result<PathBuf> {
    make_private_folders(place)?;
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(':', "");
    let mut builder = tempfile::Builder::new();
    let prefix = format!("{now}-");
    builder.prefix(&prefix).permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    Ok(builder.tempdir_in(place)?.keep())
}

fn write_copy(folder: &Path, original: &Path, content: &[u8]) -> io::Result<PathBuf> {
    let copy = folder.join(original.strip_prefix("/").unwrap_or(original));
    make_private_folders(copy.parent().unwrap_or(folder))?;
    File::options().write(true).create_new(true).mode(0o600).open(&copy)?.write_all(content)?;
    Ok(copy)
}
