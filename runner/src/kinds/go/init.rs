//! For `init`: drafts the families of Go modules.

use std::path::{Path, PathBuf};

use super::keys::SYNTAX;
use crate::base::error::Result;
use crate::kinds::init::{FamilyDraft, kind_line, numbered_name, parallel_hint};
use crate::kinds::init_files::own_and_foreign;
use crate::kinds::source_file::sample_of;

/// A family for each module that has tests.
pub fn drafts(root: &Path) -> Result<Vec<FamilyDraft>> {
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
    for (index, module) in modules.iter().enumerate() {
        let mut draft = family(&numbered_name("go", index), module);
        let mut own_tests = tests.iter().filter(|file| module_of(file, &modules).as_ref() == Some(module));
        if own_tests.any(|file| has_test_main(&root.join(file))) {
            draft.add_line(
                r#"# per = "package"  # runs `TestMain` once for a package, not for each test"#.into(),
            );
        }
        drafts.push(draft);
    }
    Ok(drafts)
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
    draft.built_from = &["**/*.go", "**/go.{mod,sum}"];
    draft
}

fn has_test_main(file: &Path) -> bool {
    sample_of(file).lines().any(|line| line.starts_with("func TestMain("))
}
