//! Writes a file whole or not at all, so that a crash or a full disk never leaves half a report.
//!
//! The bytes go to a draft in the same folder, which is then renamed over the file. A path from the user may also name
//! a pipe, a device or our own output, where a rename would do harm. [`Destination`] tells these cases apart.

use std::fs::{File, Metadata, Permissions};
use std::io::{ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::Access;
use tempfile::NamedTempFile;

use super::error::{Context, Result};

/// Replaces the file at `path`, or behind the symlink there. A failure leaves the old file as it was.
/// A device, a FIFO or one of this process's own streams is written to in place.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    write_after_discard(path, bytes, None)
}

/// Like [`write`], for a file that had the `former` permissions before [`discard`] removed it.
pub fn write_after_discard(path: &Path, bytes: &[u8], former: Option<Permissions>) -> Result<()> {
    match write_to_destination(path, bytes, former) {
        // The reader of a pipe may stop early, as `head` does.
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context(|| format!("cannot write {}", path.display())),
    }
}

fn write_to_destination(path: &Path, bytes: &[u8], former: Option<Permissions>) -> io::Result<()> {
    match Destination::of(path)? {
        Destination::OwnOutput(mut stream) => stream.write_all(bytes),
        Destination::Stream => File::options().append(true).open(path)?.write_all(bytes),
        Destination::File { real, permissions } => replace(&real, permissions.or(former), bytes),
    }
}

/// Finds out before a run whether [`write`] can work after it. Creates missing parent folders, and nothing else.
pub fn check_writable(path: &Path) -> Result<()> {
    try_draft(path).context(|| format!("cannot write {}", path.display())).map_err(|error| {
        error.help("name a file in a folder that you can write to, on a disk with room for it")
    })
}

fn try_draft(path: &Path) -> io::Result<()> {
    match Destination::of(path)? {
        // Opening a FIFO would wait for its reader, and closing it would send that reader away.
        Destination::OwnOutput(_) | Destination::Stream => Ok(()),
        // The draft gets one byte, since a full disk still has room for an empty file.
        Destination::File { real, .. } => draft_beside(&real)?.as_file().write_all(b"\n"),
    }
}

/// Whether [`write`] would take the place of a regular file, as opposed to making one or writing to a stream.
pub fn would_replace(path: &Path) -> bool {
    matches!(Destination::of(path), Ok(Destination::File { permissions: Some(_), .. }))
}

/// Removes the file that [`write`] would replace, and returns its permissions. Links and streams stay.
pub fn discard(path: &Path) -> Option<Permissions> {
    let Destination::File { real, permissions: Some(permissions) } = Destination::of(path).ok()? else {
        return None;
    };
    // A file that is mounted by itself, or lies in a read-only folder, can only be emptied.
    if fs::remove_file(&real).is_err() {
        let _ = File::options().write(true).truncate(true).open(&real);
    }
    Some(permissions)
}

/// Whether `path` is a name of this open stream, as `/dev/stdout` is.
pub fn leads_to(path: &Path, stream: BorrowedFd<'_>) -> bool {
    let Ok(copy) = stream.try_clone_to_owned() else { return false };
    let Ok(open) = File::from(copy).metadata() else { return false };
    path.metadata().is_ok_and(|named| is_same_file(&open, &named))
}

/// Writes a new file whole, and never over another. If two processes race to make it, one gets `AlreadyExists`.
pub fn create(path: &Path, bytes: &[u8]) -> io::Result<()> {
    filled_draft(path, None, bytes)?.persist_noclobber(path)?;
    Ok(())
}

/// What a path turns out to name, which decides how to write to it.
enum Destination {
    /// Standard output or error, under any name. Replacing its file would lose what was printed.
    OwnOutput(File),
    /// A device, a FIFO or an open descriptor, which is appended to.
    Stream,
    /// A regular file, which is replaced.
    File {
        /// The path behind any symlinks.
        real: PathBuf,
        /// `None` if the file does not exist yet.
        permissions: Option<Permissions>,
    },
}

impl Destination {
    fn of(path: &Path) -> io::Result<Self> {
        let existing = match path.metadata() {
            Err(cause) if cause.kind() == ErrorKind::NotFound => None,
            found => Some(found?),
        };
        // `Path::file_name` would drop a trailing `/` or `/.`, which shows that a directory is meant.
        let name = path.as_os_str().as_encoded_bytes().rsplit(|byte| *byte == b'/').next();
        if matches!(name, Some(b"" | b"." | b"..")) || existing.as_ref().is_some_and(Metadata::is_dir) {
            return Err(io::Error::other("it is a directory"));
        }
        let real = behind_symlinks(path);
        let Some(existing) = existing else { return Ok(Self::File { real, permissions: None }) };
        for stream in [io::stdout().as_fd(), io::stderr().as_fd()] {
            if let Some(copy) = copy_if_open_on(stream, &existing) {
                return Ok(Self::OwnOutput(copy));
            }
        }
        if existing.file_type().is_socket() {
            return Err(io::Error::other("it is a socket"));
        }
        // A rename would get round a file's own write protection.
        rustix::fs::access(path, Access::WRITE_OK)?;
        if !existing.is_file() || names_descriptor(&real) {
            return Ok(Self::Stream);
        }
        Ok(Self::File { real, permissions: Some(existing.permissions()) })
    }
}

