//! What a fork server left in a folder, kept in memory so that each of its forks can start from the same.

use std::ffi::OsStr;
use std::fs::{self, File, FileTimes, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MOST_BYTES: u64 = 64 << 20;
const MOST_ENTRIES: usize = 10_000;

/// The entries under a folder, each after its parent.
#[derive(Default)]
pub struct FolderImage(Vec<ImageEntry>);

struct ImageEntry {
    /// Relative to the folder.
    path: PathBuf,
    metadata: Metadata,
    content: ImageContent,
}

enum ImageContent {
    Folder,
    File(Vec<u8>),
    Link(PathBuf),
}

impl FolderImage {
    /// Fails if there is too much, or something that cannot be copied, such as a named pipe or a hard link.
    pub fn take(top: &Path, leave_out: &dyn Fn(&OsStr) -> bool) -> io::Result<Self> {
        let mut entries = Vec::new();
        let mut bytes = 0;
        let mut unread_folders = vec![PathBuf::new()];
        while let Some(folder) = unread_folders.pop() {
            for found in top.join(&folder).read_dir()? {
                let found = found?;
                let path = folder.join(found.file_name());
                let metadata = found.metadata()?;
                if leave_out(path.as_os_str()) {
                    continue;
                }
                bytes += metadata.len();
                if bytes > MOST_BYTES || entries.len() == MOST_ENTRIES {
                    return Err(io::ErrorKind::FileTooLarge.into());
                }
                let content = if metadata.is_dir() {
                    unread_folders.push(path.clone());
                    ImageContent::Folder
                } else if !metadata.is_file() {
                    // This fails for anything but a link.
                    ImageContent::Link(found.path().read_link()?)
                } else if metadata.nlink() > 1 {
                    return Err(io::ErrorKind::TooManyLinks.into());
                } else {
                    ImageContent::File(fs::read(found.path())?)
                };
                entries.push(ImageEntry { path, metadata, content });
            }
        }
        Ok(Self(entries))
    }

    /// Lays the entries out again. `top` must have none of them yet.
    pub fn restore(&self, top: &Path) -> io::Result<()> {
        for ImageEntry { path, metadata, content } in &self.0 {
            let path = top.join(path);
            match content {
                ImageContent::Folder => fs::create_dir(path)?,
                ImageContent::Link(target) => std::os::unix::fs::symlink(target, path)?,
                ImageContent::File(bytes) => {
                    let mut file = File::create_new(path)?;
                    file.write_all(bytes)?;
                    file.set_times(FileTimes::new().set_modified(metadata.modified()?))?;
                    file.set_permissions(metadata.permissions())?;
                }
            }
        }
        // Folders get their modes last, since a read-only one would take no new entry.
        for entry in self.0.iter().rev() {
            if matches!(entry.content, ImageContent::Folder) {
                fs::set_permissions(top.join(&entry.path), entry.metadata.permissions())?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;
    use std::time::{Duration, SystemTime};

    use super::*;

    #[test]
    fn a_restored_folder_has_the_same_content_modes_times_and_links() {
        let original = tempfile::tempdir().unwrap();
        let from = original.path();
        let modified = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000);
        fs::create_dir(from.join("folder")).unwrap();
        fs::write(from.join("folder/file"), "text").unwrap();
        File::open(from.join("folder/file")).unwrap().set_modified(modified).unwrap();
        fs::set_permissions(from.join("folder/file"), Permissions::from_mode(0o500)).unwrap();
        fs::set_permissions(from.join("folder"), Permissions::from_mode(0o710)).unwrap();
        std::os::unix::fs::symlink("nowhere", from.join("link")).unwrap();
        fs::write(from.join("left-out"), "").unwrap();
        let image = FolderImage::take(from, &|path| path == "left-out").unwrap();
        drop(original);

        let restored = tempfile::tempdir().unwrap();
        let to = restored.path();
        image.restore(to).unwrap();
        let file = to.join("folder/file").metadata().unwrap();
        assert_eq!(fs::read_to_string(to.join("folder/file")).unwrap(), "text");
        assert_eq!((file.mode() & 0o777, file.modified().unwrap()), (0o500, modified));
        assert_eq!(to.join("folder").metadata().unwrap().mode() & 0o777, 0o710);
        assert_eq!(to.join("link").read_link().unwrap(), Path::new("nowhere"));
        assert!(!to.join("left-out").exists());
    }

    #[test]
    fn no_image_is_taken_of_what_a_copy_would_not_stand_for() {
        let error_after = |add: &dyn Fn(&Path)| {
            let folder = tempfile::tempdir().unwrap();
            fs::write(folder.path().join("file"), "").unwrap();
            add(folder.path());
            FolderImage::take(folder.path(), &|_| false).err().map(|error| error.kind())
        };
        let hard_link = |top: &Path| fs::hard_link(top.join("file"), top.join("other")).unwrap();
        let socket = |top: &Path| drop(std::os::unix::net::UnixListener::bind(top.join("socket")).unwrap());
        let large = |top: &Path| File::create(top.join("large")).unwrap().set_len(MOST_BYTES + 1).unwrap();

        assert_eq!(error_after(&|_| {}), None);
        assert_eq!(error_after(&hard_link), Some(io::ErrorKind::TooManyLinks));
        assert_eq!(error_after(&socket), Some(io::ErrorKind::InvalidInput));
        assert_eq!(error_after(&large), Some(io::ErrorKind::FileTooLarge));
    }
}
