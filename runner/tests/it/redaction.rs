//! No report, and no line on the terminal, holds a secret. A failure stays readable all the same.

use rustix::process::Signal;

use crate::scene::{NO_LAYERS, table, waiting};
use crate::support::{World, wait_for};

const REPORTS: &str = "--json ../../report.json --junit ../../junit.xml --html ../../page.html";

fn everything_shown(world: &World, arguments: &str, code: i32) -> String {
    let said = world.tripline(&format!("test {REPORTS} {arguments}"), code).said();
    said + &world.sh("cd ../..; cat report.json junit.xml page.html")
}

#[test]
fn secrets_of_every_source_stay_out_of_a_failure() {
    let keys = "env.pass = ['API_KEY', 'MODE']\nbefore = 'cat ../from-before >> $TRIPLINE_ENV'";
    let script = r#". web/.env; env | grep -v ^TRIPLINE; echo "not ok - $DB_URL $SIGNER"; exit 1"#;
    let mut world = table(keys, &[("a", script), ("skips", "echo skip: $API_KEY is refused; exit 77")]);
    world.unpack(
        "-- .git/info/exclude\n.env\n-- web/.env\nSIGNER='4Kq9Zx7Wm2abc'\n\
         -- ../from-before\nDB_URL=pg://app:from-before@db/main\n",
    );
    world.set("API_KEY", "passed-value");
    world.set("MODE", "staging");
    world.set("HTTPS_PROXY", "http://me:of-proxy@proxy.invalid:3128");
    let shown = everything_shown(&world, "--env MY_TOKEN=from-flag --env SIZE=large", 100);
    for secret in ["passed-value", "from-before@", "4Kq9Zx7W", "of-proxy", "from-flag"] {
        assert!(!shown.contains(secret), "{secret} is in {shown}");
    }
    for harmless in
        ["MODE=staging", "pg://app:$DB_URL@db/main", "--env MY_TOKEN --env 'SIZE=large'", "export MY_TOKEN"]
    {
        assert!(
            shown.replace('\'', "").contains(&harmless.replace('\'', "")),
            "{harmless} is not in {shown}"
        );
    }
}

#[test]
fn a_dotenv_counts_as_it_was_and_an_example_does_not_count() {
    let world = table("", &[("a", "cat .env; echo password refused; : > .env; false")]);
    world.unpack("-- .env\nDB_PASSWORD=hunter33\n-- .env.example\nDB_PASSWORD=password\n");
    let shown = everything_shown(&world, NO_LAYERS, 120);
    assert!(shown.contains("password refused") && !shown.contains("hunter33"), "{shown}");
}

#[test]
fn a_note_shows_no_value_at_all() {
    let script = "perl -e sleep -- \"$ROOM\" & sleep 0.2";
    let world = table("before = 'cat ../from-before >> $TRIPLINE_ENV'", &[("a", script)]);
    world.write("../from-before", "ROOM=kitchen\n");
    let shown = everything_shown(&world, "", 0);
    assert!(shown.contains("$ROOM") && !shown.contains("kitchen"), "{shown}");
}

#[test]
fn a_stored_id_holds_no_key() {
    let mut world = table("env.pass = ['API_KEY']", &[("4Kq9Zx7Wm2abc[swordfish]", "false")]);
    world.set("API_KEY", "4Kq9Zx7Wm2abc");
    world.tripline(&format!("test {REPORTS} --env PASSWORD=swordfish"), 100);
    let stored = world.sh("cd ../..; cat report.json junit.xml page.html");
    assert!(stored.contains("tests/$API_KEY[$PASSWORD].sh") && !stored.contains("4Kq9"), "{stored}");
    world.tripline("test --rerun-failed", 100).says(&["1 failed"]);
}

#[test]
fn the_next_run_removes_the_variables_of_a_killed_before() {
    let keys =
        "before = 'echo PASSWORD=from-before >> $TRIPLINE_ENV; echo $TRIPLINE_ENV > ../place; bash waits'";
    let world = table(keys, &[("a", "true")]);
    world.write("waits", &waiting());
    let mut run = world.start("");
    run.signal(Signal::KILL);
    run.code();
    wait_for("`before` to end", || !world.has_processes());
    let file = world.read("../place");
    assert!(world.has(file.trim()));
    world.write("build/go", "");
    world.test("", 0);
    assert!(!world.has(file.trim()));
}

#[test]
fn a_secret_among_the_runners_flags_is_stored_nowhere() {
    let world = table("", &[("a", r#"echo "$@"; false"#)]);
    world.tripline(&format!("test {REPORTS} -- --password=swordfish --token hunter2hunter2 --tb short"), 100);
    let stored = world.sh("cat ~/.cache/tripline/runs/*; cd ../..; cat report.json junit.xml page.html");
    assert!(stored.contains("--password=$PASSWORD --token $TOKEN --tb short"), "{stored}");
    assert!(!stored.contains("swordfish") && !stored.contains("hunter2"), "{stored}");
}
