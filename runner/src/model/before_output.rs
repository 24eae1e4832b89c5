//! What a family's `before` leaves for its tests.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default)]
pub struct BeforeOutput {
    /// The variables that it wrote to `$TRIPLINE_ENV`.
    pub variables: Vec<(OsString, OsString)>,
    /// Where the servers that it started listen. The family's tests may connect to them.
    pub servers: Endpoints,
}

/// Where some processes listen.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Endpoints {
    pub ports: Vec<u16>,
    /// Absolute paths, or `@name` for an abstract socket.
    pub sockets: Vec<String>,
}
