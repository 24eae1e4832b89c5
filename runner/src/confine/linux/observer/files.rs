//! Decides on calls that change a file, a folder or their metadata.
//!
//! Each call passes three steps. [`CallJudge::guarded_zone`] says whether the path is the test's to change. If it is
//! not, [`CallJudge::intercept`] looks for an answer that harms nothing, and blocks the call only if there is none. A
//! call that goes ahead is noted by [`CallJudge::remember`].

use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{MemfdFlags, OFlags};
use rustix::io::Errno;

use super::copies::Copies;
use super::intent::{FileCall, Recipient, RenameMode};
use super::natural_answer::natural_answer;
use super::processes::process_of;
use super::tracee::Tracee;
use super::zones::is_git_object;
use super::{Answer, CallJudge, git_index};
use crate::base::bytecode::is_in_bytecode_cache;
use crate::base::git_index::has_same_entries;
use crate::base::paths::{AnyPath, lies_in, tree};
use crate::confine::linux::owners;
use crate::model::{
    BlindSpot, Disturbance, FileIdentity, FileOperation, ForbiddenCall, Mechanism, Resource, SideEffect,
    Touch, Zone,
};
use crate::policy::ownership::leftovers::{self, MOST_LEFTOVERS};
use crate::policy::ownership::{PathStatus, is_marker};
use crate::policy::{Access, Decision, Grant};
use crate::sys::run_lock;

/// What the observer knows of the running test's files.
#[derive(Default)]
pub struct FileState {
    /// The paths in the checkout that the test may have written. If the test later tried to remove one, the value says
    /// which file was there at that moment. The observer does not see a call's result, so a removal counts only if that
    /// very file has gone in the end.
    written: BTreeMap<PathBuf, Option<FileBirth>>,
    /// Those of `written` that the worker has not been told of.
    newly_written: HashSet<PathBuf>,
    /// The folders of the nested tripline runs that the test itself started.
    pub own_runs: HashSet<PathBuf>,
    /// What the test has made or changed among the user's files. A folder stands for all that it holds.
    own_paths: HashSet<PathBuf>,
    /// The guarded files that the test has made a hard link to, each with its guarded path.
    hard_links: HashMap<FileIdentity, PathBuf>,
    copies: Copies,
}

/// Tells a file from a later one at the same path, which may well get the same inode.
#[derive(Clone, Copy, PartialEq)]
struct FileBirth(FileIdentity, Option<SystemTime>);

impl FileBirth {
    fn of(path: &Path) -> Option<Self> {
        let file = path.symlink_metadata().ok()?;
        Some(Self((&file).into(), file.created().or_else(|_| file.modified()).ok()))
    }
}

impl FileState {
    pub fn take_newly_written(&mut self) -> Vec<AnyPath> {
        self.newly_written.drain().map(AnyPath::from).collect()
    }
}

impl CallJudge {
    pub(super) fn on_file_call(&mut self, tracee: Tracee, path: &Path, call: FileCall) -> Answer {
        // Writing to a process's file in /proc changes that process.
        if let Some(pid) = process_of(path)
            && matches!(call, FileCall::Open(_))
            && !call.only_reads()
        {
            return self.on_disturbance(tracee, Recipient::Process(pid), Disturbance::Alter);
        }
        // A `chown` must fail as it would outside the user namespace.
        if let FileCall::Owner(user, group) = call
            && (owners::is_foreign_owner(user, group) || owners::is_unmapped_group(group))
            && path.symlink_metadata().is_ok()
            && !tracee.has_own_namespace("user")
        {
            if owners::is_foreign_owner(user, group) {
                return Answer::Fail(Errno::PERM);
            }
            // The group is one of the caller's, so the call would have worked there.
            self.ledger.refuse_quietly(SideEffect::IdsUnmapped);
        }
        if self.hides_secrets
            && call.only_reads()
            && self.confinement.policy.secret_at(path).is_some()
            && path.is_file()
        {
            return empty_file(call).unwrap_or(Answer::Fail(Errno::ACCESS));
        }
        if let Some(answer) = self.intercept(tracee, path, call) {
            return answer;
        }
        self.remember(path, call);
        Answer::Proceed
    }

