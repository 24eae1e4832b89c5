//! Nothing of the work tree decides the hook's verdict. Python and Node have theirs in `suites/kinds`.

use crate::hook::{BREAK, MEND, hooked};

const RED: [&str; 2] = ["tests/unit-a.sh", "did not pass"];

#[test]
fn an_edit_that_git_does_not_show_covers_no_broken_commit() {
    for hide in [
        "git update-index --skip-worktree tests/unit-a.sh",
        "git update-index --assume-unchanged tests/unit-a.sh",
    ] {
        hooked().says(&format!("{BREAK}; commit; {hide}; {MEND}; git push"), 1, &RED);
    }
    let needs_file = "git config status.showUntrackedFiles no; echo 'test -e new' > tests/unit-a.sh";
    hooked().says(&format!("{needs_file}; commit; touch new; git push"), 1, &RED);
    let mode = "git config core.fileMode false; echo bin/tool > tests/unit-a.sh; commit; chmod +x bin/tool";
    hooked().says(&format!("{mode}; git push"), 1, &RED);
}

#[test]
fn a_sparse_work_tree_is_tested_whole() {
    let repo = hooked();
    repo.says(&format!("{BREAK}; commit; git sparse-checkout set src; git push"), 1, &RED);
    repo.sh("git sparse-checkout set tests; echo 'test -e bin/tool' > tests/unit-a.sh; commit; git push");
    repo.sh("test ! -e bin/tool");
}

#[test]
fn a_hidden_edit_in_a_submodule_covers_no_broken_commit() {
    let repo = hooked();
    repo.sh("git init -q ~/lib; cd ~/lib; echo false > helper; commit");
    repo.sh("git -c protocol.file.allow=always submodule -q add ~/lib lib");
    repo.sh("echo '. lib/helper' > tests/unit-a.sh; commit");
    repo.says("git -C lib update-index --skip-worktree helper; echo true > lib/helper; git push", 1, &RED);
}

#[test]
fn an_ignored_file_counts_only_once_it_is_lent() {
    let repo = hooked();
    repo.sh("mkdir src/build; echo true > src/build/lib; echo '. src/build/lib' > tests/unit-a.sh; commit");
    repo.says(
        "git push",
        1,
        &["lacks these of your work tree: src/build", "git config --add tripline.borrow"],
    );
    repo.says("git config --add tripline.borrow src/build; git push", 0, &["testing main"]);
    // Lending a folder replaces none of the commit's files in it.
    repo.sh("git config tripline.borrow src; echo '. src/build/lib; . src/code' > tests/unit-a.sh; commit");
    repo.says("echo false > src/code; git push", 0, &["a checkout of its own"]);
    repo.says("git config tripline.borrow ../notes; commit; git push", 1, &["no path in the work tree"]);
}

#[test]
fn caches_leave_the_tests_in_place() {
    let repo = hooked();
    repo.sh("mkdir -p target/x build/.idea; touch target/CACHEDIR.TAG build/.idea/x");
    repo.sh("echo 'test -d .git' > tests/unit-a.sh; commit; git push");
}

