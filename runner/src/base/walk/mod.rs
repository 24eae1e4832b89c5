//! Finds the files that globs match. It reads only folders where one can match, and opens no file.

mod ignored;
mod route;

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

pub use self::ignored::{IgnoreRules, in_ignored_folders};
use self::route::GlobStep;
pub use self::route::{WalkRoute, routes};
use crate::base::error::{Context, Error, Result};

pub struct MatchedFile {
    /// Relative to the root.
    pub path: PathBuf,
    /// Ascending.
    pub globs: Vec<usize>,
}

/// The matching files under `root`, sorted.
///
/// A wildcard enters no folder that git ignores, and `**` follows no link. A folder's name in the glob does both.
pub fn walk(root: &Path, routes: &[WalkRoute]) -> Result<Vec<MatchedFile>> {
    let mut walk = FolderWalk { root, routes, found: Vec::new(), put_off: Vec::new() };
    let positions = (0..routes.len()).map(|route| RoutePosition { route, step: 0 }).collect();
    let mut folders =
        vec![PendingFolder { path: PathBuf::new(), positions, rules: IgnoreRules::above(root) }];
    while !folders.is_empty() {
        while let Some(folder) = folders.pop() {
            walk.visit(folder, &mut folders)?;
        }
        // An ignore rule does not hold for what was committed in spite of it.
        folders = std::mem::take(&mut walk.put_off);
        let tracked = ignored::tracked_files(root, folders.iter().map(|folder| folder.path.as_path()));
        folders.retain(|folder| tracked.iter().any(|file| file.starts_with(&folder.path)));
    }
    let mut found = walk.found;
    found.sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
    found.dedup_by(|later, first| {
        let same = later.path.as_os_str() == first.path.as_os_str();
        if same {
            first.globs = sorted([&first.globs[..], &later.globs].concat());
        }
        same
    });
    Ok(found)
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
    /// Ignored folders.
    put_off: Vec<PendingFolder>,
}

struct PendingFolder {
    path: PathBuf,
    positions: Vec<RoutePosition>,
    rules: IgnoreRules,
}

/// How far a route has come.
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

impl<'a> FolderWalk<'a> {
    fn visit(&mut self, folder: PendingFolder, folders: &mut Vec<PendingFolder>) -> Result<()> {
        let mut by_name: HashMap<&OsStr, Vec<RoutePosition>> = HashMap::new();
        let (mut wildcards, mut any_depth) = (Vec::new(), Vec::new());
        for mut position in folder.positions {
            while let Some(GlobStep::AnyDepth) = self.step(position) {
                any_depth.push(position);
                position = position.next();
            }
            match self.step(position) {
                Some(GlobStep::Name(name)) => by_name.entry(name).or_default().push(position.next()),
                Some(GlobStep::Wildcard(wildcard)) => wildcards.push((wildcard, position.next())),
                _ => {}
            }
        }

        let absolute = self.root.join(&folder.path);
        let mut entries =
            entries(&absolute).context(|| format!("cannot look for tests in {}", absolute.display()))?;
        let has_rules = entries.iter().any(|(name, _)| name == ".gitignore");
        let rules = if has_rules { folder.rules.with_those_of(&absolute) } else { folder.rules };
        let unlisted = ["..", "/"].into_iter().filter(|name| by_name.contains_key(OsStr::new(name)));
        entries.extend(unlisted.map(|name| (name.into(), FolderEntry::OnlyByName)));

        for (name, entry) in entries {
            let named = by_name.get(name.as_os_str()).map_or(&[][..], Vec::as_slice);
            let mut positions = named.to_vec();
            if entry != FolderEntry::OnlyByName {
                positions.extend(
                    wildcards.iter().filter(|(wildcard, _)| wildcard.matches(&name)).map(|(_, next)| next),
                );
            }
            if entry == FolderEntry::Folder {
                positions.extend(&any_depth);
            }
            positions.retain(|position| self.step(*position).is_none() == (entry == FolderEntry::File));
            if !self.any_active(&positions) {
                continue;
            }
            let path = folder.path.join(&name);
            if entry == FolderEntry::File {
                let globs =
                    sorted(positions.into_iter().map(|position| self.routes[position.route].glob).collect());
                self.found.push(MatchedFile { path, globs });
                continue;
            }
            let inner = |positions: Vec<RoutePosition>| PendingFolder {
                path: path.clone(),
                positions: sorted(positions),
                rules: rules.clone(),
            };
            if entry == FolderEntry::OnlyByName || !rules.ignores(&absolute.join(&name)) {
                folders.push(inner(positions));
                continue;
            }
            let let_in = |position: &&RoutePosition| {
                named.contains(position) || self.routes[position.route].is_passive
            };
            let by_name_alone: Vec<RoutePosition> = positions.iter().filter(let_in).copied().collect();
            if self.any_active(&by_name_alone) {
                folders.push(inner(by_name_alone));
            }
            self.put_off.push(inner(positions));
        }
        Ok(())
    }

    fn step(&self, position: RoutePosition) -> Option<&'a GlobStep> {
        self.routes[position.route].steps.get(position.step)
    }

    fn any_active(&self, positions: &[RoutePosition]) -> bool {
        positions.iter().any(|position| !self.routes[position.route].is_passive)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FolderEntry {
    /// Or a link to one. A broken link counts too, so that it fails and is noticed.
    File,
    Folder,
    LinkedFolder,
    OnlyByName,
}

fn entries(folder: &Path) -> std::io::Result<Vec<(OsString, FolderEntry)>> {
    let listing = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        listing => listing?,
    };
    let mut entries = Vec::new();
    for entry in listing {
        let entry = entry?;
        let (name, kind) = (entry.file_name(), entry.file_type()?);
        let entry = match kind {
            _ if name == ".git" => continue,
            _ if kind.is_dir() => FolderEntry::Folder,
            _ if kind.is_symlink() && entry.path().is_dir() => FolderEntry::LinkedFolder,
            _ if kind.is_symlink() || kind.is_file() => FolderEntry::File,
            _ => continue,
        };
        entries.push((name, entry));
    }
    Ok(entries)
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
}
