//! Tests that need every layer. They are ignored, so that only a family with those gates runs them.

use std::net::TcpListener;

use serde_json::json;

use crate::gates::with_tool;
use crate::scene::{mentions, table};
use crate::support::UNIT;

const LAYERS: [&str; 3] = ["namespaces", "landlock", "observer"];

#[test]
#[ignore = "needs every layer"]
fn the_report_is_true_for_every_subset_of_layers() {
    let probe = "echo $PPID; kill -URG $PPID; false";
    let world = table("", &[("a", probe)]);
    for subset in 0..8 {
        let (on, off): (Vec<_>, Vec<_>) = (0..3).partition(|at| subset & (1 << at) != 0);
        let [on, off] = [on, off].map(|set| set.into_iter().map(|at| LAYERS[at]).collect::<Vec<_>>());
        let flags: String = off.iter().map(|layer| format!(" --without-layers {layer}")).collect();
        let observes = on.contains(&"observer");
        let report = world.test(&flags, if observes { 120 } else { 100 });
        assert_eq!(report.0["layers"], json!(on));
        mentions(&report.0["missing_layers"], &off);
        assert_eq!(
            report.tests()[0]["output"].as_str().unwrap().starts_with("1\n"),
            on.contains(&"namespaces")
        );
        assert_eq!(report.guard("home")["control"], "fired");
        assert_eq!(report.guard("home")["prevents"], observes);
        assert_eq!(report.guard("signal")["control"], if observes { "fired" } else { "unavailable" });
    }
}

#[test]
#[ignore = "needs every layer"]
fn older_landlock_confines_what_it_can_and_the_oldest_is_left_out() {
    let rows =
        [("moves", "cd; mkdir a b; : >a/x; ln a/x b/x; : >a/x"), ("escapes", "echo x >REAL_HOME/notes/todo")];
    let mut world = table("", &rows);
    world.test("tests/moves.sh --require-layers", 0);
    for abi in [1, 2, 3, 5, 6, 8] {
        world.set("TRIPLINE_LANDLOCK_ABI", &abi.to_string());
        let report = world.test("--without-layers namespaces", 120);
        assert_eq!(report.0["layers"], json!(LAYERS[if abi == 1 { 2 } else { 1 }..]));
        report.has("moves", "pass");
        report.tripped("escapes", "home");
    }
}

#[test]
#[ignore = "needs every layer"]
fn a_read_only_home_explains_the_failure_that_it_causes() {
    let world = table("", &[("a", "echo x >REAL_HOME/notes/todo")]);
    let report = world.test("--require-layers namespaces --without-layers observer,landlock", 100);
    mentions(&report.has("a", "fail")["notes"], &["namespaces = false"]);
    assert_eq!(world.read("../notes/todo"), "mine\n");
}

#[test]
#[ignore = "needs every layer"]
fn each_test_has_a_tmp_of_its_own_that_still_shows_the_checkout_and_its_tools() {
    let [tools, linked, hidden] = [(); 3].map(|()| tempfile::tempdir_in("/tmp").unwrap());
    let mine = format!("{}.mine", hidden.path().display());
    let fresh = format!("set -e; [ ! -e {mine} ]; : >{mine}; tool; link; cat README.md");
    let mut world =
        table("", &[("a", &fresh), ("b", &fresh), ("hidden", &format!("ls {}", hidden.path().display()))]);
    world.script(tools.path().join("tool").to_str().unwrap(), "true");
    world.script(linked.path().join("real").to_str().unwrap(), "true");
    std::os::unix::fs::symlink(linked.path().join("real"), tools.path().join("link")).unwrap();
    world.set("PATH", &format!("{}:{}", tools.path().display(), world.sh("printf %s \"$PATH\"")));
    let report = world.test("-j 1 --require-layers namespaces", 100);
    ["a", "b"].iter().for_each(|name| _ = report.has(name, "pass"));
    mentions(&report.has("hidden", "fail")["notes"], &["private /tmp hides", "namespaces = false"]);
    assert!(!world.has(&mine));
}

#[test]
#[ignore = "needs every layer"]
fn a_private_network_lets_tests_share_a_port() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let serve = format!(
        "perl -MIO::Socket -e '$s = IO::Socket::INET->new(Listen => 1, LocalAddr => q({address})) or die; IO::Socket::INET->new(q({address})) or die'"
    );
    let world = table("network = 'private'", &[("a", &serve), ("b", &serve), ("c", &serve)]);
    assert_eq!(world.test("--require-layers namespaces", 0).0["families"][0]["network"], "private");
    let report = world.test("--without-layers namespaces", 100);
    assert_eq!(report.0["families"][0]["network"], "guarded");
    mentions(&report.0["notes"], &["no private network"]);
}

#[test]
#[ignore = "needs every layer"]
fn an_inner_run_claims_only_the_layers_that_it_got() {
    let inner = r#"cd "$TMPDIR"; echo true >a.sh; printf 'version = 2\n[family.a]\ntests = ["a.sh"]\n' >families.toml
        "$TRIPLINE" test --json "$OLDPWD/build/inner.json" && ! "$TRIPLINE" test --require-layers"#;
    let world = table("", &[("a", inner)]);
    for keys in ["", "observe-by = 'ptrace'"] {
        world.registry(&format!("{UNIT}{keys}"));
        world.test("--require-layers", 0);
        let inner: serde_json::Value = serde_json::from_str(&world.read("build/inner.json")).unwrap();
        assert_eq!(inner["layers"], json!(["landlock"]));
    }
}

