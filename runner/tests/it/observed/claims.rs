//! What the observer lets through is granted, and what it could not see is not claimed.

use std::net::TcpListener;

use serde_json::json;

use super::{WAYS, observe};
use crate::claims::with_submodule;
use crate::gates::with_tool;
use crate::scene::{Background, list, mentions, table, waiting};
use crate::support::{UNIT, World};

const ALONE: &str = "--without-layers namespaces,landlock";

#[test]
#[ignore = "needs the observer"]
fn a_coverage_variable_opens_only_its_own_files() {
    let rows =
        [("config", "echo x >> .git/config"), ("readme", "echo x > README.md"), ("own", ": > 12.profraw")];
    let mut world = table("", &rows);
    world.set("LLVM_PROFILE_FILE", &format!("{}/%p.profraw", world.root.display()));
    let report = observe(&world, "", 120);
    report.tripped("config", "checkout");
    report.tripped("readme", "checkout");
    report.has("own", "pass");
    assert_eq!(report.0["families"][0]["allow"]["coverage_variables"], json!(["LLVM_PROFILE_FILE"]));
    world.tripline("test own", 0).says(&["coverage files named by LLVM_PROFILE_FILE"]);
    world.tripline("explain own", 0).says(&["the coverage files that LLVM_PROFILE_FILE names"]);
}

#[test]
#[ignore = "needs the observer"]
fn a_remote_proxy_opens_no_local_port() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let mut world = table("", &[("a", format!(": > /dev/tcp/127.0.0.1/{port}"))]);
    world.set("HTTPS_PROXY", &format!("http://proxy.invalid:{port}"));
    observe(&world, "", 120).tripped("a", "network");
    // The observer takes this connection, and would check a request on it.
    world.set("HTTPS_PROXY", &format!("http://localhost:{port}"));
    observe(&world, "", 0).has("a", "pass");
}

#[test]
#[ignore = "needs the observer"]
fn git_may_refresh_the_index_and_not_change_what_is_staged() {
    let rows = [
        ("unstage", "git restore --staged ."),
        ("reset", "git reset -q"),
        ("add", "git add README.md"),
        ("status", "git status && git diff && git update-index -q --refresh; true"),
    ];
    for (keys, layers) in WAYS {
        let world = table(keys, &rows);
        world.sh("echo staged >> README.md; git add README.md; echo app > README.md; touch -d 2001-01-01 .gitignore");
        let report = observe(&world, &format!("-j 1 {layers}"), 120);
        for (name, _) in &rows[..3] {
            report.tripped(name, "checkout");
        }
        report.has("status", "pass");
        assert!(world.sh("git diff --cached").contains("+staged") && !world.has(".git/index.lock"));
    }
}

#[test]
#[ignore = "needs the observer"]
fn untracked_work_is_kept_in_a_submodule_and_after_an_editor_saved_it() {
    let world =
        table("", &[("clean", "git -C sub clean -fdq".into()), ("late", format!("{}; rm draft", waiting()))]);
    with_submodule(&world);
    world.write("draft", "first");
    let mut run = world.start("--require-layers observer");
    world.sh("echo second > build/saved && mv build/saved draft && touch build/go");
    assert_eq!(run.code(), Some(120));
    world.report().tripped("clean", "checkout");
    world.report().tripped("late", "checkout");
    assert!(world.has("sub/draft") && world.read("draft") == "second\n");
}

#[test]
#[ignore = "needs the observer"]
fn a_write_through_an_earlier_link_is_not_cleared() {
    let world = table("", &[("a", "echo x > build/fixture")]);
    world.sh("mkdir build; ln README.md build/fixture");
    let report = observe(&world, "", 120);
    mentions(&report.0["findings"], &["README.md"]);
    assert_eq!(report.guard("checkout")["prevents"], false);
}

