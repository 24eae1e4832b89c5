//! `test` and `exec`, with no layer.

use super::{BARE, assert_snapshot, transcript};
use crate::scene::table;
use crate::support::World;

/// Leaves a process, once that has its final name.
const LEAK: &str = "sleep 600 & until grep -qa ^sleep /proc/$!/cmdline; do :; done";

#[test]
fn verdicts() {
    let rows = [
        ("a-pass", "echo unseen"),
        ("b-partial", "echo 'ok - one'; echo 'skip: no jq'"),
        ("c-fail", "echo said; echo complained >&2; exit 3"),
        ("d-not-ok", "echo 1..2; echo 'ok 1 - reads'; echo 'not ok 2 - sums'"),
        ("e-killed", "kill -KILL $$"),
        ("f-skip", "echo 'skip: no moon'"),
        ("g-flaky", "mkdir -p build; [ -e build/tried ] || { : >build/tried; echo 'first try'; exit 1; }"),
        ("h-leak", LEAK),
    ];
    let others = format!(
        "{BARE}[family.slow]\nkind = 'command'\ncommand = 'sleep 600'\ntimeout = '100ms'\n{BARE}\
         [family.gated]\nkind = 'command'\ncommand = 'true'\nrequires = 'no-such-tool'\ninstall-hint = 'ask for it'"
    );
    let lines = [
        "tripline test -j 1 --retries 1",
        "tripline test -j 1 --rerun-failed --fail-fast",
        "tripline test -j 1 -q --fail-on-gate-skip -- a-pass b-partial f-skip",
        "tripline test --no-capture a-pass",
    ];
    assert_snapshot("verdicts", &transcript(&table(&others, &rows), &lines));
}

#[test]
fn comparison() {
    let registry = format!(
        "protect.paths = '~/notes'\n\
         [family.unit]\ntests = 'tests/*'\nleaks = 'fail'\n{BARE}\
         allow = {{ write = '~/.cache/app', sockets = '@app', ports = 5432 }}\n\
         [family.controls]\ntests = 'controls/*'\nexpect-trip = 'checkout'\nnetwork = 'host'\n{BARE}"
    );
    let scripts = [
        ("tests/home.sh", "echo x | tee -a REAL_HOME/.zshrc REAL_HOME/notes/todo"),
        ("tests/checkout.sh", "echo x >>README.md; : >litter; git config app.key 1"),
        ("tests/leak.sh", LEAK),
        ("controls/met.sh", "echo x >>README.md"),
        ("controls/unmet.sh", "true"),
    ];
    let lines = [
        "tripline test -j 1 --family unit",
        "tripline test -j 1 --family controls",
        "sed -i '1a protect.unattributed = \"warn\"' families.toml; tripline test -j 1 home.sh",
        "TRIPLINE_BLIND=home tripline test -j 1 home.sh",
    ];
    assert_snapshot("comparison", &transcript(&World::new(&registry, &scripts), &lines));
}

#[test]
fn exec() {
    let keys = format!("{BARE}env.set.GREETING = 'hello'");
    let lines = [
        "tripline exec --family unit -- sh -c 'echo $GREETING; echo oops >&2; exit 3'",
        "tripline exec --family unit -- sh -c 'echo x >>README.md'",
        "tripline exec --family unit -- bash tests/leak.sh",
        "tripline exec --family unit -- no-such-program",
    ];
    assert_snapshot("exec", &transcript(&table(&keys, &[("leak", LEAK)]), &lines));
}
