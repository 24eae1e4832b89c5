//! Finds and reads the registry: the only part of this module that touches files.

use std::path::{Path, PathBuf};

use super::{FILE_NAME, KnownKinds, Registry};
use crate::base::error::{Error, Result};
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::base::stored::read_text;

const MOST_MEBIBYTES: u64 = 1;

impl Registry {
    /// The registry that `--registry` names, or else the nearest one.
    pub fn load(host: &Host, explicit: Option<&Path>, kinds: &KnownKinds) -> Result<Self> {
        Self::find(host, explicit, kinds)?.ok_or_else(|| {
            Error::setup(format!("there is no {FILE_NAME} in {} or any parent", host.cwd.display()))
                .help("`tripline init` writes one, and `--registry FILE` names one that is elsewhere")
        })
    }

    /// Like [`Self::load`], for commands that also work without a registry.
    pub fn find(host: &Host, explicit: Option<&Path>, kinds: &KnownKinds) -> Result<Option<Self>> {
        let Some(path) = Self::locate(&host.cwd, explicit) else { return Ok(None) };
        let text = read_text(&path, MOST_MEBIBYTES)?;
        let mut registry = Self::parse(&text, path.strip_prefix(&host.cwd).unwrap_or(&path), kinds)?;
        registry.root = path.parent().unwrap_or(&path).to_owned();
        registry.path = path;
        tracing::debug!(path = %registry.path.display(), families = registry.families.len(), "read the registry");
        Ok(Some(registry))
    }

    /// Where the registry is, without reading it. A named one need not exist.
    pub fn locate(cwd: &Path, explicit: Option<&Path>) -> Option<PathBuf> {
        let path = match explicit {
            Some(explicit) => {
                let named = cwd.join(explicit);
                if named.is_dir() { named.join(FILE_NAME) } else { named }
            }
            None => nearest_registry(cwd)?,
        };
        // The file itself may be a link to a shared one; paths are relative to where the link is.
        match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) => Some(resolve(folder).join(name)),
            _ => Some(path),
        }
    }
}

/// A dangling link counts too, so that it is reported and not passed over for another project's registry.
fn nearest_registry(cwd: &Path) -> Option<PathBuf> {
    cwd.ancestors().map(|folder| folder.join(FILE_NAME)).find(|path| path.symlink_metadata().is_ok())
}
