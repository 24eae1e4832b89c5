//! What only the observer sees of another work tree's code.

use crate::other_trees::{ACTIVATE, EDITABLE, install, test_second, two_trees};
use crate::support::UNIT;

#[test]
#[ignore = "needs the observer"]
fn the_observer_finds_a_use_that_no_file_shows() {
    let world = two_trees(UNIT, "python3 -B -c 'assert __import__(\"a\" + \"pp\").ANSWER == 1'");
    install(&world, EDITABLE);
    for arguments in ["", "--cached", "--cached"] {
        test_second(&world, ACTIVATE, arguments).exits(96).says(&["tests/a.sh used", "src/app.py"]);
    }
    world
        .run(&format!("{ACTIVATE}; cd .trees/b; tripline enter -- tests/a.sh"))
        .exits(96)
        .says(&["src/app.py"]);
}

#[test]
#[ignore = "needs the observer and pytest"]
fn pytest_is_refused_unless_it_puts_this_trees_code_first() {
    let world = two_trees("[family.py]\nkind = 'pytest'\ntests = ['tests/*.py']\ncommand = ['pytest']\n", "");
    world.write(".trees/b/tests/test_a.py", "import app\ndef test_a(): assert app.ANSWER == 2\n");
    let search_path = "export PYTHONPATH=$PWD/src";
    test_second(&world, search_path, "").exits(96).says(&["family `py` would test", "PYTHONPATH"]);
    world.write(".trees/b/pytest.ini", "[pytest]\npythonpath = src\n");
    test_second(&world, search_path, "").exits(0);
    let child = "import subprocess, sys\ndef test_b(): subprocess.run([sys.executable, '-m', 'app'])\n";
    world.write(".trees/b/tests/test_b.py", child);
    test_second(&world, search_path, "").exits(96).says(&["family `py` would test"]);
}
