//! Records one test's inputs: each path that it looked at and did not make itself.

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
use crate::base::paths::lies_in;
use crate::confine::{Evidence, InputTrace, Sighting};
use crate::model::{Lookup, Uncacheable, Zone};
use crate::policy::protected::{Standing, git_writes_to_read};
use crate::policy::{Decision, Origin, Policy, Secret};

const MOST_INPUTS: usize = 100_000;
/// The kernel follows no longer chain of scripts to a loader.
const MOST_INTERPRETERS: usize = 6;

pub struct InputRecorder {
    policy: Arc<Policy>,
    trace: InputTrace,
    /// Whole paths, as calls spell them, that would add nothing. Most calls end here.
    known: HashSet<(Vec<u8>, Lookup, bool)>,
    /// What the test has made in the temp folders.
    made: HashSet<PathBuf>,
    /// The ports that it has tried, and those at which it has had a server of its own.
    pub tried_ports: HashSet<u16>,
    pub own_ports: HashSet<u16>,
}

/// A path that a call would change, or else only names.
pub type AffectedPath = (PathBuf, Option<FileCall>);

impl InputRecorder {
    pub fn new(policy: Arc<Policy>) -> Self {
        let trace = InputTrace {
            began: SystemTime::now(),
            lookups: BTreeMap::new(),
            written: BTreeSet::new(),
            doubt: None,
        };
        let (known, made, tried_ports, own_ports) = Default::default();
        Self { policy, trace, known, made, tried_ports, own_ports }
    }

    pub fn doubt(&mut self, why: Uncacheable) {
        self.trace.doubt.get_or_insert(why);
    }

    pub fn look_up(&mut self, tracee: Tracee, named: Result<NamedPath, Unreadable>) {
        if let Err(Unreadable::Denied) = named.and_then(|named| self.follow(tracee, named, MOST_INTERPRETERS))
        {
            self.doubt(Uncacheable::NotObserved);
        }
    }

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
        let mut is_lasting = true;
        let mut on_the_way = |step: &Path| is_lasting &= self.book(step, Lookup::Entry);
        let path = tracee.trace_path(Path::new(OsStr::from_bytes(&spelled.0)), last, &mut on_the_way)?;
        if self.book(&path, how) && is_lasting && self.known.len() < MOST_INPUTS {
            self.known.insert(spelled);
        }
        match (is_run && interpreters > 0).then(|| interpreter::of(&path)).flatten() {
            Some(name) => {
                self.follow(tracee, NamedPath { folder: libc::AT_FDCWD, name, how, is_run }, interpreters - 1)
            }
            None => Ok(()),
        }
    }

    /// Returns whether another such look-up would add nothing.
    fn book(&mut self, path: &Path, how: Lookup) -> bool {
        if self.is_own(path) || is_state_of_the_system(path) {
            return false;
        }
        if how != Lookup::List && self.is_derived(path) && !is_stale_bytecode(path) {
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

    /// Even a change that is refused, or that changes nothing, tells the test what is there.
    pub fn change(&mut self, (path, call): &AffectedPath, goes_ahead: bool) {
        if self.is_own(path) || is_state_of_the_system(path) || self.is_derived(path) {
            return;
        }
        let Some(call) = *call else {
            self.book(path, Lookup::Entry);
            return;
        };
        let is_there = path.symlink_metadata().is_ok();
        let grant = self.policy.decide_write(path, |_| Standing::Scratch);
        let is_temporary =
            goes_ahead && matches!(grant, Decision::Granted(it) if it.origin == Origin::TempFolder);
        let replaces = call == FileCall::Replace
            || matches!(call, FileCall::Open(flags) if flags.contains(OFlags::CREATE | OFlags::TRUNC) && !call.needs_free_name());
        if !(is_temporary && replaces) {
            self.book(path, Lookup::Entry);
        }
        if let Some(folder) = path.parent() {
            self.book(folder, Lookup::Probe);
        }
        // As `flock` opens its file.
        let only_creates =
            matches!(call, FileCall::Open(flags) if !flags.intersects(OFlags::RWMODE | OFlags::TRUNC));
        let has_effect = if is_there {
            !call.needs_free_name() && !only_creates
        } else {
            call.may_create() && path.parent().is_some_and(Path::is_dir)
        };
        if is_temporary && call.may_create() && (replaces || !is_there) {
            self.made.insert(path.clone());
            self.known.clear();
        } else if goes_ahead
            && has_effect
            && !is_temporary
            && !is_index(path)
            && self.trace.written.len() < MOST_INPUTS
        {
            self.trace.written.insert(path.clone().into());
        }
    }

    fn is_own(&self, path: &Path) -> bool {
        lies_in(path, &self.policy.run_directory)
            || (!self.made.is_empty() && path.ancestors().any(|above| self.made.contains(above)))
    }

    /// What Python and git write beside the files that they read, and check against these.
    fn is_derived(&self, path: &Path) -> bool {
        is_bytecode(path) || (self.policy.zone(path) == Zone::Repository && git_writes_to_read(path))
    }

    pub fn opened_secrets(&self) -> impl Iterator<Item = &Secret> {
        let opened = self.trace.lookups.keys().filter(|(_, how)| *how == Lookup::Read);
        opened.filter_map(|(path, _)| self.policy.secret_at(path))
    }

    pub fn finish(mut self, evidence: &Evidence) -> InputTrace {
        let doubts = [
            (!evidence.reach.blind_spots.is_empty()).then_some(Uncacheable::NotObserved),
            evidence.reach.reached_outside_server.then_some(Uncacheable::ReachedServer),
            self.trace.written.first().cloned().map(Uncacheable::Wrote),
            (!self.tried_ports.is_subset(&self.own_ports)).then_some(Uncacheable::TriedPort),
            self.trace.doubt.take(),
            evidence.symptoms.interrupted.then_some(Uncacheable::Interrupted),
        ];
        InputTrace { doubt: doubts.into_iter().flatten().next(), ..self.trace }
    }
}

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
        Intent::Link { from, to } => from
            .iter()
            .map(|from| (from.clone(), None))
            .chain([(to.clone(), Some(FileCall::MakeFile))])
            .collect(),
        Intent::Connect(_, address) => Vec::from_iter(socket_file(address, None)),
        Intent::Send { to, .. } => to.iter().filter_map(|address| socket_file(address, None)).collect(),
        Intent::Bind(_, address) => Vec::from_iter(socket_file(address, Some(FileCall::MakeFile))),
        _ => Vec::new(),
    }
}

/// It cannot be keyed, and nearly every program looks at it.
fn is_state_of_the_system(path: &Path) -> bool {
    let is_in = |folder: &str| lies_in(path, Path::new(folder));
    is_in("/proc") || is_in("/sys") || (is_in("/dev") && !is_in("/dev/shm"))
}
