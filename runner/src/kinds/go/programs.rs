//! Keeps each package's test program up to date, in a folder of Go's build cache.
//!
//! Asking `go` whether a program is fresh would take a tenth of a second for each package. So a program's folder is
//! named after what it was linked from, and it is linked only if that folder is missing. A program is never rewritten,
//! since another run may be using it. Old ones are removed by a run that finds itself alone.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use tempfile::TempDir;

use super::headers;
use super::packages::{GoCommand, GoEnvironment, GoListing, GoPackage};
use crate::base::digest::Digest;
use crate::base::error::{Context, Error, ErrorClass, Result};
use crate::base::paths::entries_of;
use crate::base::remove::remove_tree;
use crate::base::text::counted;
use crate::sys::locks;

/// The programs of one module under one set of flags.
pub struct TestPrograms<'a> {
    go: &'a GoCommand<'a>,
    environment: &'a GoEnvironment,
    folder: PathBuf,
    /// A digest of what the linker depends on besides the packages.
    settings: Digest,
}

pub struct LinkedPrograms {
    pub by_import_path: HashMap<String, PathBuf>,
    /// While this is open, no other run removes a program.
    pub lock: File,
}

impl<'a> TestPrograms<'a> {
    pub fn new(go: &'a GoCommand<'a>, environment: &'a GoEnvironment) -> Self {
        let mut module_and_flags = Digest::default().text(&go.folder.to_string_lossy());
        for flag in go.flags.for_test() {
            module_and_flags = module_and_flags.text(&flag);
        }
        let folder = environment.gocache.join("tripline").join(module_and_flags.finish());
        Self { go, environment, folder, settings: module_and_flags.text(&environment.goflags) }
    }

    /// Links those programs of `packages` that are not there yet.
    pub fn update(&self, listing: &GoListing, packages: &[&GoPackage]) -> Result<LinkedPrograms> {
        fs::create_dir_all(&self.folder).context(|| self.cannot_write())?;
        let lock_file = self.folder.join("lock");
        if let Some(_alone) = locks::exclusive_if_free(&lock_file) {
            self.remove_old_programs(listing, packages);
        }
        let lock = locks::shared(&lock_file, "waiting for another run to remove old Go programs")?;

        let mut by_import_path = HashMap::new();
        let mut stale = Vec::new();
        for &package in packages {
            match self.expected_path(listing, package).filter(|program| is_intact(program)) {
                Some(program) => {
                    by_import_path.insert(package.import_path.clone(), program);
                }
                None => stale.push(package),
            }
        }
        tracing::debug!(packages = packages.len(), stale = stale.len(), "checked Go's test programs");
        if !stale.is_empty() {
            by_import_path.extend(self.link_all(listing, &stale)?);
        }
        Ok(LinkedPrograms { by_import_path, lock })
    }

    fn remove_old_programs(&self, listing: &GoListing, packages: &[&GoPackage]) {
        for package in packages {
            let current = self.expected_path(listing, package);
            for version in entries_of(&self.folder_of(package)) {
                if current.as_ref().is_none_or(|program| !program.starts_with(&version)) {
                    let _ = remove_tree(&version);
                }
            }
        }
    }

    /// Returns each program's path under its package's import path. A package without tests has none.
    fn link_all(&self, listing: &GoListing, packages: &[&GoPackage]) -> Result<Vec<(String, PathBuf)>> {
        eprintln!("{:>12} the tests of {}", "Linking", counted(packages.len(), "Go package", "Go packages"));
        let c_flags = headers::preprocessor_flags(listing, self.environment);
        let drafts: Vec<Result<TempDir>> =
            packages.par_iter().map(|package| self.link(package, &c_flags)).collect();

        // A file that was saved during the link may be in a program and not in the listing. So a program is named
        // after the listing only if a second one agrees with the first.
        let import_paths: Vec<String> = packages.iter().map(|package| package.import_path.clone()).collect();
        let second_listing = self.go.list(&import_paths, true)?;
        let mut programs = Vec::new();
        let mut failures = Vec::new();
        for (package, draft) in packages.iter().zip(drafts) {
            let mut path = self.expected_path(listing, package);
            path.take_if(|path| self.expected_path(&second_listing, package).as_ref() != Some(path));
            match draft {
                Ok(draft) if draft.path().join(program_name(package)).exists() => {
                    let program =
                        self.publish(draft.path(), package, path).context(|| self.cannot_write())?;
                    programs.push((package.import_path.clone(), program));
                }
                Ok(_) => {}
                Err(error) => failures.push(error.message()),
            }
        }
        if failures.is_empty() {
            Ok(programs)
        } else {
            Err(Error::new(ErrorClass::Build, failures.join("\n")))
        }
    }

