//! Which registry a typed command belongs to, and which families may have tests in it.
//!
//! In doubt a family counts. That is the safe side, since a command gets only the permissions that all its families
//! have.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::arguments::{Argument, arguments};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::config::{Family, Registry};
use crate::kinds::{self, BuildOptions, TypedRun, kind_of};
use crate::model::{FamilyId, TestCase};
use crate::policy::environment::withheld_by_default;
use crate::project::Project;

/// The value of such an option is no test that runs, even if a file or a folder has its name.
const OPTIONS_OF_OTHER_VALUES: [&str; 10] =
    ["-c", "-k", "-m", "-o", "-p", "--cov", "dir", "ignore", "deselect", "exclude"];

/// A typed command, as the project sees it.
pub struct Entry {
    pub registry: Registry,
    /// Present if the command starts the runner of a kind.
    pub run: Option<TypedRun>,
    /// The files of each family, relative to the registry.
    files: Vec<Vec<PathBuf>>,
    named: Vec<TypedPath>,
}

/// An existing path among the command's words.
struct TypedPath {
    /// With its symlinks resolved.
    path: PathBuf,
    /// What follows the path in `FILE::TEST`.
    test: Option<String>,
    is_folder: bool,
}

impl Entry {
    /// The registry is the first that takes a file which the command names: the one here, or one above such a file.
    pub fn find(host: &Host, explicit: Option<&Path>, words: &[OsString]) -> Result<Self> {
        let here = Registry::find(host, explicit, &kinds::syntaxes())?;
        let without = || Registry { root: resolve(&host.cwd), ..Registry::default() };
        let entry = Self::new(here.unwrap_or_else(without), host, words)?;
        if explicit.is_some() || entry.names_a_test() {
            return Ok(entry);
        }
        // The program is asked last. It may be the Python of another work tree.
        let mut tried = BTreeSet::from([entry.registry.path.clone()]);
        for named in entry.named.iter().rev() {
            if let Some(path) = Registry::locate(&named.path, None)
                && tried.insert(path.clone())
            {
                let other = Self::new(Registry::load(host, Some(&path), &kinds::syntaxes())?, host, words)?;
                if other.names_a_test() {
                    return Ok(other);
                }
            }
        }
        Ok(entry)
    }

    fn new(registry: Registry, host: &Host, words: &[OsString]) -> Result<Self> {
        let run = kinds::read_typed(&registry, host, words)?;
        let mut named = named_paths(host, run.as_ref().map_or(words, |run| &run.arguments));
        if run.as_ref().is_some_and(|run| !run.kind.takes_files()) {
            named.clear();
        }
        let mut entry = Self { files: kinds::files_by_family(&registry)?, registry, run, named: Vec::new() };
        for mut typed in named {
            // A link that no family takes by its own name stands for its target.
            if !entry.holds_a_test(&typed.path) {
                typed.path = resolve(&typed.path);
            }
            entry.named.push(typed);
        }
        Ok(entry)
    }

    pub fn names_a_test(&self) -> bool {
        self.named.iter().any(|named| self.holds_a_test(&named.path))
    }

    /// Whether the path is a family's file, or a folder with one.
    pub fn holds_a_test(&self, path: &Path) -> bool {
        (0..self.files.len()).any(|family| self.has_file_in(family, path))
    }

    /// The full paths of all families' files.
    pub fn test_files(&self) -> impl Iterator<Item = PathBuf> {
        self.files.iter().flatten().map(|file| self.registry.root.join(file))
    }

    fn has_file_in(&self, family: FamilyId, path: &Path) -> bool {
        let files = &self.files[family];
        match path.strip_prefix(&self.registry.root) {
            Ok(inner) => files.iter().any(|file| file.starts_with(inner)),
            Err(_) => self.registry.root.starts_with(path) && !files.is_empty(),
        }
    }

