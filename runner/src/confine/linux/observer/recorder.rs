//! Records one test's inputs for `--cached`: each path that the test looked at and did not make itself.
//!
//! A missed input would let a stale result count as a pass. So wherever the list may be incomplete, the recorder notes
//! a doubt, and a test with a doubt gets no record. [`InputRecorder::look_up`] takes the calls that look at a path, and
//! [`InputRecorder::change`] those that change one.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustix::fs::OFlags;

use super::intent::{FileCall, Intent, RenameMode, SocketAddress};
use super::interpreter;
use super::lookups::NamedPath;
use super::tracee::{LastLink, Tracee, Unreadable};
use crate::base::bytecode::{is_bytecode, is_stale_bytecode};
use crate::base::git_index::is_index;
use crate::base::node_caches::is_node_cache;
use crate::base::paths::lies_in;
use crate::confine::{Evidence, InputTrace, Sighting};
use crate::model::{Lookup, Uncacheable, Zone};
use crate::policy::ownership::{PathStatus, is_git_housekeeping};
use crate::policy::{Decision, Origin, Policy, Secret};

const MOST_INPUTS: usize = 100_000;
/// The kernel follows no longer chain of scripts to a loader.
const MOST_INTERPRETERS: usize = 6;

pub struct InputRecorder {
    policy: Arc<Policy>,
    trace: InputTrace,
    /// Look-ups that would add nothing: the whole path as the call spells it, the kind, and whether the file is run.
    /// Most calls are found here, which saves resolving their paths.
    known: HashSet<(Vec<u8>, Lookup, bool)>,
    /// What the test has made in the temp folders.
    made: HashSet<PathBuf>,
    /// The ports on loopback that the test has tried while no server of its own was there.
    pub tried_ports: HashSet<u16>,
    /// The ports at which the test has reached a server of its own.
    pub own_ports: HashSet<u16>,
    /// The ports that the test has bound by their number.
    pub bound_ports: HashSet<u16>,
    /// Gets each call too, once a shared process has begun its last teardown.
    of_last_teardown: Option<Box<Self>>,
}

/// A path, and the change that a call would make to it. `None` is for a path that the call only names.
pub type AffectedPath = (PathBuf, Option<FileCall>);

impl InputRecorder {
    pub fn new(policy: Arc<Policy>) -> Self {
        let trace = InputTrace {
            began: SystemTime::now(),
            lookups: BTreeMap::new(),
            written: BTreeSet::new(),
            doubt: None,
            of_last_teardown: None,
        };
        Self {
            policy,
            trace,
            known: HashSet::new(),
            made: HashSet::new(),
            tried_ports: HashSet::new(),
            own_ports: HashSet::new(),
            bound_ports: HashSet::new(),
            of_last_teardown: None,
        }
    }

    /// The recorder of the next job in the same process, which still owns what this one has made.
    pub fn for_next_job(&self) -> Self {
        Self {
            made: self.made.clone(),
            own_ports: self.own_ports.clone(),
            ..Self::new(Arc::clone(&self.policy))
        }
    }

    pub fn begin_last_teardown(&mut self) {
        if self.of_last_teardown.is_none() {
            self.of_last_teardown = Some(self.for_next_job().into());
        }
    }

    /// Notes that the inputs may be incomplete. The first reason is kept.
    pub fn doubt(&mut self, why: Uncacheable) {
        self.trace.doubt.get_or_insert(why);
    }

    pub fn look_up(&mut self, tracee: Tracee, named: Result<NamedPath, Unreadable>) {
        if let Some(teardown) = &mut self.of_last_teardown {
            teardown.look_up(tracee, named.clone());
        }
        if let Err(Unreadable::Denied) = named.and_then(|named| self.follow(tracee, named, MOST_INTERPRETERS))
        {
            self.doubt(Uncacheable::NotObserved);
        }
    }

