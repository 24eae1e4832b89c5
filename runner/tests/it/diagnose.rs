//! `explain`, `diagnose` and `prove`.

use std::os::unix::net::UnixListener;

use crate::support::{UNIT, World};

const SECRET: &str = "s3cret";

fn noisy(registry: &str, body: &str, variables: &[&str]) -> World {
    let mut world = World::new(registry, &[("tests/a.sh", body)]);
    (0..100).for_each(|n| world.set(&format!("NOISE_{n}"), "x"));
    variables.iter().for_each(|name| world.set(name, SECRET));
    world
}

#[track_caller]
fn diagnosis(world: &World) -> String {
    let said = world.tripline("diagnose tests/a.sh", 0).stdout;
    assert!(!said.contains(SECRET) && !said.contains("NOISE_"), "{said}");
    said
}

#[test]
fn finds_the_session_variable_that_a_test_branches_on() {
    let world =
        noisy(UNIT, r#"[ -z "$HERDR_SESSION" ] || echo "skip: inside $HERDR_SESSION""#, &["HERDR_SESSION"]);
    let said = diagnosis(&world);
    assert!(
        said.contains("It passes in the clean") && said.contains("It skips with your HERDR_SESSION."),
        "{said}"
    );
}

#[test]
fn finds_each_of_two_stale_overrides() {
    let names = ["FM_CREW_STATE_META_OVERRIDE", "FM_STATE_OVERRIDE", "FM_HARMLESS"];
    let world = noisy(UNIT, r#"[ -z "$FM_CREW_STATE_META_OVERRIDE$FM_STATE_OVERRIDE" ]"#, &names);
    let said = diagnosis(&world);
    assert!(names[..2].iter().all(|name| said.contains(&format!("It fails with your {name}."))), "{said}");
    assert!(!said.contains(names[2]), "{said}");
}

#[test]
fn the_line_that_it_prints_mends_the_test() {
    for (family, body) in [
        ("", r#"[ -n "$APP_A" ] && [ -n "$APP_B" ]"#),
        ("[env]\npass = ['APP_*']\n", r#"[ -z "$APP_B" ]"#),
        ("", r#"[ -z "$CI" ]"#),
    ] {
        let world = noisy(&format!("{family}{UNIT}"), body, &["APP_A", "APP_B", "CI"]);
        world.tripline("test", 100).says(&["tripline diagnose tests/a.sh"]);
        let said = diagnosis(&world);
        let line = said.split_once("fix: add `").and_then(|(_, rest)| rest.split_once('`'));
        world.registry(&format!("{family}{UNIT}{}", line.unwrap_or_else(|| panic!("{body}: {said}")).0));
        world.tripline("test", 0);
    }
}

#[test]
fn a_flaky_test_is_not_blamed_on_a_variable() {
    for period in [2, 5] {
        let body =
            format!("mkdir -p build; echo >> build/runs; [ $(($(wc -l < build/runs) % {period})) != 0 ]");
        let said = diagnosis(&noisy(UNIT, &body, &[]));
        assert!(said.contains("flaky") && !said.contains("with your"), "{said}");
    }
}

#[test]
fn without_the_observer_what_leads_out_stays_untried() {
    let body = r#"[ -z "$APP_DIR" ] || echo x > "$APP_DIR/todo"; false"#;
    // With another layer, the answer would depend on whether the account that runs this test has secrets.
    let no_layers = "layers = { namespaces = false, landlock = false, observer = false }";
    let mut world = noisy(&format!("{UNIT}{no_layers}"), body, &[]);
    let (notes, socket) = (world.home.join("notes"), world.top.join("live.sock"));
    let _server = UnixListener::bind(&socket).unwrap();
    world.set("APP_DIR", notes.to_str().unwrap());
    world.set("APP_SOCKET", socket.to_str().unwrap());
    let said = diagnosis(&world);
    assert!(said.contains("Untried: APP_DIR, APP_SOCKET, TMUX_TMPDIR, HOME\n"), "{said}");
    assert_eq!(world.read("../notes/todo"), "mine\n");
}

#[test]
fn explain_names_variables_and_runs_nothing() {
    let registry = format!(
        "{UNIT}requires = ['no-such-tool']\nenv.pass = ['APP_A']\n[lane.all]\nfamilies = ['unit']\nportable = false\nshards = 2"
    );
    let world = noisy(&registry, "mkdir build", &["APP_A", "HERDR_SESSION"]);
    let done = world.tripline("explain a.sh", 0);
    done.says(&[
        "`tests/*.sh` matches it (families.toml:3)",
        "all-1of2",
        "no-such-tool: NOT MET",
        "bash tests/a.sh",
    ]);
    let (given, dropped) = done.stdout.split_once("Dropped").unwrap();
    assert!(given.contains("APP_A") && !given.contains("HERDR_SESSION") && dropped.contains("HERDR_SESSION"));
    assert!(!done.stdout.contains(SECRET) && !world.root.join("build").exists());
}

#[test]
fn without_the_observer_prove_goes_by_the_runs_and_says_so() {
    let registry = "[family.unit]\ntests = ['tests/*.sh']\nlayers = { observer = false }";
    let world = World::new(registry, &[("tests/a.sh", "echo x > ~/x"), ("tests/b.sh", "echo x > ~/x")]);
    world.tripline("prove --family unit", 0).says(&["looks safe", "there is no observer"]);

    // Each holds the lock until the other has found it taken, or until it is plain that no other is running.
    let clash = "mkdir -p build; mkdir build/lock || { touch build/met; exit 1; }\n\
        for _ in {1..20}; do [ -e build/met ] || sleep 0.1; done; rmdir build/lock";
    ["tests/a.sh", "tests/b.sh"].iter().for_each(|path| world.script(path, clash));
    world.tripline("prove --family unit", 100).says(&["not safe", "ends otherwise beside the others"]);

    ["tests/a.sh", "tests/b.sh"].iter().for_each(|path| world.script(path, "exit 77"));
    world.tripline("prove --family unit", 100).says(&["every test skipped"]);
}

#[test]
fn names_the_neighbour_that_it_collides_with() {
    // Each holds the lock until the other has found it taken, or until it is plain that no other is running.
    let clash = "mkdir -p build; mkdir build/lock || { touch build/met; exit 1; }\n\
        for _ in {1..5}; do [ -e build/met ] || sleep 0.1; done; rm -f build/met; rmdir build/lock";
    let world = World::new(UNIT, &[("tests/a.sh", clash), ("tests/b.sh", "true"), ("tests/c.sh", clash)]);
    world.tripline("diagnose tests/a.sh", 0).says(&[
        "It fails while tests/c.sh runs beside it",
        "`parallel = false`",
        r#"`match = "tests/c.sh or tests/a.sh"`"#,
        "tripline prove --family unit",
    ]);
}

#[test]
fn without_the_observer_no_other_folder_is_tried() {
    let registry = format!("{UNIT}layers = {{ observer = false }}");
    let world = World::new(&registry, &[("tests/a.sh", "rm b.sh"), ("tests/b.sh", "true")]);
    let done = world.tripline("diagnose tests/a.sh", 0);
    assert!(world.root.join("tests/b.sh").exists());
    done.says(&[r#"Untried: starting it in "tests""#]);
}

#[test]
fn a_neighbour_that_escapes_ends_the_search() {
    let registry = format!("{UNIT}layers = {{ observer = false }}");
    let world = World::new(&registry, &[("tests/a.sh", "true"), ("tests/b.sh", "echo more >> README.md")]);
    world.tripline("diagnose tests/a.sh", 0).says(&["tried no further", "README.md"]);
    assert_eq!(world.read("README.md"), "app\nmore\n");
}

#[test]
fn names_the_rust_test_that_sets_a_static() {
    let world = World::new("[family.rust]\nkind = 'cargo'", &[]);
    world.write("Cargo.toml", "[package]\nname = 'one'\nedition = '2021'\n");
    world.write(
        "src/lib.rs",
        "static READY: std::sync::OnceLock<()> = std::sync::OnceLock::new();
        #[test] fn a_idle() {}
        #[test] fn b_prepares() { READY.get_or_init(|| ()); }
        #[test] fn c_uses() { READY.get().unwrap(); }",
    );
    world.tripline("diagnose c_uses", 0).says(&["it passes after one b_prepares, in one process"]);
}

#[test]
fn a_test_that_wants_a_terminal_is_told_that_it_has_none() {
    let world = crate::scene::table("", &[("a", "tty")]);
    world.tripline("test", 100).says(&["a test has no terminal", "`--debug`"]);
}
