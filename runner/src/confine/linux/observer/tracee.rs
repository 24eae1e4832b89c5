//! Looks at the world as a stopped thread does: its memory, its descriptors and its paths.
//!
//! A call names a path relative to a descriptor, and perhaps through links. The policy knows only resolved paths, so
//! this module resolves each as the kernel would for that thread.

use std::ffi::{OsStr, OsString};
use std::io::{self, IoSliceMut};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::model::{CommandLine, Obstacle};
use crate::sys::process;

const PAGE: u64 = 4096;
const MOST_LINKS: usize = 40;

/// A stopped thread, by its id.
#[derive(Clone, Copy)]
pub struct Tracee(pub i32);

/// What a call does with a symlink at the end of its path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LastLink {
    Followed,
    Itself,
}

/// Why a call's arguments were not read.
#[derive(Clone)]
pub enum Unreadable {
    /// There is nothing to judge: the call will fail, or is about a pipe or a file without a name.
    NothingToJudge,
    /// The kernel does not let the observer look into this process.
    Denied,
    /// The caller is a 32-bit program, whose calls the observer does not decode.
    Foreign,
}

impl From<io::Error> for Unreadable {
    fn from(cause: io::Error) -> Self {
        if cause.kind() == io::ErrorKind::PermissionDenied { Self::Denied } else { Self::NothingToJudge }
    }
}

/// Whether this host lets a process read its children's memory.
pub fn check_readable() -> Result<(), Obstacle> {
    let sample = [1_u8];
    if Tracee(process::own_pid()).bytes::<1>(sample.as_ptr() as u64).is_err() {
        return Err(Obstacle::NoMemoryReading);
    }
    if process::read(process::own_pid()).is_none() {
        return Err(Obstacle::NoProc);
    }
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let may_trace = rustix::thread::capabilities(None)
        .is_ok_and(|held| held.effective.contains(rustix::thread::CapabilitySet::SYS_PTRACE));
    match scope.trim().parse() {
        Ok(2) if may_trace => Ok(()),
        Ok(scope @ 2..) => Err(Obstacle::PtraceScope(scope)),
        _ => Ok(()),
    }
}

impl Tracee {
    pub fn name(self) -> String {
        process::read(self.0).map_or_else(|| "a process".to_owned(), |process| process.name)
    }

    pub fn command_line(self) -> CommandLine {
        CommandLine { name: self.name(), words: process::arguments(self.0) }
    }

    pub fn read(self, at: u64, buffer: &mut [u8]) -> Result<(), Unreadable> {
        let pid = nix::unistd::Pid::from_raw(self.0);
        let len = buffer.len();
        match process_vm_readv(pid, &mut [IoSliceMut::new(buffer)], &[RemoteIoVec { base: at as usize, len }])
        {
            Ok(read) if read == len => Ok(()),
            Ok(_) => Err(Unreadable::NothingToJudge),
            Err(cause) => Err(io::Error::from(cause).into()),
        }
    }

    pub fn bytes<const N: usize>(self, at: u64) -> Result<[u8; N], Unreadable> {
        let mut bytes = [0; N];
        self.read(at, &mut bytes).map(|()| bytes)
    }

    /// Reads a C string. No single read crosses a page, as the next page may not exist.
    pub fn text(self, mut at: u64) -> Result<Vec<u8>, Unreadable> {
        let mut text = Vec::new();
        while text.len() <= libc::PATH_MAX as usize {
            let start = text.len();
            let length = (PAGE - at % PAGE).min(256);
            text.resize(start + length as usize, 0);
            self.read(at, &mut text[start..])?;
            if let Some(end) = memchr::memchr(0, &text[start..]) {
                text.truncate(start + end);
                return Ok(text);
            }
            at = at.wrapping_add(length);
        }
        Err(Unreadable::NothingToJudge)
    }

    /// Reads the name at the address `name`, and resolves it.
    pub fn path(self, folder: i32, name: u64, last: LastLink) -> Result<PathBuf, Unreadable> {
        self.resolve(folder, &self.text(name)?, last)
    }

