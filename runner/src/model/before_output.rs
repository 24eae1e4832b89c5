//! What a family's `before` leaves for its tests.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default)]
pub struct BeforeOutput {
    pub variables: Vec<(OsString, OsString)>,
    pub servers: Endpoints,
}

/// Where some processes listen.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Endpoints {
    pub ports: Vec<u16>,
    /// Absolute paths, or `@name` for an abstract socket.
    pub sockets: Vec<String>,
}
