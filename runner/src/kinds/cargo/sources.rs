//! Finds the file in which a Rust test is written, by the test's name.

use std::path::Path;

use crate::kinds::TestSource;

/// `target` is the root source file of the test's target, relative to `root`.
pub fn of_test(root: &Path, target: &Path, name: &str) -> Option<TestSource> {
    // A doctest is named like `src/lib.rs - add (line 12)`, from the top of its workspace.
    if let Some((file, rest)) = name.split_once(" - ") {
        let (_, line) = rest.rsplit_once("(line ")?;
        let file =
            target.ancestors().map(|folder| folder.join(file)).find(|file| root.join(file).is_file())?;
        return Some(TestSource { file, line: line.split(')').next()?.parse().ok() });
    }
    let mut file = target.to_owned();
    let mut folder = target.parent()?.to_owned();
    let (modules, _) = name.rsplit_once("::").unwrap_or_default();
    for module in modules.split("::").filter(|module| !module.is_empty()) {
        folder.push(module.trim_start_matches("r#"));
        // A module without a file is written inside its parent's.
        let places = [folder.with_extension("rs"), folder.join("mod.rs")];
        file = places.into_iter().find(|place| root.join(place).is_file()).unwrap_or(file);
    }
    Some(TestSource { file, line: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_leads_to_its_file() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("ws/src/a")).unwrap();
        for file in ["lib.rs", "a/mod.rs", "a/b.rs"] {
            std::fs::write(root.path().join("ws/src").join(file), "").unwrap();
        }
        for (name, file, line) in [
            ("works", "ws/src/lib.rs", None),
            ("tests::a", "ws/src/lib.rs", None),
            ("a::tests::works", "ws/src/a/mod.rs", None),
            ("a::b::tests::works", "ws/src/a/b.rs", None),
            ("src/a/b.rs - a::b::f (line 12)", "ws/src/a/b.rs", Some(12)),
        ] {
            let source = of_test(root.path(), Path::new("ws/src/lib.rs"), name).unwrap();
            assert_eq!((source.file.to_str().unwrap(), source.line), (file, line), "{name}");
        }
    }
}
