//! Tests that run Cargo themselves.

use crate::scene::NO_LAYERS;
use crate::support::World;

const RUST: &str = "[family.rust]\nkind = 'cargo'\n";

/// A crate with a doctest and a dependency in the home's `.cargo`. Its one test runs the script `check.sh`.
pub fn project(script: &str) -> World {
    let world = World::new(RUST, &[("check.sh", script)]);
    world.unpack(&format!(
        "-- ../dep/Cargo.toml\npackage = {{ name = 'dep', edition = '2021' }}\n\
         -- ../dep/src/lib.rs\npub fn one() {{}}\n\
         -- Cargo.toml\npackage = {{ name = 'app', edition = '2021' }}\ndependencies.dep.git = 'file://{}/dep'\n\
         -- src/lib.rs\n/// ```\n/// app::one();\n/// ```\npub fn one() {{ dep::one() }}\n\
         #[test] fn runs() {{ assert!(std::process::Command::new(\"./check.sh\").status().unwrap().success()) }}",
        world.home.display()
    ));
    world.sh("cd ../dep && git init -q && git add -A && git commit -qm start");
    world.sh("env -u CARGO_HOME cargo build -q && git add -A && git commit -qm crate");
    world
}

pub fn tested(arguments: &str) -> String {
    format!("env -u CARGO_HOME tripline test {arguments}")
}

#[test]
fn cargo_in_a_test_finds_the_dependencies_built() {
    let world = project("set -e; said=$(cargo build -v 2>&1); echo \"$said\"; [[ $said = *'Fresh dep'* ]]");
    for layers in ["", NO_LAYERS] {
        let done = world.run(&tested(layers)).exits(0);
        assert!(!done.says(&["2 passed"]).said().contains("CARGO_HOME"), "{}", done.said());
    }
}

#[test]
fn a_family_can_decline_the_users_cargo_home() {
    let world = project(r#"[ "${CARGO_HOME-$HOME/.cargo}" = "$HOME/.cargo" ] && [ -d ~/.cargo/git ]"#);
    world.run(&tested("runs")).exits(100);
    for keys in ["env.pass = ['!CARGO_HOME']", "env.set.CARGO_HOME = '${HOME}/.cargo'"] {
        world.registry(&format!("{RUST}{keys}"));
        world.sh(&tested("runs"));
        world.sh("CARGO_HOME=~/.cargo tripline test runs");
    }
}

#[test]
fn cargo_home_leads_to_no_token() {
    let world = project(r#"! grep -rs s3cret "${CARGO_HOME-$HOME/.cargo}"/c*"#);
    for file in ["../.cargo/credentials.toml", "../.cargo/config.toml"] {
        world.write(file, "[registry]\ntoken = 's3cret'\n");
        world.sh(&tested("runs"));
        world.sh(&tested(&format!("runs {NO_LAYERS}")));
    }
}

#[test]
fn a_change_of_the_installed_programs_is_found_with_no_layer() {
    let world = project(r#"rm "$CARGO_HOME/bin/old"; touch "$CARGO_HOME/bin/new""#);
    world.write("../.cargo/bin/old", "");
    world.run(&tested(&format!("runs {NO_LAYERS}"))).exits(120).says(&[".cargo/bin/old", ".cargo/bin/new"]);
}

#[test]
fn with_no_layer_cargo_installs_into_the_sandbox() {
    let world = project(
        r#"set -e; cd "$(mktemp -d)"; cargo new -q tool; cargo install --debug --path tool; ~/.cargo/bin/tool"#,
    );
    world.sh(&tested(&format!("runs {NO_LAYERS}")));
    assert!(!world.has("../.cargo/bin/tool"));
}
