//! The checkout's ignored set-up, as the comparison guards it. `observed::set_up` has the same for the observer.

use crate::scene::{NO_LAYERS, mentions, table};
use crate::support::World;

/// Each line, and the path that a finding names for it.
pub const CHANGES: &[(&str, &str)] = &[
    ("echo B=2 > .env", ".env"),
    ("rm web/.env.local", "web/.env.local"),
    ("echo >> .envrc", ".envrc"),
    ("mkdir .venv/lib/new", ".venv/lib/new"),
    ("echo x > own-rules/lib/a.py", "own-rules/lib/a.py"),
    ("echo x > web/node_modules/a/index.js", "web/node_modules/a/index.js"),
    ("rm web/node_modules/a/index.js", "web/node_modules/a"),
    ("chmod 600 web/node_modules/a/index.js", "web/node_modules/a/index.js"),
    ("rm -r web/node_modules", "web/node_modules"),
];
pub const HARMLESS: &str = "set -e; echo new > build/out; echo > .env.new; rm .env.new
    mkdir -p .venv/lib/__pycache__ web/node_modules/{.cache,.vite} fresh/node_modules
    touch .venv/lib/__pycache__/a.pyc web/node_modules/{.cache,.vite}/a fresh/node_modules/a
    rm -r web/node_modules/{.cache,.vite} .venv/lib/__pycache__";

/// A project whose one test is this script.
pub fn set_up(script: &str) -> World {
    let world = table("", &[("a", script)]);
    world.unpack(
        "-- .git/info/exclude\n.env*\n.venv/\nnode_modules/\n-- .env\nA=1\n-- .envrc\n\n-- web/.env.local\n\n\
         -- .venv/pyvenv.cfg\n\n-- .venv/lib/a.py\n\n-- web/node_modules/a/index.js\n\n-- build/out\nold\n\
         -- own-rules/.gitignore\n*\n-- own-rules/pyvenv.cfg\n\n-- own-rules/lib/a.py\n",
    );
    world
}

#[test]
fn a_change_is_noticed() {
    let beside_a_cache = ("rm -r web/node_modules/a; mkdir web/node_modules/.vite", "web/node_modules/a");
    for (line, path) in CHANGES.iter().chain([&beside_a_cache]) {
        let world = set_up(line);
        mentions(&world.test(NO_LAYERS, 120).0["findings"], &["checkout", path]);
    }
}

#[test]
fn caches_output_and_what_is_allowed_are_no_change() {
    let world = set_up(&format!("{HARMLESS}; touch .venv/lib/allowed.py"));
    world.registry(&format!("{}allow.write = '.venv/lib/allowed.py'", crate::support::UNIT));
    world.test(NO_LAYERS, 0);
}