    /// The file that `name` leads to from the folder with this descriptor. It need not exist.
    pub fn resolve(self, folder: i32, name: &[u8], last: LastLink) -> Result<PathBuf, Unreadable> {
        let path = match name {
            [] => return Err(Unreadable::NothingToJudge),
            [b'/', ..] => PathBuf::from(OsStr::from_bytes(name)),
            _ => self.link_of(folder)?.join(OsStr::from_bytes(name)),
        };
        // The folder's own path has no links, so a bare name that is not followed leads nowhere else.
        let is_bare = last == LastLink::Itself && !name.contains(&b'/') && !matches!(name, b"." | b"..");
        if is_bare { Ok(path) } else { self.trace_path(&path, last, &mut |_| {}) }
    }

    /// Where an absolute path leads. `on_the_way` gets each link, and each folder that a `..` leaves.
    pub fn trace_path(
        self,
        path: &Path,
        last: LastLink,
        on_the_way: &mut dyn FnMut(&Path),
    ) -> Result<PathBuf, Unreadable> {
        if path.iter().all(|name| name != "..") && has_no_links(path, last) {
            return Ok(path.components().collect());
        }
        self.walk(path, last, on_the_way)
    }

    pub fn descriptor_path(self, descriptor: i32) -> Result<PathBuf, Unreadable> {
        let path = self.link_of(descriptor)?;
        if is_nameless(&path) { Err(Unreadable::NothingToJudge) } else { Ok(path) }
    }

    /// What `/proc` shows for a descriptor: a path, or `socket:[N]` for a socket.
    pub fn descriptor_link(self, descriptor: i32) -> io::Result<PathBuf> {
        match descriptor {
            libc::AT_FDCWD => self.entry("cwd"),
            _ => self.entry(&format!("fd/{descriptor}")),
        }
        .read_link()
    }

    /// The name of a socket's protocol, such as `TCP` or `UDPv6`.
    pub fn protocol(self, socket: i32) -> Vec<u8> {
        let mut name = [0; 32];
        let length =
            rustix::fs::getxattr(self.entry(&format!("fd/{socket}")), "system.sockprotoname", &mut name);
        name[..length.unwrap_or(0)].to_vec()
    }

    /// The process that a pidfd, or a handle on a folder of `/proc`, stands for.
    pub fn process_behind(self, descriptor: i32) -> Result<i32, Unreadable> {
        let pid = match self.field(&format!("fdinfo/{descriptor}"), "Pid:")? {
            Some(pid) => pid.parse().ok(),
            None => self
                .link_of(descriptor)?
                .strip_prefix("/proc")
                .ok()
                .and_then(|pid| pid.to_str()?.parse().ok()),
        };
        pid.filter(|pid| *pid > 0).ok_or(Unreadable::NothingToJudge)
    }

    /// A descriptor of the observer's for the same open file. Some hosts, such as Docker, deny this.
    pub fn borrow_descriptor(self, descriptor: i32) -> Option<OwnedFd> {
        let process = Pid::from_raw(self.field("status", "Tgid:").ok()??.parse().ok()?)?;
        pidfd_getfd(pidfd_open(process, PidfdFlags::empty()).ok()?, descriptor, PidfdGetfdFlags::empty()).ok()
    }

    pub fn descriptor_flags(self, descriptor: i32) -> Option<OFlags> {
        let octal = self.field(&format!("fdinfo/{descriptor}"), "flags:").ok()??;
        u32::from_str_radix(&octal, 8).ok().map(OFlags::from_bits_retain)
    }

    /// The value after a label in one of the thread's files in `/proc`.
    fn field(self, file: &str, label: &str) -> io::Result<Option<String>> {
        let text = std::fs::read(self.entry(file))?;
        Ok(String::from_utf8_lossy(&text)
            .lines()
            .find_map(|line| Some(line.strip_prefix(label)?.trim().to_owned())))
    }

    /// Whether the thread has made a namespace of this kind for itself.
    pub fn has_own_namespace(self, kind: &str) -> bool {
        let theirs = self.entry("ns").join(kind);
        let ours = Path::new("/proc/self/ns").join(kind);
        matches!((theirs.read_link(), ours.read_link()), (Ok(theirs), Ok(ours)) if theirs != ours)
    }

