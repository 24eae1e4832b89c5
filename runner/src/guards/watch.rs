//! Compares the home, the checkout and the live sessions before and after. It cannot say who made a change.

use std::path::PathBuf;

use super::checkout::CheckoutState;
use super::home;
use super::stamps::Stamps;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::confine::{Detector, is_blinded};
use crate::model::{FileChange, Guard, SessionComparison};
use crate::policy::{Checkout, PathRule};
use crate::sessions::SessionSnapshot;

/// What is compared, beside the built-in files and the sessions of `host`.
#[derive(Clone)]
pub struct WatchedAreas {
    pub host: Host,
    pub protected: Vec<PathRule>,
    pub checkout: Option<Checkout>,
}

pub struct Watch {
    areas: WatchedAreas,
    home_files: Vec<PathBuf>,
    home: Stamps,
    checkout: Option<CheckoutState>,
    first_sessions: SessionSnapshot,
    sessions: SessionSnapshot,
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
        let checkout = areas.checkout.as_ref().map(CheckoutState::take_first).transpose()?;
        let (home_files, sessions) = (home::compared_files(&areas.host), SessionSnapshot::take(&areas.host));
        let home = home::stamps(&home_files, &areas.protected);
        Ok(Self { areas, home_files, home, checkout, first_sessions: sessions.clone(), sessions })
    }

    /// What has changed since the last call.
    pub fn changes(&mut self) -> Vec<Change> {
        let before = std::mem::replace(&mut self.home, home::stamps(&self.home_files, &self.areas.protected));
        let in_home = before.changes_until(&self.home).into_iter();
        let mut changes: Vec<Change> = in_home
            .map(|change| match home::running_keeper(&change.path) {
                Some(program) if self.home_files.iter().any(|file| *file == *change.path) => {
                    Change::KeptByProgram(program, change)
                }
                _ => Change::File(Guard::Home, change),
            })
            .collect();
        if let (Some(checkout), Some(state)) = (&self.areas.checkout, &mut self.checkout) {
            match CheckoutState::take(checkout) {
                Ok(after) => {
                    let in_checkout = std::mem::replace(state, after).changes_until(state, checkout);
                    changes.extend(in_checkout.into_iter().map(|it| Change::File(Guard::Checkout, it)));
                }
                Err(error) => changes.push(Change::CheckoutUnreadable(error.message())),
            }
        }
        let before = std::mem::replace(&mut self.sessions, SessionSnapshot::take(&self.areas.host));
        let compared = before.compare(&self.sessions).into_iter();
        changes.extend(compared.filter(SessionComparison::is_changed).map(Change::Session));
        changes.retain(|change| !is_blinded(change.guard(), Detector::Comparison));
        changes
    }

    /// What became of each tool's sessions, from the beginning to the last call of [`Self::changes`].
    pub fn sessions(&self) -> Vec<SessionComparison> {
        self.first_sessions.compare(&self.sessions)
    }
}
