//! The comparison: looks at the home, the checkout and the live sessions before and after tests run.
//!
//! The comparison needs nothing from the kernel, so it works on every host, and it finds what the layers missed. It
//! cannot say who made a change. [`attribution`](super::attribution) decides that.
//!
//! The runner owns one [`Watch`] for the run, and each control has another for its decoys.

use std::path::PathBuf;
use std::time::SystemTime;

use super::backups::HeldCopies;
use super::checkout::CheckoutState;
use super::declared::ProbeOutputs;
use super::home;
use super::ignored::IgnoredEntries;
use super::local_files::LocalFilesState;
use super::neighbours::Neighbours;
use super::stamps::Stamps;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::paths::lies_in;
use crate::confine::{Detector, is_blinded};
use crate::model::{Backup, FileChange, Guard, SessionComparison};
use crate::policy::ownership::RunHistory;
use crate::policy::{Checkout, DeclaredSession, PathRule};
use crate::sessions::SessionSnapshot;

/// What is compared, beside the built-in files and the sessions of `host`.
#[derive(Clone)]
pub struct WatchedAreas {
    pub host: Host,
    pub protected: Vec<PathRule>,
    pub checkout: Option<Checkout>,
    pub history: RunHistory,
    pub declared_sessions: Vec<DeclaredSession>,
}

/// The state of the watched areas at the last look. The first state of the sessions is kept too, for the report.
pub struct Watch {
    areas: WatchedAreas,
    home_files: Vec<PathBuf>,
    home: Stamps,
    checkout: Option<CheckoutState>,
    neighbours: Option<Neighbours>,
    local_files: Option<LocalFilesState>,
    ignored: Option<IgnoredEntries>,
    copies: HeldCopies,
    /// Whether `copies` is complete for the last look.
    holds_copies: bool,
    /// The old content of the files that the last look found changed.
    copies_of_changed: HeldCopies,
    first_sessions: SessionSnapshot,
    sessions: SessionSnapshot,
    first_outputs: ProbeOutputs,
    outputs: ProbeOutputs,
}

/// One difference between two looks.
#[derive(Debug, Clone)]
pub enum Change {
    File(Guard, FileChange),
    /// A file of the home that the named program, such as `claude`, rewrites whenever it runs. That program is running
    /// now, outside the tests.
    RewrittenByProgram(&'static str, FileChange),
    /// A change of the repository, of a kind that someone in another of its work trees makes.
    LikeANeighbours(FileChange),
    Session(SessionComparison),
    /// Git could not list the checkout, and gave this message.
    CheckoutUnreadable(String),
}

impl Change {
    pub fn guard(&self) -> Guard {
        match self {
            Self::File(guard, _) => *guard,
            Self::RewrittenByProgram(..) => Guard::Home,
            Self::Session(_) => Guard::Session,
            Self::LikeANeighbours(_) | Self::CheckoutUnreadable(_) => Guard::Checkout,
        }
    }

    fn of_file(&self) -> Option<&FileChange> {
        match self {
            Self::File(_, change) | Self::RewrittenByProgram(_, change) | Self::LikeANeighbours(change) => {
                Some(change)
            }
            Self::Session(_) | Self::CheckoutUnreadable(_) => None,
        }
    }

    /// Whether the comparison could not be made, which fails the run whatever the layers.
    pub fn is_unreadable(&self) -> bool {
        match self {
            Self::File(..) | Self::RewrittenByProgram(..) | Self::LikeANeighbours(_) => false,
            Self::Session(comparison) => comparison.is_unreadable(),
            Self::CheckoutUnreadable(_) => true,
        }
    }
}

impl Watch {
    /// Takes the first look.
    pub fn begin(areas: WatchedAreas) -> Result<Self> {
        // Probes run first here and last in `changes`, so that what a probe itself writes is no change.
        let outputs = ProbeOutputs::take(&areas.host, &areas.declared_sessions);
        let now = SystemTime::now();
        let mut checkout_state = None;
        let mut neighbours = None;
        let mut local_files = None;
        let mut ignored = None;
        if let Some(checkout) = &areas.checkout {
            let state = CheckoutState::take_first(checkout, &areas.host)?;
            let mut local = state.local_files(checkout);
            let entries = IgnoredEntries::new(checkout, &areas.history, &state, &local);
            local.retain(|path| entries.is_users(path));
            local_files = Some(LocalFilesState::new(Vec::from_iter(local), now));
            ignored = Some(entries);
            neighbours = Some(Neighbours::new(checkout, &areas.host, &state.head));
            checkout_state = Some(state);
        }
        let home_files = home::compared_files(&areas.host);
        let sessions = SessionSnapshot::take(&areas.host);
        let home = home::stamps(&home_files, &areas.protected);
        Ok(Self {
            areas,
            home_files,
            home,
            checkout: checkout_state,
            neighbours,
            local_files,
            ignored,
            copies: HeldCopies::default(),
            holds_copies: false,
            copies_of_changed: HeldCopies::default(),
            first_sessions: sessions.clone(),
            sessions,
            first_outputs: outputs.clone(),
            outputs,
        })
    }

