//! One test that is ready to run, and the types by which a kind says how to start it and what came of it.

use std::borrow::Cow;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{FamilyId, FilePart, OverrideId, ServedListing, ServerCommand, SettingsId, SharedStart, TestId};

/// One test, as its kind lists it. It gets a sandbox of its own, and one status.
#[derive(Debug, Clone)]
pub struct TestCase {
    pub id: TestId,
    pub family: FamilyId,
    /// The file that holds the test, relative to the registry.
    pub file: Option<PathBuf>,
    /// The package that holds the test, for a kind that has packages.
    pub package: Option<Arc<str>>,
    pub action: Action,
    /// Whether this is a whole file or command, or several tests of a file, and not one named test.
    pub is_group: bool,
    /// The other tests of its file, for a kind that can run any of them together.
    pub part: Option<FilePart>,
    /// The fork server from which the test's process comes, if it has one.
    pub server: Option<Arc<ServerCommand>>,
    /// Set by a kind whose runner has an order of its own.
    pub order: Option<RunOrder>,
    /// Set if one start of the runner may serve this test and the others of its family.
    pub shared_start: Option<Arc<dyn SharedStart>>,
    /// The `[[override]]` entries that match it. A kind leaves this empty, and the project fills it in.
    pub overrides: Vec<OverrideId>,
}

/// Where a test stands among the others of its family.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RunOrder {
    /// The test's place in its runner's own order.
    pub position: usize,
    /// A family's tests with the same number run one after another, on one worker and in one shard.
    pub group: Option<usize>,
    /// The test may run in the process of the test before it.
    pub reuses_process: bool,
}

impl TestCase {
    pub fn new(id: TestId, family: FamilyId, action: Action) -> Self {
        let is_group = id.name().is_none();
        Self {
            id,
            family,
            is_group,
            file: None,
            package: None,
            action,
            part: None,
            server: None,
            order: None,
            shared_start: None,
            overrides: Vec::new(),
        }
    }

    pub fn settings(&self) -> SettingsId {
        SettingsId { family: self.family, overrides: self.overrides.clone() }
    }

    pub fn reuses_process(&self) -> bool {
        self.order.is_some_and(|order| order.reuses_process)
    }
}

/// What running a test comes to.
#[derive(Debug, Clone)]
pub enum Action {
    Run(Invocation, OutputFormat),
    /// The test's author left it out for this reason, as with `#[ignore]`. No required lane objects to such a skip.
    Ignore(String),
    /// The test is known to fail, as when pytest cannot collect its file. This holds the output to show.
    Broken(String),
}

/// A command, less the environment that its sandbox gives it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invocation {
    /// A bare name is looked up on the sandbox's PATH; a relative path lies under `cwd`.
    pub program: OsString,
    pub args: Vec<OsString>,
    /// The absolute working folder. It is no `PathBuf`, which serde refuses unless it is UTF-8.
    pub cwd: OsString,
    /// Variables that go on top of the sandbox's, and under the registry's `env.set`.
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
        match status.signal() {
            Some(signal) => Self::Signal(signal),
            None => Self::Code(status.code().unwrap_or(1)),
        }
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
    /// The test passed. `partial_skips` has the reason for each part that it skipped.
    Pass {
        partial_skips: Vec<String>,
    },
    /// The test passed after its own runner ran it again. `failures` has the reason for each failed try.
    PassOnRetry {
        partial_skips: Vec<String>,
        failures: Vec<String>,
    },
    Skip {
        reason: String,
    },
    /// The test ended its runner's process with success before it gave its result. That is a failure.
    ExitedEarly,
    /// The test failed. Its `not ok` lines are kept apart, since a long output may have lost them.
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

    /// The same under any settings, and for tests that are about to run, whose fork servers may list them.
    fn list_by_servers(&mut self, listings: &[ServedListing]) -> crate::base::error::Result<Vec<Listing>>;
}

/// What a command that lists tests gave.
#[derive(Debug, Clone)]
pub struct Listing {
    pub exit: Exit,
    /// The whole standard output.
    pub stdout: Vec<u8>,
    /// The head and the tail of standard error.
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

/// The code coverage that one test has measured.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CoveragePart {
    /// Only parts with the same configuration can be added up.
    pub configuration: String,
    /// The measurement, in a form that only the test's kind reads.
    pub line: String,
}
