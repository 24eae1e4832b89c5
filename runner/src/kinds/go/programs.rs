//! Keeps each package's test program up to date, in a folder of Go's build cache.
//!
//! Asking `go` whether a program is fresh would take a tenth of a second for each package. So a stamp beside the
//! program says what it was linked from, and only a program whose stamp differs is linked again.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::packages::{GoCommand, GoEnvironment, GoListing, GoPackage};
use crate::base::digest::Digest;
use crate::base::error::{Context, Error, ErrorClass, Result};
use crate::base::paths::entries_of;
use crate::base::remove::remove_tree;
use crate::base::text::counted;

/// The programs of one module under one set of flags.
pub struct TestPrograms<'a> {
    go: &'a GoCommand<'a>,
    folder: PathBuf,
    /// A digest of what the linker depends on besides the packages.
    settings: Digest,
}

impl<'a> TestPrograms<'a> {
    pub fn new(go: &'a GoCommand<'a>, environment: &GoEnvironment) -> Self {
        let mut module_and_flags = Digest::default().text(&go.folder.to_string_lossy());
        for flag in go.flags.for_test() {
            module_and_flags = module_and_flags.text(&flag);
        }
        let folder = environment.gocache.join("tripline").join(module_and_flags.finish());
        Self { go, folder, settings: module_and_flags.text(&environment.goflags) }
    }

    pub fn path(&self, package: &GoPackage) -> PathBuf {
        let name = package.import_path.rsplit('/').next().unwrap_or_default();
        self.folder.join(Digest::default().text(&package.import_path).finish()).join(format!("{name}.test"))
    }

    /// Links the programs of those `packages` that are stale. A lock keeps other runs out meanwhile.
    pub fn update(&self, listing: &GoListing, packages: &[&GoPackage]) -> Result<()> {
        let cannot_write = || format!("cannot write in {}", self.folder.display());
        fs::create_dir_all(&self.folder).context(cannot_write)?;
        let lock = File::create(self.folder.join("lock")).context(cannot_write)?;
        lock.lock().context(cannot_write)?;

        let stale: Vec<&GoPackage> =
            packages.iter().copied().filter(|package| !self.is_fresh(listing, package)).collect();
        tracing::debug!(packages = packages.len(), stale = stale.len(), "checked Go's test programs");
        if stale.is_empty() {
            return Ok(());
        }
        eprintln!("{:>12} the tests of {}", "Linking", counted(stale.len(), "Go package", "Go packages"));
        let failures: Vec<Error> = stale.par_iter().filter_map(|package| self.link(package).err()).collect();

        // A file that was saved during the link may be in a program and not in its stamp. So a stamp is
        // stored only if a second listing agrees with the first.
        let import_paths: Vec<String> = stale.iter().map(|package| package.import_path.clone()).collect();
        let second_listing = self.go.list(&import_paths, true)?;
        for package in stale {
            let Some(stamp) = self.stamp(listing, package) else { continue };
            if self.stamp(&second_listing, package).as_ref() == Some(&stamp) {
                fs::write(stamp_file(&self.path(package)), stamp).context(cannot_write)?;
            }
        }
        if failures.is_empty() {
            return Ok(());
        }
        let messages: Vec<_> = failures.iter().map(Error::message).collect();
        Err(Error::new(ErrorClass::Build, messages.join("\n")))
    }

    /// The stamp that the package's program should have. Tests can write in Go's cache, so the stamp covers the
    /// program's own size and time too.
    fn stamp(&self, listing: &GoListing, package: &GoPackage) -> Option<String> {
        let program = self.path(package).metadata().ok()?;
        let size_and_time = format!("{} {:?}", program.len(), program.modified().ok()?);
        listing.build_stamp(package, self.settings.text(&size_and_time))
    }

    fn is_fresh(&self, listing: &GoListing, package: &GoPackage) -> bool {
        let program = self.path(package);
        let stored = fs::read_to_string(stamp_file(&program)).ok();
        let holds_only_program_and_stamp = entries_of(&program.with_file_name("")).count() == 2;
        holds_only_program_and_stamp && stored.is_some() && stored == self.stamp(listing, package)
    }

    fn link(&self, package: &GoPackage) -> Result<()> {
        let program = self.path(package);
        let _ = remove_tree(program.parent().unwrap_or(&program));
        let mut args = Vec::from(["test", "-c", "-o", &program.to_string_lossy()].map(String::from));
        args.extend(self.go.flags.for_test());
        args.push(package.import_path.clone());
        let done = self.go.command(args).stderr_capture().run().context(|| "cannot run `go test`")?;
        if done.status.success() {
            return Ok(());
        }
        let _ = fs::remove_file(&program);
        let output = String::from_utf8_lossy(&[done.stderr, done.stdout].concat()).into_owned();
        let why = format!("cannot build the tests of {}:\n{}", package.import_path, output.trim_end());
        Err(Error::new(ErrorClass::Build, why))
    }
}

fn stamp_file(program: &Path) -> PathBuf {
    program.with_file_name("stamp")
}
