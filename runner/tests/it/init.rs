//! `tripline init`.

use crate::support::World;

fn project(files: &[(&str, &str)]) -> World {
    let world = World::new("", &[]);
    world.sh("git rm -q families.toml");
    files.iter().for_each(|(path, text)| world.write(path, text));
    world
}

#[test]
fn it_takes_shell_tests_and_leaves_their_tools() {
    let world = project(&[
        ("tests/a.test.sh", ". \"$(dirname \"$0\")/test_shared.sh\"\n"),
        ("tests/test_b.sh", "true\n"),
        ("tests/test_shared.sh", "shared() { :; }\n"),
        ("tests/test_helper.sh", "helper() { :; }\n"),
        ("tests/make-fixture.sh", "false\n"),
        ("tests/fixtures/c.test.sh", "false\n"),
        ("tests/[odd] \"name\"/d.test.sh", "true\n"),
        ("tests/pane.test.sh", "tmux new-session -d\n"),
        ("scripts/test-deploy.sh", "false\n"),
        ("Makefile", "test:\n\ttrue\n"),
    ]);
    world.tripline("init", 0).says(&[
        "left out: tests/test_helper.sh, tests/test_shared.sh: taken for helpers",
        "left out: scripts/test-deploy.sh, tests/make-fixture.sh: not named like",
        "left out: tests/fixtures/c.test.sh: ",
        "left out: `make test`",
    ]);
    world.tripline("test --check-coverage", 0);
    let expected = "tests/[odd] \"name\"/d.test.sh\ntests/a.test.sh\ntests/test_b.sh\n";
    assert_eq!(world.sh("tripline test --list --family shell"), expected);
    assert_eq!(world.sh("tripline test --list --exclude-family shell"), "tests/pane.test.sh\n");
    assert!(world.read("families.toml").contains("requires = [\"tmux\"]"));
    world.tripline("test --family shell", 0);
}

#[test]
fn a_test_that_drives_a_tool_through_a_helper_gets_a_lab_and_a_pane() {
    let world = project(&[
        ("bin/herdr-lab.sh", "herdr \"$@\" --session lab\n"),
        ("tests/herdr-safety.sh", ". bin/herdr-lab.sh\n"),
        ("tests/calls.test.sh", "bin/herdr-lab.sh pane list\n"),
        ("tests/loads.test.sh", ". tests/herdr-safety.sh\n"),
        ("tests/mentions.test.sh", "echo 'no herdr here'; file=tests/herdr-checks.test.sh\n"),
        ("tests/herdr-checks.test.sh", "command -v herdr || exit 77\n. tests/lib.sh\n"),
    ]);
    world.tripline("init", 0);
    assert_eq!(world.sh("tripline test --list --family shell"), "tests/mentions.test.sh\n");
    world.tripline("explain tests/loads.test.sh", 0).says(&["shell-herdr", "herdr: a stand-in", "in a pane"]);
}

#[test]
fn a_script_that_skips_by_way_of_a_library_is_gated() {
    let world = project(&[
        ("tests/helpers/lib.sh", "need() {\n  command -v \"$1\" || exit 77\n}\n"),
        ("tests/helpers/live.sh", ". \"$here/lib.sh\"\ncommand -v tmux || exit 77\n"),
        ("tests/asks.test.sh", ". tests/helpers/lib.sh\nneed herdr\n"),
        ("tests/loads.test.sh", ". tests/helpers/live.sh\n"),
        ("tests/plain.test.sh", ". tests/helpers/lib.sh\nneed jq\necho herdr\n"),
    ]);
    world.tripline("init", 0);
    for (family, test) in [("shell-herdr", "asks"), ("shell-tmux", "loads"), ("shell", "plain")] {
        assert_eq!(
            world.sh(&format!("tripline test --list --family {family}")),
            format!("tests/{test}.test.sh\n")
        );
    }
}

