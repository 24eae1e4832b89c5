//! For `init`: finds the sources of the project as it is installed in a virtualenv, so that they can go first on
//! Python's path.
//!
//! tox and nox install a copy, which goes stale at the next edit. Tripline must not have them install it anew, since
//! they may then rebuild the whole virtualenv. An editable install stays current, but leads to one work tree only.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::base::paths::{entries_of, resolve};
use crate::kinds::source_file::sample_of;

const SOURCE_FOLDERS: [&str; 3] = ["src", "lib", ""];

/// The project's folders that hold the modules of each package that was copied from local files. Returns `None` if a
/// module is compiled, or lies in none of them.
pub fn sources_of_copies(virtualenv: &Path, root: &Path) -> Option<BTreeSet<PathBuf>> {
    let mut folders = BTreeSet::new();
    for python in entries_of(&virtualenv.join("lib")) {
        for package in entries_of(&python.join("site-packages")).filter(|package| is_local_copy(package)) {
            for line in std::fs::read_to_string(package.join("RECORD")).ok()?.lines() {
                let file = line.split(',').next()?;
                if file.ends_with(".so") {
                    return None;
                }
                if file.ends_with(".py") && !file.starts_with("../") {
                    let module = file.split('/').next()?;
                    folders.insert(PathBuf::from(
                        SOURCE_FOLDERS.iter().find(|folder| root.join(folder).join(module).exists())?,
                    ));
                }
            }
        }
    }
    Some(folders)
}

/// The project's folders to which the virtualenv's `.pth` files lead.
pub fn editable_sources(virtualenv: &Path, root: &Path) -> BTreeSet<PathBuf> {
    let mut folders = BTreeSet::new();
    for python in entries_of(&virtualenv.join("lib")) {
        for file in entries_of(&python.join("site-packages")) {
            if file.extension().is_some_and(|extension| extension == "pth") {
                for line in sample_of(&file).lines().filter(|line| line.starts_with('/')) {
                    folders.extend(resolve(line.as_ref()).strip_prefix(root).map(Path::to_owned));
                }
            }
        }
    }
    folders
}

/// `package` may be a `.dist-info` folder, in which installers note where a package came from.
fn is_local_copy(package: &Path) -> bool {
    let Ok(text) = std::fs::read(package.join("direct_url.json")) else { return false };
    let origin: serde_json::Value = serde_json::from_slice(&text).unwrap_or_default();
    origin["url"].as_str().is_some_and(|url| url.starts_with("file:"))
        && origin["dir_info"]["editable"] != true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_needs_its_sources_and_no_compiled_module() {
        let (copy, editable) =
            (r#"{"url": "file:///a.whl"}"#, r#"{"url": "file:///a", "dir_info": {"editable": true}}"#);
        for (origin, record, expected) in [
            (
                copy,
                "app/a.py,1,1\n../../../bin/run.py,1,1\napp-1.dist-info/RECORD,,",
                Some(vec![PathBuf::from("src")]),
            ),
            (copy, "app/a.py,1,1\napp/fast.so,1,1", None),
            (copy, "elsewhere/a.py,1,1", None),
            (editable, "finder.py,1,1", Some(vec![])),
        ] {
            let root = tempfile::tempdir().unwrap();
            let package = root.path().join("env/lib/python3/site-packages/app-1.dist-info");
            for folder in [&package, &root.path().join("src/app")] {
                std::fs::create_dir_all(folder).unwrap();
            }
            std::fs::write(package.join("direct_url.json"), origin).unwrap();
            std::fs::write(package.join("RECORD"), record).unwrap();
            assert_eq!(
                sources_of_copies(&root.path().join("env"), root.path()).map(Vec::from_iter),
                expected,
                "{record}"
            );
        }
    }
}
