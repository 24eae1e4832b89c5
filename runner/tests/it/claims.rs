//! What a run may claim on a host with no layer, where comparisons are all that it has.

use std::os::unix::process::CommandExt;

use crate::gates::with_tool;
use crate::scene::{Background, NO_LAYERS, list, mentions, table};
use crate::support::{UNIT, World};

const BARE: &str = "layers = { namespaces = false, landlock = false, observer = false, seatbelt = false }\n";

/// A project whose pytest family is listed by these lines.
fn with_listing(lines: &str) -> World {
    let keys = format!("[family.py]\nkind = 'pytest'\ntests = ['test_a.py']\ncommand = ['tool']\n{BARE}");
    let world = with_tool(&keys, lines);
    world.write("test_a.py", "");
    world
}

#[test]
fn what_a_listing_changes_fails_every_command_that_lists() {
    for command in ["test --list", "test", "explain test_a.py", "test --check-coverage"] {
        let world = with_listing("echo x >> REAL_HOME/.zshrc");
        world.tripline(command, 120).says(&["~/.zshrc"]);
    }
}

#[test]
fn nothing_is_listed_or_asked_without_the_required_layers_and_a_control() {
    let marks = "mkdir -p build; touch build/ran; echo 1.0";
    for mut world in [with_listing(marks), with_tool("requires = ['tool >=1']", marks)] {
        world.tripline(&format!("test --require-layers observer {NO_LAYERS}"), 120).says(&["observer"]);
        world.set("TRIPLINE_BLIND", "home");
        world.tripline("test", 120).says(&["could not be shown to work"]);
        assert!(!world.has("build/ran"));
    }
}

#[test]
fn what_a_version_gate_changes_fails_the_run() {
    let world = with_tool("requires = ['tool >=1']", "echo x >> REAL_HOME/.zshrc; echo 1.0");
    mentions(&world.test(NO_LAYERS, 120).0["findings"], &["~/.zshrc"]);
}

#[test]
fn a_glob_under_protect_and_the_agents_credentials_are_compared() {
    let script =
        "cd REAL_HOME; echo x | tee notes/a.md notes/new.md .claude.json .codex/auth.json notes/other.txt";
    let world = table("[protect]\npaths = ['~/notes/*.md']", &[("a", script)]);
    ["../notes/a.md", "../.claude.json", "../.codex/auth.json"]
        .iter()
        .for_each(|path| world.write(path, "mine"));
    let report = world.test(NO_LAYERS, 120).0;
    mentions(&report["findings"], &["~/notes/a.md", "~/notes/new.md"]);
    // They are notes while the developer's own agent is running.
    mentions(&report, &["~/.claude.json", "~/.codex/auth.json"]);
    assert!(!report.to_string().contains("other.txt"));
}

#[test]
fn one_familys_allowance_excuses_no_other() {
    let registry =
        format!("{UNIT}[family.free]\ntests = ['free.sh']\nparallel = true\nallow.write = ['~/.zshrc']");
    let writes = "echo x >> REAL_HOME/.zshrc";
    let world = World::new(&registry, &[("tests/a.sh", "true"), ("free.sh", writes)]);
    world.test(NO_LAYERS, 0);
    world.script("tests/a.sh", writes);
    mentions(&world.test(NO_LAYERS, 120).0["findings"], &["~/.zshrc"]);
}

#[test]
fn the_comparison_sees_what_is_staged_and_what_lies_in_a_submodule() {
    let world = table("", &[("unstage", "git restore --staged ."), ("clean", "git -C sub clean -fdq")]);
    with_submodule(&world);
    world.sh("echo staged >> README.md; git add README.md; echo app > README.md");
    mentions(&world.test(&format!("clean {NO_LAYERS}"), 120).0["findings"], &["sub/draft was removed"]);
    assert_eq!(list(&world.test(&format!("unstage {NO_LAYERS}"), 120).0["findings"])[0]["guard"], "checkout");
}

/// Adds the submodule `sub`, with the untracked file `draft`.
pub fn with_submodule(world: &World) {
    world.sh("git init -q ../lib && cd ../lib && echo x > code && git add -A && git commit -qm lib");
    world.sh("git -c protocol.file.allow=always submodule -q add ../lib sub && git commit -qm sub");
    world.write("sub/draft", "a day's work\n");
}

