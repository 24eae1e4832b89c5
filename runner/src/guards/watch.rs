//! Compares the home, the checkout and the live sessions before and after. It cannot say who made a change.

use std::path::{Path, PathBuf};

use super::checkout::Status;
use super::stamp::{Difference, Stamps};
use super::{home, is_blinded};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::model::Guard;
use crate::policy::Checkout;
use crate::report::{SessionChange, SessionState};
use crate::sessions::Snapshot;

pub struct Watch {
    host: Host,
    watched: Vec<PathBuf>,
    home: Stamps,
    checkout: Option<(Checkout, Status)>,
    first_sessions: Snapshot,
    sessions: Snapshot,
}

pub enum Change {
    File(Guard, Difference),
    Session {
        tool: String,
        detail: String,
    },
    /// A comparison could not be made, which fails the run whatever the layers.
    Unreadable(Guard, String),
}

impl Change {
    pub fn guard(&self) -> Guard {
        match self {
            Self::File(guard, _) | Self::Unreadable(guard, _) => *guard,
            Self::Session { .. } => Guard::Session,
        }
    }
}

impl Watch {
    /// `protected` are the registry's `protect.paths`, and `root` is its folder.
    pub fn begin(
        host: &Host,
        protected: &[String],
        root: &Path,
        checkout: Option<&Checkout>,
    ) -> Result<Self> {
        let watched = home::watched(host, protected, root);
        let checkout =
            checkout.map(|it| Status::take_first(it).map(|status| (it.clone(), status))).transpose()?;
        let sessions = Snapshot::take(host);
        Ok(Self {
            host: host.clone(),
            home: home::stamps(&watched),
            watched,
            checkout,
            first_sessions: sessions.clone(),
            sessions,
        })
    }

    /// What has changed since the last call.
    pub fn changes(&mut self) -> Vec<Change> {
        let before = std::mem::replace(&mut self.home, home::stamps(&self.watched));
        let mut changes: Vec<Change> =
            before.differences(&self.home).into_iter().map(|it| Change::File(Guard::Home, it)).collect();

        if let Some((checkout, before)) = &mut self.checkout {
            match Status::take(checkout) {
                Ok(after) => {
                    let differences = std::mem::replace(before, after).differences(before, checkout);
                    changes.extend(differences.into_iter().map(|it| Change::File(Guard::Checkout, it)));
                }
                Err(error) => changes.push(Change::Unreadable(Guard::Checkout, error.message())),
            }
        }

        let before = std::mem::replace(&mut self.sessions, Snapshot::take(&self.host));
        for comparison in before.compare(&self.sessions) {
            let SessionState { name, state, detail } = comparison.state;
            match comparison.unreadable {
                Some(cause) => changes.push(Change::Unreadable(Guard::Session, format!("{name}: {cause}"))),
                None if state == SessionChange::Changed => {
                    changes.push(Change::Session { tool: name, detail: detail.unwrap_or_default() });
                }
                None => {}
            }
        }
        changes.retain(|change| !is_blinded(change.guard(), "comparison"));
        changes
    }

    /// What became of each tool's sessions, from the beginning to the last call of [`Self::changes`].
    pub fn sessions(&self) -> Vec<SessionState> {
        self.first_sessions.compare(&self.sessions).into_iter().map(|comparison| comparison.state).collect()
    }
}
