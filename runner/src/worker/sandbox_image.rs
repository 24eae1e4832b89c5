//! What a fork server left in a folder, kept in memory so that each of its tests can start from the same.

use std::ffi::OsStr;
use std::fs::{self, File, FileTimes, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MOST_BYTES: u64 = 64 << 20;
const MOST_ENTRIES: usize = 10_000;

/// Paths under the folder, each after its parent.
#[derive(Default)]
pub struct FolderImage(Vec<(PathBuf, Metadata, ImageEntry)>);

enum ImageEntry {
    Folder,
    File(Vec<u8>),
    Link(PathBuf),
}

impl FolderImage {
    /// Fails if there is too much, or something that cannot be copied, such as a named pipe.
    pub fn take(top: &Path, leave_out: &dyn Fn(&OsStr) -> bool) -> io::Result<Self> {
        let (mut entries, mut bytes, mut ahead) = (Vec::new(), 0, vec![PathBuf::new()]);
        while let Some(folder) = ahead.pop() {
            for found in top.join(&folder).read_dir()? {
                let found = found?;
                let (path, metadata) = (folder.join(found.file_name()), found.metadata()?);
                if leave_out(path.as_os_str()) {
                    continue;
                }
                bytes += metadata.len();
                let entry = match metadata.file_type() {
                    _ if bytes > MOST_BYTES || entries.len() == MOST_ENTRIES => {
                        return Err(io::ErrorKind::FileTooLarge.into());
                    }
                    kind if kind.is_dir() => {
                        ahead.push(path.clone());
                        ImageEntry::Folder
                    }
                    kind if kind.is_file() && metadata.nlink() > 1 => {
                        return Err(io::ErrorKind::TooManyLinks.into());
                    }
                    kind if kind.is_file() => ImageEntry::File(fs::read(found.path())?),
                    _ => ImageEntry::Link(found.path().read_link()?),
                };
                entries.push((path, metadata, entry));
            }
        }
        Ok(Self(entries))
    }

    /// Into an empty folder.
    pub fn restore(&self, top: &Path) -> io::Result<()> {
        for (path, metadata, entry) in &self.0 {
            let path = top.join(path);
            match entry {
                ImageEntry::Folder => fs::create_dir(path)?,
                ImageEntry::Link(target) => std::os::unix::fs::symlink(target, path)?,
                ImageEntry::File(content) => {
                    let mut file = File::create_new(path)?;
                    file.write_all(content)?;
                    file.set_times(FileTimes::new().set_modified(metadata.modified()?))?;
                    file.set_permissions(metadata.permissions())?;
                }
            }
        }
        // Last, as a folder may be one that takes no new entry.
        let mut folders = self.0.iter().rev().filter(|(.., entry)| matches!(entry, ImageEntry::Folder));
        folders
            .try_for_each(|(path, metadata, _)| fs::set_permissions(top.join(path), metadata.permissions()))
    }
}
