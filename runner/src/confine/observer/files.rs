//! Decides on calls that change a file, a folder or their metadata.

use std::collections::{BTreeSet, HashMap};
use std::fs::{
    Metadata, {self},
};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, OFlags};
use rustix::io::Errno;

use super::attempt::{Change, Onto};
use super::copies::{
    Copies, {self},
};
use super::ledger::Offence;
use super::tracee::Tracee;
use super::{Answer, Judge};
use crate::base::paths::lies_in;
use crate::confine::{Touch, is_bound};
use crate::model::{Guard, Mechanism};
use crate::policy::protected::{Protected, git_may_refresh};
use crate::policy::{Zone, allow_path};

#[derive(Default)]
pub struct Memory {
    /// What the test may have made in the checkout, and has not removed.
    created: BTreeSet<PathBuf>,
    /// Protected files that the test has given a second name, by device and inode.
    aliases: HashMap<(u64, u64), PathBuf>,
    copies: Copies,
}

/// Why a path is not the test's to change.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Session,
    Of(Zone),
}

impl Judge {
    pub(super) fn on_change(&mut self, tracee: Tracee, path: &Path, change: Change) -> Answer {
        self.objection(tracee, path, change).unwrap_or_else(|| {
            self.remember(path, change);
            Answer::Proceed
        })
    }

    pub(super) fn on_rename(&mut self, tracee: Tracee, from: &Path, to: &Path, onto: Onto) -> Answer {
        let arrival = if onto == Onto::Refuse { Change::MakeFile } else { Change::Replace };
        if self.owner(to, arrival).is_some() && from.symlink_metadata().is_err() {
            return Answer::Fail(Errno::NOENT);
        }
        if let Some(answer) = self.objection(tracee, from, Change::MoveAway) {
            return answer;
        }
        if let Some(answer) = self.objection(tracee, to, arrival) {
            return answer;
        }
        self.remember(from, if onto == Onto::Exchange { Change::Replace } else { Change::MoveAway });
        self.remember(to, arrival);
        self.sockets.moved(from, to);
        Answer::Proceed
    }

    pub(super) fn on_link(&mut self, tracee: Tracee, from: Option<&Path>, to: &Path) -> Answer {
        if let Some(from) = from {
            self.sockets.moved(from, to);
            // `git clone` links the objects of a local repository, and never changes one.
            let is_protected =
                self.owner(from, Change::Truncate).is_some_and(|it| it != Owner::Of(Zone::Git));
            if is_protected && let Ok(file) = from.symlink_metadata() {
                self.files.aliases.insert((file.dev(), file.ino()), from.to_owned());
            }
        }
        self.on_change(tracee, to, Change::MakeFile)
    }

    pub(super) fn close_files(&mut self) {
        let Memory { created, copies, .. } = std::mem::take(&mut self.files);
        let remaining = created.into_iter().filter(|path| path.symlink_metadata().is_ok());
        self.ledger.left_in_checkout(remaining.map(Into::into));
        for (path, who) in copies.changed() {
            let change = Change::Open(OFlags::RDWR);
            if let Some(owner) = self.owner(&path, change) {
                self.record(|_| who, self.offence(&path, change, owner));
            }
        }
    }

    /// The answer to a call that must not simply go ahead.
    fn objection(&mut self, tracee: Tracee, path: &Path, change: Change) -> Option<Answer> {
        if change.only_reads() {
            return None;
        }
        if self.files.copies.is_companion(path)
            && let Some(answer) = self.substitute(tracee, path, change)
        {
            return Some(answer);
        }
        let original = self.behind_alias(path, change);
        let path = original.as_deref().unwrap_or(path);
        let owner = self.owner(path, change)?;
        if tracee.sees_elsewhere(path) {
            return Some(self.cannot_observe(tracee, "has mounts of its own"));
        }
        let found = path.symlink_metadata();
        if let Some(answer) = foregone(path, change, &found, owner) {
            return Some(answer);
        }
        let policy = &self.confinement.policy;
        if change == Change::MakeFolder && policy.allowed_writes.iter().any(|rule| rule.leads_through(path)) {
            return None;
        }
        if policy.is_cache(path) {
            if !crate::policy::is_bytecode_cache(path) {
                self.ledger.refuse(format!("a write to {}, a tool's cache", policy.spell(path)));
            }
            return Some(Answer::Fail(Errno::ACCESS));
        }
        if path.ends_with("index.lock") && is_git_query(tracee) {
            return Some(Answer::Fail(Errno::ACCESS));
        }
        // Better to name a test that only reads the caller's own database than to miss one that writes to it.
        let is_personal = matches!(owner, Owner::Of(Zone::Home | Zone::Protected));
        if found.is_ok_and(|file| file.is_file())
            && !(is_personal && copies::would_hide_writes(path))
            && let Some(answer) = self.substitute(tracee, path, change)
        {
            return Some(answer);
        }
        Some(self.block(tracee, self.offence(path, change, owner)))
    }