    /// Links the program in a new folder.
    fn link(&self, package: &GoPackage, c_flags: &str) -> Result<TempDir> {
        let parent = self.folder_of(package);
        let draft = fs::create_dir_all(&parent)
            .and_then(|()| TempDir::new_in(&parent))
            .context(|| self.cannot_write())?;
        let program = draft.path().join(program_name(package));
        let mut args = Vec::from(["test", "-c", "-o", &program.to_string_lossy()].map(String::from));
        args.extend(self.go.flags.for_test());
        args.push(package.import_path.clone());
        let command = self.go.command(args, &[("CGO_CPPFLAGS", c_flags)]);
        let done = command.stderr_capture().run().context(|| "cannot run `go test`")?;
        if done.status.success() {
            return Ok(draft);
        }
        let output = String::from_utf8_lossy(&[done.stderr, done.stdout].concat()).into_owned();
        let why = format!("cannot build the tests of {}:\n{}", package.import_path, output.trim_end());
        Err(Error::new(ErrorClass::Build, why))
    }

    /// Moves the program in `draft` to `path`. Without a path, its folder is named after its content.
    fn publish(&self, draft: &Path, package: &GoPackage, path: Option<PathBuf>) -> io::Result<PathBuf> {
        let linked = draft.join(program_name(package));
        let program = match path {
            Some(path) => path,
            None => self.path_of(package, &blake3::hash(&fs::read(&linked)?).to_hex()[..32]),
        };
        fs::write(stamp_file(&linked), size_and_time(&linked)?)?;
        let folder = program.parent().unwrap_or(&program);
        // If another run was first, its program is as good.
        if fs::rename(draft, folder).is_err() && !is_intact(&program) {
            remove_tree(folder)?;
            fs::rename(draft, folder)?;
        }
        Ok(program)
    }

    /// Where the program of this listing belongs. It is `None` if the listing does not tell what goes into the program.
    fn expected_path(&self, listing: &GoListing, package: &GoPackage) -> Option<PathBuf> {
        Some(self.path_of(package, &listing.build_stamp(package, self.settings)?))
    }

    fn path_of(&self, package: &GoPackage, version: &str) -> PathBuf {
        self.folder_of(package).join(version).join(program_name(package))
    }

    fn folder_of(&self, package: &GoPackage) -> PathBuf {
        self.folder.join(Digest::default().text(&package.import_path).finish())
    }

    fn cannot_write(&self) -> String {
        format!("cannot write in {}", self.folder.display())
    }
}

fn program_name(package: &GoPackage) -> String {
    format!("{}.test", package.import_path.rsplit('/').next().unwrap_or_default())
}

/// Tests can write in Go's cache, so a stamp beside each program holds its size and time.
fn is_intact(program: &Path) -> bool {
    let holds_only_program_and_stamp = entries_of(&program.with_file_name("")).count() == 2;
    let stored = fs::read_to_string(stamp_file(program)).ok();
    holds_only_program_and_stamp && stored.is_some() && stored == size_and_time(program).ok()
}

fn size_and_time(program: &Path) -> io::Result<String> {
    let file = program.metadata()?;
    Ok(format!("{} {:?}", file.len(), file.modified()?))
}

fn stamp_file(program: &Path) -> PathBuf {
    program.with_file_name("stamp")
}
