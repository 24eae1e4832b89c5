//! For `--changed`: the test files that use another test file, as far as their text tells.

use std::path::{Path, PathBuf};

use regex::Regex;

use super::files;
use super::source_file::sample_of;
use crate::base::error::Result;
use crate::config::Registry;
use crate::model::FamilyId;

/// Such files are imported, required or loaded without their extension.
const MODULES: [&str; 8] = ["py", "bash", "js", "mjs", "cjs", "ts", "rb", "lua"];

/// The other test files that name one of `changed`, or name one that does. Paths are relative to the registry.
pub fn tests_naming(registry: &Registry, changed: &[&PathBuf]) -> Result<Vec<(FamilyId, PathBuf)>> {
    if changed.is_empty() {
        return Ok(Vec::new());
    }
    let by_family = files::find(registry)?.by_family.into_iter().enumerate();
    let mut others: Vec<_> =
        by_family.flat_map(|(id, files)| files.into_iter().map(move |it| (id, it))).collect();
    others.retain(|(_, file)| !changed.contains(&file));
    let mut found = Vec::new();
    let mut names: Vec<String> = changed.iter().map(|file| name_pattern(file)).collect();
    while !names.is_empty() {
        // With more names than a pattern can hold, every file counts.
        let any = Regex::new(&format!(r"(?:^|\W)(?:{})(?:\W|$)", names.join("|"))).ok();
        let names_one =
            |file: &Path| any.as_ref().is_none_or(|it| it.is_match(&sample_of(&registry.root.join(file))));
        let users: Vec<_> = others.extract_if(.., |(_, file)| names_one(file)).collect();
        names = users.iter().map(|(_, file)| name_pattern(file)).collect();
        found.extend(users);
    }
    Ok(found)
}

fn name_pattern(file: &Path) -> String {
    let is_module = file.extension().is_some_and(|it| MODULES.iter().any(|known| it == *known));
    let name = if is_module { file.file_stem() } else { file.file_name() };
    regex::escape(&name.unwrap_or_default().to_string_lossy())
}
