//! Finds where processes listen by asking `lsof`. macOS has no other way that needs no entitlement.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::listening::Protocols;
use super::process::Process;
use super::wait::{self, Deadline};
use crate::base::paths::resolve;
use crate::model::Endpoints;

pub fn endpoints_of(processes: &[Process], protocols: Protocols) -> Endpoints {
    if processes.is_empty() {
        return Endpoints::default();
    }
    let pids: Vec<String> = processes.iter().map(|process| process.pid.to_string()).collect();
    let internet = if protocols == Protocols::Tcp { "-iTCP" } else { "-i" };
    // The line ends in `true`, since lsof exits with 1 whenever one of the processes has no such socket.
    let line =
        r#"PATH=/usr/sbin:/usr/bin; for kind in "$1" -U; do lsof -nPw -Ftn -a -p "$0" "$kind"; done; true"#;
    let mut command = Command::new("/bin/sh");
    command.args(["-c", line, &pids.join(","), internet]);
    parse(&wait::output(command, Deadline::after(Duration::from_secs(30))).unwrap_or_default())
}

/// Each line is a letter and a value: `t` for a file's type, and then `n` for its name.
fn parse(fields: &str) -> Endpoints {
    let mut kind = "";
    let mut ports = BTreeSet::new();
    let mut sockets = BTreeSet::new();
    for (letter, value) in fields.lines().filter_map(|line| line.split_at_checked(1)) {
        match (letter, kind) {
            ("t", _) => kind = value,
            // A connection has its peer after an arrow.
            ("n", "IPv4" | "IPv6") if !value.contains("->") => {
                let after_last_colon = value.rsplit(':').next().unwrap_or(value);
                if let Ok(port) = after_last_colon.parse::<u16>() {
                    ports.insert(port);
                }
            }
            ("n", "unix") if value.starts_with('/') => {
                let path = value.split_once(" type=").map_or(value, |(path, _)| path);
                sockets.insert(resolve(Path::new(path)).to_string_lossy().into_owned());
            }
            _ => {}
        }
    }
    Endpoints { ports: Vec::from_iter(ports), port_inodes: Vec::new(), sockets: Vec::from_iter(sockets) }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::os::unix::net::UnixListener;

    use super::*;
    use crate::sys::process;

    #[test]
    #[ignore = "needs lsof"]
    fn it_finds_servers_and_no_client() {
        let scratch = tempfile::tempdir().unwrap();
        let socket = resolve(scratch.path()).join("socket");
        let _unix_server = UnixListener::bind(&socket).unwrap();
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(server.local_addr().unwrap()).unwrap();
        let udp_server = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let udp_port = udp_server.local_addr().unwrap().port();
        let own = [process::read(process::own_pid()).unwrap()];

        let found = endpoints_of(&own, Protocols::Tcp);
        assert!(found.sockets.iter().any(|path| Path::new(path) == socket), "{found:?}");
        assert!(found.ports.contains(&server.local_addr().unwrap().port()));
        assert!(!found.ports.contains(&client.local_addr().unwrap().port()));
        assert!(!found.ports.contains(&udp_port));
        assert!(endpoints_of(&own, Protocols::TcpAndUdp).ports.contains(&udp_port));
    }
}
