//! Says whether a call would change something that is not the test's, and which guarded zone that lies in.
//!
//! The policy decides by the path. This file adds what only the running test can tell, such as which sockets and nested
//! runs are its own.

use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use super::CallJudge;
use super::intent::FileCall;
use crate::base::paths::{lies_in, tree};
use crate::model::Zone;
use crate::policy::ownership::{PathStatus, is_marker};
use crate::policy::{Access, Decision};
use crate::sys::run_lock;
use crate::sys::socket::{is_bound, is_socket};

impl CallJudge {
    /// The guarded zone that the call would change, or `None` if the test may make the call.
    pub(super) fn guarded_zone(&self, path: &Path, call: FileCall) -> Option<Zone> {
        if lies_in(path, &self.test.sandbox) {
            return None;
        }
        let policy = &self.confinement.policy;
        if policy.live_session_at(path).is_some() {
            return Some(Zone::LiveSocket);
        }
        let grant = match self.decide_write(path) {
            Decision::Granted(grant) => grant,
            Decision::Refused(zone) => return self.zone_of_refusal(path, call, zone),
        };
        let is_explicit = grant.origin.is_explicit();
        if policy.secret_at(path).is_some() {
            Some(Zone::Protected)
        } else if grant.access == Access::Overwrite {
            if only_overwrites(path, call) { None } else { Some(Zone::Elsewhere) }
        } else if !is_explicit && self.is_in_another_run(path) {
            Some(Zone::OtherSandboxes)
        } else if self.cuts_off_a_server(path, call) {
            Some(Zone::LiveSocket)
        } else if !is_explicit
            && matches!(call, FileCall::MoveAway | FileCall::Replace)
            && let Some(zone) = self.zone_of_contents(path)
        {
            Some(zone)
        } else if call == FileCall::MoveAway && policy.holds_guarded(path) {
            Some(Zone::Elsewhere)
        } else {
            None
        }
    }

    /// The policy's decision on a path as it is now. A file of the user's that has gone cannot be harmed.
    pub(super) fn decide_write(&self, path: &Path) -> Decision<'_> {
        self.confinement.policy.decide_write(path, |top| self.status(path, top))
    }

    pub(super) fn status(&self, path: &Path, top: &Path) -> PathStatus {
        if self.is_in_private_tmp(path) {
            return PathStatus::Scratch;
        }
        match self.ownership.status(path, top) {
            PathStatus::Untracked | PathStatus::Existing
                if path.symlink_metadata().is_err() && !is_marker(path) =>
            {
                PathStatus::Scratch
            }
            status => status,
        }
    }

    /// Whether the path lies in the part of `/tmp` that only this worker has, and empties after each test.
    pub(super) fn is_in_private_tmp(&self, path: &Path) -> bool {
        let Some(shown) = &self.shown_in_private_tmp else { return false };
        lies_in(path, Path::new("/tmp")) && !shown.iter().any(|entry| lies_in(path, entry))
    }

    /// Excepts the refused calls that lose nothing, and gives some others a more telling zone.
    fn zone_of_refusal(&self, path: &Path, call: FileCall, zone: Zone) -> Option<Zone> {
        let is_among_scratch_files =
            matches!(zone, Zone::Checkout | Zone::Untracked | Zone::Ignored | Zone::Existing);
        match zone {
            // A folder's times move with every scratch file in it.
            _ if is_among_scratch_files && call == FileCall::Times && path.is_dir() => None,
            // A clone that borrows objects touches one instead of writing it again.
            Zone::Repository | Zone::Ignored | Zone::Existing
                if call == FileCall::Times && is_git_object(path) =>
            {
                None
            }
            // A family that may use a server may also restart it, which replaces its socket.
            Zone::Ignored | Zone::Existing
                if self.confinement.policy.grant_for_socket(path).is_some() && is_socket(path) =>
            {
                None
            }
            Zone::Existing if self.is_in_another_run(path) => Some(Zone::OtherSandboxes),
            Zone::Ignored | Zone::Existing if self.cuts_off_a_server(path, call) => Some(Zone::LiveSocket),
            _ => Some(zone),
        }
    }

    /// The zone of the first of the user's files in a folder that a test wants to move. An earlier run's tests may have
    /// left the folder, and the user may have added to it.
    fn zone_of_contents(&self, folder: &Path) -> Option<Zone> {
        if self.is_in_private_tmp(folder) || self.ownership.history.is_changed_by_this_run(folder) {
            return None;
        }
        tree(folder).skip(1).find_map(|path| match self.decide_write(&path) {
            Decision::Refused(zone) => Some(zone),
            Decision::Granted(_) => None,
        })
    }

    /// Whether the path lies in the folder of a run that is going on beside this one, or around it.
    fn is_in_another_run(&self, path: &Path) -> bool {
        let policy = &self.confinement.policy;
        // The project of a nested run lies in the outer run's folder, and is no less writable for that.
        let is_granted_whole = |folder: &Path| {
            policy.grants.iter().any(|grant| grant.path_rule().is_some_and(|rule| rule.base() == folder))
        };
        path.ancestors().enumerate().any(|(depth, folder)| {
            run_lock::is_named_like_a_run(folder)
                && !path.ancestors().take(depth + 1).any(is_granted_whole)
                && !self.files.own_runs.contains(folder)
                && run_lock::is_held(folder)
        })
    }

    /// Whether the call would take a socket in a shared folder away from a server that is not the test's.
    fn cuts_off_a_server(&self, path: &Path, call: FileCall) -> bool {
        let policy = &self.confinement.policy;
        let holds_live_socket = || {
            let mut sockets = policy.live_sockets.iter().map(|live| &live.path);
            sockets.any(|socket| {
                lies_in(socket, path) && socket.exists() && policy.live_session_at(socket).is_some()
            })
        };
        let is_foreign_socket = || {
            path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket())
                && !self.servers.has_bound(path)
                && !self.servers.may_be_made_unobserved(path)
                && policy.grant_for_socket(path).is_none()
                && is_bound(path)
        };
        match call {
            FileCall::MoveAway | FileCall::Mode(_) => holds_live_socket() || is_foreign_socket(),
            FileCall::RemoveFile | FileCall::Replace => is_foreign_socket(),
            _ => false,
        }
    }
}

/// Whether a call under `/dev` or `/proc` leaves the entries there, and the system's settings, as they are.
fn only_overwrites(path: &Path, call: FileCall) -> bool {
    if path.starts_with("/proc") {
        return !path.starts_with("/proc/sys") && !path.ends_with("sysrq-trigger");
    }
    match call {
        // A program sets the mode and the owner of a terminal that it has opened.
        FileCall::Mode(_) | FileCall::Owner(..) => path.starts_with("/dev/pts"),
        FileCall::Open(_) => !call.may_create() || path.exists(),
        _ => !call.removes() && !call.may_create(),
    }
}

pub fn is_git_object(path: &Path) -> bool {
    path.ancestors().any(|folder| folder.ends_with("objects") && folder.with_file_name("HEAD").is_file())
}
