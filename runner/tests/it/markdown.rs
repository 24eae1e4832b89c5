//! `--markdown`.

use crate::against::{ADDS, BUGGY, MENDED, change};
use crate::scene::mentions;

#[test]
fn holds_the_facts_of_a_review_and_no_secret() {
    let keys = "requires = ['./tool', './deploy', 'git >=1']";
    let base = [
        ("lib.sh", BUGGY),
        ("tool", "[ $1 = --version ] && echo 'release 1.2 (beta)'"),
        ("deploy", "echo 1.0 >>log"),
    ];
    let world = change(keys, &base, &[("lib.sh", MENDED), ("tests/a|<b>.sh", ADDS)]);
    let report = world.against("--markdown pr.md --env API_TOKEN=hunter2hunter2 -- --password swordfish9== --db=pg://u:swordfish8@db?a=b pg://u:swordfish7@db?a=b", 0);
    world.tripline("merge ../../report.json --markdown ../merged.md", 0);

    let markdown = world.read("pr.md");
    assert_eq!(markdown, world.read("../merged.md"));
    let (commit, git) = (world.sh("git rev-parse --short=10 main"), world.sh("git --version"));
    let row = "| <code>tests/a&#124;&#60;b&#62;.sh</code> | PASS | **fixed** |";
    for fact in [
        "--against main",
        commit.trim(),
        "2 edited or untracked files",
        git.trim(),
        "./tool: release 1.2 (beta)",
        row,
        "Guards",
    ] {
        assert!(markdown.contains(fact), "no {fact} in {markdown}");
    }
    mentions(&report.0["runs"], &["--against main", "release 1.2 (beta)"]);
    let stored = markdown + &report.0.to_string();
    assert!(!stored.contains("hunter2") && !stored.contains("swordfish"), "{stored}");
}

#[test]
fn replaces_its_own_report_but_none_that_was_edited() {
    let world = change("", &[("tests/a.sh", "")], &[]);
    world.tripline("test --markdown pr.md", 0);
    world.script("tests/a.sh", "false");
    world.tripline("test --markdown pr.md", 100);
    assert!(world.read("pr.md").contains("| `tests/a.sh` | **FAIL** | `exited with 1` |"));

    world.sh("echo 'My own words.' >> pr.md");
    world.tripline("test --markdown pr.md", 96);
    world.tripline("test --markdown README.md", 96);
    assert!(world.read("pr.md").ends_with("My own words.\n"));
}
