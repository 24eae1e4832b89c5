//! The shims that guard live sessions where there is no observer. Scripts play the tools.

use std::os::unix::net::UnixListener;

use crate::scene::{NO_LAYERS, list, mentions, optional_list, table};
use crate::support::{TRIPLINE, UNIT, World};

const TOOLS: [&str; 4] = ["herdr", "tmux", "screen", "zellij"];
const LIVE: &str = "REAL_HOME/.config/herdr/herdr.sock";

/// A project whose tools print their words, and note each call in `build/ran`.
fn with_tools(keys: &str, rows: &[(&str, impl AsRef<str>)]) -> World {
    let mut world = table(keys, rows);
    for tool in TOOLS {
        let note = format!("mkdir -p REAL_HOME/app/build; echo {tool} \"$@\" >>REAL_HOME/app/build/ran");
        world
            .script(&format!("../../bin/{tool}"), &format!("{note}; printf '<%s>' \"$@\"; exit ${{CODE-0}}"));
    }
    let tripline = std::path::Path::new(TRIPLINE).parent().unwrap().display();
    world.set("PATH", &format!("{}/bin:{tripline}:{}", world.top.display(), std::env::var("PATH").unwrap()));
    world
}

#[test]
fn a_test_that_runs_a_tool_without_labs_passes_with_the_line_to_add() {
    let rows = [("a-uses", "tmux new-session -d; herdr status"), ("b-asks", "tmux -V; herdr --version")];
    let report = with_tools("", &rows).test(&format!("-j 1 {NO_LAYERS}"), 0);
    let note = report.has("a-uses", "pass")["notes"][0].as_str().unwrap();
    assert!(note.ends_with(r#"set `labs = ["herdr", "tmux"]` in [family.unit]"#), "{note}");
    assert!(optional_list(report.has("b-asks", "pass"), "notes").is_empty());
}

#[test]
fn a_call_that_would_reach_a_live_session_is_refused_and_its_test_named() {
    let astray = [
        ("variable", format!("HERDR_SOCKET_PATH={LIVE} herdr pane close w1:p1")),
        ("home", "env -i HOME=REAL_HOME PATH=\"$PATH\" herdr --session lab session stop default".into()),
        ("flag", "tmux -S REAL_HOME/../tmux-$UID/default send-keys oops".into()),
        ("root", "TMUX_TMPDIR=REAL_HOME/.. tmux kill-server".into()),
        ("other-server", "tmux -S REAL_HOME/work.sock kill-server".into()),
        ("screen", "SCREENDIR=REAL_HOME/screens screen -X quit".into()),
        ("zellij", "ZELLIJ_SOCKET_DIR=REAL_HOME/zellij zellij kill-all-sessions".into()),
        ("remembered", format!("real=$(command -v herdr); env -i HERDR_SOCKET_PATH={LIVE} $real status")),
        ("copied", format!("cp $(command -v herdr) ~/mine; HERDR_SOCKET_PATH={LIVE} ~/mine status")),
        ("from-perl", format!("HERDR_SOCKET_PATH={LIVE} perl -e 'system qw(herdr status)'")),
    ];
    let mut rows: Vec<_> = astray.iter().map(|(name, call)| (*name, format!("{call}; true"))).collect();
    rows.push(("bystander", "sleep 0.2".into()));
    let world = with_tools("", &rows);
    world.sh("mkdir -p ~/screens ~/zellij/1.0");
    let _servers = ["work.sock", "screens/1.work", "zellij/1.0/work"]
        .map(|it| UnixListener::bind(world.home.join(it)).unwrap());
    world.sh("touch -t 202001010000 ~/work.sock ~/screens/* ~/zellij/*/*");

    let report = world.test(&format!("-j 2 {NO_LAYERS}"), 120);
    astray.iter().for_each(|(name, _)| assert_eq!(report.tripped(name, "session")["blocked"], true));
    mentions(report.tripped("flag", "session"), &["send-keys oops", "your live tmux session"]);
    report.has("bystander", "pass");
    assert!(!world.has("build/ran"));
}

#[test]
fn any_other_call_reaches_the_tool_as_it_was_made() {
    let rows = [
        ("words", r#"[ "$(tmux -L mine '' --help 'a b' $'\xff')" = $'<-L><mine><><--help><a b><\xff>' ]"#.to_owned()),
        ("code", "CODE=7 herdr pane list; [ $? = 7 ]".into()),
        ("version", format!("HERDR_SOCKET_PATH={LIVE} herdr --version")),
        ("own-folders", "screen -ls && zellij ls".into()),
        ("fake", format!("mkdir ~/b; echo true >~/b/herdr; chmod +x ~/b/*; PATH=~/b:$PATH HERDR_SOCKET_PATH={LIVE} herdr status")),
        (
            "wrapper",
            r#"mkdir ~/b; printf '#!/bin/sh\nexec %s -L w "$@"' "$(command -v tmux)" >~/b/tmux; chmod +x ~/b/*
            [ "$(PATH=~/b:$PATH tmux ls)" = '<-L><w><ls>' ]"#
                .into(),
        ),
    ];
    let mut world = with_tools("timeout = '1m'", &rows);
    world.test(NO_LAYERS, 0);
    // No `#!` line can spell this one.
    world.sh("mkdir '../../a b'");
    world.set("TRIPLINE_TMP", &format!("{}/a b", world.top.display()));
    world.test(&format!("tests/words.sh {NO_LAYERS}"), 0);
}

#[test]
fn a_wrapper_that_looks_for_the_tool_on_path_does_not_come_back() {
    let mut world = with_tools("timeout = '1m'", &[("a", "[ \"$(tmux ls)\" = '<-u><ls>' ]")]);
    world.script("../../wrappers/tmux", r#"exec "$(type -ap tmux | grep -v wrappers | head -n 1)" -u "$@""#);
    let path = world.env.last().unwrap().1.clone();
    world.set("PATH", &format!("{}/wrappers:{path}", world.top.display()));
    world.test(NO_LAYERS, 0);
}

#[test]
fn a_family_that_is_allowed_the_socket_gets_through() {
    let call = format!("HERDR_SOCKET_PATH={LIVE} herdr status");
    let world = with_tools("allow.sockets = '~/.config/herdr/herdr.sock'", &[("a", call)]);
    world.test(NO_LAYERS, 0);
    assert_eq!(world.read("build/ran"), "herdr status\n");
}

#[test]
fn the_run_claims_only_the_tools_that_had_a_shim() {
    let world = with_tools("", &[("a", format!("HERDR_SOCKET_PATH={LIVE} herdr status"))]);
    world.script("fakes/herdr", "true");
    world.registry(&format!("{UNIT}env.set.PATH = 'fakes:{}/bin:/usr/bin:/bin'", world.top.display()));
    let said = world.tripline(&format!("test --json ../../report.json {NO_LAYERS}"), 0);
    said.says(&["only calls of tmux, screen, zellij by name are blocked, if the test keeps its PATH"]);
    let report = world.report();
    assert_eq!(list(&report.guard("session")["shimmed_tools"]), &TOOLS[1..]);
    assert_eq!(report.guard("session")["prevents"], false);
}

#[test]
fn a_tool_that_is_not_installed_is_not_found() {
    let world = table("env.set.PATH = '/no/bin'\ncommand = '/bin/sh'", &[("a", "! command -v tmux")]);
    assert!(world.test(NO_LAYERS, 0).guard("session").get("shimmed_tools").is_none());
}

#[test]
fn a_test_that_the_shims_break_is_told_how_to_go_without() {
    let bare = "layers = { namespaces = false, landlock = false, observer = false }\n";
    let world = with_tools(bare, &[("a", "[ \"$(command -v tmux)\" -ef REAL_HOME/../bin/tmux ]")]);
    world.tripline("diagnose tests/a.sh", 0).says(&["add `shims = false`"]);
    world.registry(&format!("{UNIT}{bare}shims = false"));
    assert!(world.test("", 0).guard("session").get("shimmed_tools").is_none());
}
