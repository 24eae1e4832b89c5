//! A run in one work tree does not pass on the code of another.

use crate::scene::NO_LAYERS;
use crate::support::{Done, UNIT, World};

const IMPORTS: &str = "python3 -B -c 'import app; assert app.ANSWER == 1'";
const LINK_ON_PATH: &str = "mkdir -p ~/bin; ln -sf $PWD/bin/tool ~/bin; export PATH=~/bin:$PATH";
const REFUSED: &str = "would test the code of another work tree";

/// The code is sound in the first work tree, and broken in the second, which is nested in it.
pub fn two_trees(registry: &str, script: &str) -> World {
    let world = World::new(registry, &[("tests/a.sh", script), ("bin/tool", "true")]);
    world.write(".gitignore", ".trees\n.venv\nnode_modules\ntarget\nCargo.lock\ndata\n");
    world.write("src/app.py", "ANSWER = 1\n");
    world.write("Cargo.toml", "[package]\nname = 'one'\nedition = '2021'\n[lib]\ndoctest = false\n");
    world.write("src/lib.rs", "#[test] fn works() {}\n");
    world.sh("git add -A && git commit -qm code && git worktree add -q .trees/b");
    world.write(".trees/b/src/app.py", "ANSWER = 2\n");
    world.write(".trees/b/src/lib.rs", "#[test] fn works() { panic!() }\n");
    world
}

/// Makes a virtualenv in the first work tree, and runs a line in its `site-packages`.
pub fn install(world: &World, line: &str) {
    world.sh(&format!("python3 -m venv --without-pip .venv; top=$PWD; cd .venv/lib/*/site-packages; {line}"));
}

/// Runs the second tree's tests after a line in the first.
pub fn test_second(world: &World, line: &str, arguments: &str) -> Done {
    world.run(&format!("{line}; cd .trees/b; tripline test {arguments}"))
}

pub const ACTIVATE: &str = ". .venv/bin/activate";
pub const EDITABLE: &str = "echo $top/src > app.pth";

#[test]
fn an_editable_install_of_another_tree_is_refused() {
    let finder = "echo 'import finder; finder.install()' > app.pth; \
                  echo \"MAPPING = {'app': '$top/src/app'}; install = list\" > finder.py";
    for (line, way) in [(EDITABLE, "app.pth"), (finder, "app.pth"), ("ln -s $top/src/app.py .", "app.py")] {
        let world = two_trees(UNIT, IMPORTS);
        install(&world, line);
        test_second(&world, ACTIVATE, NO_LAYERS).exits(96).says(&[REFUSED, way, "pip install -e"]);
    }
}

#[test]
fn a_virtualenv_of_another_tree_is_fine_where_its_code_is_not_used() {
    let world = two_trees(UNIT, "# import app\npython3 -c 'import json'");
    install(&world, EDITABLE);
    world.script(".trees/b/tests/unselected.sh", IMPORTS);
    test_second(&world, ACTIVATE, "tests/a.sh").exits(0);
    world.sh("rm .trees/b/tests/unselected.sh");
    world.script(".trees/b/tests/a.sh", &IMPORTS.replace('1', "2"));
    test_second(&world, &format!("{ACTIVATE}; export PYTHONPATH=src"), "").exits(0);

    world.script(".trees/b/tests/a.sh", "python3 -B -c 'import third_party'");
    world.sh("cd .venv/lib/*/site-packages; rm app.pth; touch third_party.py");
    test_second(&world, ACTIVATE, "").exits(0);
}

#[test]
fn the_tree_that_is_installed_runs_its_own_tests() {
    let world = two_trees(UNIT, IMPORTS);
    install(&world, EDITABLE);
    world.sh(&format!("{ACTIVATE}; tripline test"));
}

#[test]
fn a_variable_or_a_link_into_another_trees_code_is_refused_if_a_test_follows_it() {
    let registry = format!("{UNIT}env.pass = ['APP']\n");
    for (line, script, way) in [
        ("export PYTHONPATH=$PWD/src", IMPORTS, "PYTHONPATH"),
        (LINK_ON_PATH, "tool", "`tool` on PATH"),
        (LINK_ON_PATH, "PATH=$TMPDIR/fake:$PATH; A='b c' timeout 5 tool", "`tool` on PATH"),
        ("export APP=$PWD/bin/tool", "\"$APP\"", "APP"),
        (
            "mkdir -p node_modules/@a; ln -sfn ../../src node_modules/@a/b",
            "node -e 'require(\"@a/b\")'",
            "@a/b",
        ),
    ] {
        let world = two_trees(&registry, script);
        test_second(&world, line, NO_LAYERS).exits(96).says(&[REFUSED, way]);
        world.script(".trees/b/tests/a.sh", "bin/tool");
        test_second(&world, line, "").exits(0);
    }
}

#[test]
fn a_variable_may_name_another_trees_ignored_files_or_be_set_on_purpose() {
    let world = two_trees(&format!("{UNIT}env.pass = ['APP']\n"), "cat \"$APP\"");
    world.write("data/large", "");
    test_second(&world, "export APP=$PWD/data/large", "").exits(0);
    test_second(&world, "top=$PWD", "--env APP=$top/src/app.py").exits(0);
}

#[test]
fn a_shared_target_folder_gives_no_build_of_another_tree() {
    let mut world = two_trees("[family.rust]\nkind = 'cargo'\n", "true");
    world.set("CARGO_TARGET_DIR", &world.home.join("shared").display().to_string());
    world.sh("cargo test -q && tripline test");
    test_second(&world, "true", "").exits(100);
}

#[test]
fn nor_does_a_target_folder_to_which_another_tree_links() {
    let world = two_trees("[family.rust]\nkind = 'cargo'\n", "true");
    world.sh("mkdir target; ln -s ../../target .trees/b/target; cp src/lib.rs .trees/b/src");
    world.write("src/lib.rs", "#[test] fn works() { panic!() }\n");
    world.sh("cd .trees/b; cargo test -q");
    world.tripline("test", 100);
}

#[test]
fn this_trees_programs_take_the_place_of_anothers_on_path() {
    let world = two_trees(UNIT, "name=tool; $name");
    world.script(".trees/b/bin/tool", "exit 3");
    test_second(&world, "export PATH=$PWD/bin:$PATH", NO_LAYERS).exits(100);
    for command in ["enter", "exec"] {
        world.run(&format!("PATH=$PWD/bin:$PATH; cd .trees/b; tripline {command} -- tests/a.sh")).exits(3);
    }
}
