//! Someone works in another work tree of the repository while tests run without a layer.

use crate::scene::{NO_LAYERS, list, mentions, table, waiting};
use crate::support::World;

/// What a neighbour does in a day, from the work tree `../other`.
const WORK: &str = "set -e; cd ../other; git commit -q --allow-empty -m more; git push -qu origin other; git fetch -q
    git tag v1; echo x >>README.md; git stash -q; git switch -qc topic; git branch -qD other
    git worktree add -q ../third; git worktree move ../moving ../moved; git worktree remove ../leaving; git gc -q";

/// A project with a remote and three more work trees. Its one test runs `script`, and then waits.
fn fleet(script: &str) -> World {
    let world = table("", &[("a", format!("{script}\n{}", waiting()))]);
    add_trees(&world);
    world
}

fn add_trees(world: &World) {
    world.sh(
        "set -e; git init -q --bare ~/remote.git; git remote add origin ~/remote.git; git push -qu origin main
        for tree in other moving leaving; do git worktree add -q ../$tree; done",
    );
}

/// Runs the test while this line runs, and gives the run's exit code.
fn during(world: &World, line: &str) -> i32 {
    let mut run = world.start(NO_LAYERS);
    world.sh(line);
    world.write("build/go", "");
    let code = run.code().unwrap();
    world.sh("rm -r build");
    code
}

#[track_caller]
fn is_only_noted(world: &World, line: &str) {
    assert_eq!(during(world, line), 0, "{:#}", world.report().0["findings"]);
    mentions(&world.report().0["notes"], &["another work tree"]);
}