    pub(super) fn on_rename(&mut self, tracee: Tracee, from: &Path, to: &Path, onto: RenameMode) -> Answer {
        let arrival = if onto == RenameMode::Refuse { FileCall::MakeFile } else { FileCall::Replace };
        let has_source = || from.symlink_metadata().is_ok();
        if self.guarded_zone(to, arrival).is_some() && !has_source() {
            return Answer::Fail(Errno::NOENT);
        }
        let blocked_before = self.ledger.blocked_calls;
        if let Some(answer) = self.intercept(tracee, from, FileCall::MoveAway) {
            // The help must allow both ends of the move.
            if self.ledger.blocked_calls > blocked_before {
                self.intercept(tracee, to, arrival);
            }
            return answer;
        }
        if git_index::is_being_replaced(from, to)
            && let Some(zone) = self.guarded_zone(to, arrival)
        {
            return self.on_new_index(tracee, from, to, zone);
        }
        if let Some(answer) = self.intercept(tracee, to, arrival) {
            return answer;
        }
        let departure = if onto == RenameMode::Exchange { FileCall::Replace } else { FileCall::MoveAway };
        self.remember(from, departure);
        if lies_in(to, &self.test.sandbox) || has_source() {
            self.remember(to, arrival);
        }
        if !lies_in(to, &self.test.sandbox) && from.is_dir() {
            self.ledger.evidence.reach.allowed_changes.insert(to.into());
        }
        self.servers.moved(from, to);
        Answer::Proceed
    }

    /// Lets git put a new index in place, unless that would change what is staged.
    fn on_new_index(&mut self, tracee: Tracee, draft: &Path, index: &Path, zone: Zone) -> Answer {
        if git_index::is_query(tracee) || has_same_entries(index, draft) {
            return Answer::Proceed;
        }
        self.ledger.block(
            tracee,
            ForbiddenCall::Change { operation: FileOperation::Stage, path: index.into(), zone },
        )
    }

    pub(super) fn on_link(&mut self, tracee: Tracee, from: Option<&Path>, to: &Path) -> Answer {
        if let Some(from) = from {
            self.servers.moved(from, to);
            // `git clone` links the objects of a local repository, and never changes one.
            if self.guarded_zone(from, FileCall::Truncate).is_some()
                && !is_git_object(from)
                && let Ok(file) = from.symlink_metadata()
            {
                self.files.hard_links.insert((&file).into(), from.to_owned());
            }
        }
        self.on_file_call(tracee, to, FileCall::MakeFile)
    }

    /// Records what shows only when the test has ended: what it left behind, and which copies it changed.
    pub(super) fn close_files(&mut self) {
        let FileState { written, own_paths, copies, .. } = std::mem::take(&mut self.files);
        let left = &mut self.ledger.evidence.cleanup.leftovers;
        for path in own_paths.iter().flat_map(|path| tree(path)).take(MOST_LEFTOVERS) {
            left.extend(leftovers::as_left_by_a_test(&path));
            if self.ownership.history.has_before() {
                left.extend(leftovers::whatever_its_content(&path));
            }
        }
        for (path, removed) in written {
            let Some(present) = FileBirth::of(&path) else { continue };
            // If the test removed its file and another is there now, that one is another test's.
            if removed.is_none_or(|removed| removed == present) {
                self.ledger.evidence.findings.left_in_checkout.push(path.into());
            }
        }
        for (path, by) in copies.changed() {
            if let Some(zone) = self.guarded_zone(&path, FileCall::Open(OFlags::RDWR)) {
                let call = ForbiddenCall::Change { operation: FileOperation::Write, path: path.into(), zone };
                self.ledger.record(|| by, call);
            }
        }
    }

    /// Returns `None` if the call may go ahead as usual. Otherwise it returns the answer that the test gets.
    fn intercept(&mut self, tracee: Tracee, path: &Path, call: FileCall) -> Option<Answer> {
        if call.only_reads() {
            return None;
        }
        // SQLite's `-wal` and `-shm` files beside a copied database must be copies too.
        if self.files.copies.is_companion(path)
            && let Some(answer) = self.give_copy(tracee, path, call)
        {
            return Some(answer);
        }
        let original = self.original_behind_link(path, call);
        let path = original.as_deref().unwrap_or(path);
        let zone = match self.guarded_zone(path, call) {
            Some(zone) => zone,
            None if git_index::would_lose_entries(tracee, path, call) => {
                self.guarded_zone(&path.with_file_name("index"), call)?
            }
            None => return None,
        };
        self.on_guarded_path(tracee, path, call, zone)
    }

