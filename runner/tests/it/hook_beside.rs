//! The pre-push hook beside other hooks, and in several work trees.

use crate::hook::{BREAK, MEND, hooked};
use crate::repo::Repo;

/// A repository whose hook is what these lines make at `$hook`.
fn with_hook(lines: &str) -> Repo {
    let repo = hooked();
    repo.sh(&format!("tripline hook uninstall; hook=.git/hooks/pre-push; {lines}; chmod +x $hook"));
    repo
}

#[test]
fn another_hook_gets_its_refs_path_and_neighbours_and_comes_back() {
    let helper = "echo 'seen() { { echo \"$1 $2\"; cat; } > ~/seen; }' > .git/hooks/helper";
    let load = r#". "$(dirname "$0")/helper""#;
    for (make, path) in [
        (format!(r#"printf '#!/bin/sh -e\n{load}\nseen "$0" "$1"' > $hook"#), ".git/hooks/pre-push"),
        (
            format!(r#"printf '{load}\nseen "$0" "$1"' > ~/target; ln -s ../../../target $hook"#),
            ".git/hooks/pre-push",
        ),
        (
            format!(
                r#"printf '#!/usr/bin/env bash\n{load}\n[ "$BASH_SOURCE" != "$0" ] || seen "${{0##*/}}" "$1"' > $hook"#
            ),
            "pre-push",
        ),
    ] {
        let repo = with_hook(&format!("{helper}; {make}"));
        let state = "ls .git .git/hooks; ls -l .git/hooks/pre-push | cut -c1-10; cat .git/hooks/pre-push";
        let before = repo.sh(state);
        repo.sh("tripline hook install; tripline hook install");
        repo.says(&format!("{BREAK}; commit; git push"), 1, &["tests/unit-a.sh"]);
        repo.sh("test ! -e ~/seen");
        let seen = repo.sh(&format!("{MEND}; echo >> src/code; commit; git push -q; cat ~/seen"));
        assert!(seen.starts_with(&format!("{path} origin\nrefs/heads/main ")), "{seen}");
        assert_eq!(repo.sh("git push -q; cat ~/seen"), format!("{path} origin"));
        repo.sh("tripline hook uninstall");
        assert_eq!(repo.sh(state), before);
    }
}

#[test]
fn another_hook_can_stop_the_push_unless_git_would_not_run_it() {
    let repo = with_hook("echo 'echo not today; exit 1' > $hook");
    repo.says("tripline hook install; echo >> src/code; commit; git push", 1, &["not today"]);
    repo.sh("tripline hook uninstall; chmod -x .git/hooks/pre-push; tripline hook install; git push");
}

#[test]
fn another_hook_meets_later_neighbours_and_edits_and_may_start_itself() {
    let finds =
        r#"printf '#!/usr/bin/env bash\n! find "${BASH_SOURCE%%/*}/pre-push.d" -type f | grep .' > $hook"#;
    let repo = with_hook(finds);
    repo.says(
        "tripline hook install; mkdir .git/hooks/pre-push.d; touch .git/hooks/pre-push.d/later; git push",
        1,
        &["later"],
    );

    let repo = with_hook("echo '#!/bin/sh' > ~/target; ln -s ../../../target $hook");
    repo.sh("tripline hook install; git push");
    let edit = r#"printf '#!/usr/bin/env bash\n[[ $1 = --inner ]] || exec "$0" --inner\necho inside; false' > ~/target"#;
    repo.says(&format!("{edit}; git push"), 1, &["inside"]);
}

#[test]
fn a_second_foreign_hook_does_not_replace_the_one_that_is_kept() {
    let repo = with_hook("echo 'echo first' > $hook");
    repo.sh("tripline hook install; echo 'echo first' > .git/hooks/pre-push; tripline hook install");
    repo.says("echo 'echo second' > .git/hooks/pre-push; tripline hook install", 96, &["still kept"]);
    assert_eq!(repo.sh("cat .git/hooks*/pre-push | sort"), "echo first\necho second");
}

#[test]
fn a_tracked_hook_stays_and_the_printed_lines_share_the_refs() {
    let repo = with_hook(
        "mkdir hooks; hook=hooks/pre-push; echo 'cat > ~/seen' > $hook; git config core.hooksPath hooks",
    );
    repo.says("commit; tripline hook install 2>&1 | tee ~/said; git diff --exit-code", 0, &["left alone"]);
    repo.sh("{ sed -n '/^refs=/,$p' ~/said; echo 'cat > ~/seen'; } > hooks/pre-push; commit; git push; grep main ~/seen");
    repo.says(&format!("{BREAK}; commit; git push"), 1, &["tests/unit-a.sh"]);
}

#[test]
fn a_hook_whose_input_is_used_up_still_tests() {
    let repo = with_hook("printf 'cat > /dev/null\\ntripline hook run \"$1\"' > $hook");
    repo.says("git push", 0, &["nothing was tested"]);
    repo.says(&format!("{BREAK}; commit; git push"), 1, &["HEAD is tested", "tests/unit-a.sh"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_after_tripline_still_reads_the_refs() {
    let repo = with_hook("printf 'tripline hook run \"$1\" || exit\\ncat > ~/seen' > $hook");
    repo.sh("echo >> src/code; commit; git push; grep refs/heads/main ~/seen");
}

#[test]
fn a_push_stops_if_tripline_or_git_lfs_would_miss_the_refs() {
    let repo = hooked();
    repo.sh(
        "git config filter.lfs.required false; echo '*.bin filter=lfs' > .gitattributes; commit; git push",
    );
    repo.says("echo 'oid sha256:ab' > a.bin; commit; git push", 1, &["git lfs update"]);
    repo.sh("printf 'cat > /dev/null; : git lfs pre-push\\ntripline hook run \"$1\"' > .git/hooks/pre-push");
    repo.says("git push", 1, &["only one of tripline and Git LFS"]);
    // Only a pipe can be filled again.
    repo.sh("printf 'tripline hook run \"$1\"\\ngit lfs pre-push' > .git/hooks/pre-push");
    let by_hand = "echo main $(git rev-parse HEAD) main $(git rev-parse HEAD~) > ~/refs; tripline hook run origin < ~/refs";
    repo.says(by_hand, 96, &["only one of tripline and Git LFS", "refs=$(cat)"]);
}

#[test]
fn the_install_names_the_work_trees_that_it_does_not_cover() {
    let repo = hooked();
    assert!(!repo.sh("git worktree add -q ~/side; tripline hook install").contains("warning"));
    let relative = "git config core.hooksPath build/hooks; tripline hook install";
    repo.says(relative, 0, &["side is not tested", "new work tree is not tested until you install"]);
    repo.says("git config core.hooksPath hooks; tripline hook install", 0, &["until you commit"]);
}
