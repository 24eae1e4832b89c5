//! A test's name and output stay text in every report.

use crate::support::{UNIT, World};

const NAME: &str = "tests/<img src=x>,&\n::add-mask::%0A.sh";
const SCRIPT: &str = r#"printf '::stop-commands::x\n ::notice::x\r::debug::x\n##[group]x\n'
    printf '</pre><script>boom()</script>]]>\n```\n# Heading\n\033[2J\033]0;title\a\0\377\n'; exit 1"#;

#[test]
fn names_and_output_stay_text_in_a_run_and_in_its_merge() {
    let mut world = World::new(UNIT, &[(NAME, SCRIPT)]);
    let summary = world.home.join("summary.md");
    world.set("GITHUB_ACTIONS", "true");
    world.set("GITHUB_STEP_SUMMARY", summary.to_str().unwrap());
    for command in ["test --json ../../report.json", "merge ../../report.json"] {
        world.sh("rm -f ~/junit.xml ~/page.html; : > ~/summary.md");
        let log = world.tripline(&format!("{command} --junit ~/junit.xml --html ~/page.html"), 100).said();

        let commands: Vec<_> = log.split(['\n', '\r']).filter(|line| line.trim().starts_with("::")).collect();
        assert!(matches!(commands[..], [only] if only.starts_with("::error ")), "{log}");
        assert!(!log.contains("##[") && !log.contains(['\x1b', '\x07', '\0']), "{log}");
        for file in ["../junit.xml", "../page.html"] {
            let text = world.read(file);
            assert!(text.contains("&lt;script&gt;boom()") && text.contains("&lt;img src=x&gt;"), "{text}");
            assert!(!text.contains("<script") && !text.contains("<img") && !text.contains(['\x1b', '\0']));
        }
        let summary = world.read("../summary.md");
        assert!(summary.contains("boom()") && !summary.contains("<script") && !summary.contains("<img"));
    }
    assert!(world.report().tests()[0]["output"].as_str().unwrap().contains("</pre><script>boom()"));
}

#[test]
fn an_annotation_names_the_file_from_the_top_of_the_repository() {
    let mut world = World::new(UNIT, &[("tests/a.sh", "false")]);
    let top = world.home.to_str().unwrap().to_owned();
    assert_eq!(world.tripline("test", 100).stdout, "");
    world.set("GITHUB_ACTIONS", "true");
    world.set("GITHUB_WORKSPACE", &top);
    world.tripline("test", 100).says(&["::error file=app/tests/a.sh,title=FAIL tests/a.sh::"]);
}