#[test]
fn no_value_is_shown_however_it_was_reshaped() {
    let rows = [
        ("named", r#"echo x > "out-${VALUE#* }.log""#),
        ("split", "perl -e 'fork or sleep 600' $VALUE"),
        ("cut", r#"perl -e 'fork or sleep 600' "${VALUE:7:10}""#),
    ];
    let mut world = table("env.pass = ['VALUE']", &rows);
    world.set("VALUE", "Bearer s3cret-0123456789");
    let said = world.tripline(&format!("test --json ../../report.json {NO_LAYERS}"), 120).said();
    let report = world.report();
    mentions(&report.0["findings"], &["out-$VALUE.log"]);
    ["split", "cut"].iter().for_each(|name| mentions(report.has(name, "pass"), &["$VALUE"]));
    assert!(!format!("{said}{}", report.0).contains("s3cret"), "{said}");
}

#[test]
fn the_log_shows_each_job_and_no_value() {
    let mut world = table("env.pass = ['VALUE']", &[("a", "true")]);
    world.set("VALUE", "s3cret");
    assert!(!world.tripline("test", 0).said().contains("job starts"));
    world.set("TRIPLINE_LOG", "trace");
    assert!(
        !world.tripline("test", 0).says(&["control ran", "job starts", "compared"]).said().contains("s3cret")
    );
    world.set("TRIPLINE_LOG", "engine=loud");
    world.tripline("test", 2).says(&["TRIPLINE_LOG"]);
}

#[test]
fn a_protected_link_is_compared_with_what_it_leads_to() {
    let rows =
        [("link", "sed -i s/a/b/ build/env"), ("folder", "echo x > REAL_HOME/.config/app/config.toml")];
    let world = table("[protect]\npaths = ['build/env', '~/.config/*/config.toml']", &rows);
    world.sh("mkdir -p build ~/.config ~/dot; echo a | tee ~/env ~/dot/config.toml");
    world.sh("ln -s ~/env build/env; ln -s ../dot ~/.config/app");
    mentions(&world.test(NO_LAYERS, 120).0["findings"], &["build/env", "~/dot/config.toml"]);
}

#[test]
fn a_checkout_in_a_protected_folder_keeps_its_own_rules() {
    let world = table("[protect]\npaths = ['~']", &[("a", "mkdir -p build; date >> build/out")]);
    for layers in ["", NO_LAYERS] {
        assert!(!world.test(layers, 0).0["notes"].to_string().contains("build"));
    }
}

#[test]
fn a_running_agent_excuses_only_a_rewrite_of_its_own_file() {
    let writes = |json: &str| format!("echo '{json}' > REAL_HOME/.claude.json");
    let rows = [
        ("rewrite", writes(r#"{"account": 1, "starts": 20}"#)),
        ("drops-a-key", writes(r#"{"starts": 20}"#)),
        ("wipe", writes("{}")),
        ("remove", "rm REAL_HOME/.claude.json".to_owned()),
    ];
    let world = table("", &rows);
    let _agent = Background(
        std::process::Command::new("perl").arg0("claude").args(["-e", "sleep 600"]).spawn().unwrap(),
    );
    mentions(&world.test(&format!("rewrite {NO_LAYERS}"), 0).0["notes"], &["`claude` is running"]);
    for name in ["drops-a-key", "wipe", "remove"] {
        world.test(&format!("{name} {NO_LAYERS}"), 120);
    }
    world.registry(&format!("{UNIT}[protect]\npaths = ['~/.claude.json']"));
    world.test(&format!("rewrite {NO_LAYERS}"), 120);
}

#[test]
fn a_lanes_required_layers_hold_for_its_listing() {
    let world = with_listing("mkdir -p build; touch build/ran");
    let registry = world.read("families.toml").replace(BARE, "");
    world.write(
        "families.toml",
        &format!("{registry}[lane.all]\nfamilies = ['py']\nrequire-layers = ['observer']"),
    );
    world.tripline(&format!("test --lane all --list {NO_LAYERS}"), 120).says(&["required layer observer"]);
    assert!(!world.has("build/ran"));
}
