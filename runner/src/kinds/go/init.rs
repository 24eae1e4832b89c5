//! For `init`: drafts the families of Go modules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::keys::SYNTAX;
use crate::base::error::Result;
use crate::kinds::init::{DraftRequest, FamilyDraft, kind_line, list_line, numbered_name, parallel_hint};
use crate::kinds::init_files::own_and_foreign;
use crate::kinds::own_command::values::{in_project, is_known};
use crate::kinds::own_command::{TestRunner, TestStep};
use crate::kinds::source_file::sample_of;

/// The flags of `go test` that take no value.
const SWITCHES: [&str; 10] =
    ["v", "race", "short", "cover", "failfast", "json", "a", "x", "trimpath", "benchmem"];
/// The flags that change no test's verdict, or that tripline has its own for.
const DROPPED_OPTIONS: [&str; 8] = ["v", "count", "failfast", "json", "p", "parallel", "timeout", "shuffle"];

/// A family for each module that has tests.
pub fn drafts(request: &DraftRequest) -> Result<Vec<FamilyDraft>> {
    let DraftRequest { root, own, .. } = *request;
    let (mut modules, _) = own_and_foreign(root, "**/go.mod")?;
    if modules.is_empty() {
        return Ok(Vec::new());
    }
    let (tests, _) = own_and_foreign(root, "**/*_test.go")?;
    let tested: Vec<PathBuf> = tests.iter().filter_map(|file| module_of(file, &modules)).collect();
    modules.retain(|module| tested.contains(module));
    // The module nearest to the top gets the plain name.
    modules.sort_by_key(|module| module.iter().count());

    let mut drafts = Vec::new();
    let call = own.call_of(TestRunner::Go, &mut drafts);
    for (index, module) in modules.iter().enumerate() {
        let mut draft = family(&numbered_name("go", index), module);
        let own_tests =
            Vec::from_iter(tests.iter().filter(|file| module_of(file, &modules).as_ref() == Some(module)));
        if let Some(call) = call.filter(|call| module.parent() == Some(&call.folder)) {
            drafts.extend(own.not_carried_over(&take_over(call, &own_tests, &mut draft)));
        }
        if own_tests.iter().any(|file| has_test_main(&root.join(file))) {
            draft.add_line(
                r#"# per = "package"  # runs `TestMain` once for a package, not for each test"#.into(),
            );
        }
        drafts.push(draft);
    }
    Ok(drafts)
}

/// Gives the family the packages, the flags and the variables of the project's own call. Returns what is left.
fn take_over(call: &TestStep, tests: &[&PathBuf], draft: &mut FamilyDraft) -> Vec<String> {
    // The others are for the build, which a family's variables do not reach.
    let (variables, mut lost) =
        call.variables_for_packages(|name| !name.starts_with("GO") && !name.starts_with("CGO"));
    // Each key gets one line, though a flag may be given twice.
    let mut lines = BTreeMap::from_iter(variables.map(|line| ("env", line)));
    let mut patterns = Vec::new();
    let mut words = call.arguments().iter().peekable();
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix('-').map(|flag| flag.trim_start_matches('-')) else {
            patterns.push(word.as_str());
            continue;
        };
        let (name, value) = match flag.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None if SWITCHES.contains(&flag) => (flag, None),
            // A flag that is not listed may take no value either, and a lost pattern would leave packages out.
            None => (flag, words.next_if(|next| !next.starts_with(['.', '-'])).map(String::as_str)),
        };
        match (name, value) {
            ("race", None) => {
                lines.insert(name, "race = true".to_owned());
            }
            ("short", None) => {
                lines.insert(name, list_line("args", &["-short"]));
            }
            ("tags", Some("")) => {}
            ("tags", Some(tags)) if is_known(tags) => {
                let tags = Vec::from_iter(tags.split([',', ' ']).filter(|tag| !tag.is_empty()));
                lines.insert(name, list_line("tags", &tags));
            }
            _ if name.starts_with("cover") || DROPPED_OPTIONS.contains(&name) => {}
            _ => lost.push(format!("-{name}")),
        }
    }
    if patterns.is_empty() {
        patterns.push(".");
    }
    match packages_outside(&patterns, &call.folder, tests) {
        Some(outside) if outside.is_empty() => {}
        Some(outside) => {
            let line =
                format!("{}  # the project's command leaves these out", list_line("packages", &outside));
            lines.insert("packages", line);
        }
        None => lost.extend(patterns.iter().map(|pattern| pattern.to_string())),
    }
    for line in lines.into_values() {
        draft.add_line(line);
    }
    lost
}

/// An exclusion for each package with tests that no pattern takes. `None` unless all patterns are relative paths.
fn packages_outside(patterns: &[&str], module: &Path, tests: &[&PathBuf]) -> Option<Vec<String>> {
    let mut folders: BTreeSet<&Path> = tests.iter().filter_map(|file| file.parent()).collect();
    let count = folders.len();
    for pattern in patterns {
        let start = pattern.strip_suffix("/...");
        if !pattern.starts_with('.') || start.unwrap_or(pattern).contains("...") {
            return None;
        }
        let taken = in_project(module, start.unwrap_or(pattern))?;
        folders.retain(|folder| *folder != taken && !(start.is_some() && folder.starts_with(&taken)));
    }
    if folders.len() == count {
        return None;
    }
    let relative = folders.iter().filter_map(|folder| folder.strip_prefix(module).ok());
    Some(relative.map(|folder| format!("!./{}", folder.display()).trim_end_matches('/').to_owned()).collect())
}

/// The nearest go.mod above the file, among `modules`.
fn module_of(file: &Path, modules: &[PathBuf]) -> Option<PathBuf> {
    file.ancestors().map(|folder| folder.join("go.mod")).find(|manifest| modules.contains(manifest))
}

fn family(name: &str, manifest: &Path) -> FamilyDraft {
    let mut lines = vec![kind_line(&SYNTAX)];
    if manifest != Path::new("go.mod") {
        lines.push(format!("manifest = {}", toml::Value::from(&*manifest.to_string_lossy())));
    }
    lines.push(parallel_hint(name));
    let mut draft = FamilyDraft::new(name, "Each test, example and fuzz target gets a sandbox.", lines);
    draft.runner = Some(TestRunner::Go);
    draft.built_from = &["**/*.go", "**/go.{mod,sum}"];
    draft
}

fn has_test_main(file: &Path) -> bool {
    sample_of(file).lines().any(|line| line.starts_with("func TestMain("))
}
