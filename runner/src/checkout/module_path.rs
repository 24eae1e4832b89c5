//! The folders in `PYTHONPATH` and `NODE_PATH`, which may lie elsewhere and still hold links into a work tree.

use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::commit_checkout::PushedCheckout;
use super::mirror::{entries, name};
use super::node::linked_packages;
use super::relocation::Relocation;
use crate::base::error::{Context, Result};
use crate::base::host::Environment;

const VARIABLES: [&str; 2] = ["PYTHONPATH", "NODE_PATH"];

/// The modules in those folders that are links.
pub fn links(env: &Environment) -> Vec<PathBuf> {
    let folders = VARIABLES.iter().filter_map(|it| env.get(OsStr::new(it))).flat_map(std::env::split_paths);
    folders.filter(|it| it.is_absolute()).flat_map(|it| Vec::from_iter(linked_packages(&it))).collect()
}

/// Replaces each folder with such a link by one whose links lead to the checkout.
pub fn lend(checkout: &PushedCheckout, relocation: &Relocation, env: &mut Environment) -> Result<()> {
    for variable in VARIABLES {
        let Some(value) = env.get_mut(OsStr::new(variable)) else { continue };
        let mut folders = Vec::from_iter(std::env::split_paths(value));
        for (number, folder) in folders.iter_mut().enumerate().filter(|(_, it)| it.is_absolute()) {
            if linked_packages(folder).any(|link| relocation.of_link(&link).is_some()) {
                let counterpart = checkout.beside(&format!("{variable}-{number}"));
                link_entries(folder, &counterpart, relocation)
                    .context(|| format!("cannot bring {} into the commit's checkout", folder.display()))?;
                *folder = counterpart;
            }
        }
        *value =
            std::env::join_paths(folders).context(|| format!("cannot put the checkout in {variable}"))?;
    }
    Ok(())
}

/// Goes no deeper than Node's scopes, since the folder may be as large as a home.
fn link_entries(from: &Path, to: &Path, relocation: &Relocation) -> io::Result<()> {
    fs::create_dir_all(to)?;
    entries(from).try_for_each(|entry| {
        let place = to.join(entry.file_name().unwrap_or_default());
        match relocation.of_link(&entry) {
            None if name(&entry).starts_with('@') && entry.is_dir() => {
                link_entries(&entry, &place, relocation)
            }
            moved => symlink(moved.unwrap_or(entry), place),
        }
    })
}
