//! Makes Go compile a cgo package again when a header outside the package's folder has changed.
//!
//! Go's cache goes by a package's own files and by the C compiler's flags. So a digest of the other headers is added to
//! those flags, as a macro that nothing uses.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::packages::{GoEnvironment, GoListing, GoPackage, read_source};
use crate::base::digest::Digest;
use crate::base::paths::resolve;

/// The value of `CGO_CPPFLAGS` to link with.
pub fn preprocessor_flags(listing: &GoListing, environment: &GoEnvironment) -> String {
    let mut headers = BTreeMap::new();
    for package in listing.by_import_path.values() {
        // A downloaded module is read-only, and never changes.
        let can_change = || package.dir.metadata().is_ok_and(|folder| !folder.permissions().readonly());
        if package.uses_c() && !package.standard && can_change() {
            headers.extend(outside_headers(package, environment));
        }
    }
    if headers.is_empty() {
        return environment.cgo_cppflags.clone();
    }
    let digest = headers.values().fold(Digest::default(), |digest, text| digest.text(text));
    format!("{} -DTRIPLINE_HEADERS={}", environment.cgo_cppflags, digest.finish())
}

/// Follows each `#include` from the package's files, and returns the text of the files that lie elsewhere. The system's
/// own folders are not searched.
fn outside_headers(package: &GoPackage, environment: &GoEnvironment) -> BTreeMap<PathBuf, String> {
    static INCLUDE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"#\s*(?:include|import)\s*["<]([^">\n]+)"#).expect("the pattern is valid")
    });
    let own_folder = resolve(&package.dir);
    let of_caller = [&environment.cgo_cppflags, &environment.cgo_cflags]
        .map(|flags| shlex::split(flags).unwrap_or_default());
    let searched = include_folders(package.c_flags().chain(of_caller.iter().flatten()), &own_folder);

    let mut texts = BTreeMap::new();
    let mut pending: Vec<PathBuf> = package.files_with_c().map(|name| own_folder.join(name)).collect();
    while let Some(file) = pending.pop() {
        if texts.contains_key(&file) || !file.is_file() {
            continue;
        }
        let text = read_source(&file);
        for found in INCLUDE.captures_iter(&text) {
            pending.push(resolve(&file.with_file_name(&found[1])));
            pending.extend(searched.iter().map(|folder| resolve(&folder.join(&found[1]))));
        }
        texts.insert(file, text);
    }
    texts.retain(|file, _| file.parent() != Some(&own_folder));
    texts
}

/// The package's folder, and those that flags such as `-I` name.
fn include_folders<'a>(mut flags: impl Iterator<Item = &'a String>, own_folder: &Path) -> Vec<PathBuf> {
    let mut folders = vec![own_folder.to_owned()];
    while let Some(flag) = flags.next() {
        match ["-I", "-isystem", "-iquote"].iter().find_map(|name| flag.strip_prefix(name)) {
            Some("") => folders.extend(flags.next().map(|folder| own_folder.join(folder))),
            Some(folder) => folders.push(own_folder.join(folder)),
            None => {}
        }
    }
    folders
}
