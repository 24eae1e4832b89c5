//! `tripline hook`, through real pushes to a repository beside the project.

use crate::repo::{REGISTRY, Repo};

pub const BREAK: &str = "echo false > tests/unit-a.sh";
pub const MEND: &str = "echo true > tests/unit-a.sh";

pub fn hooked() -> Repo {
    let repo = Repo::new(REGISTRY);
    repo.sh("git init -q --bare ~/remote; git remote add origin ~/remote; git push -qu origin main");
    repo.sh("tripline hook install");
    repo
}

#[test]
fn tests_the_commit_and_not_the_work_tree() {
    let repo = hooked();
    repo.says(&format!("{BREAK}; commit; git push"), 1, &["tests/unit-a.sh", "--no-verify"]);
    repo.says(&format!("{MEND}; git push"), 1, &["a checkout of its own", "tests/unit-a.sh"]);
    repo.says("echo 'test -e notes.md' > tests/unit-a.sh; commit; touch notes.md; git push", 1, &["unit-a"]);
    repo.sh(&format!("commit; {BREAK}; git push"));
    assert_eq!(repo.sh("git status --porcelain; git worktree list | grep -c ."), " M tests/unit-a.sh\n1");
}

#[test]
fn without_the_observer_tests_only_what_differs_from_the_remote() {
    let repo = hooked();
    repo.sh("tripline hook install -- --without-layers observer");
    repo.sh(&format!("{BREAK}; commit; git push --no-verify"));
    repo.sh("echo >> bin/tool; commit; git push");
    repo.sh("git checkout -qb topic; echo >> bin/tool; commit; git push origin topic");
    repo.says("git tag -am v1 v1; git push origin v1", 0, &["already has tags/v1"]);
    repo.says("git push origin :topic", 0, &["nothing was tested"]);
    repo.says("git notes add -m x; git push origin refs/notes/commits", 0, &["has no families.toml"]);
    repo.sh("git tag blob HEAD:bin/tool; git push origin blob");
    repo.says("git init -q --bare ~/new; git push ~/new topic", 1, &["tests/unit-a.sh"]);
}

#[test]
fn one_red_ref_stops_a_push_of_several() {
    let repo = hooked();
    repo.sh(&format!(
        "git checkout -qb red; {BREAK}; commit; git checkout -q main; echo >> src/code; commit"
    ));
    repo.says("git push origin main red", 1, &["testing main", "testing red", "did not pass"]);
    repo.says("git push origin 'red^{/change}:refs/heads/x'", 1, &["tests/unit-a.sh"]);
    repo.sh("git push origin main");
}

#[test]
fn a_forced_push_over_an_unfetched_commit_is_tested() {
    let repo = hooked();
    repo.sh("git clone -q ~/remote ~/other; cd ~/other; touch x.md; commit; git push -q");
    repo.says(&format!("{BREAK}; commit; git push --force"), 1, &["tests/unit-a.sh"]);
}

