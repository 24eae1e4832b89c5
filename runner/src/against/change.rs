//! The change under review: every file in which the work tree differs from the base.
//!
//! The files are read once, before any test runs. So neither a test's litter nor a later edit becomes a part of it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::base::error::{Context, Error, Result};
use crate::base::git;
use crate::base::host::is_executable;
use crate::base::paths::relative;
use crate::base::remove::remove_tree;
use crate::checkout::WorkTree;
use crate::report::is_report;
use crate::select::hidden_edits;
use crate::sys::signals;

const MOST_MEBIBYTES: u64 = 512;

pub struct ReviewedChange {
    /// The top of the work tree, from which the files' paths start.
    top: PathBuf,
    pub files: BTreeMap<PathBuf, ChangedFile>,
    bytes: u64,
}

pub struct ChangedFile {
    pub now: TreeEntry,
    /// The repository or submodule that has the base's version, and that version's object.
    on_base: Option<(PathBuf, String)>,
}

#[derive(Clone, PartialEq)]
pub enum TreeEntry {
    Absent,
    Link(PathBuf),
    File { content: Vec<u8>, is_executable: bool },
}

impl ReviewedChange {
    /// Committed, staged, unstaged and untracked changes all count. `own_files` are the full paths of the files and
    /// folders that this command writes.
    pub fn read(tree: &WorkTree, base: &str, own_files: &[PathBuf]) -> Result<Self> {
        let mut change = Self { top: tree.top.clone(), files: BTreeMap::new(), bytes: 0 };
        let is_source = |file: &Path| {
            tree.is_stray(file)
                && !is_report(&tree.top.join(file))
                && !own_files.iter().any(|own| tree.top.join(file).starts_with(own))
        };
        change.add_repository(Path::new(""), Some(base), &is_source)?;
        Ok(change)
    }

    /// Adds the repository or submodule in `folder`. `base` is `None` for a submodule that the change adds.
    fn add_repository(
        &mut self,
        folder: &Path,
        base: Option<&str>,
        is_source: &dyn Fn(&Path) -> bool,
    ) -> Result<()> {
        let repository = self.top.join(folder);
        let empty_tree;
        let base = match base {
            Some(commit) => commit,
            None => {
                empty_tree = git::line(&repository, &["hash-object", "-t", "tree", "/dev/null"])?;
                &empty_tree
            }
        };
        let flags = ["--raw", "-z", "--no-abbrev", "--no-renames", "--ignore-submodules=none", base, "--"];
        let diff = git::diff(&repository, &flags)?;
        // Each file has two entries: `:OLD-MODE NEW-MODE OLD-OBJECT NEW-OBJECT STATUS`, and its path.
        let entries: Vec<&OsStr> = git::entries(&diff).collect();
        for pair in entries.chunks_exact(2) {
            let fields = pair[0].to_string_lossy();
            let fields: Vec<&str> = fields.trim_start_matches(':').split(' ').collect();
            let [old_mode, _, old_object, ..] = fields[..] else { continue };
            let path = folder.join(pair[1]);
            let was_submodule = old_mode == git::SUBMODULE_MODE;
            if !self.top.join(&path).is_symlink() && self.top.join(&path).join(".git").exists() {
                self.add_repository(&path, was_submodule.then_some(old_object), is_source)?;
            } else {
                let was_file = old_mode.starts_with("100");
                self.add(&path, was_file.then(|| (repository.clone(), old_object.to_owned())))?;
            }
        }
        for file in hidden_edits(&repository)? {
            let in_repository = relative(&file, &repository);
            let object = format!("{base}:{}", in_repository.display());
            self.add(&folder.join(in_repository), Some((repository.clone(), object)))?;
        }
        let untracked = git::output(&repository, &["ls-files", "-z", "--others", "--exclude-standard"])?;
        for name in git::entries(&untracked) {
            // A name that ends in a slash is another repository.
            if !name.as_bytes().ends_with(b"/") && is_source(&folder.join(name)) {
                self.add(&folder.join(name), None)?;
            }
        }
        Ok(())
    }

    /// Adds a file that the base lacks, even if git ignores it.
    pub fn add_new(&mut self, path: &Path) -> Result<()> {
        self.add(path, None)
    }

    fn add(&mut self, path: &Path, on_base: Option<(PathBuf, String)>) -> Result<()> {
        signals::check()?;
        if self.files.contains_key(path) {
            return Ok(());
        }
        let size = self.top.join(path).symlink_metadata().map_or(0, |file| file.len());
        self.bytes += size;
        if self.bytes > MOST_MEBIBYTES << 20 {
            let summary = format!("with {}, the change is larger than {MOST_MEBIBYTES} MiB", path.display());
            return Err(Error::setup(summary).help("have git ignore the files that are no part of it"));
        }
        let now = TreeEntry::read(&self.top, path).context(|| format!("cannot read {}", path.display()))?;
        self.files.insert(path.to_owned(), ChangedFile { now, on_base });
        Ok(())
    }

    /// Whether the path is one of the files, or a folder that holds one.
    pub fn touches(&self, path: &Path) -> bool {
        self.files.range(path.to_owned()..).next().is_some_and(|(file, _)| file.starts_with(path))
    }
}

