//! The records of labs. `suites/real-tmux-gated/released-lab.test.sh` holds tmux's against real servers.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;

use serde_json::{Value, json};

use super::{RECORDED_TOP, RELEASE_0_1_0 as RELEASE};
use crate::support::{Done, World};

/// Tears down the recorded lab, as if this process had been the server of the default session.
fn teardown(world: &World, tool: &str) -> Done {
    let name = format!("labs/{tool}/old.json");
    let text = RELEASE.text(&name).replace(RECORDED_TOP, world.top.to_str().unwrap());
    let mut record: Value = serde_json::from_str(&text).unwrap();
    *record.pointer_mut("/guarded/sessions/0/1/Running/server/Pid").unwrap() = std::process::id().into();
    world.write(world.top.join(&name), &record.to_string());
    let done = world.run("tripline lab teardown old");
    assert!(!world.top.join(name).exists(), "{}", done.said());
    done
}

/// A default session of herdr with this many panes, of which the record has the first.
fn serve_herdr(world: &World, panes: usize) {
    world.write("../.config/herdr/config.toml", "");
    let server = UnixListener::bind(world.home.join(".config/herdr/herdr.sock")).unwrap();
    let pane =
        |n| json!({ "pane_id": format!("w1:p{n}"), "tab_id": "w1:t1", "terminal_id": format!("term_{n}") });
    let answer = json!({ "result": { "snapshot": { "panes": Vec::from_iter((1..=panes).map(pane)) } } });
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            // A probe may connect and leave at once.
            let _ = BufReader::new(&client).read_line(&mut String::new());
            let _ = writeln!(client, "{answer}");
        }
    });
}

#[test]
fn teardown_misses_a_recorded_session_that_is_gone() {
    for tool in ["herdr", "tmux"] {
        let done = teardown(&World::new("", &[]), tool).exits(120);
        done.says(&[&format!("{tool} lab `old`"), "the default session was stopped"]);
    }
}

#[test]
fn teardown_compares_with_the_recorded_panes() {
    for (panes, code, words) in [(1, 0, &[][..]), (2, 120, &["session gained pane w1:p2"])] {
        let world = World::new("", &[]);
        serve_herdr(&world, panes);
        teardown(&world, "herdr").exits(code).says(words);
    }
}
