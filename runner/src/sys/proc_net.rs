//! Finds where processes listen by reading `/proc`.
//!
//! The tables in `/proc/net` list the sockets of the whole network namespace, each with an inode number. The links in
//! `/proc/PID/fd` show which of those inodes a process has open.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use procfs_core::net::{TcpNetEntries, TcpState, UdpNetEntries, UnixNetEntries, UnixState};
use procfs_core::{ExplicitSystemInfo, FromRead, FromReadSI};

use super::listening::Protocols;
use super::process::Process;
use crate::base::paths::{entries_of, resolve};
use crate::model::Endpoints;

/// The parser of the tables uses only the byte order.
const SYSTEM: ExplicitSystemInfo = ExplicitSystemInfo {
    boot_time_secs: 0,
    ticks_per_second: 1,
    page_size: 1,
    is_little_endian: cfg!(target_endian = "little"),
};

/// The ports and unix sockets at which these processes listen.
pub fn endpoints_of(processes: &[Process], protocols: Protocols) -> Endpoints {
    let holders = SocketHolders::among(processes);
    let mut ports = tcp_ports(&holders);
    if protocols == Protocols::TcpAndUdp {
        ports.extend(udp_ports(&holders));
    }
    let (mut ports, port_inodes): (Vec<u16>, Vec<u64>) = ports.into_iter().unzip();
    ports.dedup();
    Endpoints { ports, port_inodes, sockets: unix_sockets(&holders) }
}

/// Maps the target of each open descriptor, such as `socket:[123]`, to its process's folder in `/proc`.
struct SocketHolders(HashMap<PathBuf, PathBuf>);

impl SocketHolders {
    fn among(processes: &[Process]) -> Self {
        let mut holders = HashMap::new();
        for process in processes {
            let folder = Path::new("/proc").join(process.pid.to_string());
            for link in entries_of(&folder.join("fd")) {
                if let Ok(target) = link.read_link() {
                    holders.insert(target, folder.clone());
                }
            }
        }
        Self(holders)
    }

    /// The folder in `/proc` of a process that has this socket open.
    fn of(&self, inode: u64) -> Option<&PathBuf> {
        self.0.get(Path::new(&format!("socket:[{inode}]")))
    }
}

/// Each port with its socket's inode.
fn tcp_ports(holders: &SocketHolders) -> BTreeSet<(u16, u64)> {
    let mut ports = BTreeSet::new();
    for file in ["/proc/net/tcp", "/proc/net/tcp6"] {
        let Ok(table) = TcpNetEntries::from_file(file, &SYSTEM) else { continue };
        for socket in table.0 {
            if socket.state == TcpState::Listen && holders.of(socket.inode).is_some() {
                ports.insert((socket.local_address.port(), socket.inode));
            }
        }
    }
    ports
}

fn udp_ports(holders: &SocketHolders) -> BTreeSet<(u16, u64)> {
    let mut ports = BTreeSet::new();
    for file in ["/proc/net/udp", "/proc/net/udp6"] {
        let Ok(table) = UdpNetEntries::from_file(file, &SYSTEM) else { continue };
        for socket in table.0 {
            // UDP has no state of listening, so any socket without a peer counts.
            if socket.remote_address.port() == 0 && holders.of(socket.inode).is_some() {
                ports.insert((socket.local_address.port(), socket.inode));
            }
        }
    }
    ports
}

/// Each socket's resolved path, or `@` and its name if it is abstract.
fn unix_sockets(holders: &SocketHolders) -> Vec<String> {
    let Ok(table) = UnixNetEntries::from_file("/proc/net/unix") else { return Vec::new() };
    let mut sockets = Vec::new();
    for socket in table.0 {
        if socket.state != UnixState::UNCONNECTED {
            continue;
        }
        let Some(holder) = holders.of(socket.inode) else { continue };
        let Some(mut path) = socket.path else { continue };
        let is_abstract = path.as_os_str().as_encoded_bytes().starts_with(b"@");
        if !is_abstract {
            // The table has the path as the server spelled it, which may be relative.
            let Ok(cwd) = holder.join("cwd").read_link() else { continue };
            path = resolve(&cwd.join(path));
        }
        if let Ok(text) = path.into_os_string().into_string() {
            sockets.push(text);
        }
    }
    sockets
}
