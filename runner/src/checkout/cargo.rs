//! Keeps what Cargo built from other code away from the commit's tests.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::mirror::{name, short_text};
use crate::base::error::{Context, Result};
use crate::base::host::is_executable;

const TAG: &str = "CACHEDIR.TAG";
/// What shapes a build, though Cargo does not list it among a program's sources.
const SETTINGS: [&str; 6] = [
    "Cargo.toml",
    "Cargo.lock",
    ".cargo/config.toml",
    ".cargo/config",
    "rust-toolchain.toml",
    "rust-toolchain",
];
/// The folders in a target folder that hold no finished program.
const INTERMEDIATE: [&str; 7] = ["deps", "build", "incremental", ".fingerprint", "doc", "package", "tmp"];

pub fn is_target(folder: &Path) -> bool {
    short_text(&folder.join(TAG)).is_some_and(|tag| tag.contains("cargo") || name(folder) == "target")
}

/// The programs that a script would start, such as `target/debug/app`. Cargo renews them only when it is asked to.
pub fn programs(target: &Path) -> Vec<PathBuf> {
    if !is_target(target) {
        return Vec::new();
    }
    // The deepest is `TRIPLE/PROFILE/examples`.
    files_in(target, 3, &INTERMEDIATE).into_iter().filter(|file| is_executable(file)).collect()
}

fn files_in(folder: &Path, depth: usize, passed_over: &[&str]) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let path = entry.path();
        if !entry.file_type().is_ok_and(|it| it.is_dir()) {
            files.push(path);
        } else if depth > 0 && !passed_over.contains(&name(&path)) {
            files.extend(files_in(&path, depth - 1, passed_over));
        }
    }
    files
}

/// The files that a program was built from, and the places of its settings under `top`, if Cargo listed the former
/// and none has changed since.
pub fn current_sources(program: &Path, top: &Path) -> Option<Vec<PathBuf>> {
    let rule = fs::read_to_string(program.with_extension("d")).ok()?;
    let sources = rule.lines().next()?.split_once(": ")?.1.replace("\\ ", "\0");
    let sources: Vec<PathBuf> = sources.split(' ').map(|file| file.replace('\0', " ").into()).collect();
    let folders = sources.iter().flat_map(|file| file.ancestors().skip(1)).filter(|it| it.starts_with(top));
    let folders = BTreeSet::from_iter(folders);
    let settings = Vec::from_iter(folders.iter().flat_map(|it| SETTINGS.map(|name| it.join(name))));
    let built = modified(&program.metadata().ok()?);
    let is_older = |file: &PathBuf| file.metadata().is_ok_and(|it| modified(&it).max(changed(&it)) <= built);
    let is_current = sources.iter().chain(settings.iter().filter(|it| it.exists())).all(is_older);
    is_current.then(|| [sources, settings].concat())
}

/// A file that came after a build from it, but has an earlier date, as a restored backup does. Cargo goes by the
/// date, and so keeps the build.
pub fn backdated_source<'a>(top: &Path, files: &'a [PathBuf], target: &Path) -> Option<&'a PathBuf> {
    let gap = |file| top.join(file).metadata().ok().map(|it| (file, modified(&it)..changed(&it)));
    let gaps: Vec<_> = files.iter().filter_map(gap).filter(|(_, gap)| !gap.is_empty()).collect();
    if gaps.is_empty() {
        return None;
    }
    // The compiler names what it read in a `.d` file, and a build script in its `output`.
    let records = files_in(target, 6, &["incremental", ".fingerprint", "doc", "package", "tmp"]);
    records.iter().filter(|it| name(it).ends_with(".d") || name(it) == "output").find_map(|record| {
        let built = modified(&record.metadata().ok()?);
        let text = std::cell::LazyCell::new(|| short_text(record).unwrap_or_default().replace("\\ ", " "));
        gaps.iter()
            .find(|(file, gap)| gap.contains(&built) && text.contains(name(file)))
            .map(|(file, _)| *file)
    })
}

fn modified(file: &Metadata) -> (i64, i64) {
    (file.mtime(), file.mtime_nsec())
}

fn changed(file: &Metadata) -> (i64, i64) {
    (file.ctime(), file.ctime_nsec())
}

/// Replaces the programs of an earlier push by those of the work tree that were built from the commit's sources.
/// Returns the others.
pub fn renew_programs(top: &Path, checkout: &Path, target: &Path) -> Result<Vec<PathBuf>> {
    for old in programs(&checkout.join(target)) {
        fs::remove_file(&old).context(|| format!("cannot remove {}", old.display()))?;
    }
    let is_committed = |source: &PathBuf| {
        source.strip_prefix(top).is_ok_and(|file| fs::read(source).ok() == fs::read(checkout.join(file)).ok())
    };
    let mut withheld = Vec::new();
    for program in programs(&top.join(target)) {
        let place = program.strip_prefix(top).unwrap_or(&program);
        if !current_sources(&program, top).is_some_and(|files| files.iter().all(is_committed)) {
            withheld.push(place.to_owned());
            continue;
        }
        let copy = checkout.join(place);
        let tag = |tree: &Path| tree.join(target).join(TAG);
        let copied = fs::create_dir_all(copy.parent().unwrap_or(&copy))
            .and_then(|()| fs::copy(tag(top), tag(checkout)))
            .and_then(|_| fs::copy(&program, &copy));
        copied.context(|| format!("cannot copy {}", program.display()))?;
    }
    Ok(withheld)
}
