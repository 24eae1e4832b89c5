//! What a test may touch. Some areas, such as the home, are guarded, and each *grant* allows one kind of access.
//!
//! A family has one [`Policy`]. The runner, which is the main tripline process, builds it before the family's first
//! job, and sends it to the workers. The layers, `explain`, the report's claims and the attribution of changes all ask
//! that one value, so they cannot disagree. This module only decides. The layers in `confine` enforce.
//!
//! | File | Holds |
//! |---|---|
//! | `grant.rs`, `path_rule.rs` | What a grant is, and which paths it covers |
//! | `build.rs` | Where each grant comes from |
//! | `decision.rs` | The answer to one write or connection |
//! | `ownership/` | Which files of the checkout and the temp folders are the user's |
//! | `secrets.rs`, `secret_places.rs` | What is hidden from tests |
//! | `environment/`, `private_tmp.rs` | The variables and the `/tmp` that a test starts with |
//! | `home_layout.rs`, `toolchains.rs` | What its HOME holds |
//! | `cargo_home.rs` | When it gets the user's own CARGO_HOME |

mod build;
mod cargo_config;
pub mod cargo_home;
mod coverage_files;
mod decision;
mod declared;
pub mod environment;
mod grant;
mod home_layout;
pub mod ownership;
mod path_rule;
mod private_tmp;
pub mod proxy;
#[cfg(test)]
pub mod samples;
mod secret_places;
mod secrets;
pub mod toolchains;
mod user_site;

use serde::{Deserialize, Serialize};

pub use self::build::{Surroundings, TEMP_FOLDERS, built_in_grants, protected_rules};
pub use self::decision::{Decision, Opening};
pub use self::declared::DeclaredSession;
pub use self::grant::{Access, Grant, Origin, Target};
pub use self::home_layout::{HomeEntry, HomeLayout};
use self::ownership::RunHistory;
pub use self::path_rule::{PathRule, literal_expression};
pub use self::proxy::Proxy;
pub use self::secrets::{Secret, SecretPlaces, Secrets, all_secret_places};
use crate::base::paths::AnyPath;
use crate::model::Endpoints;
use crate::sessions::LiveSocket;

/// What one family's tests may touch. All paths are absolute, with symlinks resolved.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    /// The first grant that fits an access is the one that counts.
    pub grants: Vec<Grant>,
    /// The caller's real home folders.
    pub homes: Vec<AnyPath>,
    /// `None` for a project that is in no git repository.
    pub checkout: Option<Checkout>,
    /// What tells the tests' own files from the user's.
    pub history: RunHistory,
    /// The registry's `protect.paths`, which may lie where tests could otherwise write.
    pub protected: Vec<PathRule>,
    /// The folder that holds every test's sandbox. A test owns only its own part of it.
    pub run_directory: AnyPath,
    /// Where the caller's sessions are, or would be.
    pub live_sockets: Vec<LiveSocket>,
    pub declared_sessions: Vec<DeclaredSession>,
    /// Tools' own caches and locks: an attempt to write one fails, and is no finding.
    pub caches: Vec<AnyPath>,
    /// The entries of the real `/tmp` that a private `/tmp` must still show, or `None` if tests need the real `/tmp`
    /// itself.
    pub needed_in_tmp: Option<Vec<AnyPath>>,
    /// The servers that listened as the run began. Only seatbelt needs to be told of them.
    pub outside_servers: Endpoints,
    /// Whether listing those servers failed, so that `outside_servers` is empty for want of knowledge.
    pub has_unlisted_servers: bool,
    /// The folders on the way to an allowed path that were missing as the run began. Only seatbelt needs them.
    pub folders_to_make: Vec<AnyPath>,
    pub remote_hosts: RemoteHosts,
    pub proxies: Vec<Proxy>,
    pub secrets: Secrets,
}

/// What becomes of a call to a remote host that no grant allows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RemoteHosts {
    /// The call fails, and the test trips the `network` guard.
    #[default]
    Blocked,
    /// The call fails as in a private network, with no finding.
    Unreachable,
}

/// The git work tree that holds the project.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkout {
    pub root: AnyPath,
    /// The work tree's own git directory, and the one that it shares with other work trees.
    pub git_directories: Vec<AnyPath>,
    /// The repository's other work trees, wherever they lie.
    pub other_work_trees: Vec<AnyPath>,
    /// The file that holds the run's [`ownership::CheckoutList`].
    pub list_file: AnyPath,
}
