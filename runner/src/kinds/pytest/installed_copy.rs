//! For `init`: finds the sources of the copy of the project that tox or nox has installed in a virtualenv.
//!
//! Tests must not import that copy, which goes stale at the next edit. Nor may tripline have the tool install it anew,
//! since the tool may then rebuild the whole virtualenv. So the sources go ahead of it on Python's path.

use std::collections::BTreeSet;
use std::path::Path;

use crate::base::paths::entries_of;

const SOURCE_FOLDERS: [&str; 3] = ["src", "lib", ""];

/// The project's folders that hold the modules of each package that was copied from local files. Returns `None` if a
/// module is compiled, or lies in none of them.
pub fn sources(virtualenv: &Path, root: &Path) -> Option<BTreeSet<&'static str>> {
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
                    folders.insert(
                        *SOURCE_FOLDERS.iter().find(|folder| root.join(folder).join(module).exists())?,
                    );
                }
            }
        }
    }
    Some(folders)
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
            (copy, "app/a.py,1,1\n../../../bin/run.py,1,1\napp-1.dist-info/RECORD,,", Some(vec!["src"])),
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
                sources(&root.path().join("env"), root.path()).map(Vec::from_iter),
                expected,
                "{record}"
            );
        }
    }
}
