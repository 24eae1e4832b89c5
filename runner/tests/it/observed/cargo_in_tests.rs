//! Tests that run Cargo may not change the user's CARGO_HOME.

use crate::cargo_in_tests::{project, tested};

#[test]
#[ignore = "needs the observer"]
fn the_users_cargo_home_cannot_be_changed() {
    let world = project(r#"rm -rf "$CARGO_HOME""#);
    world.write("../.cargo/bin/old", "");
    let before = world.sh("find ~/.cargo/bin ~/.cargo/git | sort");
    world.run(&tested("runs")).exits(120).says(&[".cargo/bin/old", "blocked", r#"["!CARGO_HOME"]"#]);
    assert_eq!(world.sh("find ~/.cargo/bin ~/.cargo/git | sort"), before);
}

#[test]
#[ignore = "needs the observer"]
fn a_test_that_must_fetch_is_told_to_decline() {
    let world = project(
        r#"set -e; cd "$(mktemp -d)"; cargo new -q x; cargo new -q --lib y; git -C y add -A; git -C y commit -qm y
        echo "y.git = 'file://$PWD/y'" >> x/Cargo.toml; cd x; cargo fetch"#,
    );
    world.run(&tested("runs")).exits(100).says(&[r#"["!CARGO_HOME"]"#]);
    world.run("env -u CARGO_HOME tripline diagnose runs").says(&[r#"pass = ["!CARGO_HOME"]"#]);
}
