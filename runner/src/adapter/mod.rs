//! Per kind of test: how to list, what to run, and how to read the result. No I/O.

use serde::{Deserialize, Serialize};

/// How a test's output and exit status are read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Protocol {
    /// The exit status alone: 0 passes.
    ExitStatus,
    /// Exit 77, `skip:` lines and TAP.
    Script,
}
