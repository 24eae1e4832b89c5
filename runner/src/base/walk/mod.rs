//! Finds the files that globs match. It lists only the folders where a glob can still match.
//!
//! [`routes`] cuts each glob into steps, one for each level of folders. The walk carries a set of [`RoutePosition`]s
//! into each folder, which say how far each route has matched on the way there. A file matches a route if its name
//! takes the route past its last step. All globs share the one walk.
//!
//! `ignored` knows which folders a wildcard stays out of.

mod ignored;
mod route;

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

pub use self::ignored::{IgnoreRules, in_ignored_folders};
use self::route::{GlobStep, NameWildcard};
pub use self::route::{WalkRoute, routes};
use crate::base::error::{Context, Error, Result};

pub struct MatchedFile {
    /// Relative to the root.
    pub path: PathBuf,
    /// The numbers of the globs that match the file, in ascending order.
    pub globs: Vec<usize>,
}

/// The matching files under `root`, sorted.
///
/// A wildcard enters no folder that git ignores, and `**` follows no link. A folder's name in the glob does both.
pub fn walk(root: &Path, routes: &[WalkRoute]) -> Result<Vec<MatchedFile>> {
    let mut walk = FolderWalk { root, routes, found: Vec::new(), ignored_folders: Vec::new() };
    let positions = (0..routes.len()).map(|route| RoutePosition { route, step: 0 }).collect();
    let mut folders =
        vec![PendingFolder { path: PathBuf::new(), positions, rules: IgnoreRules::above(root) }];
    while !folders.is_empty() {
        while let Some(folder) = folders.pop() {
            walk.visit(folder, &mut folders)?;
        }
        // An ignore rule does not hold for what was committed in spite of it.
        folders = std::mem::take(&mut walk.ignored_folders);
        let tracked = ignored::tracked_files(root, folders.iter().map(|folder| folder.path.as_path()));
        folders.retain(|folder| tracked.iter().any(|file| file.starts_with(&folder.path)));
    }
    Ok(merge_duplicates(walk.found))
}

/// Sorts the files and lists each once. An ignored folder may be visited twice: by its name, and for its tracked files.
fn merge_duplicates(mut found: Vec<MatchedFile>) -> Vec<MatchedFile> {
    found.sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
    found.dedup_by(|later, first| {
        let same = later.path.as_os_str() == first.path.as_os_str();
        if same {
            first.globs = sorted([&first.globs[..], &later.globs].concat());
        }
        same
    });
    found
}

/// The files under `root` that one glob matches.
pub fn files_matching(root: &Path, glob: &str) -> Result<Vec<PathBuf>> {
    let routes = routes(0, glob, false).map_err(Error::setup)?;
    Ok(walk(root, &routes)?.into_iter().map(|found| found.path).collect())
}

struct FolderWalk<'a> {
    root: &'a Path,
    routes: &'a [WalkRoute],
    found: Vec<MatchedFile>,
    /// The ignored folders that a wildcard has matched. They are visited later, if git tracks a file in them.
    ignored_folders: Vec<PendingFolder>,
}

/// A folder that is yet to be visited.
struct PendingFolder {
    /// Relative to the root.
    path: PathBuf,
    positions: Vec<RoutePosition>,
    rules: IgnoreRules,
}

/// How far a route has matched: the index of the route, and that of its next step.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RoutePosition {
    route: usize,
    step: usize,
}

impl RoutePosition {
    fn next(self) -> Self {
        Self { step: self.step + 1, ..self }
    }
}

/// The steps that the entries of one folder can take, each with the position that it leads to.
#[derive(Default)]
struct NextGlobSteps<'a> {
    by_name: HashMap<&'a OsStr, Vec<RoutePosition>>,
    by_wildcard: Vec<(&'a NameWildcard, RoutePosition)>,
    /// The positions at a `**`, which carry over into each subfolder unchanged.
    any_depth: Vec<RoutePosition>,
}

impl NextGlobSteps<'_> {
    /// The positions after the steps that spell out this name.
    fn after_name(&self, name: &OsStr) -> &[RoutePosition] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// The positions after all steps that match this entry.
    fn after_entry(&self, name: &OsString, entry: FolderEntry) -> Vec<RoutePosition> {
        let mut positions = self.after_name(name).to_vec();
        if entry != FolderEntry::OnlyByName {
            for (wildcard, next) in &self.by_wildcard {
                if wildcard.matches(name) {
                    positions.push(*next);
                }
            }
        }
        if entry == FolderEntry::Folder {
            positions.extend(&self.any_depth);
        }
        positions
    }
}

