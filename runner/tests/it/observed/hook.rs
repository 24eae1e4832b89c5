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
