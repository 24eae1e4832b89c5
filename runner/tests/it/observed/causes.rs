//! What `diagnose` and `prove` can do only with the observer.

use std::io::ErrorKind::WouldBlock;
use std::os::unix::net::UnixListener;

use crate::scene::table;

#[test]
#[ignore = "needs the observer"]
fn diagnose_restores_a_way_to_a_live_server_and_still_blocks_it() {
    let connect =
        r#"[ -z "$APP_SOCKET" ] || perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new($ENV{APP_SOCKET})'"#;
    let mut world = table("", &[("a", connect)]);
    let socket = world.home.join("live.sock");
    let server = UnixListener::bind(&socket).unwrap();
    server.set_nonblocking(true).unwrap();
    world.set("APP_SOCKET", socket.to_str().unwrap());
    let done = world.tripline("diagnose tests/a.sh", 0);
    assert!(!done.says(&["It trips a guard with your APP_SOCKET."]).said().contains("live.sock"));
    assert_eq!(server.accept().unwrap_err().kind(), WouldBlock);
}

#[test]
#[ignore = "needs the observer"]
fn diagnose_finds_the_empty_home_and_a_layer() {
    // The observer adds a seccomp filter to those that the caller has.
    let filters = "grep ^Seccomp /proc/self/status";
    let has_no_more_filters = format!("{filters} | cmp - REAL_HOME/outside");
    let needs_home = "cat ~/notes/todo && { echo x > ~/notes/todo; true; }";
    let world = table("", &[("home", needs_home), ("layer", &has_no_more_filters)]);
    world.sh(&format!("{filters} > ~/outside"));
    world.tripline("diagnose tests/home.sh", 0).says(&["It passes with your real HOME"]);
    assert_eq!(world.read("../notes/todo"), "mine\n");
    world.tripline("diagnose tests/layer.sh", 0).says(&["`layers = { observer = false }`"]);
}

#[test]
#[ignore = "needs the observer"]
fn prove_names_what_is_shared_though_no_race_struck() {
    let own =
        r#"mkdir -p build/own; cat README.md; echo x > ~/x; echo x > "build/own/$$"; rm "$(mktemp -p /tmp)""#;
    table("", &[("a", own), ("b", own)])
        .tripline("prove --family unit", 0)
        .says(&["is safe", "2 tests passed alone"]);

    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let bind =
        format!("perl -MIO::Socket::INET -e 'IO::Socket::INET->new(LocalAddr => q(127.0.0.1:{port}))'");
    let (writes, reads) =
        (format!("mkdir -p build; echo x > build/db; {bind}"), format!("cat build/db; {bind}"));
    table("", &[("a", writes), ("b", reads), ("c", "true".into())])
        .tripline("prove --family unit", 100)
        .says(&[
            "build/db is shared by tests/a.sh, tests/b.sh (reads it)\n",
            &format!("port {port} is shared by tests/a.sh, tests/b.sh\n"),
        ]);
}

#[test]
#[ignore = "needs the observer"]
fn diagnose_tries_a_toolchains_real_home() {
    let world = table("", &[("a", r#"[ -e "$PYTHONUSERBASE/lib/python3.11/mark" ]"#)]);
    world.write("../.local/lib/python3.11/mark", "");
    world.tripline("diagnose tests/a.sh", 0).says(&[r#"pass = ["PYTHONUSERBASE"]"#]);
}

#[test]
#[ignore = "needs the observer"]
fn a_cargo_build_that_outlasts_its_test_gets_the_line_that_keeps_it_fresh() {
    let world = table("", &[("a", "cargo build -q --offline --target-dir build")]);
    world.unpack("-- Cargo.toml\npackage.name = 'app'\n-- src/lib.rs\n\n-- ../.cargo/registry/mark\n");
    world.sh("cargo generate-lockfile -q --offline");
    assert!(world.sh("env -u CARGO_HOME tripline test 2>&1").contains(r#"env.pass = ["CARGO_HOME"]"#));
    assert!(
        !world
            .sh("env -u RUST_RECURSION_COUNT CARGO_HOME=$HOME/.cargo tripline test 2>&1")
            .contains("env.pass")
    );
}

#[test]
#[ignore = "needs the observer"]
fn diagnose_finds_the_working_folder_and_harms_nothing_in_it() {
    let world = table(
        "allow.write = ['tests']",
        &[("a", r#"[ -e b.sh ] && [ -e "$0" ]"#), ("b", "rm -f a.sh; false")],
    );
    world
        .tripline("diagnose tests/a.sh", 0)
        .says(&[r#"starts in the folder "tests""#, r#"add `cwd = "tests"`"#]);
    world.tripline("diagnose tests/b.sh", 0).says(&["Nothing that was tried"]);
    assert!(world.has("tests/a.sh"));
}

#[test]
#[ignore = "needs the observer"]
fn diagnose_names_a_shared_file_but_no_failure_that_it_did_not_see() {
    let writes = "mkdir -p build; echo > build/out";
    let world = table("", &[("a", writes), ("b", "true"), ("c", writes)]);
    world.tripline("diagnose tests/a.sh", 0).says(&["not seen to fail beside tests/c.sh", "share build/out"]);
    world.tripline("diagnose tests/b.sh", 0).says(&["passes with 2 of", "tripline prove --family unit"]);
}

#[test]
#[ignore = "needs the observer"]
fn diagnose_names_the_test_that_leaves_a_file_behind() {
    let world =
        table("", &[("a", "! cat build/left"), ("b", "true"), ("c", "mkdir -p build; echo > build/left")]);
    world.tripline("diagnose tests/a.sh", 0).says(&["Since tests/c.sh ran, it fails", "share build/left"]);
}
