//! What became of sessions between two looks.

use serde::{Deserialize, Serialize};

use crate::base::paths::AnyPath;

/// What became of one tool's sessions. Those that ran at neither look are left out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionComparison {
    pub tool: String,
    pub sessions: Vec<ComparedSession>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ComparedSession {
    /// The name that it goes by, such as "the default session".
    pub label: String,
    /// Those that lead to it, with symlinks resolved.
    pub sockets: Vec<AnyPath>,
    pub event: SessionEvent,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum SessionEvent {
    /// `panes` is `None` where this host has no means to ask for them.
    Same {
        panes: Option<usize>,
    },
    Started,
    Stopped,
    Replaced,
    Panes {
        lost: Vec<String>,
        gained: Vec<String>,
    },
    /// Keys reached a stand-in's pane. With the first line of new text, if they left one.
    Typed(Option<String>),
    /// The probe hung or failed, for this reason.
    Unreadable(String),
}

impl SessionEvent {
    /// A session that cannot be read counts as changed.
    pub fn is_change(&self) -> bool {
        !matches!(self, Self::Same { .. })
    }
}

impl SessionComparison {
    pub fn is_changed(&self) -> bool {
        self.sessions.iter().any(|session| session.event.is_change())
    }

    pub fn is_unreadable(&self) -> bool {
        self.sessions.iter().any(|session| matches!(session.event, SessionEvent::Unreadable(_)))
    }
}
