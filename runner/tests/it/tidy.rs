//! The rules for the source that the compiler does not check.

use std::collections::BTreeMap;
use std::path::Path;

use regex::Regex;

/// The folders of `src`. Each may use only those before it.
const FOLDERS: [&str; 21] = [
    "base", "model", "config", "sys", "sessions", "policy", "confine", "guards", "kinds", "select", "worker",
    "engine", "report", "project", "checkout", "against", "hook", "diagnose", "init", "enter", "cli",
];

/// Each Rust file's path under `src`, and its text.
fn sources() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = Vec::new();
    for entry in ignore::Walk::new(&root) {
        let file = entry.unwrap().into_path();
        if file.extension().is_some_and(|extension| extension == "rs") {
            let path = file.strip_prefix(&root).unwrap().display().to_string();
            sources.push((path, std::fs::read_to_string(&file).unwrap()));
        }
    }
    assert!(sources.len() > FOLDERS.len());
    sources
}

#[test]
fn a_folder_uses_only_those_before_it() {
    // Braces at the top would hide their folders from this test, so they count as a folder that nobody may use.
    let from_the_top = Regex::new(r"crate::(\{|[a-z_]+)").unwrap();
    // A way out of the folder through `super` would hide from it too.
    let upwards = Regex::new(r"(super::)+").unwrap();
    for (path, text) in sources() {
        let Some((folder, in_folder)) = path.split_once('/') else {
            assert!(["lib.rs", "main.rs"].contains(&&*path), "{path} lies in no folder");
            continue;
        };
        let Some(rank) = FOLDERS.iter().position(|name| *name == folder) else {
            panic!("{folder} has no rank")
        };
        for used in from_the_top.captures_iter(&text) {
            assert!(FOLDERS[..=rank].contains(&&used[1]), "{path} uses {}", &used[0]);
        }

        let depth = in_folder.split('/').filter(|name| *name != "mod.rs").count();
        // A file's unit tests lie one module deeper than its code.
        let (code, tests) = text.split_once("mod tests {").unwrap_or((&text, ""));
        for (part, depth) in [(code, depth), (tests, depth + 1)] {
            for steps in upwards.find_iter(part) {
                assert!(steps.len() / "super::".len() <= depth, "{path} leaves its folder through `super`");
            }
        }
    }
}

#[test]
fn a_type_name_has_one_meaning() {
    let declared =
        Regex::new(r"(?m)^(?:pub(?:\([a-z]+\))? )?(?:struct|enum|trait|type) ([A-Za-z]+)").unwrap();
    let mut places: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (path, text) in sources() {
        // Each system has its own version of what `sys` offers.
        if path == "sys/macos.rs" {
            continue;
        }
        for name in declared.captures_iter(&text) {
            places.entry(name[1].to_owned()).or_default().push(path.clone());
        }
    }
    // Each command has its `Args`.
    places.retain(|name, files| files.len() > 1 && name != "Args");
    assert!(places.is_empty(), "{places:#?}");
}

/// A filter that ignores its argument is an `if` in disguise.
#[test]
fn a_condition_is_a_plain_if() {
    let mut offenders = Vec::new();
    for (path, text) in sources() {
        if text.contains(".filter(|_| ") {
            offenders.push(path);
        }
    }
    assert!(offenders.is_empty(), "{offenders:#?}");
}