#[test]
fn the_coverage_has_a_gap_where_bats_would_run_more() {
    let world = World::new(
        "[family.bats]\nkind = 'bats'\nper = 'file'\ncommand = 'true'\ntests = 'test/*.bats'",
        &[],
    );
    world.unpack("-- test/a.bats\n\n-- test/fixtures/b.bats\n\n-- example/c.bats\n");
    world.tripline("test --check-coverage", 0).says(&["left out: test/fixtures/b.bats"]);
    world.write("test/new/d.bats", "");
    world.tripline("test --check-coverage", 96).says(&["1 gap", "test/new/d.bats is in no family"]);
}

#[test]
fn without_a_naming_rule_it_takes_the_scripts_of_the_test_folder() {
    let world =
        project(&[("test/login.sh", "true\n"), ("test/deep/data.sh", "false\n"), ("test/lib.sh", "")]);
    world.tripline("init", 0);
    world.tripline("test --check-coverage", 0);
    assert_eq!(world.sh("tripline test --list"), "test/login.sh\n");
}

#[test]
fn it_follows_pytests_configuration_and_passes_over_vendored_bats() {
    let world = project(&[
        ("setup.cfg", "[tool:pytest]\ntestpaths =\n    checks\npython_files = check_*.py\n"),
        ("checks/deep/check_a.py", "def test_a(): pass\n"),
        ("other/check_b.py", "def test_b(): pass\n"),
        ("test/a.bats", ""),
        ("test/test_helper/bats-assert/test/b.bats", ""),
    ]);
    world.tripline("init", 0).says(&["pytest, bats", "other/check_b.py", "bats-assert/test/b.bats"]);
    let registry = world.read("families.toml");
    let globs: Vec<_> = registry.lines().filter(|line| line.starts_with("tests = ")).collect();
    assert_eq!(globs, [r#"tests = ["checks/**/check_*.py"]"#, r#"tests = ["test/*.bats"]"#]);
}

#[test]
fn it_falls_back_on_the_projects_own_command() {
    for (file, text, family) in [
        ("Makefile", "check test: all\n\ttrue\n", "make\n"),
        ("package.json", r#"{"scripts": {"test": "ava"}}"#, "npm\n"),
    ] {
        let world = project(&[(file, text)]);
        world.tripline("init", 0);
        assert_eq!(world.sh("tripline test --list"), family);
    }
}

#[test]
fn it_names_the_javascript_tests_that_get_no_family() {
    let package = r#"{"scripts": {"test": "node --test"}}"#;
    let world = project(&[
        ("tests/a.test.sh", "true\n"),
        ("tests/e.test.js", ""),
        ("docs/package.json", "{}"),
        ("frontend/package.json", package),
        ("frontend/a.test.js", ""),
        ("frontend/node_modules/x/package.json", package),
        ("packages/x/package.json", package),
    ]);
    world
        .tripline("init", 0)
        .says(&["left out: frontend/package.json, packages/x/package.json: ", "left out: tests/e.test.js: "]);
}

#[test]
fn it_leaves_out_what_cargo_does_not_build_by_default() {
    let world = project(&[
        (
            "rust/Cargo.toml",
            "[workspace]\nmembers = ['a', 'firmware']\ndefault-members = ['a']\nresolver = '2'\n",
        ),
        ("rust/a/Cargo.toml", "[package]\nname = 'a'\nedition = '2021'\n"),
        ("rust/a/src/lib.rs", "#[test] fn works() {}"),
        ("rust/firmware/Cargo.toml", "[package]\nname = 'firmware'\nedition = '2021'\n"),
        ("rust/firmware/src/lib.rs", "compile_error!(\"not for this platform\");"),
        ("rust/fuzz/Cargo.toml", "[workspace]\n"),
    ]);
    world.tripline("init", 0).says(&[
        "firmware",
        ": not in `default-members`",
        "left out: rust/fuzz/Cargo.toml: ",
    ]);
    world.tripline("test --check-coverage", 0).says(&["1 test"]);
}

#[test]
fn it_writes_nothing_over_a_registry_or_without_tests() {
    let world = project(&[("package.json", r#"{"scripts": {"test": "echo \"Error: no test specified\""}}"#)]);
    world.tripline("init", 4).says(&["found no tests"]);
    assert!(!world.root.join("families.toml").exists());

    world.write("tests/a.test.sh", "true\n");
    world.write("families.toml", "mine");
    world.tripline("init", 96).says(&["already exists"]);
    assert_eq!(world.read("families.toml"), "mine");
}

#[test]
fn scripts_beside_a_program_get_its_build() {
    for (source, helper, expected) in [
        ("src/main.rs", "app", Some("cargo build")),
        ("src/main.rs", "BIN=$CARGO_TARGET_DIR/release/app", Some("cargo build --release")),
        ("src/lib.rs", "true", None),
    ] {
        let manifest = "[package]\nname = 'app'\nedition = '2021'\n[workspace]\n";
        let world = project(&[
            ("Cargo.toml", manifest),
            (source, ""),
            ("tests/a.test.sh", ""),
            ("tests/lib/common.bash", helper),
        ]);
        world.tripline("init", 0);
        let registry: toml::Table = world.read("families.toml").parse().unwrap();
        assert_eq!(registry["family"]["shell"].get("before").and_then(toml::Value::as_str), expected);
    }
}

#[test]
fn scripts_start_where_and_how_the_makefile_starts_them() {
    let makefile = "export MODE = quick\nNOW := $(shell touch ran)\nT = $(wildcard tests/t[0-9]*.sh)\n\
                    test: $(T)\n\
                    $(T):\n\t+cd tests && sh $(notdir $@)\n.PHONY: test $(T)\n";
    let test = ". ./lib.sh && [ \"$MODE\" = quick ]\n";
    let world = project(&[
        ("Makefile", makefile),
        ("tests/lib.sh", ""),
        ("tests/t1-a.sh", test),
        ("tests/t2-b.sh", test),
        ("tests/test_by_hand.sh", "false\n"),
    ]);
    world.tripline("init", 0).says(&["follow `make test`", "tests/test_by_hand.sh: not seen to be run"]);
    assert!(!world.root.join("ran").exists());
    world.tripline("test", 0).says(&["2 passed"]);
}

#[test]
fn a_command_that_is_not_understood_stays_whole() {
    let world = project(&[
        ("Makefile", "test:\n\tseed-database && tests/a.test.sh\n"),
        ("tests/a.test.sh", "true\n"),
    ]);
    world.tripline("init", 0).says(&["`make test` stays whole", "`seed-database`"]);
    assert_eq!(world.sh("tripline test --list"), "make\n");
}

#[test]
fn a_script_that_names_its_neighbours_starts_beside_them() {
    let world = project(&[("tests/test_a.sh", ". ./shared.sh\n"), ("tests/shared.sh", "")]);
    world.tripline("init", 0);
    world.tripline("test", 0).says(&["1 passed"]);
}

#[test]
fn scripts_that_are_the_data_of_other_tests_are_left_out() {
    let world = project(&[
        ("tests/test_a.py", "def test_a(): assert 'tests/sample/'\n"),
        ("tests/sample/test_hook.sh", "false\n"),
        ("tests/steps/finish.sh", "false\n"),
        ("tests/run.sh", "deploy\n"),
        ("ci/deploy_test.sh", "false\n"),
    ]);
    world.tripline("init", 0).says(&["with: pytest\n", "tests/sample/test_hook.sh: taken for the data"]);
}

#[test]
fn the_projects_copy_of_bats_is_used_and_its_tests_are_not() {
    let world = project(&[("test/a.bats", ""), ("test/bats/test/b.bats", ""), ("test/bats/libexec/x", "")]);
    world.script("test/bats/bin/bats", "");
    world.tripline("init", 0).says(&["left out: test/bats/test/b.bats"]);
    assert!(world.read("families.toml").contains(r#"command = ["test/bats/bin/bats"]"#));
}

#[test]
fn a_runner_keeps_its_family_and_the_settings_of_its_call() {
    let cargo = "-- Cargo.toml\n[package]\nname = 'a'\n[workspace]\n-- src/lib.rs\n";
    let go = "-- go.mod\nmodule a\n-- unit/a_test.go\n\n-- e2e/b_test.go\n";
    let pytest = "-- tests/test_a.py\ndef test_a(): pass\n";
    for (files, recipe, keys) in [
        (
            cargo,
            "A=1 cargo test --features x,y -- --test-threads=1",
            &[r#"["x", "y"]"#, "parallel = false", "A = "][..],
        ),
        (go, "go vet ./... && go test -v -tags one -short ./unit/...", &[r#"["one"]"#, "-short", "!./e2e"]),
        (
            pytest,
            "PYTHONPATH=src uv run pytest --cov a -W error tests",
            &[r#"args = ["-W", "error"]"#, r#""src""#],
        ),
    ] {
        let world = project(&[("Makefile", &format!("test: lint\n\t{recipe}\nlint:\n\tspell\n"))]);
        world.unpack(files);
        world.tripline("init", 0).says(&["follow `make test`"]);
        let registry = world.read("families.toml");
        assert!(keys.iter().all(|key| registry.contains(key)) && !registry.contains("make"), "{registry}");
    }
}

#[test]
fn poetry_is_asked_for_its_virtualenv() {
    let world = project(&[("poetry.lock", ""), ("tests/test_a.py", "def test_a(): pass\n")]);
    world.script("../bin/poetry", "echo REAL_HOME/envs/app");
    let init = "rm -f families.toml; PATH=~/bin:$PATH tripline init";
    world.run(init).exits(0).says(&["poetry.lock", "the pytest on PATH", "`poetry install`"]);
    for program in ["python", "pytest"] {
        world.script(&format!("../envs/app/bin/{program}"), "exit 1");
    }
    world.run(init).exits(0).says(&["runs in the virtualenv"]);
    assert!(world.read("families.toml").contains("/envs/app/bin:${PATH}"));
}

#[test]
fn no_value_of_the_caller_or_of_an_ignored_file_is_written() {
    for makefile in ["include build/local.mk\nexport TOKEN\n", "export TOKEN = $(MINE)\n"] {
        let makefile = format!("{makefile}test:\n\ttests/a.test.sh\n");
        let files =
            [("Makefile", &*makefile), ("build/local.mk", "TOKEN = hunter2\n"), ("tests/a.test.sh", "")];
        let world = project(&files);
        let said = world.sh("MINE=hunter2 tripline init && cat families.toml");
        assert!(said.contains("`make test` stays whole") && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn the_test_environments_of_hatch_and_tox_are_used() {
    let hatch = ("pyproject.toml", "[tool.hatch.envs.default]\n");
    for (sign, folder, line) in [
        (hatch, "../envs/hatch-test.py3", "/envs/hatch-test.py3/bin:"),
        (("tox.toml", ""), ".tox/3.11", r#"PYTHONPATH = "${PWD}/src""#),
    ] {
        let world = project(&[sign, ("tests/test_a.py", "def test_a(): pass\n")]);
        world.script(
            "../bin/hatch",
            "echo REAL_HOME/envs/${3:-default}.py2; echo REAL_HOME/envs/${3:-default}.py3",
        );
        let package = ".tox/3.11/lib/python3.11/site-packages/app-1.dist-info";
        world.write(format!("{package}/direct_url.json"), r#"{"url": "file:///app.whl"}"#);
        world.write(format!("{package}/RECORD"), "app.py,1,1");
        world.write("src/app.py", "");
        // The first has no pytest, and the second is for another job.
        for program in [".venv/bin/python", ".tox/lint/bin/pytest"] {
            world.script(program, "exit 1");
        }
        for program in ["python", "pytest"] {
            world.script(&format!("{folder}/bin/{program}"), "exit 1");
        }
        let registry = world.sh("PATH=~/bin:$PATH tripline init >&2; cat families.toml");
        assert!(registry.contains(line) && !registry.contains("before"), "{registry}");
    }
}

#[test]
fn a_runner_script_is_known_by_its_words_and_examples_are_no_tests() {
    let world = project(&[("a_test.sh", "true\n"), ("examples/b_test.sh", "false\n")]);
    world.tripline("init", 0).says(&["examples/b_test.sh: taken for examples"]);
    assert_eq!(world.sh("tripline test --list"), "a_test.sh\n");
    world.script("test_runner", "for shell in $(cat shells); do $shell a_test.sh; done");
    world.run("rm families.toml; tripline init").exits(0).says(&["`./test_runner` stays whole"]);
}

#[test]
fn a_build_never_becomes_a_before() {
    let makefile = |test: &str| format!("test: out\n\t{test}\nout:\n\tmkdir out\n");
    let world =
        project(&[("Makefile", &makefile("sh tests/a.test.sh")), ("tests/a.test.sh", "[ -d out ]\n")]);
    world.tripline("init", 0).says(&["`make test` stays whole", "`mkdir out`", "`allow.write`"]);
    let registry = world.read("families.toml");
    assert!(!registry.contains("before"), "{registry}");
    world.write("families.toml", &registry.replace("# allow.write = [\"build", "allow.write = [\"out"));
    world.tripline("test", 0).says(&["1 passed"]);

    for (recipe, files) in [
        ("pytest", "-- test_a.py\ndef test_a(): pass\n"),
        ("go test ./...", "-- go.mod\nmodule a\n-- a_test.go\n"),
        ("cargo test", "-- Cargo.toml\n[package]\nname = 'a'\n[workspace]\n-- src/lib.rs\n"),
    ] {
        let world = project(&[("Makefile", &makefile(recipe))]);
        world.unpack(files);
        world.tripline("init", 0).says(&["left out: `mkdir out`", "`before` could", "unguarded"]);
        let registry = world.read("families.toml");
        assert!(!registry.contains("before") && registry.contains("# [family.make]"), "{registry}");
    }
}

#[test]
fn no_value_of_a_private_file_and_no_secret_is_written() {
    let plain = "test:\n\tsh tests/a.test.sh\n";
    let including = &format!("include a.mk\n{plain}");
    for (makefile, set_up) in [
        ("test:\n\t./wrap sh tests/a.test.sh\n", "echo 'A=hunter2 \"$@\"' >wrap; echo wrap >.gitignore"),
        (plain, "printf 'export A=hunter2\\ninclude Makefile' >GNUmakefile; echo 'GNU*' >.gitignore"),
        (including, "echo export A=hunter2 >../a.mk; ln -s ../a.mk ."),
        (including, "echo export A=hunter2 >b.mk; ln -s b.mk a.mk; echo b.mk >.gitignore"),
        (including, "echo export A=hunter2 >a.mk; echo a.mk >.gitignore; rm -rf .git"),
        (
            including,
            "echo export A=hunter2 >a.mk; echo a.mk >../all; git config core.excludesFile $PWD/../all",
        ),
        (including, "echo export API_TOKEN=hunter2 >a.mk"),
        ("test:\n\tsh tests/a.test.sh --password hunter2\n", "true"),
        ("test:\n\tURL=db://me:hunter2@host pytest\n", "echo 'def test_a(): pass' >test_a.py"),
    ] {
        let world = project(&[("Makefile", makefile), ("tests/a.test.sh", "")]);
        let said = world.sh(&format!("{set_up}; tripline init && cat families.toml"));
        assert!(said.contains("with: make\n") && !said.contains("hunter2"), "{set_up}: {said}");
    }
}

#[test]
fn a_runners_family_is_not_said_to_follow_a_makefile_that_was_partly_read() {
    let world = project(&[("Makefile", "-include mk/*.mk\ntest:\n\tpytest\n"), ("mk/a.mk", "")]);
    world.write("test_a.py", "def test_a(): pass\n");
    let done = world.tripline("init", 0);
    done.says(&["with: pytest\n", "did not read `mk/*.mk`"]);
    assert!(!done.said().contains("families follow"));
}

#[test]
fn each_step_that_is_dropped_is_named() {
    let makefile = "test: lint\n\trm -f state\n\tsh tests/a.test.sh\n\tsh tests/format.sh\n\tsh style.sh\n\
                    \tshellcheck a\nlint:\n\tspell\n";
    let world = project(&[
        ("Makefile", makefile),
        ("tests/a.test.sh", ""),
        ("tests/format.sh", "false"),
        ("style.sh", ""),
    ]);
    let done = world.tripline("init", 0);
    done.says(&["left out: `spell`", "`rm -f state`", "`sh style.sh`", "`shellcheck a`"]);
    assert!(!done.said().contains("format.sh"));
    assert_eq!(world.test("", 100).status("suite"), "fail");
}

#[test]
fn prove_judges_the_files_that_it_would_run() {
    if project(&[]).sh("command -v prove || true").is_empty() {
        return;
    }
    for (options, arguments) in [("", ""), ("-l --exec ''", ":: a")] {
        let world = project(&[("Makefile", &format!("test:\n\tprove {options} t {arguments}\n"))]);
        let files = [
            ("t/no-plan.t", "true", "fail"),
            ("t/fails.t", "echo 1..1; echo not ok 1", "fail"),
            ("t/passes.t", "echo 1..2; echo ok 1 - one; echo 'ok 2 # skip two'", "pass"),
            ("t/skips.t", "echo '1..0 # SKIP none'", "skip"),
        ];
        for (file, body, _) in files {
            world.script(file, body);
        }
        world.tripline("init", 0).says(&["follow `make test`"]);
        let report = world.test("", 100);
        for (file, _, status) in files {
            assert_eq!(report.status(file), status, "{file}");
        }
        assert_eq!(report.test("t/passes.t")["cases"].as_array().map(Vec::len), Some(2));
    }
}

#[test]
fn a_script_that_starts_the_other_tests_is_none_itself() {
    let tox = "[testenv]\nsetenv =\n  QUICK = {env:QUICK:1}\ncommands = pytest\n";
    let world =
        project(&[("tox.ini", tox), ("test_a.py", "def test_a(): pass\n"), ("py.test.sh", "pytest --cov\n")]);
    world.tripline("init", 0).says(&["py.test.sh: taken for a way to start"]);
    assert!(world.read("families.toml").contains(r#"QUICK = "1""#));
}

#[test]
fn an_unknown_flag_of_go_test_swallows_no_package() {
    let world = project(&[("Makefile", "test:\n\tgo test -fullpath ./...\n")]);
    world.unpack("-- go.mod\nmodule a\n-- a_test.go\n\n-- inner/b_test.go\n");
    world.tripline("init", 0).says(&["`-fullpath`"]);
    assert!(!world.read("families.toml").contains("packages"));
}

#[test]
fn an_exported_script_is_no_secret_that_the_tests_need() {
    let makefile = "define SCRIPT\nimport os\nprint(pathname2url)\nendef\nexport SCRIPT\ntest:\n\tpytest\n";
    let world = project(&[("Makefile", makefile), ("test_a.py", "def test_a(): pass\n")]);
    world.tripline("init", 0).says(&["with: pytest", "`SCRIPT`"]);
    assert!(!world.read("families.toml").contains("pathname2url"));
}
