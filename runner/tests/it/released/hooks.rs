//! The pre-push hooks that `hook install` wrote, which stay in users' repositories after an upgrade.

use super::RELEASE_8C331E2 as RELEASE;
use crate::support::World;

const HOOKS: [&str; 3] = ["pre-push", "pre-push-with-flags", "pre-push-of-xtask"];
const HOOK_FILE: &str = ".git/hooks/pre-push";
const REGISTRY: &str = "[family.unit]\ntests = 'a.sh'\n[family.rest]\ntests = 'b.sh'";

/// A project with a remote that is up to date, and then this hook.
fn with_hook(name: &str) -> World {
    let world = World::new(REGISTRY, &[("a.sh", "true"), ("b.sh", "true")]);
    world.sh("git init -q --bare ~/remote && git remote add origin ~/remote && git push -qu origin main");
    world.write(HOOK_FILE, &RELEASE.text(name));
    world.sh(&format!("chmod +x {HOOK_FILE}"));
    // This stands in for Cargo, which would build an xtask and start it with the other words.
    world.script("../bin/cargo", r#"[ "$1" = xtask ] && exec tripline "${@:2}""#);
    world
}

/// A line that commits this script and pushes it.
fn push(script: &str, body: &str) -> String {
    format!("echo '{body}' > {script} && git commit -qam change && PATH=~/bin:$PATH git push")
}

#[test]
fn an_old_hook_still_tests_a_push() {
    for name in HOOKS {
        let world = with_hook(name);
        world.run(&push("a.sh", "false")).exits(1).says(&["a.sh", "1 failed"]);
        world.run(&push("a.sh", "exit 0")).exits(0).says(&["1 passed"]);
        assert_eq!(world.sh("git -C ~/remote show main:a.sh"), "exit 0\n", "{name}");
    }
}

#[test]
fn an_old_hooks_flags_still_apply() {
    with_hook("pre-push").run(&push("b.sh", "false")).exits(1).says(&["1 failed"]);
    with_hook("pre-push-with-flags").run(&push("b.sh", "false")).exits(0);
}

#[test]
fn install_replaces_an_old_hook_and_uninstall_removes_it() {
    for name in HOOKS {
        let world = with_hook(name);
        world.tripline("hook install", 0);
        assert_ne!(world.read(HOOK_FILE), RELEASE.text(name));

        let world = with_hook(name);
        world.tripline("hook uninstall", 0);
        assert!(!world.has(HOOK_FILE), "{name}");
    }
}