impl ChangedFile {
    /// What the file holds on the base. That is nothing if the file is new.
    pub fn content_on_base(&self) -> Vec<u8> {
        let Some((repository, object)) = &self.on_base else { return Vec::new() };
        git::output(repository, &["cat-file", "blob", object]).unwrap_or_default()
    }
}

impl TreeEntry {
    /// What git would see at `path` under `top`. It follows no symlink on the way.
    pub fn read(top: &Path, path: &Path) -> io::Result<Self> {
        let file = top.join(path);
        Ok(if first_non_folder(top, path).is_some() {
            Self::Absent
        } else if file.is_symlink() {
            Self::Link(file.read_link()?)
        } else if file.is_file() {
            Self::File { content: fs::read(&file)?, is_executable: is_executable(&file) }
        } else {
            Self::Absent
        })
    }

    pub fn content(&self) -> &[u8] {
        match self {
            Self::File { content, .. } => content,
            Self::Absent | Self::Link(_) => &[],
        }
    }
}

/// Makes the files under `top` as given. It writes through no symlink, since one of the base's may lead anywhere.
pub fn lay_over(top: &Path, files: &[(&Path, &TreeEntry)]) -> Result<()> {
    // All that is in the way goes first, as a file may replace a folder, or one whose name differs only in case.
    for (path, state) in files {
        make_room(top, path, state)
            .context(|| format!("cannot replace {} in the checkout", path.display()))?;
    }
    for (path, state) in files {
        write(top, path, state).context(|| format!("cannot write {} in the checkout", path.display()))?;
    }
    Ok(())
}

fn make_room(top: &Path, path: &Path, state: &TreeEntry) -> io::Result<()> {
    match first_non_folder(top, path) {
        Some(_) if *state == TreeEntry::Absent => Ok(()),
        Some(obstacle) => remove_tree(&obstacle),
        None => {
            remove_tree(&top.join(path))?;
            // Git keeps no empty folder, and Python would import one.
            let _ = folders_of(path).try_for_each(|folder| fs::remove_dir(top.join(folder)));
            Ok(())
        }
    }
}

fn write(top: &Path, path: &Path, state: &TreeEntry) -> io::Result<()> {
    if *state == TreeEntry::Absent {
        return Ok(());
    }
    if first_non_folder(top, path).is_some_and(|obstacle| obstacle.is_symlink()) {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    let file = top.join(path);
    fs::create_dir_all(file.parent().unwrap_or(top))?;
    match state {
        TreeEntry::Absent => Ok(()),
        TreeEntry::Link(target) => symlink(target, file),
        TreeEntry::File { content, is_executable } => {
            let mode = if *is_executable { 0o777 } else { 0o666 };
            File::options().write(true).create_new(true).mode(mode).open(file)?.write_all(content)
        }
    }
}

/// The first place on the way from `top` to `path` at which there is no real folder.
fn first_non_folder(top: &Path, path: &Path) -> Option<PathBuf> {
    let is_folder = |folder: &PathBuf| folder.symlink_metadata().is_ok_and(|found| found.is_dir());
    folders_of(path).map(|folder| top.join(folder)).filter(|folder| !is_folder(folder)).last()
}

/// The folders that hold a relative path, the nearest first.
fn folders_of(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|folder| folder.file_name().is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(text: &str) -> TreeEntry {
        TreeEntry::File { content: text.into(), is_executable: false }
    }

    #[test]
    fn nothing_is_written_or_removed_through_a_symlink() {
        let (top, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        fs::write(outside.path().join("a"), "precious").unwrap();
        for name in ["written", "removed"] {
            symlink(outside.path(), top.path().join(name)).unwrap();
        }
        symlink(outside.path().join("a"), top.path().join("link")).unwrap();

        let new = file("new");
        let files = [("written/a", &new), ("removed/a", &TreeEntry::Absent), ("link", &new)];
        lay_over(top.path(), &files.map(|(path, state)| (Path::new(path), state))).unwrap();

        assert_eq!(fs::read_to_string(outside.path().join("a")).unwrap(), "precious");
        assert!(TreeEntry::read(top.path(), Path::new("written/a")).unwrap() == new);
        assert!(TreeEntry::read(top.path(), Path::new("link")).unwrap() == new);
    }

    #[test]
    fn a_file_and_a_folder_replace_each_other() {
        let top = tempfile::tempdir().unwrap();
        let (text, gone) = (file("text"), TreeEntry::Absent);
        let lay = |files: &[(&str, &TreeEntry)]| {
            let files: Vec<_> = files.iter().map(|(path, state)| (Path::new(path), *state)).collect();
            lay_over(top.path(), &files).unwrap();
        };
        lay(&[("a", &text), ("b/inner", &text), ("c/last", &text)]);
        lay(&[("a", &gone), ("a/inner", &text), ("b", &text), ("b/inner", &gone), ("c/last", &gone)]);
        assert!(top.path().join("a/inner").is_file() && top.path().join("b").is_file());
        assert!(!top.path().join("c").exists());
    }
}
