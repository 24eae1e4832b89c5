//! Keeps what Cargo built from other code away from the commit's tests.

use std::fs;
use std::path::{Path, PathBuf};

use super::mirror::entries;
use crate::base::error::{Context, Result};
use crate::base::host::is_executable;

/// The programs that a script would start, such as `target/debug/app`. Cargo renews them only when it is asked to.
pub fn programs(target: &Path) -> Vec<PathBuf> {
    if !target.join("CACHEDIR.TAG").exists() {
        return Vec::new();
    }
    let folders = ["debug", "release", "debug/examples", "release/examples"].map(|it| target.join(it));
    folders.iter().flat_map(|folder| entries(folder)).filter(|file| is_executable(file)).collect()
}

/// The files that a program was built from, if Cargo listed them and none has changed since.
pub fn current_sources(program: &Path) -> Option<Vec<PathBuf>> {
    let rule = fs::read_to_string(program.with_extension("d")).ok()?;
    let sources = rule.lines().next()?.split_once(": ")?.1.replace("\\ ", "\0");
    let sources: Vec<PathBuf> = sources.split(' ').map(|file| file.replace('\0', " ").into()).collect();
    let modified = |file: &Path| file.metadata().and_then(|it| it.modified()).ok();
    let built = modified(program)?;
    sources.iter().all(|file| modified(file).is_some_and(|time| time <= built)).then_some(sources)
}

/// Replaces the programs of an earlier push by those of the work tree that were built from the commit's sources.
pub fn renew_programs(top: &Path, checkout: &Path, target: &Path) -> Result<()> {
    for old in programs(&checkout.join(target)) {
        fs::remove_file(&old).context(|| format!("cannot remove {}", old.display()))?;
    }
    let is_committed = |source: &PathBuf| {
        source.strip_prefix(top).is_ok_and(|file| fs::read(source).ok() == fs::read(checkout.join(file)).ok())
    };
    let manifests = ["Cargo.toml", "Cargo.lock"].map(|name| top.join(target).with_file_name(name));
    for program in programs(&top.join(target)) {
        if current_sources(&program).is_some_and(|files| files.iter().chain(&manifests).all(is_committed)) {
            let copy = checkout.join(program.strip_prefix(top).unwrap_or(&program));
            let tag = |tree: &Path| tree.join(target).join("CACHEDIR.TAG");
            let copied = fs::create_dir_all(copy.parent().unwrap_or(&copy))
                .and_then(|()| fs::copy(tag(top), tag(checkout)))
                .and_then(|_| fs::copy(&program, &copy));
            copied.context(|| format!("cannot copy {}", program.display()))?;
        }
    }
    Ok(())
}
