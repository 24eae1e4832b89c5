//! What the developer's work tree holds beside a commit.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::mirror::{entries, name, short_text};
use super::{cargo, node, python};
use crate::base::bytecode::is_stale_bytecode;
use crate::base::error::{Error, Result};
use crate::base::git;
use crate::base::paths::resolve;

/// The git setting that names ignored files which the tests need.
pub const BORROW_KEY: &str = "tripline.borrow";
/// What editors and tools leave, and no test is built from.
const INERT: [&str; 8] =
    [".DS_Store", ".idea", ".vscode", ".coverage", "htmlcov", ".tox", ".nox", ".hypothesis"];
/// How far to look into an untracked folder for a virtualenv, as in `.direnv/python-3.12`.
const DEEPEST: usize = 2;
/// Settings that would let git miss an edit.
const THOROUGH: [&str; 4] =
    ["core.fsmonitor=false", "core.trustctime=true", "core.checkStat=default", "core.fileMode=true"];

/// The paths in its lists are relative to `top`. Submodules are included.
#[derive(Default)]
pub struct WorkTree {
    pub top: PathBuf,
    /// All work trees of the repository, this one too.
    pub all: Vec<PathBuf>,
    pub tracked: Vec<PathBuf>,
    pub virtualenvs: Vec<PathBuf>,
    pub node_modules: Vec<PathBuf>,
    /// Cargo's.
    pub targets: Vec<PathBuf>,
    /// Untracked, and given to the commit's tests all the same.
    pub borrowed: Vec<PathBuf>,
    /// Untracked, and possibly what a test passes by.
    pub strays: Vec<PathBuf>,
    /// A file that git was told not to look at.
    unwatched: Option<PathBuf>,
    stale_bytecode: Option<PathBuf>,
    /// What lets git take other content for the commit's.
    disguise: Option<&'static str>,
    /// Where the hook's reports go, as full paths.
    reports: Vec<PathBuf>,
}