#[test]
fn works_from_a_linked_work_tree_with_the_registry_in_a_subfolder() {
    let repo = hooked();
    repo.sh(r#"mkdir "it's"; git mv families.toml tests src bin "it's"; commit; git push --no-verify"#);
    repo.sh(r#"git worktree add -qb topic ~/topic; cd ~/topic/"it's"; tripline hook install"#);
    let push = |change: &str| format!(r#"cd ~/topic/"it's"; {change}; commit; git push origin topic"#);
    repo.says(&push("echo >> src/code"), 0, &["testing topic"]);
    repo.says(&push(BREAK), 1, &["tests/unit-a.sh"]);
}

#[test]
fn the_separate_checkout_has_the_pushed_submodules() {
    let repo = hooked();
    repo.sh("git init -q ~/lib; cd ~/lib; echo true > helper; commit");
    repo.sh("git -c protocol.file.allow=always submodule -q add ~/lib lib");
    repo.sh("echo '. lib/helper' > tests/unit-a.sh; commit; echo false > lib/helper; git push");
    assert_eq!(repo.sh("cd lib; cat helper; git worktree list | grep -c ."), "false\n1");
}

#[test]
fn installs_in_the_hooks_path_with_flags() {
    let repo = hooked();
    repo.sh("git config core.hooksPath ~/hooks");
    repo.says("tripline hook install -- --exclude-famly unit", 2, &["--exclude-famly"]);
    repo.says("tripline hook install -- --exclude-family unit", 0, &["hooks/pre-push"]);
    repo.sh(&format!("{BREAK}; commit; git push"));
    repo.says("echo false > tests/slow-a.sh; commit; git push", 1, &["tests/slow-a.sh"]);
    repo.sh("tripline hook uninstall; tripline hook uninstall; test ! -e ~/hooks/pre-push");
    repo.says("git config core.hooksPath /dev/null; tripline hook install", 96, &["core.hooksPath"]);
}

#[test]
fn leaves_an_edited_hook_alone() {
    let repo = hooked();
    let before = repo.sh("echo 'echo mine' >> .git/hooks/pre-push; cat .git/hooks/pre-push");
    repo.says("tripline hook install", 96, &["pre-push"]);
    repo.says("tripline hook uninstall", 96, &["left alone"]);
    assert_eq!(repo.sh("cat .git/hooks/pre-push"), before);
}

#[test]
fn a_forced_push_that_drops_a_fix_is_tested() {
    let repo = hooked();
    repo.sh("tripline hook install -- --without-layers observer");
    repo.sh(&format!("{BREAK}; commit; {MEND}; commit; git push"));
    repo.says("git reset -q --hard HEAD~; git push --force", 1, &["tests/unit-a.sh"]);
}

#[test]
fn without_the_observer_a_family_that_names_no_sources_runs_for_any() {
    let repo = hooked();
    repo.sh("tripline hook install -- --without-layers observer");
    repo.sh("printf '[family.any]\\ntests = \"any.sh\"' >> families.toml; echo '. src/code' > any.sh; commit; git push");
    repo.says("echo false > src/code; commit; git push", 1, &["any.sh"]);
}

#[test]
fn a_test_in_no_family_stops_the_push_and_skips_do_not() {
    let repo = hooked();
    repo.says(
        "for test in tests/*; do echo 'exit 77' > $test; done; commit; git push",
        0,
        &["nothing was tested"],
    );
    repo.says("echo true > tests/new-a.sh; commit; git push", 1, &["no family takes tests/new-a.sh"]);
}

#[test]
fn git_variables_about_paths_do_not_stop_a_push() {
    let repo = hooked();
    for flag in ["--literal-pathspecs", "--icase-pathspecs", "--glob-pathspecs"] {
        repo.sh(&format!(
            "echo 'mkdir -p build; date > build/out' >> tests/unit-a.sh; commit; git {flag} push"
        ));
    }
}

#[test]
fn a_hook_from_cargo_xtask_starts_cargo_xtask() {
    let repo = hooked();
    repo.sh(r#"mkdir ~/bin; cp "$(command -v tripline)" ~/bin/xtask; ~/bin/xtask hook install; rm ~/bin/xtask
        printf '#!/bin/sh\necho "cargo got $1"; shift; exec tripline "$@"\n' > ~/bin/cargo; chmod +x ~/bin/cargo"#);
    repo.says(
        &format!("{BREAK}; commit; PATH=~/bin:$PATH git push"),
        1,
        &["cargo got xtask", "tests/unit-a.sh"],
    );
}

#[test]
fn takes_the_ref_from_pre_commit_and_refuses_other_input() {
    let repo = hooked();
    let run = "PRE_COMMIT_FROM_REF=origin/main PRE_COMMIT_TO_REF=HEAD tripline hook run";
    repo.says(&format!("{BREAK}; commit; {run}"), 100, &["tests/unit-a.sh"]);
    repo.says("echo main | tripline hook run origin", 2, &["no such line"]);
}

#[test]
fn the_report_in_the_work_tree_is_that_of_the_latest_push() {
    let repo = hooked();
    repo.sh("tripline hook install -- --json out/r.json --junit=r.xml");
    let push = |change: &str| format!("rm -f x.md; {change}; git commit -qam change; git push");
    let in_place = "echo 'test -d .git' > tests/unit-a.sh";
    repo.sh(&push(in_place));
    repo.sh(&format!("chmod 600 r.xml; {}; tripline merge out/r.json", push("echo >> src/code")));
    repo.says(&push(&format!("{BREAK}; touch x.md")), 1, &["a checkout of its own"]);
    repo.says("grep -q '<failure' r.xml; tripline merge out/r.json", 100, &["tests/unit-a.sh"]);
    assert!(repo.sh("ls -l r.xml").starts_with("-rw-------"));
    repo.says(&push("echo 'version =' > families.toml"), 1, &["could not be tested"]);
    repo.sh("test ! -e out/r.json -a ! -e r.xml");
}

#[test]
fn keeps_artifacts_and_reports_in_the_work_tree() {
    let repo = hooked();
    repo.sh("tripline hook install -- --artifacts kept --markdown pr.md");
    repo.sh("echo 'echo hello > $TRIPLINE_ARTIFACTS/log' > tests/unit-a.sh; commit; touch draft; git push");
    assert_eq!(repo.sh("cat kept/*/*/*/log; grep -c 'tripline test --cached' pr.md"), "hello\n1");
}
