//! What became of sessions between two looks, and what a stand-in was asked.

use serde::{Deserialize, Serialize};

use super::CommandLine;
use crate::base::paths::AnyPath;

/// The tools whose live sessions are always compared and guarded.
pub const SESSION_TOOLS: [&str; 4] = ["herdr", "tmux", "screen", "zellij"];

/// Whether a test with labs starts as if in a pane, and in which session's.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
pub enum InPane {
    #[default]
    No,
    /// The pane is one of the stand-in for the default session.
    Default,
    /// herdr's stand-in is a named session, in whose panes `HERDR_SESSION` is set.
    Named,
}

impl InPane {
    /// The value in the registry's spelling.
    pub fn as_toml(self) -> &'static str {
        match self {
            Self::No => "false",
            Self::Default => "true",
            Self::Named => "\"named\"",
        }
    }
}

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
    /// The sockets that lead to it, with symlinks resolved.
    pub sockets: Vec<AnyPath>,
    pub event: SessionEvent,
}

/// What became of one session between two looks.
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
    /// Keys reached a stand-in's pane. This holds the first line of new text, if they left one.
    Typed(Option<String>),
    /// A declared session's probe printed the same as before.
    SameOutput,
    /// A declared session's probe printed something else. The fields count lines.
    OtherOutput {
        lost: usize,
        gained: usize,
    },
    /// The probe hung or failed, for this reason.
    Unreadable(String),
}

/// A request to a stand-in that is no query.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StrayRequest {
    /// The method or the command. It is empty for a request that has none.
    pub name: String,
    pub by: Option<CommandLine>,
    /// Why the request went to the stand-in, as far as that is known.
    pub why: Vec<Misdirection>,
}

/// Why a call went to the default session. Each string is the name of a flag or of a variable.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Misdirection {
    /// The tool does not read this flag after `--`.
    FlagAfterSeparator(String),
    /// This flag picks a server only before the command.
    FlagAfterCommand(String),
    /// This flag was given again, and the last one counts.
    LastFlagWon(String),
    Outranked {
        winner: String,
        loser: String,
    },
    Variable(String),
    NamesDefault,
    NamesNoSession,
}

/// The last lines of one pane of a lab.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PaneScreen {
    pub tool: super::Tool,
    pub lab: String,
    /// `None` with an error that concerns the whole lab.
    pub pane: Option<String>,
    /// The lines, or why they could not be read.
    pub text: Result<String, String>,
}

impl SessionEvent {
    /// A session that cannot be read counts as changed.
    pub fn is_change(&self) -> bool {
        !matches!(self, Self::Same { .. } | Self::SameOutput)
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
