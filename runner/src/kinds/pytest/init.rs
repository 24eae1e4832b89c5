//! pytest suites, found where pytest's own configuration says.

use std::collections::BTreeMap;
use std::path::Path;

use super::keys::SYNTAX;
use crate::base::error::Result;
use crate::kinds::init::FamilyDraft;
use crate::kinds::init_files::{FileSuite, literal_glob, own_files};
use crate::kinds::source_file::sample_of;

pub fn drafts(root: &Path) -> Result<Vec<FamilyDraft>> {
    let names =
        setting(root, "python_files").unwrap_or_else(|| ["test_*.py", "*_test.py"].map(Into::into).into());
    let mut found = BTreeMap::new();
    for folder in setting(root, "testpaths").unwrap_or_else(|| vec!["**".to_owned()]) {
        for name in &names {
            let folder = folder.trim_start_matches("./").trim_end_matches('/');
            let glob = match folder {
                _ if folder.ends_with(".py") => folder.to_owned(),
                "**" | "." | "" => format!("**/{name}"),
                _ => format!("{folder}/**/{name}"),
            };
            for file in own_files(root, &glob)? {
                // A script that is only named like a test is left out, since it would run when pytest imports it.
                let is_built = file.iter().any(|part| part == "build" || part == "dist");
                if is_built || !holds_tests(&sample_of(&root.join(&file))) {
                    continue;
                }
                let narrowed = match (glob.strip_prefix("**/"), file.iter().next()) {
                    (Some(rest), Some(top)) if file != Path::new(top) => {
                        format!("{}/**/{rest}", literal_glob(top.as_ref()))
                    }
                    (Some(rest), _) => rest.to_owned(),
                    _ => glob.clone(),
                };
                found.entry(file).or_insert(narrowed);
            }
        }
    }
    let comment = "Each test gets a sandbox. Where start-up is slow, `per = \"file\"` shares one.";
    FileSuite { name: "pytest", kind: Some(&SYNTAX), comment, files: found.into_iter().collect() }
        .drafts(root)
}

fn holds_tests(source: &str) -> bool {
    !source.contains("__main__") || ["def test", "Test", "pytest"].iter().any(|sign| source.contains(sign))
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