impl WorkTree {
    pub fn read<'a>(top: &Path, reports: impl Iterator<Item = &'a Path>) -> Result<Self> {
        let mut tree =
            Self { top: top.to_owned(), reports: reports.map(resolve).collect(), ..Self::default() };
        let listed = git::line(top, &["worktree", "list", "--porcelain"])?;
        let others = listed.lines().filter_map(|line| line.strip_prefix("worktree "));
        tree.all = others.map(|path| resolve(path.as_ref())).chain([top.to_owned()]).collect();
        tree.all.sort_by_key(|path| std::cmp::Reverse(path.as_os_str().len()));
        if git::work_tree(top).is_ok() {
            tree.borrowed = borrowed(top)?;
            tree.add_repository(Path::new(""))?;
        }
        Ok(tree)
    }

    fn add_repository(&mut self, folder: &Path) -> Result<()> {
        let repository = self.top.join(folder);
        self.disguise = self.disguise.or(disguise(&repository)?);
        for entry in git::entries(&git::output(&repository, &["ls-files", "-z", "-v", "--stage"])?) {
            let entry = entry.as_bytes();
            let Some(tab) = memchr::memchr(b'\t', entry) else { continue };
            let file = folder.join(std::ffi::OsStr::from_bytes(&entry[tab + 1..]));
            if entry[0] == b'S' || entry[0].is_ascii_lowercase() {
                self.unwatched.get_or_insert_with(|| file.clone());
            }
            if !entry[1..].starts_with(b" 160000") {
                self.tracked.push(file);
            } else if self.top.join(&file).join(".git").exists() {
                self.add_repository(&file)?;
            } else if entries(&self.top.join(&file)).next().is_some() {
                self.strays.push(file);
            }
        }
        for entry in git::entries(&git::output(&repository, &["ls-files", "-z", "--others", "--directory"])?)
        {
            let path: PathBuf = folder.join(entry).components().collect();
            if !self.account_for(&path, 0) {
                self.strays.push(path);
            }
        }
        Ok(())
    }

    /// Whether an untracked path holds only what is known.
    fn account_for(&mut self, path: &Path, depth: usize) -> bool {
        let whole = self.top.join(path);
        if python::is_virtualenv(&whole) {
            self.virtualenvs.push(path.to_owned());
        } else if name(path) == node::FOLDER && whole.is_dir() && self.is_installed_into(&whole) {
            self.node_modules.push(path.to_owned());
        } else if self.borrowed.iter().any(|it| path.starts_with(it)) || INERT.contains(&name(path)) {
            return true;
        } else if python::is_left_by_installing(&whole) {
            self.borrowed.push(path.to_owned());
        } else if name(path) == "__pycache__" {
            if entries(&whole).any(|file| is_stale_bytecode(&file)) {
                self.stale_bytecode = Some(path.to_owned());
            }
        } else if cargo::is_target(&whole) {
            self.targets.push(path.to_owned());
        } else if !whole.join("CACHEDIR.TAG").exists() && !self.all.contains(&whole) {
            if depth == DEEPEST || !whole.is_dir() || whole.is_symlink() || whole.join(".git").exists() {
                return false;
            }
            let inside =
                Vec::from_iter(entries(&whole).map(|it| path.join(it.file_name().unwrap_or_default())));
            // A test can tell that a folder is there, and Python imports what is left of a removed package.
            let is_remnant = inside.is_empty() || inside.iter().any(|it| name(it) == "__pycache__");
            let is_for_reports = self.reports.iter().any(|it| it.starts_with(&whole));
            let unknown = inside.iter().filter(|it| !self.account_for(it, depth + 1)).count();
            return unknown == 0 && (!is_remnant || is_for_reports);
        }
        true
    }

    /// Any other `node_modules` is a fixture that git ignores by its name.
    fn is_installed_into(&self, modules: &Path) -> bool {
        modules.parent() == Some(&self.top) || modules.with_file_name("package.json").exists()
    }

    /// Why its files may not be just the commit's.
    pub fn difference_from(&self, commit: &str) -> Option<String> {
        if !self.is_clean_at(commit) {
            return Some("the work tree differs from it".to_owned());
        }
        let about = |path: Option<&PathBuf>, what: &str| Some(format!("{} {what}", path?.display()));
        about(self.unwatched.as_ref(), "is hidden from `git status`")
            .or_else(|| Some(format!("{} may hide an edit from `git status`", self.disguise?)))
            .or_else(|| about(self.strays.first(), "is not in the commit"))
            .or_else(|| about(self.stale_bytecode.as_ref(), "is out of date"))
    }

    pub fn is_clean_at(&self, commit: &str) -> bool {
        let settings = THOROUGH.into_iter().flat_map(|setting| ["-c", setting]);
        let status = ["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"];
        git::commit(&self.top, "HEAD").as_deref() == Some(commit)
            && git::output(&self.top, &Vec::from_iter(settings.chain(status))).is_ok_and(|it| it.is_empty())
    }

    /// Differs from an earlier answer if a tracked file was written since, even back to what it was.
    pub fn stamps(&self) -> Vec<Option<(u64, i64, i64)>> {
        let stamp = |file: &PathBuf| self.top.join(file).symlink_metadata().ok();
        self.tracked
            .iter()
            .map(|file| stamp(file).map(|it| (it.ino(), it.ctime(), it.ctime_nsec())))
            .collect()
    }
}

fn disguise(repository: &Path) -> Result<Option<&'static str>> {
    if !git::output(repository, &["replace", "--list"])?.is_empty() {
        return Ok(Some("`git replace`"));
    }
    let attributes = short_text(&git::path(repository, &["rev-parse", "--git-path", "info/attributes"])?);
    Ok(attributes.is_some_and(|it| it.contains("filter=")).then_some("a filter in .git/info/attributes"))
}

fn borrowed(top: &Path) -> Result<Vec<PathBuf>> {
    // Git fails if the key is not set.
    let values = git::output(top, &["config", "-z", "--get-all", BORROW_KEY]).unwrap_or_default();
    let checked = |value| {
        let path: PathBuf = Path::new(value).components().filter(|it| *it != Component::CurDir).collect();
        if path.file_name().is_some() && path.components().all(|it| matches!(it, Component::Normal(_))) {
            return Ok(path);
        }
        Err(Error::setup(format!("git's {BORROW_KEY} is {value:?}, which is no path in the work tree"))
            .help("name a file or folder from the top of the work tree, as in `build/app.so`"))
    };
    git::entries(&values).map(checked).collect()
}
