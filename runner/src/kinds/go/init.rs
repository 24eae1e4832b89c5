//! Go modules.

use std::path::{Path, PathBuf};

use super::keys::SYNTAX;
use crate::base::error::Result;
use crate::kinds::init::{FamilyDraft, kind_line};
use crate::kinds::init_files::own_and_foreign;
use crate::kinds::source_file::sample_of;

/// A family for each module that has tests.
pub fn drafts(root: &Path) -> Result<Vec<FamilyDraft>> {
    let (mut modules, _) = own_and_foreign(root, "**/go.mod")?;
    if modules.is_empty() {
        return Ok(Vec::new());
    }
    let (tests, _) = own_and_foreign(root, "**/*_test.go")?;
    let module_of =
        |file: &PathBuf| file.ancestors().map(|it| it.join("go.mod")).find(|it| modules.contains(it));
    let tested = Vec::from_iter(tests.iter().filter_map(module_of));
    modules.retain(|module| tested.contains(module));
    modules.sort_by_key(|module| module.iter().count());
    let draft = |(index, module): (usize, &PathBuf)| {
        let name = if index == 0 { "go".to_owned() } else { format!("go-{}", index + 1) };
        let mut lines = vec![kind_line(&SYNTAX)];
        let manifest = format!("manifest = {}", toml::Value::from(&*module.to_string_lossy()));
        lines.extend((module != Path::new("go.mod")).then_some(manifest));
        lines.push(format!(
            "# parallel = true  # `tripline prove --family {name}` tells whether that is safe"
        ));
        let mut draft = FamilyDraft::new(&name, "Each test, example and fuzz target gets a sandbox.", lines);
        draft.built_from = &["**/*.go", "**/go.{mod,sum}"];
        draft
    };
    let is_tagged =
        |file: &&PathBuf| sample_of(&root.join(file)).lines().any(|line| line.starts_with("//go:build "));
    let tagged = FamilyDraft::omitted(
        tests.iter().filter(is_tagged),
        "if their `//go:build` needs a tag; see the key `tags`",
    );
    Ok(modules.iter().enumerate().map(draft).chain(tagged).collect())
}