#[test]
#[ignore = "needs every layer"]
fn clean_up_does_not_empty_what_a_test_mounted_over_tmp() {
    let world = table("", &[("a", "mount --bind build/kept /tmp"), ("b", "test ! -e /tmp/file")]);
    world.write("build/kept/file", "mine");
    // Only root may mount, and this makes any user root.
    let flags = "-j 1 --require-layers namespaces --without-layers landlock,observer";
    world.run(&format!("unshare --map-root-user tripline test {flags}")).exits(0).says(&["left a mount"]);
    assert!(world.has("build/kept/file"));
}

#[test]
#[ignore = "needs every layer"]
fn a_write_through_a_tests_own_mount_is_a_blind_spot() {
    let script = r#"mkdir "$TMPDIR/m"; unshare -rm sh -c 'mount -n --rbind . "$TMPDIR/m"; echo x > "$TMPDIR/m/README.md"'"#;
    let report = table("layers.landlock = false", &[("a", script)]).test("", 120);
    mentions(report.has("a", "pass"), &["not fully observed"]);
    mentions(&report.0["findings"], &["README.md"]);
    assert_eq!(report.guard("checkout")["prevents"], false);
}

#[test]
#[ignore = "needs every layer"]
fn a_gate_that_a_layer_hinders_is_no_skip() {
    let hidden = tempfile::Builder::new().prefix("hidden").tempdir_in("/tmp").unwrap();
    std::fs::write(hidden.path().join("version"), "1.2").unwrap();
    let world = with_tool("requires = ['tool >=1']", &format!("cat {}/version", hidden.path().display()));
    world.tripline("test", 96).says(&["tool cannot tell its version", "private /tmp hides"]);
    world.test("--without-layers namespaces", 0).has("a", "pass");
}

#[test]
#[ignore = "needs every layer"]
fn one_familys_answer_to_a_gate_is_not_anothers() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let other = format!(
        "[family.other]\nkind = 'command'\ncommand = 'true'\nrequires = ['tool >=1']\nallow.ports = [{port}]"
    );
    let keys = format!("requires = ['tool >=1']\nnetwork = 'private'\n{other}");
    let report = with_tool(&keys, &format!(": > /dev/tcp/127.0.0.1/{port} && echo 1.2")).test("", 0);
    mentions(report.has("a", "skip"), &["told no version", "Connection refused"]);
    assert_eq!(report.status("other"), "pass");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs every layer"]
fn a_bind_mount_is_a_blind_spot_whatever_other_flags_it_has() {
    for other in [libc::MS_PRIVATE, libc::MS_MGC_VAL] {
        let (number, flags) = (libc::SYS_mount, libc::MS_BIND | libc::MS_REC | other);
        let call = format!("exit syscall({number}, $ARGV[0], $ARGV[1], 0, {flags}, 0)");
        let script = format!(r#"unshare -rm perl -e '{call}' . "$TMPDIR""#);
        let report = table("layers.landlock = false", &[("a", script)]).test("", 0);
        mentions(report.has("a", "pass"), &["not fully observed"]);
    }
}

#[test]
#[ignore = "needs every layer"]
fn a_private_tmp_keeps_no_mode_from_the_last_test() {
    let rows = [("a", "chmod 700 /tmp"), ("b", "[ $(stat -c %a /tmp) = 1777 ]")];
    table("", &rows).test("-j 1 --require-layers", 0);
}

#[test]
#[ignore = "needs every layer"]
fn a_mount_reaches_no_later_test() {
    let world = table("", &[("a", "mount -n -t tmpfs none build/kept"), ("b", "ls build/kept/file")]);
    world.write("build/kept/file", "mine");
    for off in ["landlock", "landlock,observer"] {
        let flags = format!("-j 1 --require-layers namespaces --without-layers {off}");
        world.run(&format!("unshare --map-root-user tripline test {flags}")).exits(0);
    }
}

#[test]
#[ignore = "needs every layer"]
fn process_ids_differ_between_runs() {
    let world = table("", &[("a", "mkdir -p build; echo $$ >>build/ids")]);
    (0..3).for_each(|_| _ = world.test("--require-layers", 0));
    assert_ne!(world.sh("sort -u build/ids | wc -l").trim(), "1");
}

#[test]
#[ignore = "needs every layer"]
fn under_cached_a_hidden_secret_is_named_and_is_no_input() {
    let world =
        table("", &[("fails", "grep -qs key REAL_HOME/.netrc"), ("passes", "cat REAL_HOME/.netrc; true")]);
    for layers in ["", "--without-layers namespaces"] {
        world.write("../.netrc", "key\n");
        crate::observed::settle();
        let report = world.test(&format!("--cached {layers}"), 100);
        mentions(&report.has("fails", "fail")["notes"], &["~/.netrc is hidden"]);
        world.write("../.netrc", "new key\n");
        world.test(&format!("--cached {layers}"), 100).has("passes", "cached");
    }
}

#[test]
#[ignore = "needs every layer"]
fn without_the_observer_a_bug_on_the_base_cannot_reach_the_repository() {
    let edits = [("lib.sh", ""), ("tests/a.sh", "./lib.sh")];
    let world = crate::against::change("", &[("lib.sh", "git branch -D keep")], &edits);
    world.sh("git branch keep");
    assert_eq!(world.test("--against main --without-layers observer", 0).compared(), "a.sh=fixed");
    world.sh("git rev-parse --verify keep");
}
