//! `tripline test --changed`.

use crate::repo::{EVERYTHING, REGISTRY, Repo, UNIT};

const LIST: &str = "tripline test --list --changed";

#[test]
fn maps_each_kind_of_change() {
    let repo = Repo::new(REGISTRY);
    for (change, expected) in [
        ("true", ""),
        ("echo >> src/code", UNIT),
        ("echo >> src/code; commit", UNIT),
        ("echo >> src/code; git add -A; echo true > src/code", UNIT),
        ("echo >> src/code; commit; echo true > src/code", UNIT),
        ("mkdir src/new; touch 'src/new/é \"x\"'; cd tests", UNIT),
        ("rm bin/tool", "tests/slow-a.sh"),
        ("git mv bin/tool tool.md; commit", "tests/slow-a.sh"),
        ("git update-index --skip-worktree src/code bin/tool; echo >> src/code", UNIT),
        ("git update-index --assume-unchanged src/code bin/tool; echo >> src/code", UNIT),
        ("echo >> tests/unit-b.sh", "tests/unit-b.sh"),
        ("git mv tests/unit-b.sh tests/unit-c.sh", "tests/unit-c.sh"),
        ("rm tests/unit-b.sh", ""),
        ("mkdir -p docs/x; touch docs/x/page README.md", ""),
        (r#"echo '{"version": 1, "families": {}}' > families.timings.json"#, ""),
        ("touch tests/lib.sh", EVERYTHING),
        ("echo >> families.toml", EVERYTHING),
        ("git checkout -q --orphan unrelated; git commit -qm other", EVERYTHING),
        ("git checkout -q main; echo >> src/code; commit; git checkout -q topic", ""),
    ] {
        let fresh = "rm .git/index; git reset -q --hard; git clean -qfd; git checkout -q -B topic main";
        assert_eq!(repo.listed(&format!("{fresh}; {change}; {LIST}")), expected, "after {change}");
    }
}

#[test]
fn says_why_it_chose_each_family() {
    let repo = Repo::new(REGISTRY);
    repo.says("tripline test --changed", 0, &["0 files changed", "no test to run"]);
    let reasons = ["unit: its `changed-by` matches src/code", "slow: its tests changed in tests/slow-a.sh"];
    repo.says("echo >> src/code; echo >> tests/slow-a.sh; tripline test --changed", 0, &reasons);
    repo.says("touch Makefile; tripline test --changed", 0, &["nothing maps Makefile"]);
    repo.says(
        "touch a_test.py; tripline test --changed",
        0,
        &["no family takes tests from Makefile, a_test.py"],
    );
    assert_eq!(repo.listed(&format!("{LIST} --exclude-family slow")), UNIT);
}

#[test]
fn a_changed_test_file_selects_those_that_name_it() {
    let repo = Repo::new(&format!("{REGISTRY}[family.py]\ntests = 'py/*.py'\n"));
    repo.sh("echo '. tests/unit-a.sh' > tests/unit-b.sh; echo '. \"$here/unit-b.sh\"' > tests/slow-a.sh; mkdir py
        touch py/test_a.py; echo 'from test_a import x' > py/test_b.py; echo 'import test_ab' > py/test_c.py; commit");
    for (change, expected) in [
        ("echo >> tests/unit-a.sh", EVERYTHING),
        ("echo >> tests/slow-a.sh", "tests/slow-a.sh"),
        ("echo >> py/test_a.py", "py/test_a.py py/test_b.py"),
        ("rm py/test_a.py", "py/test_b.py"),
    ] {
        assert_eq!(
            repo.listed(&format!("git reset -q --hard; {change}; {LIST}")),
            expected,
            "after {change}"
        );
    }
}

#[test]
fn names_a_missing_base_and_selects_everything_in_a_shallow_clone() {
    let repo = Repo::new(REGISTRY);
    repo.says("tripline test --changed --base nope", 2, &["`nope`"]);
    repo.says("tripline test --changed --base=--output=x", 2, &["no commit"]);
    repo.sh(r#"git checkout -q -b topic; echo >> src/code; commit; git clone -q --depth 1 "file://$PWD" ci"#);
    repo.says("cd ci; tripline test --changed --base main", 2, &["shallow", "fetch-depth"]);
    repo.sh("cd ci; git fetch -q --depth 1 origin main:refs/remotes/origin/main");
    repo.says("cd ci; tripline test --changed --base main", 2, &["did you mean `origin/main`?"]);
    repo.says("cd ci; tripline test --changed --base origin/main", 0, &["--unshallow", "slow"]);
    repo.says("git branch -m main trunk; tripline test --changed", 2, &["--base"]);
    repo.says("rm -rf .git; tripline test --changed", 96, &["needs a git repository"]);
    assert_eq!(repo.listed(&format!("git init -q; {LIST}")), EVERYTHING);
}

#[test]
fn a_registry_in_a_subfolder_sees_changes_beside_it() {
    let repo = Repo::new(&REGISTRY.replace("\"bin/\"", "\"../bin/\""));
    repo.sh("mkdir sub; git mv families.toml tests src sub; commit");
    assert_eq!(repo.listed(&format!("echo >> bin/tool; cd sub; {LIST}")), "tests/slow-a.sh");
    assert_eq!(repo.listed(&format!("commit; cd sub; echo >> src/code; {LIST}")), UNIT);
}

#[test]
fn follows_cargos_reverse_dependencies() {
    let repo = Repo::new(&format!("{REGISTRY}[family.rust]\nkind = 'cargo'\ntargets = 'lib'\n"));
    // `top` needs `user`, which needs `base`. Only the tests of `tester` need `base`, and `far` needs `tester`.
    repo.sh(r#"
        package() {
            mkdir -p "$1/src"; echo '#[test] fn t() {}' > "$1/src/lib.rs"
            printf '[package]\nname = "%s"\nedition = "2021"\n%s\n%s\n' "$2" "$3" "$4" > "$1/Cargo.toml"
        }
        package base base
        package user user [dependencies] 'base.path = "../base"'
        package tester tester [dev-dependencies] 'base.path = "../base"'
        package far far [dependencies] 'tester.path = "../tester"'
        package . top [dependencies] 'user.path = "user"'
        printf '[workspace]\nmembers = ["far"]\n' >> Cargo.toml
        echo target > .gitignore; cargo generate-lockfile -q --offline; commit"#);
    for (change, expected) in [
        ("echo >> base/src/lib.rs", "base t tester t top t user t"),
        ("touch user/data.txt", "top t user t"),
        ("mkdir base/tests; touch base/tests/data.txt", "base t"),
        ("echo '# x' >> Cargo.toml", "base t far t tester t top t user t"),
        ("echo >> tests/unit-a.sh", "tests/unit-a.sh"),
        ("touch Makefile", &format!("base t far t tester t {EVERYTHING} top t user t")),
    ] {
        let listed = repo.listed(&format!("git reset -q --hard; git clean -qfd; {change}; {LIST}"));
        assert_eq!(listed, expected, "after {change}");
    }
}

#[test]
fn a_changed_crate_selects_the_scripts_that_have_no_changed_by() {
    let families = "[family.rust]\nkind = 'cargo'\n[family.cli]\ntests = 'tests/cli-*.sh'\n";
    let repo = Repo::new(&format!("{REGISTRY}{families}"));
    repo.sh(r#"printf '[package]\nname = "app"\nedition = "2021"\n' > Cargo.toml; echo 'fn main() {}' > src/main.rs
        touch tests/api.rs tests/cli-a.sh; cargo generate-lockfile -q --offline; commit"#);
    let list = format!("{LIST} --exclude-family rust --exclude-family unit");
    for (change, expected) in [
        ("echo >> src/main.rs", "tests/cli-a.sh"),
        ("echo '# x' >> Cargo.toml", "tests/cli-a.sh"),
        ("echo >> tests/api.rs", ""),
        ("echo >> README.md", ""),
    ] {
        assert_eq!(
            repo.listed(&format!("git reset -q --hard; {change}; {list}")),
            expected,
            "after {change}"
        );
    }
    repo.says(&format!("echo >> src/main.rs; {list}"), 0, &["cli: it has no `changed-by`", "src/main.rs"]);
}

#[test]
fn a_link_changes_with_what_it_leads_to() {
    let repo = Repo::new(REGISTRY);
    repo.sh("ln -s ../bin/tool tests/unit-link.sh; commit; echo false > bin/tool");
    assert_eq!(
        repo.listed("tripline test --list --changed --base HEAD"),
        "tests/slow-a.sh tests/unit-link.sh"
    );
}

#[test]
fn a_crate_changes_with_a_file_that_it_includes() {
    let repo = Repo::new(&format!("{REGISTRY}[family.rust]\nkind = 'cargo'"));
    repo.sh(r#"printf '[workspace]\nresolver = "2"\nmembers = ["a", "b", "c"]' > Cargo.toml
        for name in a b c; do
            mkdir -p $name/src; echo '#[test] fn t() {}' > $name/src/lib.rs
            printf '[package]\nname = "%s"\nedition = "2021"' $name > $name/Cargo.toml
        done
        echo 1 > a/schema; echo 'pub const S: &str = include_str!("../../a/schema");' >> b/src/lib.rs
        cargo generate-lockfile -q --offline; commit; echo 2 > a/schema"#);
    assert_eq!(repo.listed("tripline test --list --changed --base HEAD"), "a t b t");
}
