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
        parents.into_iter().rfold(Self::default().with(top, ".git/info/exclude"), Self::with_those_of)
    }

    pub fn with_those_of(self, folder: &Path) -> Self {
        self.with(folder, ".gitignore")
    }

    fn with(mut self, folder: &Path, file: &str) -> Self {
        let mut builder = GitignoreBuilder::new(folder);
        // Git, too, passes over a file or a line that it cannot read.
        builder.add(folder.join(file));
        self.0.extend(builder.build().ok().map(Rc::new));
        self
    }

    pub fn ignores(&self, folder: &Path) -> bool {
        let ruling =
            self.0.iter().rev().map(|rules| rules.matched(folder, true)).find(|ruling| !ruling.is_none());
        ruling.is_some_and(|ruling| ruling.is_ignore())
            || folder.ends_with("node_modules")
            || MARKERS.iter().any(|marker| folder.join(marker).exists())
    }
}

/// Those of `files`, relative to `root`, that lie in an ignored folder and that git does not track.
pub fn in_ignored_folders(root: &Path, files: &[PathBuf]) -> BTreeSet<PathBuf> {
    let is_ignored = |folder: &Path| {
        let (mut path, mut rules) = (root.to_owned(), IgnoreRules::above(root));
        folder.iter().any(|name| {
            rules = std::mem::take(&mut rules).with_those_of(&path);
            path.push(name);
            rules.ignores(&path)
        })
    };
    let mut folders = BTreeMap::new();
    let in_ignored = files.iter().filter(|file| {
        file.parent().is_some_and(|folder| *folders.entry(folder).or_insert_with(|| is_ignored(folder)))
    });
    let mut found: BTreeSet<PathBuf> = in_ignored.cloned().collect();
    let tracked = tracked_files(root, found.iter().map(PathBuf::as_path));
    tracked.iter().for_each(|file| _ = found.remove(file));
    found
}

/// What git tracks in these folders. Without git or a repository, nothing.
pub fn tracked_files<'a>(root: &Path, folders: impl Iterator<Item = &'a Path>) -> Vec<PathBuf> {
    let folders: Vec<&OsStr> = folders.map(Path::as_os_str).collect();
    let mut files = Vec::new();
    for some in folders.chunks(1000) {
        let args = ["--literal-pathspecs", "ls-files", "-z", "--"].map(OsStr::new);
        if let Ok(done) = git::command(root, args.iter().chain(some)).stdin_null().run() {
            files.extend(git::entries(&done.stdout).map(PathBuf::from));
        }
    }
    files
}
