//! One test, ready to run.

use std::borrow::Cow;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{FamilyId, FilePart, ServerCommand, TestId};

#[derive(Debug, Clone)]
pub struct TestCase {
    pub id: TestId,
    pub family: FamilyId,
    /// The file that holds the test, relative to the registry.
    pub file: Option<PathBuf>,
    /// The package that holds the test, for a kind that has packages.
    pub package: Option<Arc<str>>,
    pub action: Action,
    /// For a kind that can run any of a file's tests together.
    pub part: Option<FilePart>,
    /// What to fork the test's process from.
    pub server: Option<Arc<ServerCommand>>,
}

impl TestCase {
    pub fn new(id: TestId, family: FamilyId, action: Action) -> Self {
        Self { id, family, file: None, package: None, action, part: None, server: None }
    }
}

#[derive(Debug, Clone)]
pub enum Action {
    Run(Invocation, OutputFormat),
    /// Left out by its author, as with `#[ignore]`: a skip that no required lane objects to.
    Ignore(String),
    /// Known to fail before it starts, as when pytest cannot collect its file. Holds the output to show.
    Broken(String),
}

/// A command, less the environment that its sandbox gives it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invocation {
    /// A bare name is looked up on the sandbox's PATH; a relative path lies under `cwd`.
    pub program: OsString,
    pub args: Vec<OsString>,
    /// Absolute. Not a `PathBuf`, which serde refuses unless it is UTF-8.
    pub cwd: OsString,
    /// Set on top of the sandbox's variables, and under the registry's `env.set`.
    pub env: Arc<Vec<(OsString, OsString)>>,
    /// `program` is a script, which runs by its `#!` line or its extension.
    pub by_shebang: bool,
}

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    pub fn is_success(self) -> bool {
        self == Self::Code(0)
    }
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        status.signal().map_or(Self::Code(status.code().unwrap_or(1)), Self::Signal)
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::Code(code) => write!(f, "exited with {code}"),
            Self::Signal(signal) => match signal_hook::low_level::signal_name(signal) {
                Some(name) => write!(f, "was ended by {name}"),
                None => write!(f, "was ended by signal {signal}"),
            },
        }
    }
}

/// What a test says of itself, before the guards have their say.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    /// With the reasons of any parts that it skipped.
    Pass {
        partial_skips: Vec<String>,
    },
    /// Its runner ran it again by itself. With the reason of each failed try.
    PassOnRetry {
        partial_skips: Vec<String>,
        failures: Vec<String>,
    },
    Skip {
        reason: String,
    },
    /// It ended its runner's process with success, before its result. That is a failure.
    ExitedEarly,
    /// With its `not ok` lines, which a long output may have lost.
    Fail {
        reason: String,
        failing_lines: Vec<String>,
    },
}

impl Verdict {
    pub const PASS: Self = Self::Pass { partial_skips: Vec::new() };

    pub fn failure(reason: impl ToString) -> Self {
        Self::Fail { reason: reason.to_string(), failing_lines: Vec::new() }
    }
}

/// Runs the commands that list tests, each in a guarded sandbox of its family.
pub trait Lister {
    /// Runs them side by side, and answers in the same order.
    fn list(&mut self, commands: Vec<(FamilyId, Invocation)>) -> crate::base::error::Result<Vec<Listing>>;
}

#[derive(Debug, Clone)]
pub struct Listing {
    pub exit: Exit,
    /// All of it.
    pub stdout: Vec<u8>,
    /// Its head and tail.
    pub stderr: String,
}

/// How a test's output and exit status are read.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum OutputFormat {
    /// The exit status alone: 0 passes.
    ExitStatus,
    /// As the kind of this name reads it. The dialect is the kind's own word for which of its readers does.
    OfKind { kind: Cow<'static, str>, dialect: Cow<'static, str> },
}

impl OutputFormat {
    pub fn of_kind(kind: &'static str, dialect: &'static str) -> Self {
        Self::OfKind { kind: kind.into(), dialect: dialect.into() }
    }
}

/// What one test has measured.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CoveragePart {
    /// Parts add up only under one.
    pub configuration: String,
    /// Only the test's kind reads it.
    pub line: String,
}