    fn owner(&mut self, path: &Path, change: Change) -> Option<Owner> {
        if lies_in(path, &self.subject.sandbox) {
            return None;
        }
        let policy = &self.confinement.policy;
        if policy.live_session_at(path).is_some() {
            return Some(Owner::Session);
        }
        let zone = policy.zone(path);
        let is_foreign = match zone {
            Zone::Free if change == Change::MoveAway && policy.holds_guarded(path) => {
                return Some(Owner::Of(Zone::Elsewhere));
            }
            Zone::Free => return self.cuts_off_a_server(path, change).then_some(Owner::Session),
            // A program sets the mode and the owner of a terminal that it has opened.
            Zone::Devices if matches!(change, Change::Mode(_) | Change::Owner(..)) => {
                !path.starts_with("/dev/pts")
            }
            Zone::Devices => change.removes() || (change.may_create() && !is_opening_existing(path, change)),
            Zone::Checkout => {
                let list = &policy.checkout.as_ref()?.protected_list;
                let protected = self.protected.get_or_insert_with(|| Protected::read(list));
                let relative = path.strip_prefix(&policy.checkout.as_ref()?.root).ok()?;
                protected.covers(path, relative) && !(change == Change::Times && path.is_dir())
            }
            // A clone that borrows objects touches one instead of writing it again.
            Zone::Git if change == Change::Times && path.iter().any(|name| name == "objects") => false,
            Zone::Git => !git_may_refresh(path),
            Zone::Elsewhere if path.starts_with("/proc") => {
                path.starts_with("/proc/sys") || path.ends_with("sysrq-trigger")
            }
            Zone::Home | Zone::Protected | Zone::OtherSandboxes | Zone::Elsewhere => true,
        };
        is_foreign.then_some(Owner::Of(zone))
    }

    /// Whether the call would take a socket in a shared folder away from a server that is not the test's.
    fn cuts_off_a_server(&self, path: &Path, change: Change) -> bool {
        let policy = &self.confinement.policy;
        let holds_live_socket = || {
            let mut sockets = policy.live_sockets.iter().map(|(_, socket)| socket);
            sockets.any(|socket| lies_in(socket, path) && socket.exists() && !policy.allows_socket(socket))
        };
        let is_foreign_socket = || {
            path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket())
                && !self.sockets.has_bound(path)
                && !self.sockets.may_be_unseen_work(path)
                && !policy.allows_socket(path)
                && is_bound(path)
        };
        match change {
            Change::MoveAway | Change::Mode(_) => holds_live_socket() || is_foreign_socket(),
            Change::RemoveFile | Change::Replace => is_foreign_socket(),
            _ => false,
        }
    }

    fn behind_alias(&self, path: &Path, change: Change) -> Option<PathBuf> {
        let alters_file = matches!(change, Change::Open(_)) || !(change.removes() || change.may_create());
        if self.files.aliases.is_empty() || !alters_file {
            return None;
        }
        let file = path.symlink_metadata().ok()?;
        self.files.aliases.get(&(file.dev(), file.ino())).cloned()
    }

    fn remember(&mut self, path: &Path, change: Change) {
        if lies_in(path, &self.subject.sandbox) {
            return;
        }
        let policy = &self.confinement.policy;
        let zone = policy.zone(path);
        if zone == Zone::Checkout && change.removes() {
            self.files.created.remove(path);
        } else if zone == Zone::Checkout && change.may_create() && change != Change::MakeFolder {
            self.files.created.insert(path.to_owned());
        }
        let is_shared = matches!(zone, Zone::Free | Zone::Checkout) && !policy.is_cache(path);
        if self.confinement.record_touches && is_shared && is_effective(path, change) {
            let how = match change {
                Change::MakeFolder => Touch::MakeFolder,
                _ if change.only_reads() => Touch::Read,
                _ => Touch::Change,
            };
            self.ledger.touch(policy.spell(path), how);
        }
    }

    /// Answers an open for both reading and writing with a copy, since most such opens only read.
    fn substitute(&mut self, tracee: Tracee, path: &Path, change: Change) -> Option<Answer> {
        let Change::Open(flags) = change else { return None };
        let is_cautious = flags & (OFlags::RWMODE | OFlags::TRUNC | OFlags::APPEND) == OFlags::RDWR;
        if !is_cautious || self.confinement.mechanism != Mechanism::Notify {
            return None;
        }
        let describer = &self.subject.describer;
        let file = self.files.copies.open(path, || describer.process(tracee.0, &tracee.name())).ok()?;
        let spelled = describer.redact(&self.confinement.policy.spell(path));
        self.ledger.refuse(format!("to open {spelled} for writing, and gave the test a copy"));
        Some(Answer::Substitute { file: file.into(), close_on_exec: flags.contains(OFlags::CLOEXEC) })
    }

    fn offence(&self, path: &Path, change: Change, owner: Owner) -> Offence {
        let spelled = self.confinement.policy.spell(path);
        let (guard, place, advice) = match owner {
            Owner::Session => (Guard::Session, ", which a live server needs", "keep sockets under $TMPDIR"),
            Owner::Of(Zone::Checkout) => {
                (Guard::Checkout, " in the checkout", "work on a copy under $TMPDIR")
            }
            Owner::Of(Zone::Git) => {
                (Guard::Checkout, " in your repository", "run git in a repository under $TMPDIR")
            }
            Owner::Of(Zone::Home) => {
                (Guard::Home, " in your real home", "use $HOME, which is the test's own")
            }
            Owner::Of(Zone::Protected) => {
                (Guard::Home, ", which is under [protect]", "work on a copy under $TMPDIR")
            }
            Owner::Of(Zone::OtherSandboxes) => {
                (Guard::Home, ", among other tests' sandboxes", "stay in $TMPDIR")
            }
            Owner::Of(_) => (Guard::Home, ", outside its sandbox", "write under $TMPDIR"),
        };
        let key = if owner == Owner::Session { "sockets" } else { "write" };
        let deed = format!("{} {spelled}{place}", change.verb());
        Offence { guard, deed, advice, line: allow_path(key, &spelled) }
    }
}

