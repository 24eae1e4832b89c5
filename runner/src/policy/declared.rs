//! A `[session.NAME]` of the registry, with its paths worked out.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::PathRule;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::paths::{AnyPath, resolve};
use crate::config::Registry;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeclaredSession {
    pub name: String,
    /// A line for `/bin/sh -c`, and where it runs.
    pub probe: String,
    pub directory: AnyPath,
    pub sockets: Vec<PathRule>,
}

impl DeclaredSession {
    pub fn all_of(registry: &Registry, host: &Host) -> Result<Vec<Self>> {
        let sessions = registry.sessions.iter().map(|session| {
            let sockets =
                session.sockets.iter().map(|written| PathRule::parse(written, host, &registry.root));
            Ok(Self {
                name: session.name.clone(),
                probe: session.probe.clone(),
                directory: (&*registry.root).into(),
                sockets: sockets.collect::<Result<_>>()?,
            })
        });
        sessions.collect()
    }

    /// With symlinks resolved.
    pub fn present_sockets(&self) -> impl Iterator<Item = PathBuf> {
        self.sockets.iter().flat_map(PathRule::present_matches).map(|socket| resolve(&socket))
    }
}
