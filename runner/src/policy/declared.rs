//! A `[session.NAME]` of the registry, with its paths worked out.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::PathRule;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::paths::{AnyPath, resolve};
use crate::config::Registry;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeclaredSession {
    pub name: String,
    /// A line for `/bin/sh -c`, whose output is compared.
    pub probe: String,
    /// The folder in which the probe runs.
    pub directory: AnyPath,
    pub sockets: Vec<PathRule>,
}

impl DeclaredSession {
    pub fn all_of(registry: &Registry, host: &Host) -> Result<Vec<Self>> {
        let mut sessions = Vec::new();
        for entry in &registry.sessions {
            let mut sockets = Vec::new();
            for written in &entry.sockets {
                sockets.push(PathRule::parse(written, host, &registry.root)?);
            }
            sessions.push(Self {
                name: entry.name.clone(),
                probe: entry.probe.clone(),
                directory: registry.root.as_path().into(),
                sockets,
            });
        }
        Ok(sessions)
    }

    pub(super) fn has_socket(&self, path: &Path) -> bool {
        self.sockets.iter().any(|rule| rule.matches(path))
    }

    /// The paths that `sockets` stands for now, with symlinks resolved.
    pub fn present_sockets(&self) -> impl Iterator<Item = PathBuf> {
        self.sockets.iter().flat_map(PathRule::present_matches).map(|socket| resolve(&socket))
    }
}
