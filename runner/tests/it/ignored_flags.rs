//! No flag or key is accepted and then ignored.

use crate::support::{UNIT, World};

fn scripts() -> World {
    World::new(&format!("{UNIT}[lane.all]\nfamilies = ['unit']"), &[("tests/a.sh", "true")])
}

#[test]
fn a_listing_refuses_the_flags_of_a_run() {
    let world = scripts();
    for listing in
        ["--list", "--list-families", "--list-lanes", "--list-lanes --format json", "--check-coverage"]
    {
        for flag in [
            "--json out",
            "--cached",
            "--watch",
            "--fail-fast",
            "--repeat 2",
            "--keep",
            "--against",
            "--quiet",
        ] {
            let name = flag.split(' ').next().unwrap();
            world
                .tripline(&format!("test {listing} {flag}"), 2)
                .says(&[&format!("{name} would have no effect")]);
        }
    }
    world.tripline("--registry families.toml test --list -j 2 --env A=b --lane all -k a tests -- -x", 0);
    world.tripline("test --check-coverage --registry families.toml -j 2 --env A=b", 0);
}

#[test]
fn a_listing_of_the_whole_registry_refuses_selectors() {
    let world = scripts();
    for listing in ["--list-families", "--list-lanes", "--list-lanes --format github", "--check-coverage"] {
        for selector in ["tests/a.sh", "-k a", "--lane all", "--exclude-family unit", "--changed", "--lib"] {
            world.tripline(&format!("test {listing} {selector}"), 2).says(&["the whole registry"]);
        }
    }
    world.tripline("test --list-families -- -x", 2).says(&["a flag after `--`"]);
}

#[test]
fn a_format_needs_a_listing_that_has_it() {
    let world = scripts();
    world.tripline("test --format json", 2).says(&["--json FILE"]);
    world.tripline("test --list --format github", 2).says(&["--list-lanes"]);
    world.tripline("test --list-families --format json", 2);
    world.tripline("test --check-coverage --format json", 2);
    assert_eq!(world.sh("tripline test --list --format text"), "tests/a.sh\n");
}

#[test]
fn cargos_flags_need_a_cargo_family() {
    let world = scripts();
    for flag in ["--release", "--lib", "--test it", "--features a", "-p a", "--locked", "--run-ignored"] {
        world.tripline(&format!("test {flag}"), 2).says(&["no Cargo"]);
    }
    world.registry(&format!("{UNIT}[family.rust]\nkind = 'cargo'"));
    world.tripline("test --family unit --release", 2).says(&["no Cargo family"]);
    // This is the rerun line of a script that failed in a run with Cargo's tests.
    world.tripline("test --release tests/a.sh", 0).says(&["--release is for Cargo tests"]);
}

#[test]
fn tests_that_show_their_output_cannot_run_side_by_side() {
    let world = scripts();
    world.tripline("test -j 2 --no-capture", 2).says(&["one at a time"]);
    world.tripline("test -j 1 --no-capture", 0);
}

#[test]
fn a_tests_id_is_no_glob_over_files() {
    let world = scripts();
    world.registry(&format!("{UNIT}exclude = ['tests/a.sh::opens']"));
    world.tripline("test", 96).says(&[
        "families.toml:5",
        "`exclude` takes only files",
        "all of `tests/a.sh`",
    ]);
    world.registry("[family.unit]\ntests = ['tests/*.sh', 'tests/a.sh::opens']");
    world.tripline("test --list", 96).says(&["`tests` takes only files"]);
}

#[test]
fn the_other_commands_ignore_no_flag() {
    let world = scripts();
    for command in ["explain tests/a.sh", "diagnose tests/a.sh", "prove --family unit"] {
        world.tripline(&format!("{command} --release"), 2).says(&["no Cargo"]);
    }
    world.tripline("schema report --registry missing.toml", 0).says(&["--registry has no effect"]);
}

#[test]
fn a_stored_key_without_effect_loads_with_a_warning() {
    let registry = format!(
        "{UNIT}install-hint = 'ask'\n[family.py]\nkind = 'pytest'\ntests = 'a.py'\nargs = '-x'\n\
         [family.make]\nkind = 'command'\ncommand = 'true'\njobs = 1"
    );
    let world = World::new(&registry, &[("tests/a.sh", "true")]);
    world.tripline("test --family unit", 0).says(&["has no gate", "use `--fail-fast`", "limits nothing"]);
}
