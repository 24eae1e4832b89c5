//! For `--changed`: the test files that use another test file, as far as their text tells.

use std::path::{Path, PathBuf};

use regex::Regex;

use super::files;
use super::source_file::sample_of;
use crate::base::error::Result;
use crate::config::Registry;
use crate::model::FamilyId;

/// Files with these extensions are imported, required or loaded by their name without the extension.
const MODULE_EXTENSIONS: [&str; 8] = ["py", "bash", "js", "mjs", "cjs", "ts", "rb", "lua"];

/// The other test files that mention one of `changed`, directly or through further test files. Paths are relative to
/// the registry.
pub fn tests_mentioning(registry: &Registry, changed: &[&PathBuf]) -> Result<Vec<(FamilyId, PathBuf)>> {
    if changed.is_empty() {
        return Ok(Vec::new());
    }
    let mut remaining = Vec::new();
    for (family, files) in files::find(registry)?.by_family.into_iter().enumerate() {
        for file in files {
            if !changed.contains(&&file) {
                remaining.push((family, file));
            }
        }
    }

    // Each round looks for the names of the files that the round before it found.
    let mut found = Vec::new();
    let mut names: Vec<String> = changed.iter().map(|file| name_pattern(file)).collect();
    while !names.is_empty() {
        let any_name = Regex::new(&format!(r"(?:^|\W)(?:{})(?:\W|$)", names.join("|")));
        let mentions_a_name = |file: &Path| match &any_name {
            Ok(any_name) => any_name.is_match(&sample_of(&registry.root.join(file))),
            // With more names than a pattern can hold, every file counts.
            Err(_) => true,
        };
        let users: Vec<_> = remaining.extract_if(.., |(_, file)| mentions_a_name(file)).collect();
        names = users.iter().map(|(_, file)| name_pattern(file)).collect();
        found.extend(users);
    }
    Ok(found)
}

/// A regular expression for the name by which other files refer to this one.
fn name_pattern(file: &Path) -> String {
    let extension = file.extension().unwrap_or_default();
    let is_module = MODULE_EXTENSIONS.iter().any(|known| extension == *known);
    let name = if is_module { file.file_stem() } else { file.file_name() };
    regex::escape(&name.unwrap_or_default().to_string_lossy())
}
