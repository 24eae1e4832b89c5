//! Finds the files that globs match. It reads only folders where one can match, and opens no file.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::glob::Step;
use super::ignored::{
    IgnoreRules, {self},
};
use crate::base::error::{Context, Result};

/// One way for a glob to match.
pub struct Route {
    /// The caller's number for the glob.
    pub glob: usize,
    pub steps: Vec<Step>,
    /// Only asked about the files that other routes lead to.
    pub passive: bool,
}

pub struct Match {
    /// Relative to the root.
    pub path: PathBuf,
    /// Ascending.
    pub globs: Vec<usize>,
}

/// The matching files under `root`, sorted.
///
/// A wildcard enters no folder that git ignores, and `**` follows no link. A folder's name in the glob does both.
pub fn walk(root: &Path, routes: &[Route]) -> Result<Vec<Match>> {
    let mut walk = Walk { root, routes, found: Vec::new(), put_off: Vec::new() };
    let places = (0..routes.len()).map(|route| Place { route, step: 0 }).collect();
    let mut folders = vec![Folder { path: PathBuf::new(), places, rules: IgnoreRules::above(root) }];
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

struct Walk<'a> {
    root: &'a Path,
    routes: &'a [Route],
    found: Vec<Match>,
    /// Ignored folders.
    put_off: Vec<Folder>,
}

struct Folder {
    path: PathBuf,
    places: Vec<Place>,
    rules: IgnoreRules,
}

/// How far a route has come.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    route: usize,
    step: usize,
}

impl Place {
    fn next(self) -> Self {
        Self { step: self.step + 1, ..self }
    }
}

impl<'a> Walk<'a> {
    fn visit(&mut self, folder: Folder, folders: &mut Vec<Folder>) -> Result<()> {
        let mut by_name: HashMap<&OsStr, Vec<Place>> = HashMap::new();
        let (mut wildcards, mut any_depth) = (Vec::new(), Vec::new());
        for mut place in folder.places {
            while let Some(Step::AnyDepth) = self.step(place) {
                any_depth.push(place);
                place = place.next();
            }
            match self.step(place) {
                Some(Step::Name(name)) => by_name.entry(name).or_default().push(place.next()),
                Some(Step::Wildcard(wildcard)) => wildcards.push((wildcard, place.next())),
                _ => {}
            }
        }

        let absolute = self.root.join(&folder.path);
        let mut entries =
            entries(&absolute).context(|| format!("cannot look for tests in {}", absolute.display()))?;
        let has_rules = entries.iter().any(|(name, _)| name == ".gitignore");
        let rules = if has_rules { folder.rules.with_those_of(&absolute) } else { folder.rules };
        let unlisted = ["..", "/"].into_iter().filter(|name| by_name.contains_key(OsStr::new(name)));
        entries.extend(unlisted.map(|name| (name.into(), Entry::OnlyByName)));

        for (name, entry) in entries {
            let named = by_name.get(name.as_os_str()).map_or(&[][..], Vec::as_slice);
            let mut places = named.to_vec();
            if entry != Entry::OnlyByName {
                places.extend(
                    wildcards.iter().filter(|(wildcard, _)| wildcard.matches(&name)).map(|(_, next)| next),
                );
            }
            if entry == Entry::Folder {
                places.extend(&any_depth);
            }
            places.retain(|place| self.step(*place).is_none() == (entry == Entry::File));
            if !self.any_active(&places) {
                continue;
            }
            let path = folder.path.join(&name);
            if entry == Entry::File {
                let globs = sorted(places.into_iter().map(|place| self.routes[place.route].glob).collect());
                self.found.push(Match { path, globs });
                continue;
            }
            let inner = |places: Vec<Place>| Folder {
                path: path.clone(),
                places: sorted(places),
                rules: rules.clone(),
            };
            if entry == Entry::OnlyByName || !rules.ignores(&absolute.join(&name)) {
                folders.push(inner(places));
                continue;
            }
            let let_in = |place: &&Place| named.contains(place) || self.routes[place.route].passive;
            let by_name_alone: Vec<Place> = places.iter().filter(let_in).copied().collect();
            if self.any_active(&by_name_alone) {
                folders.push(inner(by_name_alone));
            }
            self.put_off.push(inner(places));
        }
        Ok(())
    }

    fn step(&self, place: Place) -> Option<&'a Step> {
        self.routes[place.route].steps.get(place.step)
    }

    fn any_active(&self, places: &[Place]) -> bool {
        places.iter().any(|place| !self.routes[place.route].passive)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Entry {
    /// Or a link to one. A broken link counts too, so that it fails and is noticed.
    File,
    Folder,
    LinkedFolder,
    OnlyByName,
}

fn entries(folder: &Path) -> std::io::Result<Vec<(OsString, Entry)>> {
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
            _ if kind.is_dir() => Entry::Folder,
            _ if kind.is_symlink() && entry.path().is_dir() => Entry::LinkedFolder,
            _ if kind.is_symlink() || kind.is_file() => Entry::File,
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
