//! What the developer's work tree holds beside a commit.
//!
//! [`WorkTree::read`] sorts every untracked path: a tool to lend, output that no test depends on, or a stray. A work
//! tree without edits and strays is as good as a checkout of its commit.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::files::{file_name, short_text};
use super::{cargo, node, python};
use crate::base::bytecode::is_stale_bytecode;
use crate::base::error::{Error, Result};
use crate::base::git;
use crate::base::paths::{entries_of, resolve};

/// The git setting that names ignored files which the tests need.
pub const BORROW_KEY: &str = "tripline.borrow";
/// What editors and tools leave, and no test is built from.
const HARMLESS_NAMES: [&str; 8] =
    [".DS_Store", ".idea", ".vscode", ".coverage", "htmlcov", ".tox", ".nox", ".hypothesis"];
/// How far to look into an untracked folder for a virtualenv, as in `.direnv/python-3.12`.
const MAX_DEPTH: usize = 2;
/// These override the settings that would let git miss an edit.
const THOROUGH_SETTINGS: [&str; 4] =
    ["core.fsmonitor=false", "core.trustctime=true", "core.checkStat=default", "core.fileMode=true"];

/// The developer's work tree, with its submodules. Paths are relative to `top`, unless a field says otherwise.
#[derive(Default)]
pub struct WorkTree {
    pub top: PathBuf,
    /// All work trees of the repository, this one too, as full paths with the longest first.
    pub all: Vec<PathBuf>,
    pub tracked: Vec<PathBuf>,
    pub virtualenvs: Vec<PathBuf>,
    pub node_modules: Vec<PathBuf>,
    /// Cargo's target folders.
    pub targets: Vec<PathBuf>,
    /// Untracked paths that the commit's tests get all the same.
    pub borrowed: Vec<PathBuf>,
    /// Untracked paths of no known sort. A test may pass only because one of them is there.
    pub strays: BTreeSet<PathBuf>,
    /// A file that git was told not to look at, by `--assume-unchanged` or `--skip-worktree`.
    hidden_from_git: Option<PathBuf>,
    stale_bytecode: Option<PathBuf>,
    /// A feature of git that is in use, and lets git take other content for the commit's.
    edit_hider: Option<&'static str>,
    /// The report files that the command will write, as full paths.
    reports: Vec<PathBuf>,
}

/// Changes whenever a file is written or replaced.
#[derive(PartialEq, Eq)]
pub struct WriteStamp {
    inode: u64,
    change_seconds: i64,
    change_nanoseconds: i64,
}

