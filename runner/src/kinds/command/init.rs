//! For `init`: the project's own command, or those of its steps, whose tests no other kind takes.

use std::path::{Path, PathBuf};

use super::keys::SYNTAX;
use crate::base::text::some_of;
use crate::kinds::init::{DraftRequest, FamilyDraft, kind_line, list_line, numbered_name};
use crate::kinds::init_files::own_and_foreign;
use crate::kinds::node::test_script;
use crate::kinds::own_command::{OwnCommand, ShellPlan, StepKind, TestRunner, TestStep, has_rule};

const NO_UPDATE_CHECK: &str =
    "env.set = { npm_config_update_notifier = \"false\" }  # or npm asks its registry in each new home";
const WRITES_HINT: &str =
    "# allow.write = [\"build/**\"]  # what the command builds or removes in the project";
const MOST_NAMED: usize = 20;

/// `earlier` are the families of the other kinds. A command that may run their tests again is only offered, as a
/// comment.
pub fn drafts(request: &DraftRequest, plan: &ShellPlan, earlier: &[FamilyDraft]) -> Vec<FamilyDraft> {
    let DraftRequest { root, own, .. } = *request;
    let has_node_family = earlier.iter().any(|draft| draft.runner == Some(TestRunner::Node));
    let mut drafts = Vec::new();
    for (index, keys) in plan.suites.iter().enumerate() {
        let lines = [kind_line(&SYNTAX)].into_iter().chain(keys.iter().cloned());
        let comment = format!("`{}` runs this too. It is one test, in one sandbox.", own.shown());
        drafts.push(FamilyDraft::new(&numbered_name("suite", index), &comment, lines));
    }
    if let Some(why) = &plan.whole_because {
        drafts.extend(whole(&own.words, false));
        // The command may well start npm.
        if !own.is_npm_test() && root.join("package.json").exists() {
            drafts[0].add_line(NO_UPDATE_CHECK.to_owned());
        }
        // Otherwise the kind for Node has said why.
        if !own.is_npm_test() || own.runs_files() || has_node_family {
            drafts.push(FamilyDraft::remark(format!("`{}` stays whole, as one test: {why}", own.shown())));
        }
        if own.steps.iter().any(|step| step.kind == StepKind::Other) {
            drafts[0].add_line(WRITES_HINT.to_owned());
            drafts.push(FamilyDraft::remark(format!(
                "all of `{}` runs guarded: if it builds in the project, name what it writes in \
                 `allow.write`, or it trips",
                own.shown()
            )));
        }
        if earlier.iter().any(|draft| draft.runner.is_some()) && !own.is_npm_test() {
            drafts.extend(other_steps(own));
        }
    } else if own.is_npm_test() && !own.runs_files() {
        if !has_node_family {
            drafts.extend(whole(&own.words, own.steps.iter().any(TestStep::runs_tests)));
        }
    } else if !own.words.is_empty() {
        drafts.extend(what_is_left_of(own, plan));
    }

    let npm_script = test_script(root);
    if let Some(script) = &npm_script
        && !has_node_family
        && !own.is_npm_test()
    {
        let calls_another_runner =
            ["bats", "pytest", "cargo ", "make", ".sh"].iter().any(|word| script.contains(word));
        let may_repeat = plan.whole_because.is_some() || (calls_another_runner && !earlier.is_empty());
        drafts.extend(whole(&["npm", "test"], may_repeat));
    }
    if own.words.is_empty() && has_rule(root, "test") {
        let follows_others = !earlier.is_empty() || !drafts.is_empty();
        drafts.extend(whole(&["make", "test"], follows_others));
    }
    drafts.extend(left_out_of_npm(root, npm_script.is_some()));
    drafts
}

/// Says whether the families stand in for all of the command, and offers it if they do not.
fn what_is_left_of(own: &OwnCommand, plan: &ShellPlan) -> Vec<FamilyDraft> {
    let is_left = |step: &TestStep| match step.kind {
        StepKind::Other => true,
        StepKind::Suite => plan.suites.is_empty(),
        StepKind::Runner(runner) => !own.has_one_certain_call(runner),
        StepKind::Files(_) | StepKind::Chore => false,
    };
    let unread = own.unread_reason();
    let mut drafts = if unread.is_some() || own.steps.iter().any(is_left) {
        whole(&own.words, true)
    } else {
        vec![FamilyDraft::remark(format!("the families follow `{}`", own.shown()))]
    };
    if let Some(why) = unread {
        drafts.push(FamilyDraft::remark(format!("the families may differ from `{}`: {why}", own.shown())));
    }
    drafts.extend(other_steps(own));
    drafts.extend(left_out(own, own.chores.iter(), "taken for linting, fetching or cleaning up"));
    drafts
}

/// A step that may prepare for a runner's tests never becomes a `before`, since nothing tells what it may harm.
fn other_steps(own: &OwnCommand) -> Option<FamilyDraft> {
    let steps = own.steps.iter().filter(|step| step.kind == StepKind::Other);
    left_out(own, steps, "a family's `before` could run what the tests need, but unguarded")
}

fn left_out<'a>(
    own: &OwnCommand,
    steps: impl Iterator<Item = &'a TestStep>,
    note: &str,
) -> Option<FamilyDraft> {
    let steps = Vec::from_iter(steps.map(|step| format!("`{}`", step.shown())));
    if steps.is_empty() {
        return None;
    }
    Some(FamilyDraft::omission(format!(
        "{}, which `{}` runs too: {note}",
        some_of(steps, MOST_NAMED),
        own.shown()
    )))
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

/// The family that runs a command whole. If it may repeat the tests of other families, it is commented out with a note.
fn whole(words: &[impl AsRef<str>], may_repeat: bool) -> Vec<FamilyDraft> {
    let words = Vec::from_iter(words.iter().map(AsRef::as_ref));
    let name = if ["make", "npm", "just", "tox"].contains(&words[0]) { words[0] } else { "script" };
    let mut lines = vec![kind_line(&SYNTAX), list_line("command", &words)];
    if name == "npm" {
        lines.push(NO_UPDATE_CHECK.to_owned());
    }
    if !may_repeat {
        return vec![FamilyDraft::new(name, "The whole command is one test, in one sandbox.", lines)];
    }
    let mut draft =
        FamilyDraft::new(name, "This may run the tests above again. If it runs others, take it in.", lines);
    draft.commented_out = true;
    let note = format!("`{}`: it may run the other tests again, so it is commented out", words.join(" "));
    vec![draft, FamilyDraft::omission(note)]
}
