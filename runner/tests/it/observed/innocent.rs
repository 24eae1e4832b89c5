//! Correct tests stay green.

use super::{WAYS, observe};
use crate::scene::table;

#[test]
#[ignore = "needs the observer"]
fn ordinary_work_is_no_finding() {
    let serve = |kind: &str, listen: &str, reach: &str| {
        format!(
            "perl -MIO::Socket -e '$s = IO::Socket::{kind}->new({listen}) or die; IO::Socket::{kind}->new({reach})->send(1) or die'"
        )
    };
    let own_port = "PeerAddr => q(127.0.0.1), PeerPort => $s->sockport";
    let servers = [
        ("tcp", serve("INET", "Listen => 1, LocalAddr => q(127.0.0.1)", own_port)),
        (
            "udp",
            serve("INET", "Proto => udp, LocalAddr => q(127.0.0.1)", &format!("Proto => udp, {own_port}")),
        ),
        (
            "unix",
            "mkdir -p build; ".to_owned()
                + &serve("UNIX", "Listen => 1, Local => q(build/s)", "Peer => q(build/s)"),
        ),
        ("abstract", serve("UNIX", r"Listen => 1, Local => qq(\0$ENV{HOME})", r"Peer => qq(\0$ENV{HOME})")),
    ];
    let rows = [
        ("children", "sleep 60 & kill -0 $! && kill $!; wait $!; [ $? = 143 ]"),
        ("own-group", "set -m; sleep 60 & kill -- -$!; wait; trap '' USR1; kill -USR1 0"),
        ("stopped-child", "sleep 60 & kill -STOP $!; kill -CONT $!; kill $!"),
        ("substitution", "diff <(echo a) <(echo a) && echo a | tee >(cat) /dev/stderr /dev/null"),
        ("no-change", "mkdir -p REAL_HOME/notes && rm -f REAL_HOME/none && chmod u+w README.md"),
        ("scratch", "mkdir -p a/b && : >a/b/c && mv a d && rm -r d"),
        ("nested-scratch", ": >nested/scratch && rm nested/scratch"),
        ("fixture", "cp -R tests ~/copy && rm -r ~/copy && ln -s $PWD/README.md ~/l && rm ~/l"),
        ("lock", "perl -e 'open F, q(README.md); flock F, 2 or die'"),
        ("clone", "git clone -q . ~/c && cd ~/c && git commit -q --allow-empty -m x && git gc -q"),
        ("shared-clone", "git clone -qs . ~/c && cd ~/c && git hash-object -w README.md"),
        ("other-repository", "git -C REAL_HOME/other status && git -C REAL_HOME/other diff"),
        ("bytecode", "mkdir -p REAL_HOME/notes/__pycache__; true"),
    ];
    let rows: Vec<_> = rows.map(|(name, body)| (name, body.to_owned())).into_iter().chain(servers).collect();
    for (keys, layers) in WAYS {
        let world = table(&format!("{keys}leaks = 'fail'"), &rows);
        world
            .sh("git clone -q . ~/other && git clone -q . nested && touch -t 200101010000 ~/other/README.md");
        observe(&world, layers, 0);
    }
}

#[test]
#[ignore = "needs the observer"]
fn a_tracked_file_may_be_opened_for_writing_and_only_read() {
    observe(&table("", &[("a", "read -r line <>README.md; [ $line = app ]")]), "", 0);
}

#[test]
#[ignore = "needs the observer"]
fn a_tracked_file_may_be_opened_for_appending_and_only_read() {
    let open = "open F, q(+>>), q(README.md) or die; seek F, 0, 0;";
    let world = table(
        "",
        &[
            ("reads", format!("perl -e '{open} <F> eq qq(app\\n) or die'")),
            ("appends", format!("perl -e '{open} print F 1; seek F, 0, 0; <F> eq qq(app\\n) or die'")),
        ],
    );
    let report = observe(&world, "", 120);
    report.has("reads", "pass");
    report.tripped("appends", "checkout");
    assert_eq!(world.read("README.md"), "app\n");
}

#[test]
#[ignore = "needs the observer"]
fn more_tracked_files_may_be_opened_so_than_there_are_descriptors() {
    let world = table("", &[("a", "for file in data/*; do read -r line <>$file || exit; done")]);
    world.sh(
        "mkdir data; for name in {1..200}; do echo x >data/$name; done; git add data; git commit -qm data",
    );
    world.run("ulimit -n 64; tripline test --require-layers observer").exits(0);
}
