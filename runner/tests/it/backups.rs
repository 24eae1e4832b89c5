//! What a run with no layer notices of the user's files, and what it lets the user have back.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::scene::{NO_LAYERS, list, mentions, table};
use crate::support::{Report, World};

/// The place that a run's finding of this guard names.
fn saved_at(world: &World, report: &Report, guard: &str) -> PathBuf {
    let details = list(&report.0["findings"]).iter().filter(|finding| finding["guard"] == guard);
    let mut places =
        details.filter_map(|finding| finding["detail"].as_str()?.split_once("the old content is in ~/"));
    world.home.join(places.next().unwrap_or_else(|| panic!("{:#}", report.0)).1)
}

#[test]
fn an_overwritten_edit_is_saved_for_the_user_alone() {
    let world = table("", &[("a", "git checkout -q README.md; : > REAL_HOME/.zshrc")]);
    world.unpack("-- README.md\nan afternoon of work\n-- ../.zshrc\nalias mine=true");
    let report = world.test(NO_LAYERS, 120);
    for (guard, content) in [("checkout", "an afternoon of work"), ("home", "alias mine=true")] {
        let copy = saved_at(&world, &report, guard);
        assert_eq!(world.read(&copy), content);
        assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn files_are_saved_even_if_the_repository_is_gone() {
    let world = table("", &[("a", "rm -rf .git draft .env")]);
    world.unpack("-- .git/info/exclude\n.env\n-- draft\nmine\n-- .env\nA=1");
    let folder = saved_at(&world, &world.test(NO_LAYERS, 120), "checkout");
    let in_backup = folder.join(world.root.strip_prefix("/").unwrap());
    assert_eq!([world.read(in_backup.join("draft")), world.read(in_backup.join(".env"))], ["mine", "A=1"]);
}

#[test]
fn a_file_that_is_too_large_is_said_to_have_no_copy() {
    let world = table("", &[("a", "rm large")]);
    std::fs::File::create(world.root.join("large")).unwrap().set_len(17 << 20).unwrap();
    mentions(&world.test(NO_LAYERS, 120).0["findings"], &["no copy of large"]);
}

#[test]
fn a_quiet_run_writes_no_copy_and_says_what_it_watched() {
    let world = table("", &[("a", "true")]);
    world.write("README.md", "edited");
    let report = world.test(NO_LAYERS, 0);
    mentions(report.guard("home"), &["only the listed files"]);
    mentions(report.guard("checkout"), &["only their removal"]);
    assert!(!world.has("../.local/state"));
}

#[test]
fn the_removal_of_an_ignored_entry_or_a_work_tree_is_noticed() {
    let world = table("", &[("a", "rm -rf dev.db build ../other")]);
    world.unpack("-- .git/info/exclude\n*.db\n-- dev.db\nmine\n-- build/out\n\n");
    world.sh("git worktree add -q --detach ../other");
    let findings = &world.test(NO_LAYERS, 120).0["findings"];
    mentions(
        findings,
        &["dev.db was removed", "~/other was removed", "/app/dev.db; there is no copy of ~/other"],
    );
    assert!(!findings.to_string().contains("build"), "{findings:#}");
}

#[test]
fn what_an_earlier_run_left_may_go() {
    let world =
        table("", &[("a", "echo $$ > .env; if [ -e left.db ]; then rm left.db; else echo > left.db; fi")]);
    world.write(".git/info/exclude", "*.db\n.env\n");
    for _ in 0..3 {
        world.test(NO_LAYERS, 0);
    }
}
