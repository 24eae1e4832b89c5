//! When a family's tests get the user's own CARGO_HOME without asking for it.
//!
//! Cargo knows a dependency by the path of its source, which lies in CARGO_HOME. A test that runs Cargo with any other
//! would build the dependencies again, over the files that other tests link. So a Cargo family gets the user's, as
//! under `cargo test`, and the guards treat it like the rest of the real home.
//!
//! The variable must not lead a test to a token. The layers hide Cargo's credentials, and where they cannot, the worker
//! takes the variable away again. Nothing can hide a token in the configuration, which Cargo must read. In both cases
//! Cargo uses the `.cargo` of the sandbox's HOME.

use std::path::{Path, PathBuf};

use super::cargo_config;
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::config::Family;

pub const VARIABLE: &str = "CARGO_HOME";

/// The folder that the family gets unasked. One that the caller has chosen is kept for every family instead.
pub fn by_default(host: &Host, family: &Family) -> Option<PathBuf> {
    let is_named = family.env.pass.iter().any(|name| name == VARIABLE)
        || family.env.set.contains_key(VARIABLE)
        || family.env.from_flags.contains_key(VARIABLE);
    if !family.kind.builds_with_cargo || is_named || is_declined(family) || is_chosen(host) {
        return None;
    }
    // Cargo compares paths as they are spelled, so this must be the spelling that the build has used.
    let folder = of_caller(host)?;
    if folder.is_dir() && !cargo_config::may_hold_token(&folder) { Some(folder) } else { None }
}

/// Where Cargo has its home when the caller runs it. The folder need not exist.
pub fn of_caller(host: &Host) -> Option<PathBuf> {
    match host.var(VARIABLE) {
        Some(folder) => Some(host.cwd.join(folder)),
        None => Some(Path::new(host.var("HOME")?).join(".cargo")),
    }
}

/// Whether `env.pass` has `!CARGO_HOME`.
pub fn is_declined(family: &Family) -> bool {
    family.env.pass.iter().any(|name| name.strip_prefix('!') == Some(VARIABLE))
}

/// Whether the user has set CARGO_HOME. Under `cargo xtask`, rustup sets it to `~/.cargo`, which is no choice of the
/// user's.
pub fn is_chosen(host: &Host) -> bool {
    let Some(cargo_home) = host.var(VARIABLE) else { return false };
    let is_under_rustup = host.var("RUST_RECURSION_COUNT").is_some();
    let is_usual =
        host.in_home(".cargo").is_some_and(|usual| resolve(&usual) == resolve(cargo_home.as_ref()));
    !(is_under_rustup && is_usual)
}

/// Whether `cargo login` has left a file in this folder.
pub fn has_credentials(folder: &Path) -> bool {
    folder.join("credentials.toml").exists() || folder.join("credentials").exists()
}
