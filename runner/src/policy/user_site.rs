//! The packages that `pip install --user` has put in the real home, and how a sandbox's HOME shows them.
//!
//! Most Pythons keep them in `~/.local/lib/pythonX.Y`. A framework build for macOS, such as Apple's or Homebrew's, has
//! a base of its own for each version, in `~/Library/Python/X.Y`.

use std::path::{Path, PathBuf};

use super::HomeEntry;
use crate::base::paths::entries_of;

const USUAL_BASE: &str = ".local";
const FRAMEWORK_BASES: &str = "Library/Python";

/// The folder that PYTHONUSERBASE would name. There is none if several versions each have their own.
pub fn base(home: &Path) -> Option<PathBuf> {
    let usual = home.join(USUAL_BASE);
    if libraries(&usual).next().is_some() {
        return Some(usual);
    }
    let mut bases = entries_of(&home.join(FRAMEWORK_BASES)).filter(|base| libraries(base).next().is_some());
    let first = bases.next()?;
    if bases.next().is_none() { Some(first) } else { None }
}

/// For each real `site-packages` that is not empty, a `.pth` file that adds it to the sandbox's own.
///
/// With a link in its place, `pip install --user` would try to write to the real home.
pub fn entries(home: &Path) -> Vec<(PathBuf, HomeEntry)> {
    let mut entries = Vec::new();
    for base in entries_of(&home.join(FRAMEWORK_BASES)).chain([home.join(USUAL_BASE)]) {
        for library in libraries(&base) {
            entries.extend(path_file(home, &library.join("site-packages")));
        }
    }
    entries
}

/// The folders of a base that hold a `site-packages`: `lib/pythonX.Y`, or a framework build's `lib/python`.
fn libraries(base: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries_of(&base.join("lib")).filter(|folder| {
        folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"))
    })
}

fn path_file(home: &Path, real_site: &Path) -> Option<(PathBuf, HomeEntry)> {
    entries_of(real_site).next()?;
    // A string of JSON is also a string of Python.
    let quoted = serde_json::to_string(real_site).ok()?;
    let line = format!("import site; site.addsitedir({quoted})\n");
    let in_home = real_site.strip_prefix(home).ok()?.join("real-home.pth");
    Some((in_home, HomeEntry::text(line)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sites_of_both_layouts_are_found() {
        let scratch = tempfile::tempdir().unwrap();
        let home = scratch.path();
        for (library, expected_base) in [
            ("Library/Python/3.9/lib/python", Some("Library/Python/3.9")),
            ("Library/Python/3.13/lib/python", None),
            (".local/lib/python3.12", Some(".local")),
        ] {
            let site = Path::new(library).join("site-packages");
            std::fs::create_dir_all(home.join(&site).join("pytest")).unwrap();
            let line = format!("import site; site.addsitedir(\"{}\")\n", home.join(&site).display());
            assert!(
                entries(home).contains(&(site.join("real-home.pth"), HomeEntry::text(line))),
                "{library}"
            );
            assert_eq!(base(home), expected_base.map(|base| home.join(base)));
        }
    }
}
