//! Snapshots of what the terminal shows with the observer, and with no other layer, which a host may lack.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::process::Command;

use crate::output::{assert_snapshot, transcript};
use crate::scene::{Background, table};

const ALONE: &str = "layers = { namespaces = false, landlock = false }\n";

#[test]
#[ignore = "needs the observer"]
fn blocked_calls() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let stranger = Background(Command::new("sleep").arg("600").spawn().unwrap());
    let (port, pid) = (server.local_addr().unwrap().port(), stranger.0.id());
    // As an argument, the path would be cut short at a place that depends on the user's id.
    let unix = |path: &str| format!("TO={path} perl -MIO::Socket -e 'IO::Socket::UNIX->new($ENV{{TO}})'");
    let rows = [
        ("checkout-git", ": >.git/hooks/pre-push".to_owned()),
        ("checkout-litter", ": >litter; : >more".to_owned()),
        ("checkout-tracked", "echo x >>README.md".to_owned()),
        ("home-chmod", "chmod 700 ../notes/todo".to_owned()),
        ("home-link", "ln -s todo ../notes/link".to_owned()),
        ("home-mkdir", "mkdir ../made".to_owned()),
        ("home-remove", "rm ../notes/todo".to_owned()),
        ("home-rename", "mv ../notes/todo ../notes/done".to_owned()),
        ("home-times", "touch -c ../notes/todo".to_owned()),
        ("home-write", "for _ in 1 2 3; do echo x >>../.zshrc; done".to_owned()),
        ("network", format!(": </dev/tcp/127.0.0.1/{port}")),
        ("session-herdr", unix("../.config/herdr/herdr.sock")),
        ("session-other", unix("../../app.sock")),
        ("session-remove", "rm ../../app.sock".to_owned()),
        ("session-tmux", unix("../../tmux-$UID/default")),
        ("signal", format!("kill {pid}")),
    ];
    // The tools' own complaints differ between hosts.
    let world = table(ALONE, &rows.map(|(name, body)| (name, format!("exec 2>/dev/null; {body}; true"))));
    let _socket = UnixListener::bind(world.top.join("app.sock")).unwrap();
    let lines = ["tripline test -j 1", "tripline exec --family unit -- bash tests/home-write.sh"];
    let text = transcript(&world, &lines)
        .replace(&format!("tmux-{}/", rustix::process::geteuid().as_raw()), "tmux-UID/")
        .replace(&port.to_string(), "PORT");
    // The finding for tmux has the user's id in it, whose length decides where its lines wrap.
    let start = text.find("unit tests/session-tmux.sh").unwrap();
    let end = text.find("rerun: tripline test tests/session-tmux.sh").unwrap();
    let unwrapped = text[start..end].replace(&format!("\n{:13}", ""), " ");
    assert_snapshot("observed_blocked_calls", &[&text[..start], &unwrapped, &text[end..]].concat());
}

#[test]
#[ignore = "needs the observer"]
fn hints_and_expected_trips() {
    // The observer looks at a daemon when it is signalled.
    let daemon = "pid=$(APP_STATE=1 setsid sleep 600 >&- & echo $!)
        until grep -qa ^sleep /proc/$pid/cmdline; do :; done; kill -CONT $pid";
    let rows = [
        ("daemon", daemon),
        ("io-uring", "perl -e 'syscall(425, 0, 0); print qq($!); exit 1'"),
        ("setuid", "echo 'sudo: The \"no new privileges\" flag is set'; false"),
    ];
    let others = format!(
        "{ALONE}forbid-in-daemons = 'APP_*'\n[family.traced]\ntests = 'traced.sh'\nobserve-by = 'ptrace'\n{ALONE}\
         [family.control]\ntests = 'control.sh'\nexpect-trip = 'home'\n{ALONE}"
    );
    let world = table(&others, &rows);
    world.script("traced.sh", "echo 'ptrace: Operation not permitted.'; false");
    world.script("control.sh", "echo x >>../.zshrc");
    assert_snapshot("observed_hints", &transcript(&world, &["tripline test -j 1"]));
}

#[test]
#[ignore = "needs the observer"]
fn prove() {
    let lines = [
        "tripline prove --family unit --seed 1",
        "echo 'echo x >build/db' >tests/a.sh; tripline prove --family unit --seed 1",
    ];
    let world = table(ALONE, &[("a", "true"), ("b", "cat build/db")]);
    world.write("build/db", "");
    assert_snapshot("observed_prove", &transcript(&world, &lines));
}
