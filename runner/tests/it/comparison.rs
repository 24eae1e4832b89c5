//! The guards that need no layer: the comparison before and after, and the controls.

use std::os::unix::net::UnixListener;

use crate::scene::{NO_LAYERS, list, mentions, table, waiting};
use crate::support::UNIT;

#[test]
fn a_blinded_detector_fails_the_run_before_any_test() {
    let mut world = table("forbid-in-daemons = ['APP_*']", &[("a", "true")]);
    assert!(list(&world.test("", 0).0["guards"]).iter().all(|guard| guard["control"] != "silent"));
    let detectors = [("comparison", "session"), ("processes", "leak")];
    for (blinded, guard) in
        ["home", "checkout", "session", "leak", "env"].map(|it| (it, it)).into_iter().chain(detectors)
    {
        world.set("TRIPLINE_BLIND", blinded);
        for layers in ["", NO_LAYERS] {
            let report = world.test(layers, 120);
            assert_eq!(report.guard(guard)["control"], "silent", "{blinded}");
            report.has("a", "cancelled");
        }
    }
    world.set("TRIPLINE_BLIND", "shims");
    assert_eq!(world.test(NO_LAYERS, 120).guard("session")["control"], "silent");
}

#[test]
fn the_controls_do_not_depend_on_what_the_caller_ignores() {
    let world = table("", &[("a", "true")]);
    world.write("../.config/git/ignore", "kept\nlitter\n");
    assert_eq!(world.test("", 0).guard("checkout")["control"], "fired");
}

#[test]
fn without_layers_the_report_claims_no_prevention() {
    let report = table("", &[("a", "true")]).test(NO_LAYERS, 0);
    assert!(list(&report.0["layers"]).is_empty());
    for (guard, control) in
        [("home", "fired"), ("signal", "unavailable"), ("network", "unavailable"), ("env", "unarmed")]
    {
        assert_eq!(report.guard(guard)["control"], control, "{guard}");
        assert_eq!(report.guard(guard)["prevents"], false, "{guard}");
    }
}

#[test]
fn a_missing_layer_that_is_required_runs_nothing() {
    let world = table("", &[("a", ": >ran")]);
    world.tripline("test --require-layers observer --without-layers observer", 120).says(&["observer"]);
    assert!(!world.has("ran"));
}

#[test]
fn changes_are_noticed_and_the_advised_line_allows_them() {
    for (script, guard, path) in [
        ("echo x >>REAL_HOME/.zshrc", "home", "~/.zshrc"),
        ("echo x >>REAL_HOME/notes/todo", "home", "~/notes/todo"),
        ("echo x >>README.md", "checkout", "README.md"),
        ("echo x >>'a [b].txt'", "checkout", "a [b].txt"),
        ("git config app.key $RANDOM", "checkout", ".git/config"),
    ] {
        let protect = "[protect]\npaths = ['~/notes']\n";
        let world = table(protect, &[("a", script)]);
        let finding = &world.test(NO_LAYERS, 120).0["findings"][0];
        mentions(finding, &[guard, path]);
        let line = finding["help"].as_str().unwrap().rsplit('`').nth(1).unwrap();
        world.registry(&format!("{UNIT}{line}\n{protect}"));
        world.test(NO_LAYERS, 0);
        world.registry(&format!("{UNIT}{protect}unattributed = 'warn'"));
        mentions(&world.test(NO_LAYERS, 0).0["notes"], &[path]);
    }
}

#[test]
fn tolerating_one_guard_opens_no_other() {
    let keys = "[protect]\nunattributed = { checkout = 'warn', home = 'fail' }";
    let world = table(keys, &[("edit", "echo x >>README.md"), ("home", "echo x >>REAL_HOME/.zshrc")]);
    mentions(&world.test(&format!("edit.sh {NO_LAYERS}"), 0).0["notes"], &["README.md"]);
    let findings = &world.test(NO_LAYERS, 120).0["findings"];
    assert_eq!(list(findings).len(), 1);
    mentions(findings, &[".zshrc", "unattributed = { home ="]);
}

#[test]
fn an_expected_trip_must_come_and_come_alone() {
    let rows = [
        ("met", "echo x >>README.md"),
        ("unmet", "true"),
        ("more", "echo x | tee -a README.md REAL_HOME/.zshrc"),
    ];
    let report = table("expect-trip = ['checkout']", &rows).test(NO_LAYERS, 120);
    report.has("met", "pass");
    mentions(report.tripped("unmet", "checkout"), &["tests/unmet.sh", "silent"]);
    report.tripped("more", "home");
}

#[test]
fn the_runs_own_report_and_log_are_no_litter() {
    let world = table("", &[("a", "true")]);
    for layers in ["", NO_LAYERS] {
        world.sh(&format!("rm -f *.log; tripline test {layers} --json out/a.json >direct.log 2>&1"));
        world.sh(&format!("set -o pipefail; tripline test {layers} 2>&1 | tee piped.log"));
    }
}

#[test]
fn without_a_repository_of_its_own_the_checkout_guard_is_off() {
    let world = table("", &[("a", "echo x >new; rm new; git status; true")]);
    for change in ["rm -rf .git", "cd ~; git init -q; git add app; git commit -qm home"] {
        world.sh(change);
        assert_eq!(world.test("", 0).guard("checkout")["control"], "unavailable");
    }
}

#[test]
fn work_in_another_work_tree_is_no_change_but_a_new_one_is() {
    let world = table("", &[("a", waiting()), ("b", "sleep 0.1; git worktree add -q ~/new".to_owned())]);
    world.sh("git worktree add -q ../other");
    let mut run = world.start(&format!("tests/a.sh {NO_LAYERS}"));
    world.sh("git -C ../other commit -q --allow-empty -m x; : >build/go");
    assert_eq!(run.code(), Some(0));
    mentions(&world.test(&format!("tests/b.sh {NO_LAYERS}"), 120).0["findings"], &["refs/heads/new"]);
}

#[test]
fn a_live_session_that_does_not_answer_fails_the_run() {
    let world = table("", &[("a", "true")]);
    world.write("../.config/herdr/config.toml", "");
    let _silent = UnixListener::bind(world.home.join(".config/herdr/herdr.sock")).unwrap();
    mentions(&world.test("", 120).0["findings"], &["session", "no comparison could be made"]);
}

#[test]
fn tripline_runs_inside_tripline() {
    let inner = r#"cp -R inner ~/inner; cd ~/inner; git init -q
        "$TRIPLINE" test pass.sh || exit 1
        "$TRIPLINE" test litter.sh; [ $? = 120 ]"#;
    let world = table("", &[("outer", inner)]);
    world.write("inner/families.toml", "version = 2\n[family.inner]\ntests = ['*.sh']\n");
    world.script("inner/pass.sh", ": >~/x");
    world.script("inner/litter.sh", ": >litter");
    world.test("", 0);
}
