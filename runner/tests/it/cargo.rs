//! Cargo families.

use crate::scene::Background;
use crate::support::{Report, UNIT, World, wait_for};

const RUST: &str = "[family.rust]\nkind = 'cargo'\n";
const MANIFEST: &str = "[package]\nname = 'one'\nedition = '2021'\n";

fn workspace(registry: &str) -> World {
    let world = World::new(registry, &[]);
    world.unpack(include_str!("cargo_workspace.txt"));
    world
}

fn one_crate(registry: &str, source: &str) -> World {
    let world = World::new(registry, &[]);
    world.write("Cargo.toml", MANIFEST);
    world.write("src/lib.rs", source);
    world
}

fn verdicts(report: &Report) -> Vec<String> {
    let line = |test: &serde_json::Value| ["status", "id"].map(|key| test[key].as_str().unwrap()).join(" ");
    report.tests().iter().map(line).collect()
}

#[test]
fn every_kind_of_target_gets_its_verdict() {
    let expected = [
        "pass app tests::unit",
        "fail app tests::unit_with_a_longer_name",
        "pass app::bin/my-app in_program",
        "fail app::custom vanishes",
        "pass app::custom with spaces",
        "pass app::doc app/src/lib.rs - two (line 1)",
        "fail app::doc app/src/lib.rs - two (line 11)",
        "pass app::doc app/src/lib.rs - two (line 15)",
        "skip app::doc app/src/lib.rs - two (line 7)",
        "fail app::it does_not_panic",
        "skip app::it ignored",
        "pass app::it panics",
        "pass app::it program",
        "pass app::it variables",
        "pass app::plain main",
        "pass macros finds_the_shared_standard_library",
        "pass user finds_the_library",
    ];
    let world = workspace(RUST);
    assert_eq!(verdicts(&world.test("", 100)), expected);
    assert_eq!(verdicts(&world.test("--run-ignored only", 100)), ["fail app::it ignored"]);
    assert_eq!(verdicts(&world.test("-p user", 0)), ["pass user finds_the_library"]);
    world.tripline("test -p usr", 2).says(&["no package `usr`", "`user`"]);
}

#[test]
fn families_pick_by_package_target_and_name() {
    let picking = "[family.unit]\nkind = 'cargo'\npackages = ['app']\ntargets = ['lib', 'example:*']\nexclude = ['*longer*']\n";
    let world = workspace(picking);
    assert_eq!(world.sh("tripline test --list"), "app tests::unit\napp::example/demo in_example\n");
    world
        .tripline("test --check-coverage", 96)
        .says(&["unit_with_a_longer_name is in no family", "macros finds_the"]);

    world.registry(&format!("{picking}{RUST}"));
    world.tripline("test --family unit --list", 96).says(&["app tests::unit is in two families"]);

    let rest = "remainder = true\npackages = ['!user']\ntargets = ['!doc']\nexclude = ['app::custom *']\n";
    world.registry(&format!("{picking}{RUST}{rest}"));
    world.tripline("test --check-coverage", 0);
    let listed = world.sh("tripline test --family rust --list");
    assert!(listed.contains("app tests::unit_with_a_longer_name\n"), "{listed}");
    assert!(!["unit\n", "user", "::doc", "::custom"].iter().any(|part| listed.contains(part)), "{listed}");

    world.registry(&format!("{RUST}targets = ['!doc', '!test:gone']\n"));
    world.tripline("test --check-coverage", 96).says(&["families.toml:4: `!test:gone` matches nothing"]);
}

#[test]
fn a_build_with_other_features_keeps_its_own_programs() {
    let family = "kind = 'cargo'\npackages = ['app']\ntargets = ['test:it', 'test:needs_extra']\n";
    let world = workspace(&format!(
        "[family.plain]\n{family}tests = ['* program']\n[family.extra]\n{family}tests = ['*extra']\nfeatures = ['extra']"
    ));
    let expected = ["pass app::it program", "pass app::it program_with_extra", "pass app::needs_extra extra"];
    assert_eq!(verdicts(&world.test("--family plain --family extra", 0)), expected);
}