impl<'a> FolderWalk<'a> {
    /// Records the folder's matching files, and adds the subfolders in which a glob can still match to `pending`.
    fn visit(&mut self, folder: PendingFolder, pending: &mut Vec<PendingFolder>) -> Result<()> {
        let steps = self.next_steps(&folder.positions);
        let absolute = self.root.join(&folder.path);
        let mut entries =
            entries(&absolute).context(|| format!("cannot look for tests in {}", absolute.display()))?;
        let has_rules = entries.iter().any(|(name, _)| name == ".gitignore");
        let rules = if has_rules { folder.rules.with_gitignore_of(&absolute) } else { folder.rules };
        for name in ["..", "/"] {
            if steps.by_name.contains_key(OsStr::new(name)) {
                entries.push((name.into(), FolderEntry::OnlyByName));
            }
        }

        for (name, entry) in entries {
            let is_file = entry == FolderEntry::File;
            let mut positions = steps.after_entry(&name, entry);
            // A file must complete its route, and a folder must leave steps to take.
            positions.retain(|position| self.step(*position).is_none() == is_file);
            if !self.any_active(&positions) {
                continue;
            }
            let path = folder.path.join(&name);
            if is_file {
                let globs = positions.into_iter().map(|position| self.routes[position.route].glob).collect();
                self.found.push(MatchedFile { path, globs: sorted(globs) });
                continue;
            }
            let subfolder = PendingFolder { path, positions: sorted(positions), rules: rules.clone() };
            if entry != FolderEntry::OnlyByName && rules.ignores(&absolute.join(&name)) {
                self.queue_ignored(subfolder, steps.after_name(&name), pending);
            } else {
                pending.push(subfolder);
            }
        }
        Ok(())
    }

    /// The routes that spell out an ignored folder's name, which are at `named`, enter it at once, and the passive
    /// routes go along. The others wait until git has said whether it tracks a file there.
    fn queue_ignored(
        &mut self,
        folder: PendingFolder,
        named: &[RoutePosition],
        pending: &mut Vec<PendingFolder>,
    ) {
        let mut positions = folder.positions.clone();
        positions.retain(|position| named.contains(position) || self.routes[position.route].is_passive);
        if self.any_active(&positions) {
            pending.push(PendingFolder { path: folder.path.clone(), positions, rules: folder.rules.clone() });
        }
        self.ignored_folders.push(folder);
    }

    fn next_steps(&self, positions: &[RoutePosition]) -> NextGlobSteps<'a> {
        let mut steps = NextGlobSteps::default();
        for mut position in positions.iter().copied() {
            // `**` also matches no folder at all, so the step after it applies here too.
            while let Some(GlobStep::AnyDepth) = self.step(position) {
                steps.any_depth.push(position);
                position = position.next();
            }
            match self.step(position) {
                Some(GlobStep::Name(name)) => steps.by_name.entry(name).or_default().push(position.next()),
                Some(GlobStep::Wildcard(wildcard)) => steps.by_wildcard.push((wildcard, position.next())),
                Some(GlobStep::AnyDepth) | None => {}
            }
        }
        steps
    }

    /// The route's next step, or `None` if the route is complete.
    fn step(&self, position: RoutePosition) -> Option<&'a GlobStep> {
        self.routes[position.route].steps.get(position.step)
    }

    /// Whether one of the positions is on a route that is not passive.
    fn any_active(&self, positions: &[RoutePosition]) -> bool {
        positions.iter().any(|position| !self.routes[position.route].is_passive)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FolderEntry {
    /// A file, or a link to one. A broken link counts too, so that it fails as a test and is noticed.
    File,
    Folder,
    /// A link to a folder, which `**` does not follow.
    LinkedFolder,
    /// `..` or `/`, which no listing holds and no wildcard matches.
    OnlyByName,
}

/// Lists a folder, without `.git` and special files such as sockets. A missing folder is empty.
fn entries(folder: &Path) -> std::io::Result<Vec<(OsString, FolderEntry)>> {
    let listing = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        listing => listing?,
    };
    let mut entries = Vec::new();
    for entry in listing {
        let entry = entry?;
        let name = entry.file_name();
        let file_type = entry.file_type()?;
        if name == ".git" {
            continue;
        }
        if file_type.is_dir() {
            entries.push((name, FolderEntry::Folder));
        } else if file_type.is_symlink() && entry.path().is_dir() {
            entries.push((name, FolderEntry::LinkedFolder));
        } else if file_type.is_symlink() || file_type.is_file() {
            entries.push((name, FolderEntry::File));
        }
    }
    Ok(entries)
}

/// Sorts the items and drops duplicates.
fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
}
