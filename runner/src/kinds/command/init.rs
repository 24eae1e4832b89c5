//! Projects that have a command for their tests: npm and make.

use std::path::{Path, PathBuf};

use super::keys::SYNTAX;
use crate::kinds::init::{FamilyDraft, kind_line, list_line};
use crate::kinds::init_files::own_and_foreign;
use crate::kinds::node::{FAMILY_NAMES, test_script};
use crate::kinds::source_file::sample_of;

const NO_UPDATE_CHECK: &str =
    "env.set = { npm_config_update_notifier = \"false\" }  # or npm asks its registry in each new home";

pub fn drafts(root: &Path, earlier: &[FamilyDraft]) -> Vec<FamilyDraft> {
    let text = |file: &str| sample_of(&root.join(file));
    let npm_test = test_script(root);
    let is_split = earlier.iter().any(|draft| FAMILY_NAMES.contains(&&*draft.name));

    let mut drafts = Vec::new();
    let follows_others = |drafts: &[FamilyDraft]| !earlier.is_empty() || !drafts.is_empty();
    if let Some(script) = &npm_test
        && !is_split
    {
        let repeats = ["bats", "pytest", "cargo ", ".sh"].iter().any(|word| script.contains(word));
        drafts.push(draft("npm", &[NO_UPDATE_CHECK], repeats && follows_others(&drafts)));
    }
    if ["GNUmakefile", "makefile", "Makefile"].into_iter().any(|file| has_test_rule(&text(file))) {
        drafts.push(draft("make", &[], follows_others(&drafts)));
    }
    let offered = drafts.iter().filter(|draft| draft.commented_out).map(|draft| {
        FamilyDraft::omission(format!(
            "`{} test`: it may run the other tests again, so it is commented out",
            draft.name
        ))
    });
    let offered: Vec<_> = offered.collect();
    drafts.into_iter().chain(offered).chain(left_out_of_npm(root, npm_test.is_some())).collect()
}

/// Packages further down, and test files that no package's script can be meant to run.
fn left_out_of_npm(root: &Path, has_script: bool) -> impl Iterator<Item = FamilyDraft> {
    let own = |glob: &str| {
        let files = own_and_foreign(root, glob).map(|(own, _)| own).unwrap_or_default();
        files.into_iter().filter(|file| !file.iter().any(|part| part == "node_modules"))
    };
    let packages: Vec<PathBuf> = own("*/**/package.json")
        .filter(|it| test_script(&root.join(it).with_file_name("")).is_some())
        .collect();
    let is_served =
        |file: &PathBuf| has_script || packages.iter().any(|it| file.starts_with(it.with_file_name("")));
    let files: Vec<PathBuf> =
        own("**/*.{test,spec}.{js,mjs,cjs,jsx,ts,mts,cts,tsx}").filter(|file| !is_served(file)).collect();
    let packages =
        FamilyDraft::omitted(&packages, "only the `test` script of the top package.json gets a family");
    packages
        .into_iter()
        .chain(FamilyDraft::omitted(&files, "no package.json has a `test` script to run them"))
}

fn has_test_rule(makefile: &str) -> bool {
    let mut rules = makefile
        .lines()
        .filter(|line| !line.starts_with(['\t', '#']))
        .filter_map(|line| line.split_once(':'));
    rules.any(|(targets, rest)| {
        !rest.starts_with('=') && !targets.contains('=') && targets.split(' ').any(|target| target == "test")
    })
}

/// The family of `NAME test`.
fn draft(name: &str, more_lines: &[&str], may_repeat: bool) -> FamilyDraft {
    let comment = if may_repeat {
        "This may run the tests above again. If it runs others, take it in."
    } else {
        "The whole command is one test, in one sandbox."
    };
    let lines = [kind_line(&SYNTAX), list_line("command", &[name, "test"])];
    let mut draft =
        FamilyDraft::new(name, comment, lines.into_iter().chain(more_lines.iter().map(|it| it.to_string())));
    draft.commented_out = may_repeat;
    draft
}
