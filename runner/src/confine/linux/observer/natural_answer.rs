//! What the system itself would say to a call on a guarded path.
//!
//! A call such as `mkdir` on a folder that exists harms nothing, and correct tests make it. So it is no violation, and
//! it must get the error that the test expects. A read-only mount or Landlock would answer with another error.

use std::fs::Metadata;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::{fs, io};

use rustix::fs::{Access, OFlags};
use rustix::io::Errno;

use super::Answer;
use super::intent::FileCall;
use crate::confine::linux::owners::UNCHANGED;
use crate::model::Zone;

/// The answer to a call that would fail, or change nothing, without tripline too. `None` means that it would do harm.
pub fn natural_answer(
    path: &Path,
    call: FileCall,
    found: &io::Result<Metadata>,
    zone: Zone,
) -> Option<Answer> {
    let file = match found {
        Ok(file) => file,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && call.may_create() => {
            return fail_unless_writable(path.parent()?, zone);
        }
        Err(cause) => return Some(Answer::Fail(Errno::from_io_error(cause).unwrap_or(Errno::NOENT))),
    };
    let fail = |errno| Some(Answer::Fail(errno));
    let keeps = |asked: u32, present: u32| asked == UNCHANGED || asked == present;
    match call {
        FileCall::MakeFolder | FileCall::MakeFile => fail(Errno::EXIST),
        FileCall::Open(_) if call.needs_free_name() => fail(Errno::EXIST),
        FileCall::Open(_) | FileCall::Truncate | FileCall::RemoveFile if file.is_dir() => fail(Errno::ISDIR),
        FileCall::Open(_) if file.is_symlink() => fail(Errno::LOOP),
        // The open would only create the file, which is there already.
        FileCall::Open(flags) if !flags.intersects(OFlags::RWMODE | OFlags::TRUNC) => Some(Answer::Proceed),
        FileCall::Open(_) if file.file_type().is_char_device() => Some(Answer::Proceed),
        FileCall::Open(_) | FileCall::Truncate | FileCall::Times | FileCall::Attributes => {
            fail_unless_writable(path, zone)
        }
        FileCall::RemoveFolder if !file.is_dir() => fail(Errno::NOTDIR),
        FileCall::RemoveFolder if has_entries(path) => fail(Errno::NOTEMPTY),
        FileCall::RemoveFolder | FileCall::RemoveFile | FileCall::MoveAway | FileCall::Replace => {
            let folder = path.parent()?;
            fail_unless_writable(folder, zone).or_else(|| fail_if_sticky(file, &folder.metadata().ok()?))
        }
        FileCall::Mode(mode) if mode & 0o7777 == file.mode() & 0o7777 => {
            fail_unless_owner(file).or(Some(Answer::Succeed))
        }
        FileCall::Owner(uid, gid) if keeps(uid, file.uid()) && keeps(gid, file.gid()) => {
            Some(Answer::Succeed)
        }
        FileCall::Mode(_) | FileCall::Owner(..) => fail_unless_owner(file),
    }
}

/// A test may expect the system to refuse a write outside the caller's own folders, such as one to `/etc`.
fn fail_unless_writable(path: &Path, zone: Zone) -> Option<Answer> {
    if !matches!(zone, Zone::Elsewhere | Zone::Existing) {
        return None;
    }
    rustix::fs::access(path, Access::WRITE_OK).err().map(Answer::Fail)
}

/// From a folder such as `/tmp`, only the owner of a file or of the folder may remove the file.
fn fail_if_sticky(file: &Metadata, folder: &Metadata) -> Option<Answer> {
    if folder.mode() & libc::S_ISVTX == 0 {
        None
    } else {
        fail_unless_owner(folder).and(fail_unless_owner(file))
    }
}

fn fail_unless_owner(file: &Metadata) -> Option<Answer> {
    let user = rustix::process::geteuid();
    if user.is_root() || file.uid() == user.as_raw() { None } else { Some(Answer::Fail(Errno::PERM)) }
}

fn has_entries(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
}
