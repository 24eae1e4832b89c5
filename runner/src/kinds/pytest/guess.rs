//! What pytest would collect, as far as its configuration and the names of files tell. It runs nothing.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::plugin::{CollectionKeys, MOST_FILES_AT_ONCE};
use crate::base::error::Result;
use crate::base::walk::files_matching;
use crate::config::Registry;
use crate::kinds::init_files::any_name_of;
use crate::kinds::source_file::sample_of;
use crate::kinds::strays;

/// The keys as the project's files have them, or else pytest's defaults.
pub fn keys(root: &Path) -> CollectionKeys {
    let words = |key, default: &str| {
        setting(root, key).unwrap_or_else(|| default.split_whitespace().map(Into::into).collect())
    };
    CollectionKeys {
        python_files: words("python_files", "test_*.py *_test.py"),
        testpaths: words("testpaths", ""),
        norecursedirs: words("norecursedirs", "*.egg .* _darcs build CVS dist node_modules venv"),
    }
}

pub fn test_files(root: &Path, keys: &CollectionKeys) -> Result<Vec<PathBuf>> {
    let is_passed_over = any_name_of(&keys.norecursedirs);
    let whole_project = [".".to_owned()];
    let mut found = BTreeSet::new();
    for path in if keys.testpaths.is_empty() { &whole_project[..] } else { &keys.testpaths } {
        let named_folders = Path::new(path).iter().filter(|part| *part != ".").count();
        for name in &keys.python_files {
            let glob = if path.ends_with(".py") { path.clone() } else { format!("{path}/**/{name}") };
            found.extend(files_matching(root, &glob)?.into_iter().filter(|file| {
                let mut folders = file.parent().into_iter().flatten().skip(named_folders);
                !folders.any(|folder| is_passed_over.is_match(folder)) && holds_tests(&root.join(file))
            }));
        }
    }
    Ok(found.into_iter().collect())
}

/// The files that pytest would look into and no family takes. There are no more than one command line can hold.
pub fn untaken_files(registry: &Registry, taken: &HashSet<PathBuf>) -> Result<Vec<PathBuf>> {
    let root = &registry.root;
    let exclusions = strays::all_exclusions(registry)?;
    let mut files = test_files(root, &keys(root))?;
    files.retain(|file| {
        !taken.contains(file) && !exclusions.is_match(file) && !strays::is_in_other_repository(root, file)
    });
    files.truncate(MOST_FILES_AT_ONCE);
    Ok(files)
}

/// Whether the file seems to hold tests. A script that is only named like a test would run when pytest imports it.
fn holds_tests(file: &Path) -> bool {
    let source = sample_of(file);
    !source.contains("__main__") || ["def test", "Test", "pytest"].iter().any(|sign| source.contains(sign))
}

pub fn is_configured(root: &Path) -> bool {
    has_configuration(root) || root.join("conftest.py").is_file()
}

/// The files that may configure pytest, each with the text that makes it do so. pytest reads only the first that does.
const CONFIGURATIONS: [(&str, &str); 7] = [
    ("pytest.toml", ""),
    (".pytest.toml", ""),
    ("pytest.ini", ""),
    (".pytest.ini", ""),
    ("pyproject.toml", "[tool.pytest"),
    ("tox.ini", "[pytest]"),
    ("setup.cfg", "[tool:pytest]"),
];

pub fn has_configuration(root: &Path) -> bool {
    configuration(root).is_some()
}

/// The name and the text of the file that configures pytest.
fn configuration(root: &Path) -> Option<(&'static str, String)> {
    for (name, sign) in CONFIGURATIONS {
        let text = sample_of(&root.join(name));
        if root.join(name).is_file() && text.contains(sign) {
            return Some((name, text));
        }
    }
    None
}

/// A list-valued key of pytest's configuration.
pub fn setting(root: &Path, key: &str) -> Option<Vec<String>> {
    let (name, text) = configuration(root)?;
    let words = match name {
        "pyproject.toml" => in_toml(&text, &["tool", "pytest", "ini_options"], key)
            .or_else(|| in_toml(&text, &["tool", "pytest"], key)),
        "pytest.toml" | ".pytest.toml" => in_toml(&text, &["pytest"], key),
        "setup.cfg" => in_ini(&text, "[tool:pytest]", key),
        _ => in_ini(&text, "[pytest]", key),
    };
    words.filter(|words| !words.is_empty())
}

fn in_toml(text: &str, tables: &[&str], key: &str) -> Option<Vec<String>> {
    let table = toml::Value::Table(text.parse().ok()?);
    match tables.iter().try_fold(&table, |table, name| table.get(name))?.get(key)? {
        toml::Value::Array(items) => {
            Some(items.iter().filter_map(toml::Value::as_str).map(Into::into).collect())
        }
        words => Some(words.as_str()?.split_whitespace().map(Into::into).collect()),
    }
}

fn in_ini(text: &str, section: &str, key: &str) -> Option<Vec<String>> {
    let lines = text.lines().skip_while(|line| line.trim_end() != section).skip(1);
    let mut lines = lines
        .take_while(|line| !line.starts_with('['))
        .filter(|line| !line.trim_start().starts_with(['#', ';']));
    let first = lines.find_map(|line| line.strip_prefix(key)?.trim_start().strip_prefix(['=', ':']))?;
    let continued = lines.take_while(|line| line.starts_with([' ', '\t']));
    Some([first].into_iter().chain(continued).flat_map(str::split_whitespace).map(Into::into).collect())
}
