//! One thing that a test may do outside its sandbox, and why.

use serde::{Deserialize, Serialize};

use super::PathRule;
use crate::model::{HostRule, PortRange};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub access: Access,
    pub target: Target,
    pub origin: Origin,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Write,
    /// In the checkout: files that git ignores, and new ones.
    WriteScratch,
    /// In a git directory: what git writes even for commands that only read.
    RefreshIndex,
    /// Devices and a process's own settings: what is there may be written to, and nothing made or removed.
    Overwrite,
    /// In the run's folder: the test's own sandbox.
    WriteOwnSandbox,
    Connect,
    /// A secret that stays in sight.
    Read,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Target {
    Path(PathRule),
    /// Matched against the name with a `/` before its `@`.
    AbstractSocket(PathRule),
    /// On loopback.
    Ports(PortRange),
    Host(HostRule),
    /// Of any host.
    AnyPort,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// The family's `allow` or `network`, with the entry as it is written.
    Registry(String),
    /// `--allow-write`, likewise.
    CommandLine(String),
    /// A file that the caller sent the output of `exec` to.
    OutputStream,
    /// The name of a variable that says where coverage is written.
    Coverage(String),
    BuildFolder,
    /// A project that is in no repository.
    UnguardedProject,
    TempFolder,
    /// Name service and logging, which the C library reaches on its own.
    SystemService,
    /// What every test gets.
    BuiltIn,
}

impl Grant {
    pub fn on_path(access: Access, rule: PathRule, origin: Origin) -> Self {
        Self { access, target: Target::Path(rule), origin }
    }

    pub fn path_rule(&self) -> Option<&PathRule> {
        match &self.target {
            Target::Path(rule) => Some(rule),
            Target::AbstractSocket(_) | Target::Ports(_) | Target::Host(_) | Target::AnyPort => None,
        }
    }
}

impl Origin {
    /// Whether the user named the target. Only such a grant opens what is guarded inside it.
    pub fn is_explicit(&self) -> bool {
        matches!(self, Self::Registry(_) | Self::CommandLine(_) | Self::OutputStream)
    }

    /// Whether the grant is an exception to a guard, which a run must own up to.
    pub fn is_exception(&self) -> bool {
        matches!(self, Self::Registry(_) | Self::CommandLine(_) | Self::Coverage(_))
    }
}
