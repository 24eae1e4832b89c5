//! What the system itself would say to a call on a guarded path.

use std::fs::Metadata;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::{fs, io};

use rustix::fs::{Access, OFlags};
use rustix::io::Errno;

use super::Answer;
use super::intent::FileCall;
use crate::model::Zone;

/// The result of a call that would fail, or change nothing, without tripline too.
///
/// It is given here, since a read-only mount or Landlock would answer with another error.
pub fn natural_answer(
    path: &Path,
    call: FileCall,
    found: &io::Result<Metadata>,
    zone: Zone,
) -> Option<Answer> {
    // Outside the caller's own folders, a refusal by the system is the test's to expect.
    let needs = |path: &Path| match zone {
        Zone::Elsewhere => rustix::fs::access(path, Access::WRITE_OK).err().map(Answer::Fail),
        _ => None,
    };
    let needs_folder = || needs(path.parent()?);
    let file = match found {
        Ok(file) => file,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && call.may_create() => {
            return needs_folder();
        }
        Err(cause) => return Some(Answer::Fail(Errno::from_io_error(cause).unwrap_or(Errno::NOENT))),
    };
    let user = rustix::process::geteuid();
    let needs_ownership =
        || (!user.is_root() && file.uid() != user.as_raw()).then_some(Answer::Fail(Errno::PERM));
    let keeps = |id: u32, now: u32| id == u32::MAX || id == now;
    let errno = match call {
        FileCall::MakeFolder | FileCall::MakeFile => Errno::EXIST,
        FileCall::Open(_) if call.needs_free_name() => Errno::EXIST,
        FileCall::Open(_) | FileCall::Truncate | FileCall::RemoveFile if file.is_dir() => Errno::ISDIR,
        FileCall::Open(_) if file.is_symlink() => Errno::LOOP,
        FileCall::Open(flags) if !flags.intersects(OFlags::RWMODE | OFlags::TRUNC) => {
            return Some(Answer::Proceed);
        }
        FileCall::Open(_) if file.file_type().is_char_device() => return Some(Answer::Proceed),
        FileCall::Open(_) | FileCall::Truncate | FileCall::Times | FileCall::Attributes => {
            return needs(path);
        }
        FileCall::RemoveFolder if !file.is_dir() => Errno::NOTDIR,
        FileCall::RemoveFolder if fs::read_dir(path).is_ok_and(|mut it| it.next().is_some()) => {
            Errno::NOTEMPTY
        }
        FileCall::RemoveFolder | FileCall::RemoveFile | FileCall::MoveAway | FileCall::Replace => {
            return needs_folder();
        }
        FileCall::Mode(mode) if (mode ^ file.mode()) & 0o7777 == 0 => {
            return needs_ownership().or(Some(Answer::Succeed));
        }
        FileCall::Owner(uid, gid) if keeps(uid, file.uid()) && keeps(gid, file.gid()) => {
            return Some(Answer::Succeed);
        }
        FileCall::Mode(_) | FileCall::Owner(..) => return needs_ownership(),
    };
    Some(Answer::Fail(errno))
}
