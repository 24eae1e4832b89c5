//! The pre-push hook, where it goes by what tests were seen to read.

use crate::hook::hooked;

#[test]
#[ignore = "needs the observer"]
fn a_push_runs_the_tests_that_read_a_file_whatever_changed_by_says() {
    let repo = hooked();
    repo.sh("echo '. bin/tool' > tests/unit-a.sh; commit; sleep 0.1; git push");
    repo.says("echo false > bin/tool; commit; git push", 1, &["tests/unit-a.sh", "1 failed, 2 cached"]);
}

#[test]
#[ignore = "needs the observer"]
fn a_push_of_ignored_files_runs_only_their_readers() {
    let repo = hooked();
    // None of these can be cached, since each writes a file.
    let write = "mkdir -p build; date > build/$$";
    repo.sh(&format!(
        "mkdir docs; echo good > docs/a; echo '{write}; grep good docs/a' > tests/unit-a.sh
        echo '{write}; [ \"$(echo docs/*)\" = docs/a ]' > tests/unit-b.sh; echo '{write}' > tests/slow-a.sh; commit; git push"
    ));
    repo.says("echo more >> README.md; commit; git push", 0, &["nothing was tested"]);
    repo.says("echo bad > docs/a; commit; git push", 1, &["1 test run: 0 passed, 1 failed"]);
    repo.says("tripline test || git push", 1, &["1 test run: 0 passed, 1 failed"]);
    repo.says("git reset -q --hard HEAD~; touch docs/b; commit; git push", 1, &["FAIL", "unit-b.sh"]);
}

#[test]
#[ignore = "needs the observer"]
fn a_test_that_uses_other_code_of_the_work_tree_stops_the_push() {
    for keys in ["", "cache = false"] {
        let repo = hooked();
        repo.sh(&format!(
            "echo '{keys}' >> families.toml; echo \". $PWD/bin/tool\" > tests/slow-a.sh; commit; touch draft; git push"
        ));
        let push = "git push 2>&1 | tr -d '\\n'; git push";
        repo.says(
            &format!("echo false > bin/tool; git commit -qam red; echo true > bin/tool; {push}"),
            1,
            &["slow-a.sh used", "bin/tool"],
        );
    }
}

#[test]
#[ignore = "needs the observer"]
fn a_link_a_removal_and_another_work_tree_do_not_cover_a_broken_commit() {
    for (test, cover) in [
        (". $PWD/current", "ln -sf src/code current"),
        ("[ ! -e $PWD/bad ]", "rm bad"),
        (". $PWD/bad", "git worktree add -q ~/side; echo true > bad; cd ~/side"),
    ] {
        let repo = hooked();
        repo.sh(&format!("echo false > bad; ln -s bad current; echo \"{test}\" > tests/slow-a.sh; commit"));
        repo.says(&format!("{cover}; git push origin HEAD:main"), 1, &["slow-a.sh used"]);
    }
}

#[test]
#[ignore = "needs the observer"]
fn a_reader_is_known_after_a_push_of_another_branch_and_through_gits_index() {
    let repo = hooked();
    repo.sh("echo 'grep app README.md' > tests/unit-a.sh; echo '! git ls-files | grep new.md' > tests/unit-b.sh; commit; git push");
    repo.sh("git checkout -qb other; echo true > tests/unit-a.sh; commit; git push origin other; git checkout -q main");
    repo.says("echo bad > README.md; touch new.md; commit; git push", 1, &["2 failed"]);
}
