//! What every test gets without asking.

use crate::support::{UNIT, World};

#[test]
fn a_test_inherits_nothing() {
    let checks = [
        ("tests/home.sh", "[ ${#HOME} -le 24 ] && mkdir ~/notes && ! git -C ~ rev-parse"),
        (
            "tests/folders.sh",
            r#"ls "$TMPDIR" "$XDG_CONFIG_HOME" "$XDG_STATE_HOME" "$XDG_RUNTIME_DIR" "$TMUX_TMPDIR""#,
        ),
        ("tests/variables.sh", r#"[ -z "$HERDR_SESSION$GIT_DIR" ] && [ "$SHELL:$CI" = /bin/sh:yes ]"#),
        ("tests/umask.sh", r#"[ "$(umask)" = 0022 ]"#),
        ("tests/signals.sh", "trap 'exit 0' HUP; kill -HUP $$; exit 1"),
        ("tests/descriptors.sh", "! echo x >&9"),
        ("tests/input.sh", "! read -r line && [ ! -t 0 ] && ! (: </dev/tty)"),
        ("tests/commits.sh", r#"cd "$(mktemp -d)" && git init -q && git commit -q --allow-empty -m x"#),
        ("tests/locale.sh", "x=é; [ ${#x} = 1 ]"),
    ];
    let mut world = World::new(UNIT, &checks);
    [("HERDR_SESSION", "live"), ("GIT_DIR", "/gone"), ("CI", "yes")]
        .iter()
        .for_each(|(name, value)| world.set(name, value));
    world
        .run("umask 077; trap '' HUP; exec 9>>~/notes/todo; echo typed | tripline test")
        .exits(0)
        .says(&["9 passed"]);
    assert_eq!(world.read("../notes/todo"), "mine\n");
}

#[test]
fn no_test_finds_what_the_one_before_it_left() {
    let is_fresh =
        r#"[ "$(cd "$TRIPLINE_SANDBOX"; find . ! -type d; find t r -perm 700)" = $'./h/.gitconfig\nt\nr' ]"#;
    let leavings = [
        "true",
        "true",
        ": > ~/x",
        r#"chmod 755 "$TMPDIR""#,
        "ln -s / ~/.cache/x",
        "rm ~/.gitconfig",
        "true",
    ];
    let scripts: Vec<(String, String)> = leavings
        .iter()
        .enumerate()
        .map(|(at, line)| (format!("tests/{at}.sh"), format!("{is_fresh} && {line}")))
        .collect();
    let scripts: Vec<(&str, &str)> = scripts.iter().map(|(path, body)| (&**path, &**body)).collect();
    World::new(UNIT, &scripts).tripline("test -j 1", 0).says(&["7 passed"]);
}
