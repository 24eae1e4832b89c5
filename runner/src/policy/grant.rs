//! One thing that a test may do outside its sandbox, and why.

use serde::{Deserialize, Serialize};

use super::PathRule;
use crate::model::{HostRule, PortRange};

/// Permission for one kind of access to one target. Its origin decides how far it reaches into guarded areas.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub access: Access,
    pub target: Target,
    pub origin: Origin,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    /// Making, changing and removing files.
    Write,
    /// Like `Write`, but for what [is the user's](super::ownership).
    WriteScratch,
    /// In a git directory, writing what git writes even for commands that only read.
    RefreshIndex,
    /// Writing to what is there, but making and removing nothing. This is for devices and a process's own settings.
    Overwrite,
    /// In the run's folder, writing to the test's own sandbox.
    WriteOwnSandbox,
    Connect,
    /// Reading a secret, which then is not hidden.
    Read,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Target {
    Path(PathRule),
    /// An abstract socket. The rule is matched against the name with a `/` before its `@`.
    AbstractSocket(PathRule),
    /// Ports on loopback.
    Ports(PortRange),
    Host(HostRule),
    /// Every port of every host.
    AnyPort,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// The family's `allow` or `network`, with the entry as it is written.
    Registry(String),
    /// A port at which a server from `before` listens. These are the inodes of that `before`'s sockets, since another
    /// server may use the same number.
    Before(Vec<u64>),
    /// `--allow-write`, with the entry as it is written.
    CommandLine(String),
    /// A file that the caller sent the output of `exec` to.
    OutputStream,
    /// The name of a variable that says where coverage is written.
    Coverage(String),
    BuildFolder,
    /// The folder of a project that has no checkout.
    ProjectWithoutGit,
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

    /// Whether this is the grant by which tests make files in the checkout.
    pub fn is_for_checkout(&self) -> bool {
        self.access == Access::WriteScratch && self.origin == Origin::BuiltIn
    }

    /// The path of a grant to write that is an exception to a guard. A test may make the folders on the way to it.
    pub(super) fn allowed_write(&self) -> Option<&PathRule> {
        if self.access == Access::Write && self.origin.is_exception() { self.path_rule() } else { None }
    }
}

impl Origin {
    /// Whether the user named the target. Only such a grant opens what is guarded inside it.
    pub fn is_explicit(&self) -> bool {
        matches!(self, Self::Registry(_) | Self::Before(_) | Self::CommandLine(_) | Self::OutputStream)
    }

    /// Whether the grant is an exception to a guard, which the report must mention.
    pub fn is_exception(&self) -> bool {
        matches!(self, Self::Registry(_) | Self::Before(_) | Self::CommandLine(_) | Self::Coverage(_))
    }
}