/// Duplicates `stream` if it is open on `file`.
fn copy_if_open_on(stream: BorrowedFd<'_>, file: &Metadata) -> Option<File> {
    let copy = File::from(stream.try_clone_to_owned().ok()?);
    let open = copy.metadata().ok()?;
    // `/dev/null` may be standard output too, but opened only for reading.
    let is_device = file.file_type().is_char_device();
    if !is_device && is_same_file(&open, file) { Some(copy) } else { None }
}

fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    a.dev() == b.dev() && a.ino() == b.ino()
}

fn names_descriptor(path: &Path) -> bool {
    path.starts_with("/dev/fd") || path.starts_with("/proc/self/fd")
}

/// Unlike `canonicalize`, this follows a link to a file that is not there yet.
fn behind_symlinks(path: &Path) -> PathBuf {
    const MAX_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        match fs::read_link(&path) {
            Ok(target) if !names_descriptor(&path) => path = folder_of(&path).join(target),
            _ => break,
        }
    }
    path
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Creates an empty temporary file in the folder of `path`, since a rename cannot cross file systems.
fn draft_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = folder_of(path);
    fs::create_dir_all(folder)?;
    // We open the draft ourselves, so that the umask decides the permissions and errors do not name the draft.
    tempfile::Builder::new().prefix(".tripline-").make_in(folder, |draft| File::create_new(draft))
}

fn filled_draft(path: &Path, permissions: Option<Permissions>, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let draft = draft_beside(path)?;
    if let Some(permissions) = permissions {
        // Some file systems have no permissions to keep.
        let _ = draft.as_file().set_permissions(Permissions::from_mode(permissions.mode() & 0o777));
    }
    draft.as_file().write_all(bytes)?;
    draft.as_file().sync_data()?;
    Ok(draft)
}

fn replace(path: &Path, permissions: Option<Permissions>, bytes: &[u8]) -> io::Result<()> {
    let draft = filled_draft(path, permissions, bytes)?;
    match draft.persist(path).map_err(|failed| failed.error) {
        Ok(_) => Ok(()),
        // A file that is mounted into a container can only be written in place.
        Err(cause) if cause.kind() == ErrorKind::ResourceBusy => fs::write(path, bytes),
        Err(cause) => Err(cause),
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::base::error::exit;

    fn names(folder: &Path) -> Vec<String> {
        let entries = fs::read_dir(folder).unwrap();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    #[test]
    fn checking_creates_folders_and_touches_no_file() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("a/b/report.json");
        check_writable(&path).unwrap();
        assert!(names(path.parent().unwrap()).is_empty());
        fs::write(&path, "old").unwrap();
        check_writable(&path).unwrap();
        assert_eq!(names(path.parent().unwrap()), ["report.json"]);
        assert_eq!(fs::read(&path).unwrap(), b"old");
    }

    #[test]
    fn refuses_a_path_that_cannot_be_a_file() {
        let scratch = tempfile::tempdir().unwrap();
        fs::create_dir(scratch.path().join("folder")).unwrap();
        fs::write(scratch.path().join("file"), "").unwrap();
        symlink("loop", scratch.path().join("loop")).unwrap();
        for name in ["folder", "new/", "new/.", "file/below", "loop", &"x".repeat(300)] {
            let error = check_writable(&scratch.path().join(name)).unwrap_err();
            assert!(error.code() == exit::SETUP && error.message().contains(name), "{error}");
        }
    }

    #[test]
    fn permissions_are_ordinary_or_kept() {
        let scratch = tempfile::tempdir().unwrap();
        let mode = |name: &str| scratch.path().join(name).metadata().unwrap().mode() & 0o777;
        fs::write(scratch.path().join("plain"), "").unwrap();
        let path = scratch.path().join("report");
        write(&path, b"one").unwrap();
        assert_eq!(mode("report"), mode("plain"));
        fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
        let old = File::open(&path).unwrap();
        write(&path, b"two").unwrap();
        assert_eq!(mode("report"), 0o640);
        assert_eq!(io::read_to_string(old).unwrap(), "one", "a reader of the old file sees it whole");
    }

    #[test]
    fn a_symlink_stays_and_its_target_is_written() {
        let scratch = tempfile::tempdir().unwrap();
        let link = scratch.path().join("link");
        symlink("real/report", &link).unwrap();
        for text in ["one", "two"] {
            write(&link, text.as_bytes()).unwrap();
            assert!(link.is_symlink());
            assert_eq!(fs::read_to_string(scratch.path().join("real/report")).unwrap(), text);
        }
    }

    #[test]
    fn streams_are_written_in_place() {
        let scratch = tempfile::tempdir().unwrap();
        let fifo = scratch.path().join("fifo");
        duct::cmd!("mkfifo", &fifo).run().unwrap();
        check_writable(&fifo).unwrap();
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| fs::read(&fifo).unwrap());
            write(&fifo, b"piped").unwrap();
            assert_eq!(reader.join().unwrap(), b"piped");
        });

        let mut log = File::create(scratch.path().join("log")).unwrap();
        log.write_all(b"first ").unwrap();
        write(Path::new(&format!("/dev/fd/{}", log.as_raw_fd())), b"second").unwrap();
        assert_eq!(fs::read(scratch.path().join("log")).unwrap(), b"first second");
    }
}