impl WorkTree {
    /// `top` may also be a bare repository, which has no files. An empty folder for one of `reports` is no stray.
    pub fn read<'a>(top: &Path, reports: impl Iterator<Item = &'a Path>) -> Result<Self> {
        let mut tree = Self {
            top: top.to_owned(),
            reports: reports.map(resolve).collect(),
            all: all_work_trees(top)?,
            ..Self::default()
        };
        if git::work_tree(top).is_ok() {
            tree.borrowed = borrowed_paths(top)?;
            tree.add_repository(Path::new(""))?;
        }
        Ok(tree)
    }

    /// Adds the files of the repository or submodule in `folder`.
    fn add_repository(&mut self, folder: &Path) -> Result<()> {
        let repository = self.top.join(folder);
        self.edit_hider = self.edit_hider.or(edit_hider(&repository)?);

        // Each entry is `TAG MODE OBJECT STAGE\tPATH`.
        let index = git::output(&repository, &["ls-files", "-z", "-v", "--stage"])?;
        for entry in git::entries(&index) {
            let entry = entry.as_bytes();
            let Some(tab) = memchr::memchr(b'\t', entry) else { continue };
            let path = folder.join(OsStr::from_bytes(&entry[tab + 1..]));
            let is_hidden = entry[0] == b'S' || entry[0].is_ascii_lowercase();
            if is_hidden && self.hidden_from_git.is_none() {
                self.hidden_from_git = Some(path.clone());
            }
            let is_submodule = entry[1..].starts_with(b" 160000");
            if !is_submodule {
                self.tracked.push(path);
            } else if self.top.join(&path).join(".git").exists() {
                self.add_repository(&path)?;
            } else if entries_of(&self.top.join(&path)).next().is_some() {
                self.strays.insert(path);
            }
        }

        let untracked = git::output(&repository, &["ls-files", "-z", "--others", "--directory"])?;
        for entry in git::entries(&untracked) {
            // Collecting the components drops the slash that ends a folder's name.
            let path: PathBuf = folder.join(entry).components().collect();
            if !self.classify_untracked(&path, 0) {
                self.strays.insert(path);
            }
        }
        Ok(())
    }

    /// Adds an untracked path to the list that it belongs in. Returns whether all that it holds is of a known sort.
    fn classify_untracked(&mut self, path: &Path, depth: usize) -> bool {
        let full_path = self.top.join(path);
        let name = file_name(path);
        if python::is_virtualenv(&full_path) {
            self.virtualenvs.push(path.to_owned());
        } else if name == node::FOLDER && full_path.is_dir() && self.holds_installed_packages(&full_path) {
            self.node_modules.push(path.to_owned());
        } else if self.borrowed.iter().any(|lent| path.starts_with(lent)) || HARMLESS_NAMES.contains(&name) {
            return true;
        } else if python::is_left_by_installing(&full_path) {
            self.borrowed.push(path.to_owned());
        } else if name == "__pycache__" {
            if entries_of(&full_path).any(|file| is_stale_bytecode(&file)) {
                self.stale_bytecode = Some(path.to_owned());
            }
        } else if cargo::is_target(&full_path) {
            self.targets.push(path.to_owned());
        } else if !full_path.join("CACHEDIR.TAG").exists() && !self.all.contains(&full_path) {
            return self.classify_contents(path, depth);
        }
        true
    }

    /// Like [`Self::classify_untracked`], for a path that is of no known sort itself.
    fn classify_contents(&mut self, path: &Path, depth: usize) -> bool {
        let folder = self.top.join(path);
        if depth == MAX_DEPTH || !folder.is_dir() || folder.is_symlink() || folder.join(".git").exists() {
            return false;
        }
        let contents: Vec<PathBuf> =
            entries_of(&folder).map(|entry| path.join(entry.file_name().unwrap_or_default())).collect();
        let mut all_known = true;
        for entry in &contents {
            // The loop goes on after an unknown entry, as a later one may be a tool to lend.
            if !self.classify_untracked(entry, depth + 1) {
                all_known = false;
            }
        }
        // A test can tell that an empty folder is there, and Python imports what is left of a removed package.
        let is_remnant =
            contents.is_empty() || contents.iter().any(|entry| file_name(entry) == "__pycache__");
        let is_for_reports = self.reports.iter().any(|report| report.starts_with(&folder));
        all_known && (!is_remnant || is_for_reports)
    }

    /// Any other `node_modules` is a fixture that git ignores by its name.
    fn holds_installed_packages(&self, modules: &Path) -> bool {
        modules.parent() == Some(&self.top) || modules.with_file_name("package.json").exists()
    }

    /// Whether this untracked file is one of the strays or lies in one, and is no tool or output in there.
    pub fn is_stray(&self, file: &Path) -> bool {
        let lies_in_any = |folders: &[PathBuf]| folders.iter().any(|folder| file.starts_with(folder));
        let is_tool = [&self.virtualenvs, &self.node_modules, &self.targets]
            .into_iter()
            .any(|tools| lies_in_any(tools));
        file.ancestors().any(|path| self.strays.contains(path))
            && !is_tool
            && !file.iter().any(|name| name == "__pycache__")
    }

    /// Why the work tree's files may not be just the commit's.
    pub fn difference_from(&self, commit: &str) -> Option<String> {
        if !self.is_clean_at(commit) {
            return Some("the work tree differs from it".to_owned());
        }
        if let Some(file) = &self.hidden_from_git {
            return Some(format!("{} is hidden from `git status`", file.display()));
        }
        if let Some(feature) = self.edit_hider {
            return Some(format!("{feature} may hide an edit from `git status`"));
        }
        if let Some(stray) = self.strays.first() {
            return Some(format!("{} is not in the commit", stray.display()));
        }
        if let Some(folder) = &self.stale_bytecode {
            return Some(format!("{} is out of date", folder.display()));
        }
        None
    }

    /// Whether the commit is checked out, and `git status` shows nothing.
    pub fn is_clean_at(&self, commit: &str) -> bool {
        if git::commit(&self.top, "HEAD").as_deref() != Some(commit) {
            return false;
        }
        let mut words = Vec::new();
        for setting in THOROUGH_SETTINGS {
            words.extend(["-c", setting]);
        }
        words.extend(["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"]);
        git::output(&self.top, &words).is_ok_and(|status| status.is_empty())
    }

    /// The answer differs from an earlier one if a tracked file was written since, even back to what it was.
    pub fn stamps(&self) -> Vec<Option<WriteStamp>> {
        self.tracked.iter().map(|file| write_stamp(&self.top.join(file))).collect()
    }
}

fn write_stamp(file: &Path) -> Option<WriteStamp> {
    let metadata = file.symlink_metadata().ok()?;
    Some(WriteStamp {
        inode: metadata.ino(),
        change_seconds: metadata.ctime(),
        change_nanoseconds: metadata.ctime_nsec(),
    })
}

fn all_work_trees(top: &Path) -> Result<Vec<PathBuf>> {
    let mut trees = Vec::new();
    for line in git::line(top, &["worktree", "list", "--porcelain"])?.lines() {
        if let Some(path) = line.strip_prefix("worktree ") {
            trees.push(resolve(Path::new(path)));
        }
    }
    trees.push(top.to_owned());
    trees.sort_by_key(|path| Reverse(path.as_os_str().len()));
    Ok(trees)
}

fn edit_hider(repository: &Path) -> Result<Option<&'static str>> {
    if !git::output(repository, &["replace", "--list"])?.is_empty() {
        return Ok(Some("`git replace`"));
    }
    let attributes = git::path(repository, &["rev-parse", "--git-path", "info/attributes"])?;
    if short_text(&attributes).is_some_and(|text| text.contains("filter=")) {
        return Ok(Some("a filter in .git/info/attributes"));
    }
    Ok(None)
}

/// The paths that [`BORROW_KEY`] names.
fn borrowed_paths(top: &Path) -> Result<Vec<PathBuf>> {
    // Git fails if the key is not set.
    let values = git::output(top, &["config", "-z", "--get-all", BORROW_KEY]).unwrap_or_default();
    let mut paths = Vec::new();
    for value in git::entries(&values) {
        let path: PathBuf = Path::new(value).components().filter(|part| *part != Component::CurDir).collect();
        let stays_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        if path.file_name().is_none() || !stays_inside {
            let summary = format!("git's {BORROW_KEY} is {value:?}, which is no path in the work tree");
            return Err(Error::setup(summary)
                .help("name a file or folder from the top of the work tree, as in `build/app.so`"));
        }
        paths.push(path);
    }
    Ok(paths)
}
