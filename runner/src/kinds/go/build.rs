//! Keeps each package's test program up to date. Asking `go` about each would take a tenth of a second a package, so a
//! stamp beside the program says what it was linked from.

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
    /// What the linker heeds beside the packages.
    settings: Digest,
}

impl<'a> TestPrograms<'a> {
    pub fn new(go: &'a GoCommand<'a>, environment: &GoEnvironment) -> Self {
        let of_module = Digest::default().text(&go.folder.to_string_lossy());
        let place = go.flags.for_test().iter().fold(of_module, |digest, flag| digest.text(flag));
        let folder = environment.gocache.join("tripline").join(place.finish());
        Self { go, folder, settings: place.text(&environment.goflags) }
    }

    pub fn path(&self, package: &GoPackage) -> PathBuf {
        let name = package.import_path.rsplit('/').next().unwrap_or_default();
        self.folder.join(Digest::default().text(&package.import_path).finish()).join(format!("{name}.test"))
    }

    pub fn update(&self, listing: &GoListing, packages: &[&GoPackage]) -> Result<()> {
        let cannot = || format!("cannot write in {}", self.folder.display());
        fs::create_dir_all(&self.folder).context(cannot)?;
        let lock = File::create(self.folder.join("lock")).context(cannot)?;
        lock.lock().context(cannot)?;
        // Tests can write here, so the stamp is of the file too.
        let stamp = |listing: &GoListing, package| {
            let file = self.path(package).metadata().ok()?;
            listing.build_stamp(
                package,
                self.settings.text(&format!("{} {:?}", file.len(), file.modified().ok()?)),
            )
        };
        let is_fresh = |package| {
            let program = self.path(package);
            let stored = fs::read_to_string(stamp_of(&program)).ok();
            let is_alone = entries_of(&program.with_file_name("")).count() == 2;
            is_alone && stored.is_some() && stored == stamp(listing, package)
        };
        let stale = Vec::from_iter(packages.iter().copied().filter(|package| !is_fresh(package)));
        if stale.is_empty() {
            return Ok(());
        }
        eprintln!("{:>12} the tests of {}", "Linking", counted(stale.len(), "Go package", "Go packages"));
        let failures: Vec<Error> = stale.par_iter().filter_map(|package| self.link(package).err()).collect();
        // A file that was saved meanwhile may be in a program, and not in its stamp.
        let later = self.go.list(&Vec::from_iter(stale.iter().map(|it| it.import_path.clone())), true)?;
        for package in stale {
            if let Some(first) =
                stamp(listing, package).filter(|it| Some(it) == stamp(&later, package).as_ref())
            {
                fs::write(stamp_of(&self.path(package)), first).context(cannot)?;
            }
        }
        let messages = Vec::from_iter(failures.iter().map(Error::message));
        if messages.is_empty() { Ok(()) } else { Err(Error::new(ErrorClass::Build, messages.join("\n"))) }
    }

    fn link(&self, package: &GoPackage) -> Result<()> {
        let program = self.path(package);
        let _ = remove_tree(program.parent().unwrap_or(&program));
        let own = ["test", "-c", "-o", &program.to_string_lossy()].map(String::from);
        let words = own.into_iter().chain(self.go.flags.for_test()).chain([package.import_path.clone()]);
        let done = self.go.with(words).stderr_capture().run().context(|| "cannot run `go test`")?;
        if done.status.success() {
            return Ok(());
        }
        let _ = fs::remove_file(&program);
        let said = String::from_utf8_lossy(&[done.stderr, done.stdout].concat()).into_owned();
        let why = format!("cannot build the tests of {}:\n{}", package.import_path, said.trim_end());
        Err(Error::new(ErrorClass::Build, why))
    }
}

fn stamp_of(program: &Path) -> PathBuf {
    program.with_file_name("stamp")
}