#[test]
fn a_neighbours_work_is_a_note_though_tests_read_the_repository_and_write_to_their_own() {
    let script = r#"set -e; git status; git branch --show-current; git config user.name; git config --global a.b c
        git clone -q . ~/copy; git init -q --bare ~/bare; git -C ~/copy push -q ~/bare HEAD:main; git -C ~/bare tag x main
        (cd ~/copy; git commit -q --allow-empty -m "it's
        mine"; git worktree add -q ../tree; HOME=$TMPDIR git tag y); rm -rf ~/copy ~/tree"#;
    is_only_noted(&fleet(script), WORK);
}

#[test]
fn so_it_is_with_reftable() {
    let world = table("", &[("a", waiting())]);
    let has_reftable =
        world.run("rm -rf .git; git init -q --ref-format=reftable || { git init -q; false; }").code == 0;
    world.sh("git add -A; git commit -qm start");
    add_trees(&world);
    assert_eq!(world.has(".git/reftable"), has_reftable);
    is_only_noted(&world, WORK);
    assert_eq!(during(&world, "git commit -q --allow-empty -m own"), 120);
}

#[test]
fn the_first_work_tree_is_a_neighbour_of_a_linked_one() {
    let mut world = fleet("");
    world.root = world.home.join("other");
    is_only_noted(
        &world,
        "set -e; cd ../app; git switch -qc new; git commit -q --allow-empty -m x; git gc -q",
    );
}

#[test]
fn a_work_tree_inside_the_checkout_is_a_neighbours_too() {
    let world = fleet("");
    is_only_noted(&world, "git worktree add -q trees/inner");
    is_only_noted(&world, "set -e; cd trees/inner; echo x >new; git add new; echo x >>README.md");
    is_only_noted(&world, "git worktree remove --force trees/inner");
}

#[test]
fn what_no_neighbour_does_is_still_a_finding() {
    for (line, path) in [
        ("git commit -q --allow-empty -m own; git pack-refs --all", "packed-refs"),
        ("git config branch.main.rebase true; git config core.editor ed", ".git/config"),
        ("rm -r ../other", "other"),
        ("rm -r .git/worktrees/other", "worktrees/other"),
        ("echo x >.git/hooks/pre-commit", "pre-commit"),
    ] {
        let world = fleet("");
        assert_eq!(during(&world, line), 120, "{line}");
        mentions(&world.report().0["findings"], &[path]);
    }
}

#[test]
fn a_tests_own_write_trips_and_the_test_is_named() {
    for (script, command) in [
        ("git tag mine", "tag"),
        ("git push -q origin HEAD:mine", "push"),
        ("git -C ../other commit -q --allow-empty -m x", "commit"),
        ("echo x >>README.md; git stash -q", ""),
        ("git worktree add -q --detach ~/new", ""),
        ("git worktree remove ../leaving", "worktree"),
        ("git config branch.main.rebase true", "config"),
        ("git -c alias.t=tag t mine", "tag"),
        ("HOME=$TMPDIR git tag mine", "tag"),
        ("env -i HOME=$HOME PATH=$PATH git tag mine", "tag"),
        ("export GIT_DIR=$PWD/.git; cd; git tag mine", "tag"),
        ("export GIT_DIR=$PWD/.git HOME=$TMPDIR; cd; git tag mine", "tag"),
        ("cd .git; git tag mine", "tag"),
        ("git clone -q . ~/copy; cd ~/copy; git push -q origin HEAD:mine", ""),
    ] {
        let world = table("", &[("a", script)]);
        add_trees(&world);
        let report = world.test(NO_LAYERS, 120);
        assert_eq!(report.0["findings"][0]["guard"], "checkout", "{script}");
        mentions(&report.0["notes"], &[&format!("tests/a.sh ran `git {command}")]);
    }
}

#[test]
fn a_test_that_discards_a_neighbours_work_trips_unless_it_may_write_there() {
    for (keys, code) in [("", 120), ("allow.write = ['~/other']", 0)] {
        let world = table(keys, &[("a", "git tag -d none; git -C ../other clean -qfd")]);
        add_trees(&world);
        world.write("../other/draft", "");
        let report = world.test(NO_LAYERS, code);
        if code != 0 {
            mentions(report.tripped("a", "checkout"), &["git clean", "~/other"]);
        }
    }
}

#[test]
fn without_another_work_tree_nothing_is_a_neighbours() {
    table("", &[("a", "env -i PATH=$PATH git tag unseen")]).test(NO_LAYERS, 120);
}

#[test]
fn a_tests_own_trace_works_and_no_argument_is_kept() {
    let script =
        "set -e; git config --global trace2.eventTarget ~/events; git version; grep cmd_name ~/events
        GIT_TRACE2=~/normal git version; grep cmd_name ~/normal
        git -c http.extraHeader=s3''cret tag mine; ! grep -rs s3''cret $TRIPLINE_SANDBOX/.. --exclude=events";
    let world = table("", &[("a", script)]);
    add_trees(&world);
    let report = world.test(NO_LAYERS, 120);
    report.has("a", "pass");
    assert!(!report.0.to_string().contains("s3cret"));
}

#[test]
fn a_family_that_diverts_the_trace_gets_no_excuse() {
    let world = table("env.set.GIT_TRACE2 = '${HOME}/trace'", &[("a", "git tag mine")]);
    add_trees(&world);
    mentions(&world.test(NO_LAYERS, 120).0["notes"], &["could not follow"]);
}

#[test]
fn a_git_that_reports_nothing_gets_no_excuse() {
    let mut world = table("", &[("a", "git tag mine")]);
    add_trees(&world);
    world.script("../bin/git", &format!("GIT_TRACE2=0 exec {} \"$@\"", world.sh("command -v git").trim()));
    world.set("PATH", &format!("{}/bin:{}", world.home.display(), world.sh("echo $PATH").trim()));
    world.test(NO_LAYERS, 120);
}

#[test]
fn the_repositorys_monitor_and_lock_files_trip_nothing() {
    let script = "set -e; git status; git diff; git update-index -q --refresh
        [ $(git -c a.b=c config core.fsmonitor) = false ]
        git init -q ~/own; cd ~/own; git config core.fsmonitor mine; [ $(git config core.fsmonitor) = mine ]";
    let mut world = table("", &[("a", script)]);
    world.script("../monitor", ": >REAL_HOME/asked");
    world.sh("git config core.fsmonitor ~/monitor; git config core.lockfilePid true");
    world.sh("git worktree add -q ../linked");
    for tree in ["app", "linked"] {
        world.root = world.home.join(tree);
        for layers in ["", NO_LAYERS] {
            world.sh("rm -f ~/asked; touch -t 200001010000 README.md");
            let report = world.test(layers, 0);
            assert!(list(&report.0["findings"]).is_empty() && !world.has("../asked"), "{tree} {layers}");
        }
    }
}
