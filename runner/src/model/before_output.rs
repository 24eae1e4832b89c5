//! What a family's `before` leaves for its tests.

use std::ffi::OsString;
use std::ops::Range;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default)]
pub struct BeforeOutput {
    /// The variables that it wrote to `$TRIPLINE_ENV`.
    pub variables: Vec<(OsString, OsString)>,
    /// Where the servers that it started listen. The family's tests may connect to them.
    pub servers: Endpoints,
    /// When it ran. The files that it wrote have their stamps in this range.
    pub time: Option<Range<SystemTime>>,
}

/// Where some processes listen.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Endpoints {
    pub ports: Vec<u16>,
    /// The inodes of the sockets at those ports, where the system tells them.
    pub port_inodes: Vec<u64>,
    /// Absolute paths, or `@name` for an abstract socket.
    pub sockets: Vec<String>,
}