    /// Keeps the content of the compared files. Call this before each job that could change them unhindered.
    pub fn hold_copies(&mut self) {
        if std::mem::replace(&mut self.holds_copies, true) {
            return;
        }
        self.copies.hold(self.local_files.iter().flat_map(LocalFilesState::tops));
        self.copies.hold(self.home_files.iter().map(PathBuf::as_path));
        if let (Some(checkout), Some(state)) = (&self.areas.checkout, &self.checkout) {
            self.copies.hold(state.files_to_hold(checkout).into_iter());
        }
        // These may be many or large, so they come last.
        self.copies
            .hold(self.home.paths().filter(|path| !home::is_installed_program(path, &self.home_files)));
        self.copies.hold(self.ignored.iter().flat_map(IgnoredEntries::watched));
    }

    /// Writes out the old content of files that the last look found changed.
    pub fn save_old_content(&self, changes: &[FileChange]) -> Backup {
        self.copies_of_changed.save(changes, &self.areas.host)
    }

    /// What has changed since the last look. A thorough look also searches the folders among the local files.
    pub fn changes(&mut self, is_thorough: bool) -> Vec<Change> {
        let now = SystemTime::now();
        let mut changes = self.changes_in_home();
        changes.extend(self.changes_in_checkout(is_thorough, now));
        self.copies_of_changed = self.copies.take(changes.iter().filter_map(Change::of_file));
        self.holds_copies = false;

        changes.extend(self.changes_in_sessions());
        changes.retain(|change| !is_blinded(change.guard(), Detector::Comparison));
        changes
    }

    fn changes_in_home(&mut self) -> Vec<Change> {
        let after = home::stamps(&self.home_files, &self.areas.protected);
        let changes = self.home.changes_until(&after);
        self.home = after;
        changes.into_iter().filter_map(|change| self.classify_in_home(change)).collect()
    }

    fn changes_in_checkout(&mut self, is_thorough: bool, now: SystemTime) -> Vec<Change> {
        let (Some(checkout), Some(state), Some(neighbours)) =
            (&self.areas.checkout, &mut self.checkout, &mut self.neighbours)
        else {
            return Vec::new();
        };
        let (mut changes, failure) = match CheckoutState::take(checkout, is_thorough) {
            Ok(after) => {
                if let Some(ignored) = &self.ignored {
                    ignored.record_new(checkout, &after);
                }
                (std::mem::replace(state, after).changes_until(state, checkout), None)
            }
            // A test may have removed the repository, and then the copies are needed most.
            Err(error) => (state.changes_without_git(), Some(Change::CheckoutUnreadable(error.message()))),
        };
        changes.extend(self.ignored.iter_mut().flat_map(IgnoredEntries::removals));
        changes.extend(self.local_files.iter_mut().flat_map(|files| files.changes(is_thorough, now)));
        let Some(failure) = failure else { return neighbours.classify(changes, &state.head) };
        let mut found = vec![failure];
        found.extend(changes.into_iter().map(|change| Change::File(Guard::Checkout, change)));
        found
    }

    fn changes_in_sessions(&mut self) -> Vec<Change> {
        let declared = &self.areas.declared_sessions;
        let sessions = SessionSnapshot::take(&self.areas.host);
        let outputs = ProbeOutputs::take(&self.areas.host, declared);
        let mut comparisons = self.sessions.compare(&sessions);
        comparisons.extend(self.outputs.compare(&outputs, declared));
        self.sessions = sessions;
        self.outputs = outputs;
        comparisons.into_iter().filter(SessionComparison::is_changed).map(Change::Session).collect()
    }

    /// Returns `None` for a change that is left to the comparison of the checkout.
    fn classify_in_home(&self, change: FileChange) -> Option<Change> {
        let protected_length =
            self.areas.protected.iter().filter_map(|rule| rule.matched_length(&change.path)).max();
        let is_built_in = self.home_files.iter().any(|file| lies_in(&change.path, file));
        // A checkout inside a protected folder keeps its own rules, as it does in the policy.
        if !is_built_in
            && let Some(checkout) = &self.areas.checkout
            && lies_in(&change.path, &checkout.root)
            && protected_length.is_some_and(|length| length <= checkout.root.as_os_str().len())
        {
            return None;
        }
        if protected_length.is_none()
            && let Some(program) = home::running_rewriter(&change.path, self.copies.content_of(&change.path))
        {
            return Some(Change::RewrittenByProgram(program, change));
        }
        Some(Change::File(Guard::Home, change))
    }

    /// What became of each session, from the beginning to the last call of [`Self::changes`].
    pub fn sessions(&self) -> Vec<SessionComparison> {
        let declared = self.first_outputs.compare(&self.outputs, &self.areas.declared_sessions);
        [self.first_sessions.compare(&self.sessions), declared].concat()
    }
}
