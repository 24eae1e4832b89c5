//! The folders in `PYTHONPATH` and `NODE_PATH`, which may lie elsewhere and still hold links into a work tree.

use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::commit_checkout::CommitCheckout;
use super::node::{is_scope, linked_packages};
use super::relocation::Relocation;
use crate::base::error::{Context, Result};
use crate::base::host::Environment;
use crate::base::paths::entries_of;

const VARIABLES: [&str; 2] = ["PYTHONPATH", "NODE_PATH"];

/// The modules in those folders that are links.
pub fn links(env: &Environment) -> Vec<PathBuf> {
    let mut links = Vec::new();
    for variable in VARIABLES {
        let Some(value) = env.get(OsStr::new(variable)) else { continue };
        for folder in std::env::split_paths(value).filter(|folder| folder.is_absolute()) {
            links.extend(linked_packages(&folder));
        }
    }
    links
}

/// Replaces each folder that has a link into a work tree by one whose links lead to the checkout.
pub fn lend(checkout: &CommitCheckout, relocation: &Relocation, env: &mut Environment) -> Result<()> {
    for variable in VARIABLES {
        let Some(value) = env.get_mut(OsStr::new(variable)) else { continue };
        let mut folders = Vec::new();
        for (number, folder) in std::env::split_paths(value).enumerate() {
            let leads_to_work_tree = folder.is_absolute()
                && linked_packages(&folder).iter().any(|link| relocation.of_link(link).is_some());
            if leads_to_work_tree {
                let replacement = checkout.beside(&format!("{variable}-{number}"));
                link_entries(&folder, &replacement, relocation)
                    .context(|| format!("cannot bring {} into the commit's checkout", folder.display()))?;
                folders.push(replacement);
            } else {
                folders.push(folder);
            }
        }
        *value =
            std::env::join_paths(folders).context(|| format!("cannot put the checkout in {variable}"))?;
    }
    Ok(())
}

/// Fills `to` with a link for each entry of `from`. It goes no deeper than Node's scopes, since the folder may be
/// as large as a home.
fn link_entries(from: &Path, to: &Path, relocation: &Relocation) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in entries_of(from) {
        let link = to.join(entry.file_name().unwrap_or_default());
        if let Some(target) = relocation.of_link(&entry) {
            symlink(target, link)?;
        } else if is_scope(&entry) && entry.is_dir() {
            link_entries(&entry, &link, relocation)?;
        } else {
            symlink(entry, link)?;
        }
    }
    Ok(())
}
