//! What a test may touch: one list of grants, against the areas that are guarded.
//!
//! The layers, `explain`, the report's claims and the reading of comparisons all ask this one value.

mod build;
mod cargo_config;
mod coverage_files;
mod decision;
mod declared;
pub mod environment;
mod grant;
mod home_layout;
mod path_rule;
mod private_tmp;
pub mod protected;
pub mod proxy;
#[cfg(test)]
pub mod samples;
mod secret_places;
mod secrets;
pub mod set_up;

use serde::{Deserialize, Serialize};

pub use self::build::{Surroundings, built_in_grants, protected_rules};
pub use self::decision::{Decision, Opening, is_pending_snapshot};
pub use self::declared::DeclaredSession;
pub use self::grant::{Access, Grant, Origin, Target};
pub use self::home_layout::{HomeEntry, HomeLayout};
pub use self::path_rule::{PathRule, literal_expression};
pub use self::proxy::Proxy;
pub use self::secrets::{Secret, Secrets, secret_rules};
use crate::base::paths::AnyPath;
use crate::model::Endpoints;
use crate::sessions::LiveSocket;

/// All paths are absolute, with symlinks resolved.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub grants: Vec<Grant>,
    pub homes: Vec<AnyPath>,
    pub checkout: Option<Checkout>,
    /// The registry's `protect.paths`, which may lie where tests could otherwise write.
    pub protected: Vec<PathRule>,
    /// Holds every test's sandbox, so no test owns all of it.
    pub run_directory: AnyPath,
    /// Where the caller's sessions are, or would be.
    pub live_sockets: Vec<LiveSocket>,
    pub declared_sessions: Vec<DeclaredSession>,
    /// Tools' own caches and locks: an attempt to write one fails, and is no finding.
    pub caches: Vec<AnyPath>,
    /// The entries of `/tmp` that a private one must still show, or `None` where tests need the real one.
    pub needed_in_tmp: Option<Vec<AnyPath>>,
    /// What listened as the run began. Only seatbelt needs to be told.
    pub outside_servers: Endpoints,
    /// They could not be listed.
    pub has_unlisted_servers: bool,
    /// Those on the way to what a family is allowed that were missing as the run began. Likewise.
    pub folders_to_make: Vec<AnyPath>,
    pub remote_hosts: RemoteHosts,
    pub proxies: Vec<Proxy>,
    pub secrets: Secrets,
}

/// What becomes of a call to a remote host that no grant allows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RemoteHosts {
    #[default]
    Blocked,
    /// It fails as in a private network, with no finding.
    Unreachable,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checkout {
    pub root: AnyPath,
    /// The work tree's own, and the one that it shares with other work trees.
    pub git_directories: Vec<AnyPath>,
    /// The file that [`protected::ProtectedFiles`] reads.
    pub protected_list: AnyPath,
}