    /// Blocks a change of a guarded path, unless a correct test could make that call too.
    fn on_guarded_path(&mut self, tracee: Tracee, path: &Path, call: FileCall, zone: Zone) -> Option<Answer> {
        if tracee.sees_elsewhere(path) {
            return Some(self.cannot_observe(BlindSpot::OwnMounts(tracee.name())));
        }
        let found = path.symlink_metadata();
        let policy = &self.confinement.policy;
        // With namespaces, a mount hides what is really in a secret folder. So the observer cannot tell there what the
        // system itself would answer.
        let is_masked = found.is_err() && policy.secret_at(path).is_some();
        if !is_masked && let Some(answer) = natural_answer(path, call, &found, zone) {
            return Some(answer);
        }
        if call == FileCall::MakeFolder && policy.leads_to_a_grant(path) {
            return None;
        }
        // Tools go on without their caches, and git without refreshing its index. So these fail with no violation.
        if policy.is_cache(path) {
            if !is_in_bytecode_cache(path) {
                self.ledger.refuse_quietly(SideEffect::CacheRefused(path.into()));
            }
            return Some(Answer::Fail(Errno::ACCESS));
        }
        if (path.ends_with("index.lock") && git_index::is_query(tracee))
            || (call == FileCall::MakeFolder && is_gpg_socket_folder(path))
        {
            return Some(Answer::Fail(Errno::ACCESS));
        }
        if found.is_ok_and(|file| file.is_file())
            && let Some(answer) = self.give_copy(tracee, path, call)
        {
            return Some(answer);
        }
        let change = ForbiddenCall::Change { operation: call.operation(), path: path.into(), zone };
        Some(self.ledger.block(tracee, change))
    }

    /// The guarded path of the file that the call would change through a hard link which the test has made.
    fn original_behind_link(&self, path: &Path, call: FileCall) -> Option<PathBuf> {
        if self.files.hard_links.is_empty() || !call.alters_file() {
            return None;
        }
        let file = FileIdentity::from(&path.symlink_metadata().ok()?);
        self.files.hard_links.get(&file).cloned()
    }

    /// Records a call that goes ahead.
    fn remember(&mut self, path: &Path, call: FileCall) {
        if lies_in(path, &self.test.sandbox) {
            return;
        }
        self.ledger.evidence.symptoms.shared_a_cargo_build |= path.ends_with(".cargo-lock");
        let Decision::Granted(grant) = self.decide_write(path) else {
            self.note_touch(path, call, self.confinement.policy.zone(path) == Zone::Checkout);
            return;
        };
        let (access, is_explicit) = (grant.access, grant.origin.is_explicit());
        let is_in_checkout = grant.is_for_checkout();
        if !call.only_reads() && !is_explicit && self.makes_it_the_tests_own(path, call, grant) {
            self.ownership.history.add_to_journal(path);
            if !call.removes() && !path.ancestors().any(|step| self.files.own_paths.contains(step)) {
                self.files.own_paths.insert(path.to_owned());
            }
        }
        if is_explicit && !call.only_reads() {
            self.ledger.evidence.reach.allowed_changes.insert(path.into());
        }
        self.note_touch(path, call, matches!(access, Access::Write | Access::WriteScratch));
        if call.removes()
            && let Some(removed) = self.files.written.get_mut(path)
        {
            *removed = FileBirth::of(path).or(*removed);
        }
        if !call.only_reads() && !call.removes() && access != Access::Overwrite {
            self.remember_write(path, call, is_in_checkout);
        }
    }

    /// Whether other tests and later runs need to be told that, after this granted call, the path is not the user's.
    fn makes_it_the_tests_own(&self, path: &Path, call: FileCall, grant: &Grant) -> bool {
        let is_among_users_files = grant.access == Access::WriteScratch
            && grant.path_rule().is_some_and(|rule| self.status(path, rule.base()) == PathStatus::Scratch);
        if self.is_in_private_tmp(path) || !(is_among_users_files || is_marker(path)) {
            return false;
        }
        match path.symlink_metadata() {
            // A folder that is there may hold the user's files, unless it is about to be replaced.
            Ok(found) if found.is_dir() => call == FileCall::Replace,
            Ok(_) => !call.needs_free_name(),
            Err(_) => call.may_create(),
        }
    }

