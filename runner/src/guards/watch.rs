//! Compares the home, the checkout and the live sessions before and after. It cannot say who made a change.

use std::path::PathBuf;
use std::time::SystemTime;

use super::checkout::CheckoutState;
use super::declared::ProbeOutputs;
use super::home;
use super::set_up::SetUpState;
use super::stamps::Stamps;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::paths::lies_in;
use crate::confine::{Detector, is_blinded};
use crate::model::{FileChange, FileEvent, Guard, SessionComparison};
use crate::policy::{Checkout, DeclaredSession, PathRule};
use crate::sessions::SessionSnapshot;

/// What is compared, beside the built-in files and the sessions of `host`.
#[derive(Clone)]
pub struct WatchedAreas {
    pub host: Host,
    pub protected: Vec<PathRule>,
    pub checkout: Option<Checkout>,
    pub declared_sessions: Vec<DeclaredSession>,
}

pub struct Watch {
    areas: WatchedAreas,
    home_files: Vec<PathBuf>,
    home: Stamps,
    checkout: Option<CheckoutState>,
    set_up: Option<SetUpState>,
    first_sessions: SessionSnapshot,
    sessions: SessionSnapshot,
    first_outputs: ProbeOutputs,
    outputs: ProbeOutputs,
}

#[derive(Debug, Clone)]
pub enum Change {
    File(Guard, FileChange),
    /// A file of the home, which this program rewrites. It is running, and no test is.
    KeptByProgram(&'static str, FileChange),
    Session(SessionComparison),
    /// With what git said.
    CheckoutUnreadable(String),
}

impl Change {
    pub fn guard(&self) -> Guard {
        match self {
            Self::File(guard, _) => *guard,
            Self::KeptByProgram(..) => Guard::Home,
            Self::Session(_) => Guard::Session,
            Self::CheckoutUnreadable(_) => Guard::Checkout,
        }
    }

    /// Whether the comparison could not be made, which fails the run whatever the layers.
    pub fn is_unreadable(&self) -> bool {
        match self {
            Self::File(..) | Self::KeptByProgram(..) => false,
            Self::Session(comparison) => comparison.is_unreadable(),
            Self::CheckoutUnreadable(_) => true,
        }
    }
}

impl Watch {
    pub fn begin(areas: WatchedAreas) -> Result<Self> {
        // First here and last afterwards, so that what a probe itself writes is no change.
        let outputs = ProbeOutputs::take(&areas.host, &areas.declared_sessions);
        let now = SystemTime::now();
        let checkout =
            areas.checkout.as_ref().map(|it| CheckoutState::take_first(it, &areas.host)).transpose()?;
        let set_up = match (&areas.checkout, checkout.as_ref().and_then(|state| state.set_up.as_ref())) {
            (Some(checkout), Some(found)) => {
                Some(SetUpState::new(&checkout.root, found, areas.host.pushed_from.clone(), now))
            }
            _ => None,
        };
        let (home_files, sessions) = (home::compared_files(&areas.host), SessionSnapshot::take(&areas.host));
        let home = home::stamps(&home_files, &areas.protected);
        Ok(Self {
            areas,
            home_files,
            home,
            checkout,
            set_up,
            first_sessions: sessions.clone(),
            sessions,
            first_outputs: outputs.clone(),
            outputs,
        })
    }

    /// What has changed since the last call.
    pub fn changes(&mut self, is_thorough: bool) -> Vec<Change> {
        let now = SystemTime::now();
        let before = std::mem::replace(&mut self.home, home::stamps(&self.home_files, &self.areas.protected));
        let in_home = before.changes_until(&self.home).into_iter();
        let mut changes: Vec<Change> = in_home.filter_map(|change| self.classify_in_home(change)).collect();
        if let (Some(checkout), Some(state)) = (&self.areas.checkout, &mut self.checkout) {
            match CheckoutState::take(checkout) {
                Ok(after) => {
                    let in_checkout = std::mem::replace(state, after).changes_until(state, checkout);
                    changes.extend(in_checkout.into_iter().map(|it| Change::File(Guard::Checkout, it)));
                }
                Err(error) => changes.push(Change::CheckoutUnreadable(error.message())),
            }
        }
        let in_set_up = self.set_up.iter_mut().flat_map(|state| state.changes(is_thorough, now));
        changes.extend(in_set_up.map(|it| Change::File(Guard::Checkout, it)));
        let before = std::mem::replace(&mut self.sessions, SessionSnapshot::take(&self.areas.host));
        let declared = &self.areas.declared_sessions;
        let outputs = std::mem::replace(&mut self.outputs, ProbeOutputs::take(&self.areas.host, declared));
        let compared =
            before.compare(&self.sessions).into_iter().chain(outputs.compare(&self.outputs, declared));
        changes.extend(compared.filter(SessionComparison::is_changed).map(Change::Session));
        changes.retain(|change| !is_blinded(change.guard(), Detector::Comparison));
        changes
    }

    fn classify_in_home(&self, change: FileChange) -> Option<Change> {
        let protected =
            self.areas.protected.iter().filter_map(|rule| rule.matched_length(&change.path)).max();
        let is_built_in = self.home_files.iter().any(|file| lies_in(&change.path, file));
        // Inside a protected folder the checkout keeps its own rules, as it does for the policy.
        let is_the_checkouts = self.areas.checkout.as_ref().is_some_and(|it| {
            lies_in(&change.path, &it.root)
                && protected.is_some_and(|length| length <= it.root.as_os_str().len())
        });
        if is_the_checkouts && !is_built_in {
            return None;
        }
        let may_be_rewritten = protected.is_none() && change.event != FileEvent::Removed;
        Some(match may_be_rewritten.then(|| home::running_keeper(&change.path)).flatten() {
            Some(program) => Change::KeptByProgram(program, change),
            None => Change::File(Guard::Home, change),
        })
    }

    /// What became of each session, from the beginning to the last call of [`Self::changes`].
    pub fn sessions(&self) -> Vec<SessionComparison> {
        let declared = self.first_outputs.compare(&self.outputs, &self.areas.declared_sessions);
        [self.first_sessions.compare(&self.sessions), declared].concat()
    }
}
