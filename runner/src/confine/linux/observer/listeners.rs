//! Finds out which socket a connection would reach, from the kernel's tables in `/proc/net`.
//!
//! A socket is known by its inode, which the tables and the links in `/proc/PID/fd` both show.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;

use crate::sys::process::Descendants;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Transport {
    Tcp,
    Udp,
}

impl Transport {
    /// The transport of a socket with this protocol name, as [`Tracee::protocol`](super::tracee::Tracee::protocol)
    /// gives it.
    pub fn named(protocol: &[u8]) -> Option<Self> {
        match protocol {
            [b'T', b'C', b'P', ..] | [b'M', b'P', b'T', b'C', b'P', ..] => Some(Self::Tcp),
            [b'U', b'D', b'P', ..] => Some(Self::Udp),
            _ => None,
        }
    }
}

/// The loopback address that a destination stands for, if it stands for one.
pub fn on_loopback(address: SocketAddr) -> Option<SocketAddr> {
    let ip: IpAddr = match address.ip().to_canonical() {
        IpAddr::V4(ip) if ip.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(ip) if ip.is_unspecified() => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    ip.is_loopback().then(|| SocketAddr::new(ip, address.port()))
}

/// The inodes of the sockets that are the closest match for this address.
pub fn of_port(transport: Transport, address: SocketAddr) -> Vec<u64> {
    let (table, waiting_state) = match transport {
        Transport::Tcp => ("tcp", "0A"),
        Transport::Udp => ("udp", "07"),
    };
    // A socket for IPv6 may take connections over IPv4 too.
    let suffixes: &[&str] = if address.is_ipv4() { &["", "6"] } else { &["6"] };
    let mut found: Vec<(AddressMatch, u64)> = Vec::new();
    for suffix in suffixes {
        for line in lines(&format!("{table}{suffix}")) {
            let Some(row) = SocketRow::parse(&String::from_utf8_lossy(&line), waiting_state) else {
                continue;
            };
            // TCP's listeners come first, before what may be thousands of connections.
            if !row.is_waiting && transport == Transport::Tcp {
                break;
            }
            if row.is_waiting
                && let Some(closeness) = AddressMatch::of(row.local, address)
            {
                found.push((closeness, row.inode));
            }
        }
        if !found.is_empty() {
            break;
        }
    }
    let closest = found.iter().map(|(closeness, _)| *closeness).min();
    found.into_iter().filter(|(closeness, _)| Some(*closeness) == closest).map(|(_, inode)| inode).collect()
}

/// How a socket's own address matches a destination, from the closest match on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum AddressMatch {
    Exact,
    Wildcard,
    /// The socket listens on every address of IPv6, and the destination is one of IPv4.
    DualStack,
}

impl AddressMatch {
    fn of(local: SocketAddr, destination: SocketAddr) -> Option<Self> {
        let ip = local.ip().to_canonical();
        if local.port() != destination.port() {
            None
        } else if ip == destination.ip() {
            Some(Self::Exact)
        } else if ip.is_unspecified() && ip.is_ipv4() == destination.is_ipv4() {
            Some(Self::Wildcard)
        } else if ip.is_unspecified() && ip.is_ipv6() {
            Some(Self::DualStack)
        } else {
            None
        }
    }
}

/// The inodes of the sockets with this abstract name.
pub fn of_abstract(name: &[u8]) -> Vec<u64> {
    let shown = name.iter().map(|byte| if *byte == 0 { b'@' } else { *byte });
    with_ending(&Vec::from_iter(b" @".iter().copied().chain(shown)))
}

/// The inodes of the sockets that were bound to this very path.
pub fn of_file(path: &Path) -> Vec<u64> {
    with_ending(&[b" ", path.as_os_str().as_encoded_bytes()].concat())
}

