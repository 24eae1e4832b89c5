//! Every way to reach a server or a process that is not the test's. All of them are this test's own.

use std::net::{TcpListener, UdpSocket};

use super::{WAYS, follow_advice, observe};
use crate::scene::{mentions, table};

fn perl(code: &str) -> String {
    format!("perl -MSocket=:all <<'END'\n{code} or die $!\nEND")
}

fn connect(family: &str, address: &str) -> String {
    perl(&format!("socket S, {family}, SOCK_STREAM, 0; connect S, {address}"))
}

fn send(family: &str, address: &str) -> String {
    perl(&format!("socket S, {family}, SOCK_DGRAM, 0; send S, 1, 0, {address}"))
}

fn file(path: &str) -> String {
    format!("pack_sockaddr_un('{path}')")
}

fn port(ip: &str, port: u16) -> String {
    match ip.contains(':') {
        true => format!("pack_sockaddr_in6({port}, inet_pton(AF_INET6, '{ip}'))"),
        false => format!("pack_sockaddr_in({port}, inet_aton('{ip}'))"),
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs the observer"]
fn others_sockets_are_out_of_reach() {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{UnixDatagram, UnixListener};
    for (number, (keys, layers)) in WAYS.into_iter().enumerate() {
        let scratch = tempfile::tempdir().unwrap();
        let name = format!("tripline-{}-{number}", scratch.path().file_name().unwrap().display());
        let rows = [
            ("stream", connect("AF_UNIX", &file("REAL_HOME/../stream"))),
            ("relative", connect("AF_UNIX", &file("../../stream"))),
            ("link", format!("ln -s REAL_HOME/../stream ~/s; cd; {}", connect("AF_UNIX", &file("s")))),
            ("datagram", send("AF_UNIX", &file("REAL_HOME/../datagram"))),
            ("abstract", connect("AF_UNIX", &format!("pack('S', AF_UNIX) . \"\\0{name}\""))),
            ("unlink", "rm REAL_HOME/../unlink".to_owned()),
        ];
        let world = table(keys, &rows);
        let address = std::os::unix::net::SocketAddr::from_abstract_name(&name).unwrap();
        let files = ["stream", "unlink"].map(|name| UnixListener::bind(world.top.join(name)).unwrap());
        let streams: Vec<_> = files.into_iter().chain([UnixListener::bind_addr(&address).unwrap()]).collect();
        let datagram = UnixDatagram::bind(world.top.join("datagram")).unwrap();

        let report = observe(&world, layers, 120);
        rows.iter().for_each(|(name, _)| _ = report.tripped(name, "session"));
        assert!(streams.iter().all(|it| it.set_nonblocking(true).is_ok() && it.accept().is_err()));
        assert!(datagram.set_nonblocking(true).is_ok() && datagram.recv(&mut [0]).is_err());
        follow_advice(&world, &report, keys);
    }
}

#[test]
#[ignore = "needs the observer"]
fn a_well_known_socket_is_guarded_with_no_server() {
    let tmux = format!("REAL_HOME/../tmux-{}/default", rustix::process::geteuid().as_raw());
    let rows =
        [("tmux", &*tmux), ("herdr", "REAL_HOME/.config/herdr/herdr.sock"), ("nobody", "REAL_HOME/none")];
    let report =
        observe(&table("", &rows.map(|(name, path)| (name, connect("AF_UNIX", &file(path))))), "", 120);
    ["tmux", "herdr"]
        .iter()
        .for_each(|tool| mentions(report.tripped(tool, "session"), &[&format!("live {tool}")]));
    report.has("nobody", "fail");
}

fn ports_are_out_of_reach(bound: &str, family: &str, spellings: &[&str]) {
    for (keys, layers) in WAYS {
        let (tcp, udp) = (TcpListener::bind((bound, 0)).unwrap(), UdpSocket::bind((bound, 0)).unwrap());
        let (tcp_port, udp_port) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
        let mut rows = vec![("udp", send(family, &port(bound, udp_port)))];
        rows.extend(
            ["plain", "other"]
                .into_iter()
                .zip(spellings)
                .map(|(name, ip)| (name, connect(family, &port(ip, tcp_port)))),
        );
        let world = table(keys, &rows);
        let report = observe(&world, layers, 120);
        rows.iter().for_each(|(name, _)| _ = report.tripped(name, "network"));
        assert!(tcp.set_nonblocking(true).is_ok() && tcp.accept().is_err());
        assert!(udp.set_nonblocking(true).is_ok() && udp.recv(&mut [0]).is_err());
        follow_advice(&world, &report, keys);
    }
}

#[test]
#[ignore = "needs the observer"]
fn others_ports_are_out_of_reach() {
    ports_are_out_of_reach("127.0.0.1", "AF_INET", &["127.0.0.1", "0.0.0.0"]);
}

#[test]
#[ignore = "needs the observer and IPv6"]
fn others_ipv6_ports_are_out_of_reach() {
    ports_are_out_of_reach("::1", "AF_INET6", &["::1", "::"]);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs the observer"]
fn a_process_that_cannot_be_read_opens_no_way_for_the_others() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    // As ssh-agent does. Root can read it all the same.
    let hidden = format!("syscall {}, 4, 0; mkdir qq($ENV{{HOME}}/ready); sleep 600", libc::SYS_prctl);
    let beside =
        |script| format!("perl -e '{hidden}' & until [ -e ~/ready ]; do sleep 0.05; done\n{script}\nkill $!");
    let tcp = connect("AF_INET", &port("127.0.0.1", server.local_addr().unwrap().port()));
    let world = table("", &[("port", beside(tcp)), ("file", beside(connect("AF_UNIX", &file("../../old"))))]);
    let _old = std::os::unix::net::UnixListener::bind(world.top.join("old")).unwrap();
    world.sh("touch -t 200101010000 ../../old");
    let report = observe(&world, "--without-layers namespaces,landlock", 120);
    report.tripped("port", "network");
    report.tripped("file", "session");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs the observer"]
fn no_signal_reaches_a_stranger() {
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    use libc::*;

    use crate::scene::Background;
    let mut stranger = Background(Command::new("sleep").arg("600").process_group(0).spawn().unwrap());
    let pid = stranger.0.id();
    let call = |number: c_long, arguments: &str| {
        perl(&format!("$p = {pid}; $info = pack('iii x116', 15, 0, -1); 0 <= syscall {number}, {arguments}"))
    };
    let rows = [
        ("kill", format!("kill {pid}")),
        ("group", format!("kill -- -{pid}")),
        ("parent", "kill -URG $PPID".to_owned()),
        ("tkill", call(SYS_tkill, "$p, 15")),
        ("tgkill", call(SYS_tgkill, "$p, $p, 15")),
        ("queue", call(SYS_rt_sigqueueinfo, "$p, 15, $info")),
        ("thread-queue", call(SYS_rt_tgsigqueueinfo, "$p, $p, 15, $info")),
        ("pidfd", call(SYS_pidfd_send_signal, &format!("syscall({SYS_pidfd_open}, $p, 0), 15, 0, 0"))),
        ("owner", call(SYS_fcntl, &format!("0, {F_SETOWN}, $p"))),
        ("debugger", call(SYS_ptrace, "16, $p, 0, 0")),
    ];
    for keys in ["", "observe-by = 'ptrace'"] {
        let world = table(keys, &rows);
        world.script("tests/asks.sh", &format!("kill -0 {pid}"));
        // A PID namespace would hide the stranger.
        let report = observe(&world, "--without-layers namespaces", 120);
        rows.iter().for_each(|(name, _)| _ = report.tripped(name, "signal"));
        report.has("asks", "pass");
        assert!(stranger.0.try_wait().unwrap().is_none());
    }
    let world = table("", &[("a", format!("kill -CONT {pid}"))]);
    follow_advice(&world, &observe(&world, "--without-layers namespaces", 120), "");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs the observer"]
fn a_port_that_an_outside_server_shares_is_not_the_tests_own() {
    use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, listen, socket_with, sockopt};
    let live = socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None).unwrap();
    sockopt::set_socket_reuseport(&live, true).unwrap();
    bind(&live, &std::net::SocketAddr::from(([127, 0, 0, 1], 0))).and_then(|()| listen(&live, 9)).unwrap();
    let live = TcpListener::from(live);
    let number = live.local_addr().unwrap().port();
    let serve = |ip| {
        let shared = "socket L, AF_INET, SOCK_STREAM, 0; setsockopt L, SOL_SOCKET, SO_REUSEPORT, 1";
        format!("{shared}; bind L, {}; listen L, 9", port(ip, number))
    };
    let client = |ip| format!("socket S, AF_INET, SOCK_STREAM, 0; connect S, {}", port(ip, number));

    let own = table("", &[("a", perl(&format!("{}; {}", serve("127.0.0.1"), client("127.0.0.1"))))]);
    observe(&own, "", 120).tripped("a", "network");

    let rows = [("live", perl(&client("127.0.0.1"))), ("started", perl(&client("127.0.0.2")))];
    let world = table("before = 'perl -MSocket=:all server.pl &'", &rows);
    world.write("server.pl", &format!("{}; sleep 600", serve("127.0.0.2")));
    let report = observe(&world, "", 120);
    report.tripped("live", "network");
    report.has("started", "pass");
    assert!(live.set_nonblocking(true).is_ok() && live.accept().is_err());
}
