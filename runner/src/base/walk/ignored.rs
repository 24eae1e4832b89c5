//! The folders that a wildcard does not enter: those that git ignores, caches and installed packages.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::base::git;

/// Files that mark a cache, such as Cargo's target directory, or a virtual environment.
const MARKERS: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg"];

/// The ignore files that hold in a folder, outermost first.
#[derive(Clone, Default)]
pub struct IgnoreRules(Vec<Rc<Gitignore>>);

impl IgnoreRules {
    /// The rules that `root` inherits from the repository around it.
    pub fn above(root: &Path) -> Self {
        let Some(top) = root.ancestors().find(|folder| folder.join(".git").exists()) else {
            return Self::default();
        };
        let parents: Vec<&Path> =
            root.ancestors().skip(1).take_while(|folder| folder.starts_with(top)).collect();
        let mut rules = Self::default().with_file(top, ".git/info/exclude");
        for parent in parents.into_iter().rev() {
            rules = rules.with_gitignore_of(parent);
        }
        rules
    }

    /// Adds the rules in this folder's `.gitignore`.
    pub fn with_gitignore_of(self, folder: &Path) -> Self {
        self.with_file(folder, ".gitignore")
    }

    fn with_file(mut self, folder: &Path, file: &str) -> Self {
        let mut builder = GitignoreBuilder::new(folder);
        // Git, too, passes over a file or a line that it cannot read.
        builder.add(folder.join(file));
        if let Ok(rules) = builder.build() {
            self.0.push(Rc::new(rules));
        }
        self
    }

    /// Whether git ignores this folder, or it holds a cache or installed packages.
    pub fn ignores(&self, folder: &Path) -> bool {
        self.git_ignores(folder)
            || folder.ends_with("node_modules")
            || MARKERS.iter().any(|marker| folder.join(marker).exists())
    }

    /// The innermost file that has a rule for the folder decides.
    fn git_ignores(&self, folder: &Path) -> bool {
        for rules in self.0.iter().rev() {
            let matched = rules.matched(folder, true);
            if !matched.is_none() {
                return matched.is_ignore();
            }
        }
        false
    }
}

/// Those of `files`, relative to `root`, that lie in an ignored folder and that git does not track.
pub fn in_ignored_folders(root: &Path, files: &[PathBuf]) -> BTreeSet<PathBuf> {
    let mut known_folders = BTreeMap::new();
    let mut found = BTreeSet::new();
    for file in files {
        let Some(folder) = file.parent() else { continue };
        if *known_folders.entry(folder).or_insert_with(|| is_ignored_at_any_level(root, folder)) {
            found.insert(file.clone());
        }
    }
    for tracked in tracked_files(root, found.iter().map(PathBuf::as_path)) {
        found.remove(&tracked);
    }
    found
}

/// Whether `folder`, which is relative to `root`, or one of the folders on the way to it is ignored.
fn is_ignored_at_any_level(root: &Path, folder: &Path) -> bool {
    let mut path = root.to_owned();
    let mut rules = IgnoreRules::above(root);
    for name in folder {
        rules = rules.with_gitignore_of(&path);
        path.push(name);
        if rules.ignores(&path) {
            return true;
        }
    }
    false
}

/// The files that git tracks in these folders. The list is empty without git or a repository.
pub fn tracked_files<'a>(root: &Path, folders: impl Iterator<Item = &'a Path>) -> Vec<PathBuf> {
    let folders: Vec<&OsStr> = folders.map(Path::as_os_str).collect();
    let mut files = Vec::new();
    // A command line has a limited length.
    for batch in folders.chunks(1000) {
        let args = ["--literal-pathspecs", "ls-files", "-z", "--"].map(OsStr::new);
        if let Ok(finished) = git::command(root, args.iter().chain(batch)).stdin_null().run() {
            files.extend(git::entries(&finished.stdout).map(PathBuf::from));
        }
    }
    files
}