    /// Records a path and each link on the way to it. For a program, it goes on to as many as `interpreters` more
    /// files.
    fn follow(&mut self, tracee: Tracee, named: NamedPath, interpreters: usize) -> Result<(), Unreadable> {
        let NamedPath { folder, name, how, is_run } = named;
        let means_a_folder = name.ends_with(b"/") || name.ends_with(b"/.");
        let last =
            if how == Lookup::Entry && !means_a_folder { LastLink::Itself } else { LastLink::Followed };
        let whole = match name[..] {
            [] if how == Lookup::List || is_run => {
                tracee.descriptor_path(folder)?.into_os_string().into_encoded_bytes()
            }
            [] => return Ok(()),
            [b'/', ..] => name,
            _ => [tracee.descriptor_path(folder)?.as_os_str().as_bytes(), b"/", &name].concat(),
        };
        let spelled = (whole, how, is_run);
        if spelled.0 == b"/dev/null" || self.known.contains(&spelled) {
            return Ok(());
        }
        // The test may remove its own links, so they are followed at once.
        let mut is_settled = true;
        let mut on_the_way = |step: &Path| is_settled &= self.record(step, Lookup::Entry);
        let path = tracee.trace_path(Path::new(OsStr::from_bytes(&spelled.0)), last, &mut on_the_way)?;
        if self.record(&path, how) && is_settled && self.known.len() < MOST_INPUTS {
            self.known.insert(spelled);
        }
        if is_run
            && interpreters > 0
            && let Some(name) = interpreter::of(&path)
        {
            let interpreter = NamedPath { folder: libc::AT_FDCWD, name, how, is_run };
            return self.follow(tracee, interpreter, interpreters - 1);
        }
        Ok(())
    }

    /// Records a look-up of a resolved path. Returns whether another such look-up would add nothing.
    fn record(&mut self, path: &Path, how: Lookup) -> bool {
        if self.is_own(path) || is_state_of_the_system(path) {
            return false;
        }
        if is_node_cache(path) || (how != Lookup::List && self.is_derived(path) && !is_stale_bytecode(path)) {
            return true;
        }
        if self.trace.lookups.len() == MOST_INPUTS {
            self.doubt(Uncacheable::TooManyInputs);
            return true;
        }
        let found = path.symlink_metadata();
        let now = Sighting::with(&found, path, how);
        let first = *self.trace.lookups.entry((path.into(), how)).or_insert(now);
        if (first == Sighting::Absent) != (now == Sighting::Absent) {
            self.doubt(Uncacheable::ChangedMeanwhile(path.into()));
        }
        let is_stream =
            |kind: std::fs::FileType| kind.is_fifo() || kind.is_char_device() || kind.is_block_device();
        if how == Lookup::Read && found.is_ok_and(|file| is_stream(file.file_type())) {
            self.doubt(Uncacheable::NoFile(path.into()));
        }
        // Another test's scratch file may come and go while this one runs.
        now != Sighting::Absent || self.policy.zone(path) != Zone::Checkout
    }

    /// Records a call that would change a path. Even a refused change tells the test what is there, so the path is an
    /// input.
    pub fn change(&mut self, affected: &AffectedPath, goes_ahead: bool) {
        if let Some(teardown) = &mut self.of_last_teardown {
            teardown.change(affected, goes_ahead);
        }
        let (path, call) = affected;
        if self.is_own(path) || is_state_of_the_system(path) || self.is_derived(path) {
            return;
        }
        let Some(call) = *call else {
            self.record(path, Lookup::Entry);
            return;
        };
        let is_there = path.symlink_metadata().is_ok();
        let decision = self.policy.decide_write(path, |_| PathStatus::Scratch);
        let is_temporary =
            goes_ahead && matches!(decision, Decision::Granted(grant) if grant.origin == Origin::TempFolder);
        let replaces = replaces_content(call);
        // What a temporary file held before it was replaced cannot matter to the test.
        if !(is_temporary && replaces) {
            self.record(path, Lookup::Entry);
        }
        if let Some(folder) = path.parent() {
            self.record(folder, Lookup::Probe);
        }
        if is_temporary && call.may_create() && (replaces || !is_there) {
            self.made.insert(path.clone());
            self.known.clear();
        } else if goes_ahead
            && has_effect(path, call, is_there)
            && !is_temporary
            && !is_index(path)
            && self.trace.written.len() < MOST_INPUTS
        {
            self.trace.written.insert(path.clone().into());
        }
    }

    /// Whether the path lies in the run's folder, or in something that the test has made.
    fn is_own(&self, path: &Path) -> bool {
        lies_in(path, &self.policy.run_directory)
            || (!self.made.is_empty() && path.ancestors().any(|above| self.made.contains(above)))
    }