/// The inodes of the Unix sockets whose line in the table has this ending.
fn with_ending(ending: &[u8]) -> Vec<u64> {
    let inode = |line: Vec<u8>| {
        let fields = String::from_utf8_lossy(line.strip_suffix(ending)?).into_owned();
        fields.split_whitespace().nth(6)?.parse().ok()
    };
    lines("unix").filter_map(inode).collect()
}

/// The inodes of all TCP, UDP and Unix sockets.
pub fn all() -> HashSet<u64> {
    let mut inodes = HashSet::new();
    for (table, inode_column) in [("tcp", 9), ("tcp6", 9), ("udp", 9), ("udp6", 9), ("unix", 6)] {
        for line in lines(table) {
            if let Some(field) = String::from_utf8_lossy(&line).split_whitespace().nth(inode_column)
                && let Ok(inode) = field.parse()
            {
                inodes.insert(inode);
            }
        }
    }
    inodes
}

/// Whether a process under this worker has one of these sockets open.
pub fn is_held_by_test(inodes: &[u64]) -> bool {
    for process in Descendants::default().list() {
        let Ok(descriptors) = std::fs::read_dir(format!("/proc/{}/fd", process.pid)) else { continue };
        for descriptor in descriptors.flatten() {
            if let Ok(link) = descriptor.path().read_link()
                && inode_of(&link).is_some_and(|inode| inodes.contains(&inode))
            {
                return true;
            }
        }
    }
    false
}

/// The inode in a descriptor's link, if the descriptor is a socket.
pub fn inode_of(link: &Path) -> Option<u64> {
    link.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

/// A table's lines without its heading.
fn lines(table: &str) -> impl Iterator<Item = Vec<u8>> + use<> {
    let file = File::open(Path::new("/proc/self/net").join(table));
    file.into_iter().flat_map(|file| BufReader::new(file).split(b'\n').skip(1).map_while(Result::ok))
}

/// One line of a table of TCP or UDP sockets.
struct SocketRow {
    local: SocketAddr,
    /// Whether the socket waits for any peer, as opposed to being connected to one.
    is_waiting: bool,
    inode: u64,
}

impl SocketRow {
    fn parse(line: &str, waiting_state: &str) -> Option<Self> {
        let fields: Vec<&str> = line.split_whitespace().take(10).collect();
        let [_, local, _, state, _, _, _, _, _, inode] = fields[..] else { return None };
        let (ip, port) = local.split_once(':')?;
        Some(Self {
            local: SocketAddr::new(parse_ip(ip)?, u16::from_str_radix(port, 16).ok()?),
            is_waiting: state == waiting_state,
            inode: inode.parse().ok()?,
        })
    }
}

/// The tables show an address as hexadecimal words of 32 bits, each in the machine's byte order.
fn parse_ip(hex: &str) -> Option<IpAddr> {
    let mut bytes = Vec::new();
    for index in 0..hex.len() / 8 {
        let word = u32::from_str_radix(hex.get(index * 8..index * 8 + 8)?, 16).ok()?;
        bytes.extend(word.to_ne_bytes());
    }
    match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(four) => Some(four.into()),
        Err(_) => Some(<[u8; 16]>::try_from(&bytes[..]).ok()?.into()),
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn an_address_leads_to_its_own_listener_only() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = server.local_addr().unwrap();
        let link = std::fs::read_link(format!("/proc/self/fd/{}", server.as_raw_fd())).unwrap();
        assert_eq!(of_port(Transport::Tcp, address), [inode_of(&link).unwrap()]);
        assert!(of_port(Transport::Tcp, SocketAddr::from(([127, 0, 0, 2], address.port()))).is_empty());
    }

    #[test]
    fn every_spelling_of_loopback_counts() {
        for (address, is_local) in [
            ("0.0.0.0:1", true),
            ("127.9.9.9:1", true),
            ("[::]:1", true),
            ("[::ffff:127.0.0.1]:1", true),
            ("10.0.0.1:1", false),
        ] {
            assert_eq!(on_loopback(address.parse().unwrap()).is_some(), is_local, "{address}");
        }
    }
}
