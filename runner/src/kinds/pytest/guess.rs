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

pub fn has_configuration(root: &Path) -> bool {
    let own_files = ["pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"];
    let sections =
        [("pyproject.toml", "[tool.pytest"), ("tox.ini", "[pytest]"), ("setup.cfg", "[tool:pytest]")];
    own_files.iter().any(|file| root.join(file).is_file())
        || sections.iter().any(|(file, section)| sample_of(&root.join(file)).contains(section))
}

/// A list-valued key of pytest's configuration.
fn setting(root: &Path, key: &str) -> Option<Vec<String>> {
    let text = |file| sample_of(&root.join(file));
    let in_toml = |file, tables: &[&str]| {
        let table = toml::Value::Table(text(file).parse().ok()?);
        match tables.iter().try_fold(&table, |table, name| table.get(name))?.get(key)? {
            toml::Value::Array(items) => {
                Some(items.iter().filter_map(toml::Value::as_str).map(Into::into).collect())
            }
            words => Some(words.as_str()?.split_whitespace().map(Into::into).collect()),
        }
    };
    in_toml("pytest.toml", &["pytest"])
        .or_else(|| in_ini(&text("pytest.ini"), "[pytest]", key))
        .or_else(|| in_toml("pyproject.toml", &["tool", "pytest", "ini_options"]))
        .or_else(|| in_toml("pyproject.toml", &["tool", "pytest"]))
        .or_else(|| in_ini(&text("tox.ini"), "[pytest]", key))
        .or_else(|| in_ini(&text("setup.cfg"), "[tool:pytest]", key))
        .filter(|words: &Vec<String>| !words.is_empty())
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
