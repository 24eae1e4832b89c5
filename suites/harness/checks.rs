//! `suites/lib/check.sh` gives a verdict by its exit status, with no TAP reader involved.

use std::process::Command;

#[test]
fn a_failed_check_fails_the_script_whatever_follows() {
    for (body, code, printed) in [
        ("check a true", 0, "ok - a\n"),
        ("check a false; check b true", 1, "not ok - a\nok - b\n"),
        ("trap 'echo tidied; exit 0' EXIT; check a false", 1, "not ok - a\ntidied\n"),
        ("(check a false) | cat; exec true", 1, "not ok - a\n"),
        (". lib/check.sh; check a true; exit 77", 77, "ok - a\n"),
    ] {
        let scratch = tempfile::tempdir().unwrap();
        let script = scratch.path().join("a.test.sh");
        std::fs::write(&script, format!(". lib/check.sh\n{body}\n")).unwrap();
        let mut command = Command::new("bash");
        command.arg(script).current_dir(env!("CARGO_MANIFEST_DIR"));
        let output =
            command.envs(["TMPDIR", "TRIPLINE_SANDBOX"].map(|name| (name, scratch.path()))).output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        assert_eq!((output.status.code(), &*said), (Some(code), printed), "{body}");
    }
}
