//! What the hook leaves behind.

use crate::hook::{MEND, hooked};

/// `start` runs the hook in the background, as `$hook`. The pipe to `cat` ends once no process of it is left.
const START: &str = r#"
    start() {
        rm -f ~/out; mkfifo ~/out; cat ~/out >&2 & reader=$!
        set -m; tripline hook run origin > ~/out 2>&1 <<< "x $(git rev-parse HEAD) main $(git rev-parse origin/main)" &
        hook=$!; set +m
    }
    await() { until compgen -G "$1" > /dev/null; do kill -0 $hook; sleep 0.02; done; }
    finish() { wait $hook && echo 0 || echo $?; wait $reader; }"#;
const LEFT: &str = "ls ~/.cache/tripline/push-*; git worktree list | grep -c .";
const NOTHING: &str = "lock run-lock 1";
const SLEEPER: &str =
    "echo 'mkdir build; touch build/started; sleep 600' > tests/unit-a.sh; commit; touch x.md";
const STARTED: &str = r#"await "$HOME/.cache/tripline/push-*/checkout/build/started""#;

#[test]
fn a_read_only_folder_blocks_no_later_push() {
    let repo = hooked();
    repo.sh("echo 'mkdir -p build/mod; touch build/mod/x; chmod a-w build/mod' > tests/unit-a.sh; commit");
    assert_eq!(repo.listed(&format!("touch x.md; git push >&2; {LEFT}")), NOTHING);
    repo.sh("echo >> src/code; git commit -qam again; git push");
}

#[test]
fn a_signal_during_the_tests_leaves_nothing() {
    let repo = hooked();
    repo.sh(SLEEPER);
    for (signal, code) in [("INT", 130), ("TERM", 143), ("HUP", 129), ("QUIT", 131)] {
        for whom in ["$hook", "-$hook"] {
            let lines = format!("{START}; start; {STARTED}; kill -{signal} -- {whom}; finish; {LEFT}");
            assert_eq!(repo.listed(&lines), format!("{code} {NOTHING}"), "{signal} to {whom}");
        }
    }
}

#[test]
fn a_signal_while_the_commit_is_checked_out_leaves_nothing() {
    let repo = hooked();
    repo.sh(r#"echo 'src/code filter=slow' > .gitattributes; commit; touch x.md
        git config filter.slow.smudge 'touch ~/smudging; until test -e ~/go; do sleep 0.02; done; cat'"#);
    for whom in ["$hook", "-$hook"] {
        let signal = format!("await ~/smudging; kill -TERM -- {whom}; touch ~/go");
        let lines = format!("{START}; rm -f ~/smudging ~/go; start; {signal}; finish; {LEFT}");
        assert_eq!(repo.listed(&lines), format!("143 {NOTHING}"), "to {whom}");
    }
}

#[test]
fn after_a_kill_the_run_ends_and_the_next_push_clears_up() {
    let repo = hooked();
    repo.sh(SLEEPER);
    assert_eq!(repo.sh(&format!("{START}; start; {STARTED}; kill -KILL $hook; finish")), "137");
    assert_eq!(repo.listed(&format!("{MEND}; commit; git push >&2; {LEFT}")), NOTHING);
}