#[test]
fn the_build_sees_the_callers_variables_and_the_test_does_not() {
    let source = r#"#[test] fn sees() {
        assert_eq!(env!("AT_BUILD"), "yes");
        assert!(std::env::var("AT_BUILD").is_err());
        assert_eq!(["BY_RUNNER", "TZ"].map(|name| std::env::var(name).unwrap()), ["yes", "UTC"]);
        assert!(!cfg!(debug_assertions) && std::env::current_exe().unwrap().iter().any(|part| part == "elsewhere"));
    }"#;
    let mut world = one_crate(&format!("{RUST}profile = 'release'"), source);
    world.write(
        ".cargo/config.toml",
        "include = ['more.toml']\n[env]\nTZ = 'Pacific/Apia'\n[build]\njobs = 'default'\nrustflags = '--cfg checked'\n",
    );
    world.write(".cargo/more.toml", "[target.'cfg(checked)']\nrunner = 'env BY_RUNNER=yes'\n");
    world.set("AT_BUILD", "yes");
    world.set("TZ", "UTC");
    world.run("cd src && tripline test --target-dir ../../elsewhere").exits(0).says(&["1 passed"]);
}

#[test]
fn a_failed_build_exits_101_unless_a_gate_excuses_it() {
    let world = one_crate(RUST, "compile_error!(\"not yet\");");
    world.tripline("test", 101).says(&["not yet", "family `rust`"]);
    world.registry(&format!("{RUST}requires = ['no-such-tool']"));
    assert_eq!(verdicts(&world.test("", 4)), ["skip rust"]);
    world.registry(&format!("{RUST}manifest = 'gone/Cargo.toml'"));
    world.tripline("test", 96).says(&["families.toml:2", "gone/Cargo.toml"]);
}

#[test]
fn listing_is_sandboxed() {
    let world = one_crate(RUST, "");
    world.write("Cargo.toml", &format!("{MANIFEST}[[test]]\nname = 'own'\nharness = false\n"));
    world.write(
        "tests/own.rs",
        r#"fn main() {
            std::fs::write(std::env::var("HOME").unwrap() + "/listed", "").unwrap();
            if !std::env::args().any(|arg| arg == "--ignored") { println!("a: test") }
        }"#,
    );
    assert_eq!(world.sh("tripline test --list"), "one::own a\n");
    assert!(!world.home.join("listed").exists());
}

#[test]
fn a_run_that_leaves_tests_out_forgets_nothing_of_them() {
    let source = "#[test] #[cfg(feature = \"on\")] fn red() { panic!() }\n#[test] fn green() {}\n\
                  #[test] #[ignore] fn slow() {}";
    let lane = "[lane.all]\nfamilies = ['rust', 'few']\nrequired = true";
    let few = "[family.few]\nkind = 'cargo'\ntests = ['* green']\n";
    let world = one_crate(&format!("{RUST}remainder = true\nrun-ignored = true\n{few}{lane}"), source);
    world.write("Cargo.toml", &format!("{MANIFEST}[features]\ndefault = ['on']\non = []\n"));
    world.test("--lane all", 100);
    world.tripline("merge ../../report.json --update-timings", 100);
    for (flag, merged) in [("--run-ignored only", 96), ("--no-default-features", 0)] {
        world.test(&format!("--lane all {flag}"), 0);
        world.tripline("merge ../../report.json --all-lanes", merged);
        world.tripline("merge ../../report.json --update-timings", 0);
        assert!(world.read("families.timings.json").contains("one red"), "{flag}");
        assert_eq!(world.sh("tripline test --list --rerun-failed"), "one red\n", "{flag}");
    }
}

#[test]
fn a_result_for_another_test_is_no_pass() {
    let source = "#[test] fn red() { panic!() }\n#[test] fn green() { print!(\"an open line\") }";
    let world = one_crate(&format!("{RUST}args = ['green', '--skip', 'red']"), source);
    assert_eq!(verdicts(&world.test("", 100)), ["pass one green", "fail one red"]);
    for args in ["--quiet", "--test-threads=1"] {
        world.registry(&format!("{RUST}args = ['{args}']"));
        assert_eq!(verdicts(&world.test("", 100)), ["pass one green", "fail one red"], "{args}");
    }
}

