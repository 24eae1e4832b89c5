//! The marks that stand in a value for what `init` cannot know, or must not write into a registry.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use crate::base::host::Host;
use crate::base::paths::relative;
use crate::model::template;

/// The project's folder, whose real path may hold any character and differs in each checkout.
pub const ROOT: &str = "/\u{1}";
/// A value that only running something would tell.
pub const UNKNOWN: &str = "\u{2}";
/// Stands on both sides of the name of one of the caller's variables.
const INHERITED: char = '\u{3}';
/// Those of the caller's variables that every test has too.
const KEPT_VARIABLES: [&str; 4] = ["PATH", "HOME", "TMPDIR", "PYTHONPATH"];

pub fn inherited(name: &str) -> String {
    format!("{INHERITED}{name}{INHERITED}")
}

pub fn is_known(value: &str) -> bool {
    !value.contains(UNKNOWN) && !value.contains(INHERITED)
}

/// The absolute path of a folder or a file of the project.
pub fn absolute(path: &Path) -> String {
    if path.as_os_str().is_empty() { ROOT.to_owned() } else { format!("{ROOT}/{}", path.display()) }
}

/// The path in the project that `word` means in `folder`. It is `None` if that lies outside, or is not known.
pub fn in_project(folder: &Path, word: &str) -> Option<PathBuf> {
    if !is_known(word) {
        return None;
    }
    let (mut path, rest) = match word.strip_prefix(ROOT) {
        Some("") => return Some(PathBuf::new()),
        Some(rest) => (PathBuf::new(), rest.strip_prefix('/')?.trim_start_matches('/')),
        None => (folder.to_owned(), word),
    };
    for part in Path::new(rest).components() {
        match part {
            Component::CurDir => {}
            Component::Normal(name) => path.push(name),
            Component::ParentDir if path.pop() => {}
            _ => return None,
        }
    }
    Some(path)
}

/// Spells a word for a `command` that runs in `folder`.
pub fn as_word(folder: &Path, word: &str) -> Option<String> {
    if word.starts_with(ROOT) {
        let path = relative(&Path::new("/").join(in_project(folder, word)?), &Path::new("/").join(folder));
        return Some(Path::new(".").join(path).display().to_string());
    }
    (is_known(word) && !word.contains(ROOT)).then(|| word.to_owned())
}

/// The line `env.set = ...` for those variables that are wanted and known, and the names of the others.
pub fn variables_line(
    variables: &BTreeMap<String, String>,
    folder: &Path,
    is_wanted: fn(&str) -> bool,
) -> (Option<String>, Vec<String>) {
    let mut table = toml::Table::new();
    let mut lost = Vec::new();
    for (name, value) in variables {
        match as_template(folder, value) {
            Some(template) if is_wanted(name) => {
                table.insert(name.clone(), template.into());
            }
            _ => lost.push(name.clone()),
        }
    }
    (if table.is_empty() { None } else { Some(format!("env.set = {}", toml::Value::from(table))) }, lost)
}

/// Spells a value for the `env.set` of tests that run in `folder`.
fn as_template(folder: &Path, value: &str) -> Option<String> {
    let mut text = template::literal(value);
    for name in KEPT_VARIABLES {
        text = text.replace(&inherited(name), &format!("${{{name}}}"));
    }
    if text == absolute(folder) {
        return Some("${PWD}".to_owned());
    }
    let way_up = "/..".repeat(folder.iter().count());
    is_known(&text).then(|| text.replace(ROOT, &format!("${{PWD}}{way_up}")))
}

/// The value that a test will get here, if that is known.
pub fn on_this_machine(value: &str, root: &Path, host: &Host) -> Option<String> {
    let mut text = value.replace(ROOT, root.to_str()?);
    for name in ["PATH", "PYTHONPATH"] {
        text = text.replace(&inherited(name), host.var(name).unwrap_or_default().to_str()?);
    }
    is_known(&text).then_some(text)
}

/// Spells a value for the user.
pub fn shown(value: &str) -> String {
    let mut text = String::new();
    for (index, part) in value.replace(ROOT, ".").replace(UNKNOWN, "...").split(INHERITED).enumerate() {
        if index % 2 == 1 {
            text.push('$');
        }
        text.push_str(part);
    }
    text
}
