//! Finds the work trees of a repository from git's own files. Every run asks, and starting git would cost more.

use std::fs;
use std::path::{Path, PathBuf};

use super::paths::{entries_of, resolve};

/// The work trees of a repository that has several, with their symlinks resolved.
pub struct SiblingTrees {
    pub own: PathBuf,
    pub others: Vec<PathBuf>,
}

impl SiblingTrees {
    /// Returns `None` unless `folder` lies in a work tree whose repository has another.
    pub fn of(folder: &Path) -> Option<Self> {
        let own = resolve(folder.ancestors().find(|folder| folder.join(".git").exists())?);
        let git_folder = named_path(&own.join(".git"), "gitdir:").unwrap_or_else(|| own.join(".git"));
        let common = named_path(&git_folder.join("commondir"), "").unwrap_or(git_folder);
        // Each of these is the `.git` at the top of a work tree. That of a bare repository has another name.
        let mut markers = vec![common.clone()];
        for linked in entries_of(&common.join("worktrees")) {
            markers.extend(named_path(&linked.join("gitdir"), ""));
        }
        let mut others = Vec::new();
        for marker in markers.iter().filter(|marker| marker.ends_with(".git")) {
            others.extend(marker.parent().filter(|top| *top != own).map(Path::to_owned));
        }
        if others.is_empty() { None } else { Some(Self { own, others }) }
    }

    /// The other work tree in which a resolved path lies. One work tree may lie in another.
    pub fn other_holding(&self, path: &Path) -> Option<&Path> {
        let mut nearest = path.ancestors().take_while(|folder| *folder != self.own);
        nearest.find_map(|folder| self.others.iter().find(|top| *top == folder)).map(|top| &**top)
    }
}

/// The path that a file of git's gives after `prefix`. It may be relative to the file's folder.
fn named_path(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = fs::read_to_string(file).ok()?;
    Some(resolve(&file.parent()?.join(text.strip_prefix(prefix)?.trim())))
}
