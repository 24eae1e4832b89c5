//! What a sandbox's HOME shows of the real one, and variables that lead into the sandbox.

use crate::scene::{NO_LAYERS, table};
use crate::support::{UNIT, World};

#[test]
fn a_shared_path_appears_in_its_familys_home_and_in_no_other() {
    let families = "[family.a]\ntests = 'a*.sh'\nshare = ['~/.cache/app', '~/.cache/app/m', '~/deep/er/file', '~/none']\n\
        [family.b]\ntests = 'b.sh'";
    let has_all = "grep -q 1 ~/.cache/app/m && grep -q 2 ~/deep/er/file && [ ! -L ~/none ]";
    let world = World::new(families, &[("a1.sh", has_all), ("a2.sh", has_all), ("b.sh", "[ ! -e ~/deep ]")]);
    world.write("../.cache/app/m", "1");
    world.write("../deep/er/file", "2");
    world.tripline("test -j 1", 0).says(&["3 passed"]);
    assert_eq!(world.read("../.cache/app/m"), "1");
}

#[test]
fn downloads_are_shared() {
    let mut world =
        table("", &[("a", "[ -e ~/.cache/node/corepack/pnpm ] && find -L ~ -name chromium | grep .")]);
    world.write("../.cache/node/corepack/pnpm", "");
    world.write("../moved/chromium", "");
    world.set("PLAYWRIGHT_BROWSERS_PATH", &world.home.join("moved").to_string_lossy());
    world.tripline("test", 0);
}

#[test]
fn cargo_works_offline_and_installs_in_the_tests_own_home() {
    let script = r#"set -e; [ -z "${CARGO_HOME-}" ]; [ -e ~/.cargo/registry/mark ]
        cd "$(mktemp -d)"; cargo new -q --vcs none x; echo 'dep = "1"' >> x/Cargo.toml
        cargo install -q --offline --debug --path x; ~/.cargo/bin/x"#;
    let world = table("", &[("a", script)]);
    world.unpack(
        "-- ../.cargo/config.toml\ninstall.root = 'elsewhere'\n\
         source.crates-io.replace-with = 'near'\nsource.near.directory = 'vendor'\n\
         -- ../.cargo/registry/mark\n\n\
         -- ../vendor/dep/Cargo.toml\npackage = { name = 'dep', version = '1.0.0' }\n\
         -- ../vendor/dep/src/lib.rs\n\n\
         -- ../vendor/dep/.cargo-checksum.json\n{\"files\": {}}\n",
    );
    world.sh("env -u CARGO_HOME tripline test");
    assert!(!world.has("../.cargo/bin"));
}

#[test]
fn variables_are_expanded() {
    let keys = "env.set = { A = '${HOME}/a', B = '${A}:${NONE}:$${A}', PATH = '${PATH}:/more' }";
    let script = r#"[ "$B" = "$HOME/a::\${A}" ] && [[ $PATH = */bin*:/more ]]"#;
    let world = table(keys, &[("a", script)]);
    world.tripline("test", 0);
}

#[test]
fn bad_keys_are_refused_with_their_cause() {
    let world = World::new(UNIT, &[]);
    for (keys, cause) in [
        ("share = '/opt/data'", "only what lies in your home"),
        ("share = '~/a/../../b'", "only what lies in your home"),
        ("share = '~/.config'", "for itself"),
        ("share = '~'", "for itself"),
        ("share = '~/.config/herdr'", "for itself"),
        ("allow.hosts = 'https://example.org'", "leave out the scheme"),
        ("allow.hosts = '*.example.org'", "name each host"),
        ("allow.ports = '90-80'", "90-80 is not a port"),
        ("allow.ports = 70000", "70000 is not a port"),
        ("allow.hosts = 'a'\nnetwork = 'private'", "reaches no other host"),
        ("expect-trip = 'secrets'", "trips no test"),
        ("env.set.A = '${B:-x}'", "the value of A has a `${`"),
        ("env.set = { A = '${B}', B = '${A}' }", "circle"),
    ] {
        world.registry(&format!("{UNIT}{keys}"));
        world.tripline("test", 96).says(&["families.toml:5", cause]);
    }
}

#[test]
fn naming_a_toolchains_home_leads_to_the_real_one() {
    let script = r#"[ -e "$CARGO_HOME/mark" ] && [ -e "$PYTHONUSERBASE/lib/python3.11/mark" ]"#;
    let world = table("env.pass = ['CARGO_HOME', 'PYTHONUSERBASE']", &[("a", script)]);
    world.write("../.cargo/mark", "");
    world.write("../.local/lib/python3.11/mark", "");
    world.sh("env -u CARGO_HOME tripline test");
}

/// A home with a Python of pyenv's, a Go module, Go's settings and a browser.
fn with_toolchains(script: &str) -> World {
    let world = table("", &[("a", script)]);
    let settings = format!("GOPROXY=off\nGOPATH={}/gopath\n", world.home.display());
    world.unpack(
        "-- ../.pyenv/version\n3.12\n-- ../.pyenv/versions/3.12/python\nmine\n-- ../.nvm/versions/node/v20/bin/node\nmine\n\
         -- ../gopath/pkg/mod/example.org/lib/go.mod\nmine\n-- ../moved/chromium/chrome\nmine\n",
    );
    world.write("../go-settings", &settings);
    world
}

#[test]
fn no_variable_leads_to_a_toolchain_and_emptying_its_folder_harms_nothing() {
    let script = r#"set -e; [ -z "$PYENV_ROOT$NVM_DIR$GOMODCACHE" ]; cd
        grep mine .pyenv/versions/"$(cat .pyenv/version)"/python; grep mine .nvm/versions/node/v20/bin/node
        grep mine go/pkg/mod/example.org/lib/go.mod; [ "$(find . -name env -exec cat {} +)" = GOPROXY=off ]
        echo system > .pyenv/version
        rm -rf .pyenv/versions/* .nvm/versions/node/* go/pkg/mod/* {.cache,Library/Caches}/ms-playwright/*"#;
    let world = with_toolchains(script);
    let listing = || world.sh("cd; grep -r . .pyenv .nvm gopath moved");
    let before = listing();
    let variables = "-u PYENV_ROOT GOENV=~/go-settings PLAYWRIGHT_BROWSERS_PATH=~/moved";
    world.sh(&format!("env {variables} tripline test {NO_LAYERS}"));
    assert_eq!(listing(), before);
}