/// Such a command refreshes the index of any repository that it reads, and does as well without.
fn is_git_query(tracee: Tracee) -> bool {
    let mut words = crate::sys::process::arguments(tracee.0).into_iter().skip(1);
    while let Some(word) = words.next() {
        match word.as_encoded_bytes() {
            b"-C" | b"-c" | b"--git-dir" | b"--work-tree" => drop(words.next()),
            [b'-', ..] => {}
            command => return matches!(command, b"status" | b"diff" | b"describe") && tracee.name() == "git",
        }
    }
    false
}

fn is_opening_existing(path: &Path, change: Change) -> bool {
    matches!(change, Change::Open(_)) && path.exists()
}

/// Removing what is not there, or making what is, shares nothing with another test.
fn is_effective(path: &Path, change: Change) -> bool {
    match change {
        Change::RemoveFolder => path.read_dir().is_ok_and(|mut entries| entries.next().is_none()),
        Change::Open(flags) if flags.contains(OFlags::TMPFILE) => false,
        _ if change.only_reads() => !path.is_dir(),
        _ => true,
    }
}

/// The result of a call that would fail, or change nothing, without tripline too.
///
/// It is given here, since a read-only mount or Landlock would answer with another error.
fn foregone(path: &Path, change: Change, found: &io::Result<Metadata>, owner: Owner) -> Option<Answer> {
    // Outside the caller's own folders, a refusal by the system is the test's to expect.
    let needs = |path: &Path| match owner {
        Owner::Of(Zone::Elsewhere | Zone::Devices) => {
            rustix::fs::access(path, Access::WRITE_OK).err().map(Answer::Fail)
        }
        _ => None,
    };
    let needs_folder = || needs(path.parent()?);
    let file = match found {
        Ok(file) => file,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && change.may_create() => {
            return needs_folder();
        }
        Err(cause) => return Some(Answer::Fail(Errno::from_io_error(cause).unwrap_or(Errno::NOENT))),
    };
    let user = rustix::process::geteuid();
    let needs_ownership =
        || (!user.is_root() && file.uid() != user.as_raw()).then_some(Answer::Fail(Errno::PERM));
    let keeps = |id: u32, now: u32| id == u32::MAX || id == now;
    let errno = match change {
        Change::MakeFolder | Change::MakeFile => Errno::EXIST,
        Change::Open(flags) if flags.contains(OFlags::CREATE | OFlags::EXCL) => Errno::EXIST,
        Change::Open(_) | Change::Truncate | Change::RemoveFile if file.is_dir() => Errno::ISDIR,
        Change::Open(_) if file.is_symlink() => Errno::LOOP,
        Change::Open(flags) if !flags.intersects(OFlags::RWMODE | OFlags::TRUNC) => {
            return Some(Answer::Proceed);
        }
        Change::Open(_) if file.file_type().is_char_device() => return Some(Answer::Proceed),
        Change::Open(_) | Change::Truncate | Change::Times | Change::Attributes => return needs(path),
        Change::RemoveFolder if !file.is_dir() => Errno::NOTDIR,
        Change::RemoveFolder if fs::read_dir(path).is_ok_and(|mut it| it.next().is_some()) => Errno::NOTEMPTY,
        Change::RemoveFolder | Change::RemoveFile | Change::MoveAway | Change::Replace => {
            return needs_folder();
        }
        Change::Mode(mode) if (mode ^ file.mode()) & 0o7777 == 0 => {
            return needs_ownership().or(Some(Answer::Succeed));
        }
        Change::Owner(uid, gid) if keeps(uid, file.uid()) && keeps(gid, file.gid()) => {
            return Some(Answer::Succeed);
        }
        Change::Mode(_) | Change::Owner(..) => return needs_ownership(),
    };
    Some(Answer::Fail(errno))
}