#[test]
fn an_edit_during_the_run_covers_no_broken_commit() {
    let repo = hooked();
    // In place, the test waits for the edit and then for its undoing.
    repo.sh(r#"echo false > src/code; cat > tests/unit-a.sh <<'TEST'
        meet() { test -f .git || { mkdir -p build; touch build/$1; until test -e build/$1-done; do sleep 0.02; done; }; }
        meet edit; . src/code; verdict=$?; meet undo; exit $verdict
TEST
        printf '[protect]\nunattributed = "warn"\n' >> families.toml; commit"#);
    let editor =
        "step() { until test -e build/$1; do sleep 0.02; done; echo $2 > src/code; touch build/$1-done; }";
    let lines = format!("{editor}; (step edit true; step undo false) & git push");
    repo.says(&lines, 1, &["the work tree changed while its tests ran", RED[1]]);
}

#[test]
fn the_registry_is_the_commits() {
    let repo = hooked();
    repo.says(&format!("{BREAK}; commit; echo 'version = 2' > families.toml; git push"), 1, &RED);
    repo.says("rm families.toml; git push", 1, &RED);
    let forgotten = "git checkout -q .; git rm -q --cached families.toml; git commit -qm x; git push";
    repo.says(forgotten, 1, &["families.toml is not committed"]);
}

#[test]
fn variables_and_programs_lead_to_the_commit() {
    let repo = hooked();
    repo.sh(
        r#"chmod +x bin/tool; mkdir ~/links ~/wrappers; ln -s "$PWD" ~/alias; ln -s "$PWD/bin/tool" ~/links
        printf '#!/bin/sh\nexec %s/bin/tool\n' "$PWD" > ~/wrappers/tool; chmod +x ~/wrappers/tool
        git worktree add -q ~/other
        echo 'if test -n "$NODE_PATH"; then "$NODE_PATH/tool"; else tool; fi' > tests/unit-a.sh"#,
    );
    for way in [
        "PATH=$PWD/bin:$PATH",
        "PATH=~/alias/bin:$PATH",
        "PATH=~/links:$PATH",
        "PATH=~/wrappers:$PATH",
        "NODE_PATH=$PWD/bin",
    ] {
        let push = |committed: &str, edited: &str| {
            format!(
                "echo {committed} > bin/tool; echo >> src/code; commit; echo {edited} > bin/tool; {way} git push"
            )
        };
        repo.says(&push("false", "true"), 1, &RED);
        repo.sh(&push("true", "false"));
    }
    let forgotten = "echo true > bin/tool; git rm -q --cached bin/tool; echo >> src/code; git commit -qam x";
    repo.says(&format!("{forgotten}; PATH=~/links:$PATH git push"), 1, &RED);
    let clean = "echo false > bin/tool; commit; chmod +x ~/other/bin/tool; PATH=~/other/bin:$PATH git push";
    repo.says(clean, 1, &["PATH leads to another work tree", RED[1]]);
}

#[test]
fn stops_where_the_commit_cannot_do_without_the_work_tree() {
    let repo = hooked();
    repo.says(
        r#"ln -s "$PWD/src/code" src/link; commit; touch x; git push"#,
        1,
        &["src/link leads into the work"],
    );
    let named = r#"rm src/link; echo "env.set.LIB = '$PWD/src'" >> families.toml; commit; touch y; git push"#;
    repo.says(named, 1, &["families.toml leads into the work tree"]);

    repo.sh("git reset -q --hard origin/main; echo 'requires = \"helper\"' >> families.toml; commit");
    repo.sh("mkdir build; echo true > build/helper; chmod +x build/helper");
    repo.says("PATH=$PWD/build:$PATH git push", 1, &["`git config --add tripline.borrow build/helper`"]);
    repo.says(
        "git config --add tripline.borrow build/helper; PATH=$PWD/build:$PATH git push",
        0,
        &["3 passed"],
    );
}

const CRATE: &str = r#"printf '[package]\nname = "app"\nedition = "2021"\n' > Cargo.toml
    program() { echo "fn main() { assert!($1) } #[test] fn t() { main() }" > src/main.rs; }"#;

#[test]
fn a_shared_target_folder_gives_no_other_commits_build() {
    let repo = hooked();
    repo.sh(&format!(
        r#"{CRATE}; printf '[family.rust]\nkind = "cargo"\n' >> families.toml
        program true; cargo generate-lockfile -q --offline; commit; git branch green; program false; commit
        export CARGO_TARGET_DIR=~/shared; git push origin green; git push origin main && exit 1; test ! -e ~/shared"#
    ));
    // Another clone's build is newer than the work tree's files, so Cargo would take it.
    let other = "git clone -qb green . ~/other; (cd ~/other; cargo test -q)";
    repo.says(
        &format!("export CARGO_TARGET_DIR=~/shared; {other}; git push origin main"),
        1,
        &["did not pass"],
    );
}

#[test]
fn a_script_starts_no_program_that_was_built_from_other_code() {
    let repo = hooked();
    let push = |lines: &str| format!("{CRATE}; {lines}; git push");
    repo.sh(&push("echo target/debug/app > tests/unit-a.sh; program true; cargo build -q; commit; touch x"));
    repo.says(&push("program false; commit; program true; cargo build -q"), 1, &RED);
    repo.says("git checkout -q src; git push", 1, &["target/debug/app may be out of date", RED[1]]);
}

#[test]
fn a_withheld_program_is_named_and_a_build_brings_it_back() {
    let repo = hooked();
    repo.sh(&format!("{CRATE}; echo target/debug/app > tests/unit-a.sh; program true; cargo build -q"));
    let hint = ["withheld, as they may be builds of other code: target/debug/app", "`cargo build`"];
    repo.says("echo '// x' >> src/main.rs; commit; git push", 1, &hint);
    repo.sh("cargo build -q; git push");
}

#[test]
fn a_program_is_out_of_date_after_a_change_of_its_settings_wherever_it_lies() {
    for (folder, flags, program, change) in [
        (".", "", "target/debug/app", "echo '# x' >> Cargo.toml"),
        (".", "", "target/debug/app", "mkdir .cargo; touch .cargo/config.toml"),
        (".", "--profile ci --config 'profile.ci.inherits=\"dev\"'", "target/ci/app", "program false"),
        (".", "--target $host", "target/$host/debug/app", "program false"),
        ("sub", "", "sub/target/debug/app", "program false"),
    ] {
        let lines = format!(
            "host=$(rustc -vV | sed -n 's/^host: //p'); echo {program} > tests/unit-a.sh; mkdir -p {folder}/src
            cd {folder}; {CRATE}; program true; cargo build -q {flags}; commit; touch x.md; git push; rm x.md
            {change}; commit; git push"
        );
        hooked().says(&lines, 1, &["passed", "/app may be out of date", RED[1]]);
    }
}

#[test]
fn a_restored_backup_gets_no_pass_from_the_build_of_the_edit() {
    let lines = format!(
        r#"{CRATE}; printf '[family.rust]\nkind = "cargo"\n' >> families.toml
        program false; cargo generate-lockfile -q --offline; commit
        sed -i.bak s/false/true/ src/main.rs; tripline test; mv src/main.rs.bak src/main.rs; git push"#
    );
    hooked().says(&lines, 1, &["src/main.rs changed after a build", RED[1]]);
}

#[test]
fn a_test_may_not_skip_for_want_of_an_ignored_file() {
    let repo = hooked();
    repo.sh("mkdir build; touch build/gen; echo 'exit 77' > tests/unit-b.sh; commit; git push");
    let stopped = "but not in the work tree: tests/unit-a.sh\n";
    for test in ["test -e build/gen || exit 77; false", "echo ok; test -e build/gen || echo 'ok # SKIP'"] {
        repo.says(&format!("echo \"{test}\" > tests/unit-a.sh; commit; git push"), 1, &[stopped, "borrow"]);
    }
    repo.sh("git config tripline.borrow build; git push; git config --unset tripline.borrow");
    // The work tree has another test by that name, and so cannot tell.
    let edited = format!("echo 'exit 77' > tests/unit-a.sh; commit; {MEND}; git push");
    repo.says(&edited, 0, &["perhaps for want of a file of the work tree: tests/unit-a.sh"]);
}

#[test]
fn what_git_status_passes_over_covers_no_broken_commit() {
    for (path, make) in [
        ("src/old", "mkdir src/old"),
        ("src/old", "mkdir -p src/old/__pycache__; touch src/old/__pycache__/a.pyc"),
        ("src/node_modules", "mkdir src/node_modules; touch src/node_modules/a.js"),
    ] {
        let ignore = "printf '__pycache__\\nnode_modules\\n' >> .git/info/exclude";
        let lines = format!("{ignore}; echo 'test -e {path}' > tests/unit-a.sh; commit; {make}; git push");
        hooked().says(&lines, 1, &RED);
    }
    for disguise in [
        "git replace HEAD:tests/unit-a.sh HEAD:tests/unit-b.sh; rm tests/unit-a.sh; git checkout -q tests",
        "git replace HEAD $(git commit-tree -p HEAD~ -m x HEAD~^{tree}); git reset -q --hard",
        "echo 'tests/unit-a.sh filter=fix' > .git/info/attributes; git config filter.fix.clean 'sed s/true/false/'
        echo true > tests/unit-a.sh; git add -u",
    ] {
        hooked().says(&format!("{BREAK}; commit; {disguise}; git push"), 1, &RED);
    }
}

#[test]
fn a_link_in_a_folder_of_modules_leads_to_the_commit() {
    for (variable, link) in [("PYTHONPATH", "app"), ("NODE_PATH", "@scope/app")] {
        let repo = hooked();
        repo.sh(&format!(
            r#"mkdir -p ~/modules/@scope; ln -s "$PWD/src" ~/modules/{link}; echo true > ~/modules/other
            echo '. ${variable}/other && . ${variable}/{link}/code' > tests/unit-a.sh"#
        ));
        let push = |committed: &str, edited: &str| {
            format!(
                "echo {committed} > src/code; commit; echo {edited} > src/code; {variable}=~/modules git push"
            )
        };
        repo.says(&push("false", "true"), 1, &RED);
        repo.sh(&push("true", "false"));
    }
}

#[test]
fn before_in_the_checkout_writes_to_no_file_of_the_users() {
    let repo = hooked();
    let files = ".venv/pyvenv.cfg .venv/lib/a.py linked/pyvenv.cfg .env data/a data/inner/a";
    repo.sh(
        "printf '%s\\n' .venv linked .env data >> .git/info/exclude; mkdir -p .venv/lib ~/{venv,data,inner}",
    );
    repo.sh("ln -s ~/venv linked; ln -s ~/env .env; ln -s ~/data data; ln -s ~/inner ~/data");
    repo.sh(&format!(
        "echo mine | tee {files}; for path in .env data; do git config --add tripline.borrow $path; done"
    ));
    let family = format!("[family.writes]\ntests = \"writes.sh\"\nbefore = \"echo lost | tee {files}\"");
    repo.sh(&format!("echo '{family}' >> families.toml; echo true > writes.sh; commit; touch draft"));
    repo.says("git push", 0, &["a checkout of its own", "lost"]);
    assert_eq!(repo.sh(&format!("sort -u {files}")), "mine");
}
