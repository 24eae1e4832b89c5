//! A cause that many tests share is told once, and one help line allows all that a test needs.

use crate::scene::table;
use crate::support::{UNIT, World};

/// Thirty tests, of which ten each change a tracked file, write a file of their own in the home, and leave litter.
fn three_causes() -> World {
    let names = Vec::from_iter((0..30).map(|number| format!("t{number}")));
    let body = |number: usize| match number % 3 {
        0 => format!("echo said-{number}; echo x >README.md"),
        1 => format!("touch REAL_HOME/notes/{number}.txt"),
        _ => format!(": >out-{number}.log"),
    };
    table("", &Vec::from_iter(names.iter().enumerate().map(|(number, name)| (&**name, body(number)))))
}

#[test]
#[ignore = "needs the observer"]
fn each_format_tells_a_cause_once() {
    let mut world = three_causes();
    world.set("GITHUB_ACTIONS", "true");
    world.set("GITHUB_STEP_SUMMARY", &world.home.join("summary.md").to_string_lossy());
    let run = world.tripline("test -j 1 --json ../../report.json", 120);
    assert_eq!(run.stderr.matches("help:").count(), 6, "{}", run.stderr);
    assert_eq!(run.stderr.matches("; as above)\n").count(), 27, "{}", run.stderr);
    assert_eq!(run.stdout.matches("::error ").count(), 3, "{}", run.stdout);
    run.says(&[
        r#"["README.md"]"#,
        r#"["~/notes/*"]"#,
        r#"["out-*.log"]"#,
        "`git add`",
        "show: tripline show TEST",
    ]);
    assert!(world.report().tests().iter().all(|test| test["findings"][0]["help"].is_string()));
    world.tripline("show tests/t27.sh", 0).says(&["said-27", "write to README.md"]);

    world.sh(": >~/summary.md");
    let merged = world.tripline("merge ../../report.json --html ~/page.html --markdown ~/pr.md", 120).stderr;
    assert_eq!(merged.matches("TRIPPED [").count(), 30, "{merged}");
    let page = world.read("../page.html");
    assert!(page.contains("<title>app: ") && page.matches(">tripline test tests/").count() == 30, "{page}");
    for text in [merged, page, world.read("../pr.md"), world.read("../summary.md")] {
        assert_eq!(text.matches("write = ").count(), 3, "{text}");
    }

    world.registry(&format!("{UNIT}allow.write = ['README.md', '~/notes/*', 'out-*.log']"));
    world.test("", 0);
}

#[test]
#[ignore = "needs the observer"]
fn a_new_cause_beside_a_known_one_is_told() {
    let rows = [("a", "echo x >README.md"), ("b", "echo x >README.md; echo x >REAL_HOME/.zshrc")];
    let run = table("", &rows).tripline("test -j 1", 120);
    run.says(&[
        "tests/b.sh (checkout: README.md; as above)",
        "write to ~/.zshrc",
        r#"["README.md", "~/.zshrc"]"#,
    ]);
}

#[test]
#[ignore = "needs the observer"]
fn the_first_help_allows_the_whole_job() {
    for script in [
        "git config app.key 1",
        "git config --file REAL_HOME/.gitconfig app.key 1",
        "git tag v1",
        "git -c user.name=a -c user.email=a@b commit --allow-empty -m x",
        "perl -MFile::Temp=tempfile -e '($f, $n) = tempfile(DIR => q(../notes)); rename $n, q(../notes/todo) or die'",
        "echo x >../notes/todo.$$.tmp && mv ../notes/todo.$$.tmp ../notes/todo",
        "mv ../notes/todo ../notes/done",
        "rm -r ../notes",
        "mkdir -p ../.app/a/b && : >../.app/a/b/c",
        "for n in $(seq 60); do mkdir -p out/$n; : >out/$n/file; done",
        ": >../one; : >../two; : >litter; : >more; echo x >README.md",
    ] {
        let world = table("", &[("a", script)]);
        let said = world.tripline("test", 120).stderr;
        let help = said.lines().find(|line| line.contains("`allow = ")).unwrap();
        world.registry(&format!("{UNIT}{}", help.rsplit('`').nth(1).unwrap()));
        let again = world.run("tripline test");
        assert_eq!(again.code, 0, "{script}\n{help}\n{}", again.said());
    }
}

#[test]
#[ignore = "needs the observer"]
fn git_add_cures_a_first_snapshot() {
    let world = table("", &[("a", "[ -e a.snap ] || echo new >a.snap")]);
    world.tripline("test", 120).says(&["first snapshot, needs `git add`"]);
    world.sh("git add a.snap && tripline test");
}