#[test]
fn shared_libraries_are_found_in_each_layout_of_the_build() {
    let archive = r#"-- Cargo.toml
[package]
name = "one"
edition = "2021"
[dependencies]
dynamic = { path = "dynamic" }
-- build.rs
fn main() {
    let out = std::env::var("OUT_DIR").unwrap();
    std::fs::write(format!("{out}/a.c"), "int seven() { return 7; }").unwrap();
    let library = format!("libseven.{}", std::env::consts::DLL_EXTENSION);
    std::process::Command::new("cc").current_dir(&out).args(["-shared", "a.c", "-o", &library]).status().unwrap();
    println!("cargo::rustc-link-search=native={out}\ncargo::rustc-link-lib=dylib=seven");
}
-- src/lib.rs
extern "C" { fn seven() -> i32; }
/// ```
/// assert_eq!(one::eight(), 8);
/// ```
pub fn eight() -> i32 { dynamic::one() + unsafe { seven() } }
-- tests/it.rs
#[test] fn links() {
    assert_eq!(one::eight(), 8);
    assert_eq!(std::env::var("OUT_DIR").unwrap(), env!("OUT_DIR"));
    std::fs::write(concat!(env!("CARGO_TARGET_TMPDIR"), "/x"), "").unwrap();
}
-- dynamic/Cargo.toml
[package]
name = "dynamic"
edition = "2021"
[lib]
crate-type = ["dylib"]
-- dynamic/src/lib.rs
pub fn one() -> i32 { 1 }
"#;
    let world = World::new(RUST, &[]);
    world.unpack(archive);
    let new_layout = "RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT=true";
    let build_dir = "CARGO_BUILD_BUILD_DIR=$HOME/built";
    for variables in [new_layout, build_dir, &format!("{new_layout} {build_dir}")] {
        world.run(&format!("rm -rf target ~/built; {variables} tripline test")).exits(0).says(&["2 passed"]);
    }
}

#[test]
fn a_test_that_exits_with_0_before_its_result_fails() {
    let world = one_crate(RUST, "#[test] fn leaves() { std::process::exit(0) }");
    assert_eq!(verdicts(&world.test("", 100)), ["fail one leaves"]);
}

#[test]
fn libtests_flags_after_the_separator_work_or_get_our_spelling() {
    let world = one_crate("[family.rust]\nkind = 'cargo'", "#[test] fn a() { println!(\"said aloud\") }");
    world.tripline("test -- --nocapture --exact", 0).says(&["said aloud"]);
    world.tripline("test -- --skip a", 2).says(&["-k 'not NAME'"]);
}

#[test]
fn a_target_that_no_family_takes_fails_a_whole_run() {
    let world = one_crate(&format!("{RUST}targets = ['lib']"), "#[test] fn taken() {}");
    world.write("src/main.rs", "fn main() {}");
    world.test("", 0);
    for source in ["#[test] fn new() {}", "compile_error!(\"not yet\");"] {
        world.write("tests/new.rs", source);
        assert_eq!(verdicts(&world.test("", 96)), ["pass one taken"]);
    }
    world.registry(&format!("{RUST}targets = ['!test:new']\nexclude = 'one taken'\n{UNIT}"));
    world.script("tests/a.sh", "true");
    world.write("tests/new.rs", "#[test] fn new() {}");
    world.test("", 0);
    world.registry(&format!("{RUST}remainder = true\n[family.gone]\nkind = 'cargo'\ntests = 'one gone::*'"));
    world.tripline("test", 96).says(&["family `gone` matches no test"]);
}

#[test]
fn a_run_with_other_features_waits_for_its_turn() {
    let test = r#"#[test] fn program_fits() {
        std::fs::write("build/started", "").unwrap();
        while !std::path::Path::new("build/go").exists() { std::thread::yield_now() }
        let status = std::process::Command::new(env!("CARGO_BIN_EXE_one")).status().unwrap();
        assert_eq!(status.code(), Some(cfg!(feature = "extra").into()));
    }"#;
    let world = one_crate(RUST, "");
    world.write("src/main.rs", r#"fn main() { std::process::exit(cfg!(feature = "extra").into()) }"#);
    world.write("tests/it.rs", test);
    world.sh("mkdir build; printf '\n[features]\nextra = []\n' >> Cargo.toml");
    let mut first = Background(world.command("exec tripline test --features extra").spawn().unwrap());
    wait_for("the first run's test", || world.has("build/started"));
    let mut second = Background(world.command("exec tripline test 2> ~/log").spawn().unwrap());
    wait_for("the second run to wait", || world.run("grep -q 'waiting for another run' ~/log").code == 0);
    world.write("build/go", "");
    assert_eq!((first.code(), second.code()), (Some(0), Some(0)));
}
