//! For `init`: projects that have one command for their tests, `npm test` or `make test`.

use std::path::{Path, PathBuf};

use super::keys::SYNTAX;
use crate::kinds::init::{FamilyDraft, kind_line, list_line};
use crate::kinds::init_files::own_and_foreign;
use crate::kinds::node::test_script;
use crate::kinds::source_file::sample_of;

const NO_UPDATE_CHECK: &str =
    "env.set = { npm_config_update_notifier = \"false\" }  # or npm asks its registry in each new home";

/// Drafts a family for `npm test` and one for `make test`, where the project has them. `earlier` are the families of
/// the other kinds. A command that may run their tests again is only offered, as a comment.
pub fn drafts(root: &Path, earlier: &[FamilyDraft]) -> Vec<FamilyDraft> {
    let mut drafts = Vec::new();
    let npm_script = test_script(root);
    if let Some(script) = &npm_script
        && !earlier.iter().any(|draft| draft.replaces_npm_test)
    {
        let calls_another_runner =
            ["bats", "pytest", "cargo ", ".sh"].iter().any(|word| script.contains(word));
        drafts.push(draft("npm", Some(NO_UPDATE_CHECK), calls_another_runner && !earlier.is_empty()));
    }
    let makefiles = ["GNUmakefile", "makefile", "Makefile"];
    if makefiles.iter().any(|file| has_test_rule(&sample_of(&root.join(file)))) {
        let follows_others = !earlier.is_empty() || !drafts.is_empty();
        drafts.push(draft("make", None, follows_others));
    }

    let mut omissions = Vec::new();
    for offered in drafts.iter().filter(|draft| draft.commented_out) {
        let note =
            format!("`{} test`: it may run the other tests again, so it is commented out", offered.name);
        omissions.push(FamilyDraft::omission(note));
    }
    drafts.extend(omissions);
    drafts.extend(left_out_of_npm(root, npm_script.is_some()));
    drafts
}

/// Notes the packages further down, and the test files that no package's `test` script can be meant to run.
fn left_out_of_npm(root: &Path, has_top_script: bool) -> Vec<FamilyDraft> {
    let mut packages = own_node_files(root, "*/**/package.json");
    packages.retain(|manifest| test_script(&root.join(manifest).with_file_name("")).is_some());
    let has_script_above = |file: &Path| {
        has_top_script || packages.iter().any(|manifest| file.starts_with(manifest.with_file_name("")))
    };
    let mut files = own_node_files(root, "**/*.{test,spec}.{js,mjs,cjs,jsx,ts,mts,cts,tsx}");
    files.retain(|file| !has_script_above(file));

    let mut omissions = Vec::new();
    omissions.extend(FamilyDraft::omitted(
        &packages,
        "only the `test` script of the top package.json gets a family",
    ));
    omissions.extend(FamilyDraft::omitted(&files, "no package.json has a `test` script to run them"));
    omissions
}

/// The project's own files that match the glob, outside any `node_modules`.
fn own_node_files(root: &Path, glob: &str) -> Vec<PathBuf> {
    let (mut files, _) = own_and_foreign(root, glob).unwrap_or_default();
    files.retain(|file| !file.iter().any(|part| part == "node_modules"));
    files
}

fn has_test_rule(makefile: &str) -> bool {
    for line in makefile.lines().filter(|line| !line.starts_with(['\t', '#'])) {
        let Some((targets, rest)) = line.split_once(':') else { continue };
        let is_assignment = rest.starts_with('=') || targets.contains('=');
        if !is_assignment && targets.split(' ').any(|target| target == "test") {
            return true;
        }
    }
    false
}

/// The family that runs `PROGRAM test`. It is commented out if it may repeat the tests of other families.
fn draft(program: &str, extra_line: Option<&str>, may_repeat: bool) -> FamilyDraft {
    let comment = if may_repeat {
        "This may run the tests above again. If it runs others, take it in."
    } else {
        "The whole command is one test, in one sandbox."
    };
    let mut lines = vec![kind_line(&SYNTAX), list_line("command", &[program, "test"])];
    lines.extend(extra_line.map(str::to_owned));
    let mut draft = FamilyDraft::new(program, comment, lines);
    draft.commented_out = may_repeat;
    draft
}