    /// Whether a chroot or a mount of the thread's own makes `path` another place for it than for the observer.
    pub fn sees_elsewhere(self, path: &Path) -> bool {
        let root = self.entry("root");
        if root.read_link().is_ok_and(|root| root == Path::new("/")) && !self.has_own_namespace("mnt") {
            return false;
        }
        // A relative path was resolved from outside a chroot, and lies under the thread's root already.
        if root.read_link().is_ok_and(|root| root.parent().is_some() && path.starts_with(root)) {
            return false;
        }
        // The path need not exist, so the nearest place that exists for either side is compared.
        let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
        for place in path.ancestors() {
            let ours = identity(place);
            let theirs = identity(&root.join(place.strip_prefix("/").unwrap_or(place)));
            if ours.is_some() || theirs.is_some() {
                return ours != theirs;
            }
        }
        false
    }

    fn entry(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    fn link_of(self, descriptor: i32) -> Result<PathBuf, Unreadable> {
        let link = self.descriptor_link(descriptor)?;
        if link.is_absolute() { Ok(link) } else { Err(Unreadable::NothingToJudge) }
    }

    /// Follows links one by one, because `/proc/self` would lead the kernel to the observer.
    fn walk(
        self,
        path: &Path,
        last: LastLink,
        on_the_way: &mut dyn FnMut(&Path),
    ) -> Result<PathBuf, Unreadable> {
        let names = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<OsString>>();
        let mut resolved = PathBuf::from("/");
        let mut pending = names(path);
        let mut links = 0;
        while let Some(name) = pending.pop() {
            match name.as_bytes() {
                b"." => {}
                b".." => {
                    on_the_way(&resolved);
                    resolved.pop();
                }
                b"self" | b"thread-self" if resolved == Path::new("/proc") => {
                    resolved.push(self.0.to_string())
                }
                _ => resolved.push(name),
            }
            if pending.is_empty() && last == LastLink::Itself {
                break;
            }
            let Ok(target) = resolved.read_link() else { continue };
            on_the_way(&resolved);
            links += 1;
            let is_descriptor = resolved.starts_with("/proc") && resolved.iter().count() > 3;
            if links > MOST_LINKS || (is_descriptor && (target.is_relative() || is_nameless(&target))) {
                return Err(Unreadable::NothingToJudge);
            }
            resolved.pop();
            pending.extend(names(&target));
        }
        Ok(resolved)
    }
}

/// Checks for the usual case in one system call. Asking for a folder makes the open of a file fail, which saves closing
/// it.
fn has_no_links(path: &Path, last: LastLink) -> bool {
    let follow = if last == LastLink::Itself { OFlags::NOFOLLOW } else { OFlags::empty() };
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC | follow;
    let opened = rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    matches!(opened, Ok(_) | Err(Errno::NOENT | Errno::NOTDIR))
}

/// Whether a descriptor's link is that of a file which has been removed.
fn is_nameless(path: &Path) -> bool {
    path.as_os_str().as_bytes().ends_with(b" (deleted)") && !path.exists()
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn paths_lead_where_the_kernel_would_go() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        std::fs::create_dir_all(root.join("a/b")).unwrap();
        symlink("a/b", root.join("link")).unwrap();
        symlink(root.join("a/new"), root.join("dangling")).unwrap();
        symlink("loop", root.join("loop")).unwrap();
        let folder = std::fs::File::open(&root).unwrap();
        let by_descriptor = format!("/dev/fd/{}/link/x", folder.as_raw_fd());
        for (name, last, expected) in [
            ("./a//b/", LastLink::Followed, Some("a/b")),
            ("link/x", LastLink::Itself, Some("a/b/x")),
            ("link/../x", LastLink::Itself, Some("a/x")),
            ("link", LastLink::Itself, Some("link")),
            ("dangling", LastLink::Followed, Some("a/new")),
            (&by_descriptor, LastLink::Followed, Some("a/b/x")),
            ("/dev/null", LastLink::Itself, Some("/dev/null")),
            ("loop", LastLink::Followed, None),
        ] {
            let found = Tracee(process::own_pid()).resolve(folder.as_raw_fd(), name.as_bytes(), last).ok();
            assert_eq!(
                found.map(PathBuf::into_os_string),
                expected.map(|path| root.join(path).into()),
                "{name}"
            );
        }
    }
}