    /// The families that may have tests in the command, as far as its words tell.
    pub fn families(&self, host: &Host) -> Vec<FamilyId> {
        let all = 0..self.registry.families.len();
        let is_named = |id: FamilyId, as_folder: bool| {
            self.named.iter().any(|named| named.is_folder == as_folder && self.has_file_in(id, &named.path))
        };
        let Some(run) = &self.run else {
            // A script's own arguments may be any folders, and a script in no family gets nothing of one.
            let names_a_file = self.named.iter().any(|named| !named.is_folder);
            return all.filter(|id| !names_a_file || is_named(*id, false)).collect();
        };
        let is_chosen = |id: &FamilyId| {
            if self.registry.families[*id].kind != run.kind {
                is_named(*id, false)
            } else if !run.families.contains(id) {
                false
            } else if !run.kind.takes_files() {
                true
            } else if self.names_a_test() {
                is_named(*id, false) || is_named(*id, true)
            } else {
                self.registry.families[*id].has_files_without_globs()
                    || self.has_file_in(*id, &resolve(&host.cwd))
            }
        };
        all.filter(is_chosen).collect()
    }

    /// Where families share a named file, only its runner can tell whose tests are meant.
    pub fn narrow_by_listing(&self, project: &mut Project, families: &mut Vec<FamilyId>) {
        let takes_part = |id: &FamilyId| {
            let family = &self.registry.families[*id];
            kind_of(family).takes_part_of_a_file(family)
        };
        let focus: Vec<PathBuf> = self.named.iter().filter_map(|named| self.in_project(named)).collect();
        if families.len() < 2 || !families.iter().any(takes_part) || focus.is_empty() || self.run.is_none() {
            return;
        }
        let build = BuildOptions { focus: Some(focus), ..BuildOptions::default() };
        // The command itself will show why its tests cannot be listed.
        let Ok(found) = project.discover(families, &build) else { return };
        let meant: BTreeSet<FamilyId> =
            found.cases.iter().filter(|case| self.may_name(case)).map(|case| case.family).collect();
        if !meant.is_empty() && found.with_unlisted_files.is_empty() {
            families.retain(|id| meant.contains(id));
        }
    }

    fn in_project(&self, named: &TypedPath) -> Option<PathBuf> {
        Some(named.path.strip_prefix(&self.registry.root).ok()?.to_owned())
    }

    fn may_name(&self, case: &TestCase) -> bool {
        let file = self.registry.root.join(case.file.as_deref().unwrap_or(Path::new("")));
        let is_test = |typed: &str| match case.id.name() {
            Some(name) if !case.is_group => {
                name.strip_prefix(typed).is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '[']))
            }
            _ => true,
        };
        self.named
            .iter()
            .any(|named| file.starts_with(&named.path) && named.test.as_deref().is_none_or(is_test))
    }

    /// The caller's variables that a named test file reads and will not get, as in `LIVE=1 bash tests/a.sh`.
    pub fn withheld_variables(&self, host: &Host, family: &Family) -> BTreeSet<String> {
        let reading =
            Regex::new(r#"(?-u)(?:\$\{?|(?:environ(?:\.get)?|getenv)[(\[]["'])(\w+)"#).expect("it is fixed");
        let mut read = BTreeSet::new();
        let files: BTreeSet<&PathBuf> = self.named.iter().map(|named| &named.path).collect();
        for file in files.into_iter().filter(|path| self.holds_a_test(path)) {
            read.extend(reading.captures_iter(&kinds::sample_of(file)).map(|found| found[1].to_owned()));
        }
        &read & &withheld_by_default(host, family)
    }
}

fn named_paths(host: &Host, words: &[OsString]) -> Vec<TypedPath> {
    let may_be_a_test = |argument: &Argument| {
        let is_other =
            |name: &&str| argument.option == *name || (name.len() > 2 && argument.option.ends_with(name));
        !argument.is_attached && !argument.value.is_empty() && !OPTIONS_OF_OTHER_VALUES.iter().any(is_other)
    };
    let mut named = Vec::new();
    for argument in arguments(words).into_iter().filter(may_be_a_test) {
        let bytes = argument.value.as_bytes();
        let (path, test) = match memchr::memmem::find(bytes, b"::") {
            Some(at) => (&bytes[..at], Some(String::from_utf8_lossy(&bytes[at + 2..]).into_owned())),
            None => (bytes, None),
        };
        let path = host.cwd.join(OsStr::from_bytes(path));
        if path.is_dir() {
            named.push(TypedPath { path: resolve(&path), test, is_folder: true });
        } else if let (true, Some(folder), Some(name)) = (path.is_file(), path.parent(), path.file_name()) {
            // A family takes a link by the link's own name.
            named.push(TypedPath { path: resolve(folder).join(name), test, is_folder: false });
        }
    }
    named
}
