//! Keeps what Cargo built from other code away from the commit's tests.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::CommitCheckout;
use super::files::{file_name, have_same_content, short_text};
use crate::base::error::{Context, Result};
use crate::base::host::is_executable;
use crate::kinds::CARGO_SETTINGS;

const TAG: &str = "CACHEDIR.TAG";
/// The folders in a target folder that hold no finished program.
const WITHOUT_PROGRAMS: [&str; 7] = ["deps", "build", "incremental", ".fingerprint", "doc", "package", "tmp"];
/// The folders in a target folder that hold no list of what a build read.
const WITHOUT_SOURCE_LISTS: [&str; 5] = ["incremental", ".fingerprint", "doc", "package", "tmp"];

/// A time of a file, in seconds and nanoseconds.
type InodeTime = (i64, i64);

pub fn is_target(folder: &Path) -> bool {
    short_text(&folder.join(TAG)).is_some_and(|tag| tag.contains("cargo") || file_name(folder) == "target")
}

/// The programs that a script would start, such as `target/debug/app`. Cargo renews them only when it is asked to.
pub fn programs(target: &Path) -> Vec<PathBuf> {
    if !is_target(target) {
        return Vec::new();
    }
    // The deepest folder with programs is `TRIPLE/PROFILE/examples`.
    files_in(target, 3, &WITHOUT_PROGRAMS).into_iter().filter(|file| is_executable(file)).collect()
}

fn files_in(folder: &Path, depth: usize, skipped_folders: &[&str]) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let Ok(entries) = folder.read_dir() else { return files };
    for entry in entries.flatten() {
        let path = entry.path();
        if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.push(path);
        } else if depth > 0 && !skipped_folders.contains(&file_name(&path)) {
            files.extend(files_in(&path, depth - 1, skipped_folders));
        }
    }
    files
}

/// The files that a program was built from, and every place under `top` where its settings may be. Returns `None`
/// if Cargo did not list the sources, or if one of these files has changed since the build.
pub fn current_sources(program: &Path, top: &Path) -> Option<Vec<PathBuf>> {
    let sources = listed_sources(program)?;
    let settings = places_of_settings(&sources, top);
    let built = modified(&program.metadata().ok()?);
    let existing_settings = settings.iter().filter(|file| file.exists());
    for file in sources.iter().chain(existing_settings) {
        let metadata = file.metadata().ok()?;
        if modified(&metadata).max(changed(&metadata)) > built {
            return None;
        }
    }
    Some([sources, settings].concat())
}

/// Reads the `.d` file beside a program, which is a rule for make: `PROGRAM: SOURCE SOURCE`.
fn listed_sources(program: &Path) -> Option<Vec<PathBuf>> {
    let rule = fs::read_to_string(program.with_extension("d")).ok()?;
    let (_, sources) = rule.lines().next()?.split_once(": ")?;
    // An escaped space belongs to a name, so a NUL stands for it while the list is split.
    let sources = sources.replace("\\ ", "\0");
    Some(sources.split(' ').map(|file| file.replace('\0', " ").into()).collect())
}

fn places_of_settings(sources: &[PathBuf], top: &Path) -> Vec<PathBuf> {
    let mut folders = BTreeSet::new();
    for source in sources {
        folders.extend(source.ancestors().skip(1).filter(|folder| folder.starts_with(top)));
    }
    let mut places = Vec::new();
    for folder in folders {
        places.extend(CARGO_SETTINGS.map(|name| folder.join(name)));
    }
    places
}

/// A file that came after a build from it, but has an earlier date, as a restored backup does. Cargo goes by the
/// date, and so keeps the build.
pub fn backdated_source<'a>(top: &Path, files: &'a [PathBuf], target: &Path) -> Option<&'a PathBuf> {
    // Each of these files has a span from its date to the time when it was really changed.
    let mut backdated: Vec<(&PathBuf, Range<InodeTime>)> = Vec::new();
    for file in files {
        let Ok(metadata) = top.join(file).metadata() else { continue };
        let span = modified(&metadata)..changed(&metadata);
        if !span.is_empty() {
            backdated.push((file, span));
        }
    }
    if backdated.is_empty() {
        return None;
    }
    for list in files_in(target, 6, &WITHOUT_SOURCE_LISTS) {
        // The compiler names what it read in a `.d` file, and a build script in its `output`.
        if !file_name(&list).ends_with(".d") && file_name(&list) != "output" {
            continue;
        }
        let Ok(metadata) = list.metadata() else { continue };
        let built = modified(&metadata);
        if !backdated.iter().any(|(_, span)| span.contains(&built)) {
            continue;
        }
        let text = short_text(&list).unwrap_or_default().replace("\\ ", " ");
        for (file, span) in &backdated {
            if span.contains(&built) && text.contains(file_name(file)) {
                return Some(file);
            }
        }
    }
    None
}

fn modified(file: &Metadata) -> InodeTime {
    (file.mtime(), file.mtime_nsec())
}

fn changed(file: &Metadata) -> InodeTime {
    (file.ctime(), file.ctime_nsec())
}

/// Replaces the programs of an earlier checkout by those of the work tree that were built from the commit's
/// sources. Returns the work tree's other programs. `target` is relative to both `top` and `checkout`.
pub fn renew_programs(top: &Path, checkout: &CommitCheckout, target: &Path) -> Result<Vec<PathBuf>> {
    for old in programs(&checkout.path.join(target)) {
        fs::remove_file(&old).context(|| format!("cannot remove {}", old.display()))?;
    }
    let mut withheld = Vec::new();
    for program in programs(&top.join(target)) {
        let place = program.strip_prefix(top).unwrap_or(&program);
        if is_built_from_commit(&program, top, checkout) {
            copy_program(top, &checkout.path, target, place)
                .context(|| format!("cannot copy {}", program.display()))?;
        } else {
            tracing::debug!(program = %place.display(), "withholding a program that may be of other code");
            withheld.push(place.to_owned());
        }
    }
    Ok(withheld)
}

fn is_built_from_commit(program: &Path, top: &Path, checkout: &CommitCheckout) -> bool {
    let Some(sources) = current_sources(program, top) else { return false };
    sources.iter().all(|source| match source.strip_prefix(top) {
        Ok(file) => {
            !checkout.varying_files.contains(file) && have_same_content(source, &checkout.path.join(file))
        }
        Err(_) => false,
    })
}

/// The tag goes with the program, since it is what marks the checkout's folder as Cargo's.
fn copy_program(top: &Path, checkout: &Path, target: &Path, program: &Path) -> io::Result<()> {
    let copy = checkout.join(program);
    fs::create_dir_all(copy.parent().unwrap_or(&copy))?;
    fs::copy(top.join(target).join(TAG), checkout.join(target).join(TAG))?;
    fs::copy(top.join(program), copy)?;
    Ok(())
}
