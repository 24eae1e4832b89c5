//! The rules for the source that the compiler does not check.

use std::collections::BTreeMap;
use std::path::Path;

use regex::Regex;

/// Each may use only those before it.
const FOLDERS: [&str; 14] = [
    "base", "model", "config", "sys", "sessions", "policy", "confine", "guards", "kinds", "select", "worker",
    "engine", "report", "cli",
];

/// Each file's path under `src`, and its text.
fn sources() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = ignore::Walk::new(&root).map(|entry| entry.unwrap().into_path());
    let read = |file: &Path| {
        (file.strip_prefix(&root).unwrap().display().to_string(), std::fs::read_to_string(file).unwrap())
    };
    let sources: Vec<_> =
        files.filter(|file| file.extension().is_some_and(|it| it == "rs")).map(|it| read(&it)).collect();
    assert!(sources.len() > FOLDERS.len());
    sources
}

#[test]
fn a_folder_uses_only_those_before_it() {
    let from_the_top = Regex::new(r"crate::(\{|[a-z_]+)").unwrap();
    // Braces at the top would hide their folders from this test, and so would a way out through `super`.
    let upwards = Regex::new(r"(super::)+").unwrap();
    for (path, text) in sources() {
        let Some((folder, rest)) = path.split_once('/') else {
            assert!(["lib.rs", "main.rs"].contains(&&*path), "{path} lies in no folder");
            continue;
        };
        let rank =
            FOLDERS.iter().position(|it| *it == folder).unwrap_or_else(|| panic!("{folder} has no rank"));
        for used in from_the_top.captures_iter(&text) {
            assert!(FOLDERS[..=rank].contains(&&used[1]), "{path} uses {}", &used[0]);
        }
        let depth = rest.split('/').filter(|name| *name != "mod.rs").count();
        let (code, tests) = text.split_once("mod tests {").unwrap_or((&text, ""));
        for (part, depth) in [(code, depth), (tests, depth + 1)] {
            let furthest = upwards.find_iter(part).map(|steps| steps.len() / "super::".len()).max();
            assert!(furthest.unwrap_or(0) <= depth, "{path} leaves its folder through `super`");
        }
    }
}

#[test]
fn a_type_name_has_one_meaning() {
    let declared =
        Regex::new(r"(?m)^(?:pub(?:\([a-z]+\))? )?(?:struct|enum|trait|type) ([A-Za-z]+)").unwrap();
    let mut places: BTreeMap<String, Vec<String>> = BTreeMap::new();
    // Each system has its own version of what `sys` offers.
    for (path, text) in sources().into_iter().filter(|(path, _)| path != "sys/macos.rs") {
        for name in declared.captures_iter(&text) {
            places.entry(name[1].to_owned()).or_default().push(path.clone());
        }
    }
    // Each command has its `Args`.
    places.retain(|name, files| files.len() > 1 && name != "Args");
    assert!(places.is_empty(), "{places:#?}");
}

#[test]
fn a_condition_is_a_plain_if() {
    let sources = sources().into_iter().filter(|(_, text)| text.contains(".filter(|_| "));
    assert_eq!(sources.map(|(path, _)| path).collect::<Vec<_>>(), [""; 0]);
}