#[test]
#[ignore = "needs the observer"]
fn litter_is_what_is_there_at_the_end() {
    let rows = [
        ("move", r#"echo x > out; mv out "$TMPDIR/missing/out"; true"#),
        ("link", "ln -s x README.md; true"),
    ];
    let report = observe(&table("", &rows), "", 120);
    mentions(report.tripped("move", "checkout"), &["left out in the checkout"]);
    report.has("link", "pass");
}

#[test]
#[ignore = "needs the observer"]
fn a_guard_that_a_family_has_open_is_not_said_to_prevent() {
    let open = "[family.open]\ntests = ['open.sh']\nnetwork = 'host'\nallow.write = ['~']";
    let world = World::new(&format!("{UNIT}{open}"), &[("tests/a.sh", "true"), ("open.sh", "true")]);
    let (both, one) = (observe(&world, "", 0), observe(&world, "--family unit", 0));
    for guard in ["home", "network"] {
        assert_eq!(
            (&both.guard(guard)["prevents"], &one.guard(guard)["prevents"]),
            (&json!(false), &json!(true))
        );
        mentions(&both.guard(guard)["reason"], &["not in force for open"]);
    }
}

#[test]
#[ignore = "needs the observer"]
fn a_version_gate_is_confined_and_named() {
    let world = with_tool("requires = ['tool >=1']", "rm REAL_HOME/notes/todo; echo 1.0");
    mentions(&observe(&world, "", 120).0["findings"], &["`tool` was asked for its version", "~/notes/todo"]);
    assert!(world.has("../notes/todo"));
}

#[test]
#[ignore = "needs the observer"]
fn another_runs_sandbox_is_guarded() {
    let innocent = format!("echo x > ~/cache.db; {}; cat ~/cache.db", waiting());
    let world = table("", &[("a", &*innocent), ("b", "find REAL_HOME/../t -name cache.db -delete; true")]);
    let mut run = world.start("tests/a.sh");
    mentions(observe(&world, &format!("tests/b.sh {ALONE}"), 120).tripped("b", "home"), &["sandboxes"]);
    world.write("build/go", "");
    assert_eq!(run.code(), Some(0));
}

#[test]
#[ignore = "needs the observer"]
fn how_an_outside_process_runs_cannot_be_changed() {
    let outsider = Background(std::process::Command::new("sleep").arg("600").spawn().unwrap());
    let changes = |pid: &str| {
        [
            format!("renice -n 19 -p {pid}"),
            format!("prlimit --nofile=64 --pid {pid}"),
            format!("echo 900 > /proc/{pid}/oom_score_adj"),
        ]
    };
    let pid = outsider.0.id().to_string();
    let state = || {
        ["limits", "oom_score_adj"]
            .map(|name| std::fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap())
    };
    let before = state();
    let scripts = [changes(&pid), changes("$PPID")].concat();
    let names = ["a", "b", "c", "d", "e", "f"];
    let mut rows: Vec<_> = names.into_iter().zip(scripts).collect();
    rows.push(("own", format!("sleep 9 & {}; kill $!", changes("$!").join(" && "))));
    let report = observe(&table("", &rows), ALONE, 120);
    for name in names {
        report.tripped(name, "signal");
    }
    assert!(list(&report.has("own", "pass")["findings"]).is_empty());
    assert_eq!(state(), before);
}

#[test]
#[ignore = "needs the observer"]
fn a_submodule_goes_by_its_own_rules_whatever_the_users_settings() {
    let rows = [("remove", "rm sub/draft"), ("litter", "touch sub/out.log"), ("ignored", "touch sub/out.o")];
    let world = table("", &rows);
    with_submodule(&world);
    world.sh("echo '*.log' >> .gitignore; echo '*.o' > .git/modules/sub/info/exclude");
    world.sh("git config --global status.showUntrackedFiles no");
    let report = observe(&world, "", 120);
    report.tripped("remove", "checkout");
    mentions(report.tripped("litter", "checkout"), &["left sub/out.log"]);
    report.has("ignored", "pass");
}

#[test]
#[ignore = "needs the observer"]
fn a_split_index_may_be_refreshed_and_not_taken_apart() {
    let rows = [
        ("refresh", "git update-index -q --refresh"),
        ("remove", "rm .git/sharedindex.*"),
        ("unstage", "git rm -q --cached README.md"),
    ];
    let world = table("", &rows);
    world
        .sh("git config core.splitIndex true; git update-index --split-index; touch -d 2001-01-01 README.md");
    let report = observe(&world, "-j 1", 120);
    report.has("refresh", "pass");
    report.tripped("remove", "checkout");
    report.tripped("unstage", "checkout");
    assert_eq!(world.sh("git status --short"), "");
}

#[test]
#[ignore = "needs the observer"]
fn a_protected_file_that_arrives_in_a_folder_is_not_cleared() {
    let script = "mkdir -p build/a/new; echo x > build/a/new/x.db; mv build/a/new build/new";
    let world = table("[protect]\npaths = ['build/*/*.db']", &[("a", script)]);
    mentions(&observe(&world, "", 120).0["findings"], &["build/new/x.db"]);
}

#[test]
#[ignore = "needs the observer"]
fn every_socket_allowed_is_no_session_guard() {
    let report = observe(&table("allow.sockets = ['/**']", &[("a", "true")]), "", 0);
    assert_eq!(report.guard("session")["prevents"], false);
}

#[test]
#[ignore = "needs the observer"]
fn merged_lanes_claim_no_more_than_one_run_would() {
    let open = "[family.open]\ntests = ['open.sh']\nnetwork = 'host'\n";
    let lanes = "[lane.x]\nfamilies = ['unit']\n[lane.y]\nfamilies = ['open']";
    let world = World::new(&format!("{UNIT}{open}{lanes}"), &[("tests/a.sh", "true"), ("open.sh", "true")]);
    world.sh("tripline test --lane x --json ../x.json && tripline test --lane y --json ../y.json");
    world.tripline("merge ../x.json ../y.json --json ../../report.json", 0);
    let report = world.report();
    assert_eq!(
        (&report.guard("network")["prevents"], &report.guard("home")["prevents"]),
        (&json!(false), &json!(true))
    );
}