    /// Whether a tool such as Python or git derives this file from others, and checks it against those before use.
    fn is_derived(&self, path: &Path) -> bool {
        is_bytecode(path)
            || is_node_cache(path)
            || (self.policy.zone(path) == Zone::Repository && is_git_housekeeping(path))
    }

    pub fn opened_secrets(&self) -> impl Iterator<Item = &Secret> {
        let opened = self.trace.lookups.keys().filter(|(_, how)| *how == Lookup::Read);
        opened.filter_map(|(path, _)| self.policy.secret_at(path))
    }

    /// Ends the record, and gives it the most telling of the doubts that apply.
    pub fn finish(mut self, evidence: &Evidence) -> InputTrace {
        self.trace.of_last_teardown =
            self.of_last_teardown.take().map(|teardown| teardown.finish(evidence).into());
        if !evidence.reach.blind_spots.is_empty() {
            self.trace.doubt = Some(Uncacheable::NotObserved);
        } else if evidence.reach.reached_outside_server {
            self.trace.doubt = Some(Uncacheable::ReachedServer);
        } else if let Some(path) = self.trace.written.first() {
            self.trace.doubt = Some(Uncacheable::Wrote(path.clone()));
        } else if !self.tried_ports.is_subset(&self.own_ports) {
            self.trace.doubt = Some(Uncacheable::TriedPort);
        } else if !self.bound_ports.is_subset(&self.own_ports) {
            self.trace.doubt = Some(Uncacheable::OpenToClients);
        } else if evidence.symptoms.interrupted {
            self.doubt(Uncacheable::Interrupted);
        }
        self.trace
    }
}

/// Whether the call leaves nothing of what was at the path.
fn replaces_content(call: FileCall) -> bool {
    match call {
        FileCall::Open(flags) => flags.contains(OFlags::CREATE | OFlags::TRUNC) && !call.needs_free_name(),
        _ => call == FileCall::Replace,
    }
}

/// Whether the call would change anything if it went ahead.
fn has_effect(path: &Path, call: FileCall, is_there: bool) -> bool {
    if !is_there {
        return call.may_create() && path.parent().is_some_and(Path::is_dir);
    }
    // `flock` opens its file in this way.
    let only_creates =
        matches!(call, FileCall::Open(flags) if !flags.intersects(OFlags::RWMODE | OFlags::TRUNC));
    !call.needs_free_name() && !only_creates
}

/// The paths that a call would change or depend on, beside those that it looks up.
pub fn affected_paths(intent: &Intent) -> Vec<AffectedPath> {
    let socket_file = |address: &SocketAddress, call| match address {
        SocketAddress::Path(path) => Some((path.clone(), call)),
        _ => None,
    };
    match intent {
        Intent::File(path, call) if !call.only_reads() => vec![(path.clone(), Some(*call))],
        Intent::Rename { from, to, onto } => {
            let arrival = match onto {
                RenameMode::Replace => FileCall::Replace,
                RenameMode::Refuse => FileCall::MakeFile,
                // What was there stays the test's input.
                RenameMode::Exchange => FileCall::Truncate,
            };
            vec![(from.clone(), Some(FileCall::MoveAway)), (to.clone(), Some(arrival))]
        }
        Intent::Link { from: Some(from), to } => {
            vec![(from.clone(), None), (to.clone(), Some(FileCall::MakeFile))]
        }
        Intent::Link { from: None, to } => vec![(to.clone(), Some(FileCall::MakeFile))],
        Intent::Connect(_, address) => Vec::from_iter(socket_file(address, None)),
        Intent::Send { to, .. } => to.iter().filter_map(|address| socket_file(address, None)).collect(),
        Intent::Bind(_, address) => Vec::from_iter(socket_file(address, Some(FileCall::MakeFile))),
        _ => Vec::new(),
    }
}

/// Whether the path lies in `/proc`, `/sys` or `/dev`. Nearly every program looks there, and no record could hold that.
fn is_state_of_the_system(path: &Path) -> bool {
    let is_in = |folder: &str| lies_in(path, Path::new(folder));
    is_in("/proc") || is_in("/sys") || (is_in("/dev") && !is_in("/dev/shm"))
}