    /// Records a granted call that makes or changes a file outside the sandbox.
    fn remember_write(&mut self, path: &Path, call: FileCall, is_in_checkout: bool) {
        let found = path.symlink_metadata().ok();
        // A call that is bound to fail must not make another test's file this one's.
        let will_fail =
            if found.is_some() { call.needs_free_name() } else { !path.parent().is_some_and(Path::is_dir) };
        if will_fail {
            return;
        }
        if self.test.is_server && call.may_create() && !is_in_bytecode_cache(path) {
            self.ledger.evidence.cleanup.made_outside.insert(path.into());
        }
        if let Some(file) = found.filter(|file| call.alters_file() && file.is_file() && file.nlink() > 1) {
            self.ledger.linked_files.insert((&file).into());
        }
        if call == FileCall::MakeFolder {
            if run_lock::is_named_like_a_run(path) {
                self.files.own_runs.insert(path.to_owned());
            }
        } else if is_in_checkout && call.may_create() {
            self.files.written.insert(path.to_owned(), None);
            self.files.newly_written.insert(path.to_owned());
            if let Some(progress) = self.ledger.progress() {
                self.ledger.evidence.findings.written_at.insert(path.into(), progress);
            }
        }
    }

    /// Records the use of a path for `prove`. `is_shared` says whether another test could use the path too.
    fn note_touch(&mut self, path: &Path, call: FileCall, is_shared: bool) {
        if self.confinement.record_touches
            && is_shared
            && !self.confinement.policy.is_cache(path)
            && is_effective(path, call)
        {
            let how = match call {
                FileCall::MakeFolder => Touch::MakeFolder,
                _ if call.only_reads() => Touch::Read,
                _ => Touch::Change,
            };
            self.ledger.touch(Resource::Path(path.into()), how);
        }
    }

    /// Answers an open for both reading and writing with a copy, since most such opens only read.
    fn give_copy(&mut self, tracee: Tracee, path: &Path, call: FileCall) -> Option<Answer> {
        let FileCall::Open(flags) = call else { return None };
        // The observer itself can read a secret, and must not pass it on. Ptrace cannot hand a file over.
        if !is_plain_read_write(flags)
            || self.confinement.enforcement.mechanism != Mechanism::Notify
            || self.confinement.policy.secret_at(path).is_some()
        {
            return None;
        }
        let file = self.files.copies.open(path, &self.test.sandbox, || tracee.command_line()).ok()?;
        rustix::fs::fcntl_setfl(&file, flags & OFlags::APPEND).ok()?;
        Some(Answer::Substitute { file: file.into(), close_on_exec: flags.contains(OFlags::CLOEXEC) })
    }
}

/// Whether an open is for reading and writing, and does not truncate.
fn is_plain_read_write(flags: OFlags) -> bool {
    flags & (OFlags::RWMODE | OFlags::TRUNC) == OFlags::RDWR
}

/// Answers the open of a secret with an empty file, as the mount over it would with namespaces.
fn empty_file(call: FileCall) -> Option<Answer> {
    let FileCall::Open(flags) = call else { return None };
    let file = rustix::fs::memfd_create("secret", MemfdFlags::CLOEXEC).ok()?;
    Some(Answer::Substitute { file, close_on_exec: flags.contains(OFlags::CLOEXEC) })
}

/// Whether gpg would keep sockets here. If it cannot make this folder, it keeps them in its own.
fn is_gpg_socket_folder(path: &Path) -> bool {
    path.strip_prefix("/run/user").is_ok_and(|rest| rest.iter().nth(1).is_some_and(|name| name == "gnupg"))
}

/// Whether the call can matter to another test. Failing to remove a full folder, opening a folder and making a nameless
/// file cannot.
fn is_effective(path: &Path, call: FileCall) -> bool {
    match call {
        FileCall::RemoveFolder => path.read_dir().is_ok_and(|mut entries| entries.next().is_none()),
        FileCall::Open(flags) if flags.contains(OFlags::TMPFILE) => false,
        _ if call.only_reads() => !path.is_dir(),
        _ => true,
    }
}
