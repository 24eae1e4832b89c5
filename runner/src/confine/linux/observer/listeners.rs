//! Finds out which socket a connection would reach, from the kernel's tables in `/proc/net`.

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
    let (table, state) = match transport {
        Transport::Tcp => ("tcp", "0A"),
        Transport::Udp => ("udp", "07"),
    };
    let mut found: Vec<(u8, u64)> = Vec::new();
    for suffix in if address.is_ipv4() { &["", "6"][..] } else { &["6"] } {
        let rows =
            lines(&format!("{table}{suffix}")).filter_map(|line| row(&String::from_utf8_lossy(&line), state));
        // TCP's listeners come first, before what may be thousands of connections.
        let rows = rows.take_while(|(_, is_waiting, _)| *is_waiting || transport == Transport::Udp);
        for (local, _, inode) in rows.filter(|(local, waiting, _)| *waiting && local.port() == address.port())
        {
            match local.ip().to_canonical() {
                ip if ip == address.ip() => found.push((0, inode)),
                ip if ip.is_unspecified() && ip.is_ipv4() == address.is_ipv4() => found.push((1, inode)),
                ip if ip.is_unspecified() && ip.is_ipv6() => found.push((2, inode)),
                _ => {}
            }
        }
        if !found.is_empty() {
            break;
        }
    }
    let closest = found.iter().map(|(distance, _)| *distance).min();
    found.into_iter().filter(|(distance, _)| Some(*distance) == closest).map(|(_, inode)| inode).collect()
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

fn with_ending(ending: &[u8]) -> Vec<u64> {
    let inode = |line: Vec<u8>| {
        let fields = String::from_utf8_lossy(line.strip_suffix(ending)?).into_owned();
        fields.split_whitespace().nth(6)?.parse().ok()
    };
    lines("unix").filter_map(inode).collect()
}

/// The inodes of every socket that has a port or is local.
pub fn all() -> HashSet<u64> {
    let column = |table: &str, at: usize| {
        lines(table)
            .filter_map(move |line| String::from_utf8_lossy(&line).split_whitespace().nth(at)?.parse().ok())
    };
    let tables = [("tcp", 9), ("tcp6", 9), ("udp", 9), ("udp6", 9), ("unix", 6)];
    tables.into_iter().flat_map(|(table, at)| column(table, at)).collect()
}

pub fn is_held_by_test(inodes: &[u64]) -> bool {
    let descriptors = |pid: i32| Path::new(&format!("/proc/{pid}/fd")).read_dir().into_iter().flatten();
    let mut held = Descendants::default().list().into_iter().flat_map(|process| descriptors(process.pid));
    held.any(|entry| {
        entry
            .ok()
            .and_then(|it| inode_of(&it.path().read_link().ok()?))
            .is_some_and(|it| inodes.contains(&it))
    })
}

pub fn inode_of(link: &Path) -> Option<u64> {
    link.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

fn lines(table: &str) -> impl Iterator<Item = Vec<u8>> + use<> {
    let file = File::open(Path::new("/proc/self/net").join(table));
    file.into_iter().flat_map(|file| BufReader::new(file).split(b'\n').skip(1).map_while(Result::ok))
}

/// A socket's own address, whether it is in this state, and its inode.
fn row(line: &str, state: &str) -> Option<(SocketAddr, bool, u64)> {
    let fields: Vec<&str> = line.split_whitespace().take(10).collect();
    let [_, local, _, found, _, _, _, _, _, inode] = fields[..] else { return None };
    let (ip, port) = local.split_once(':')?;
    let words = (0..ip.len() / 8).map(|at| u32::from_str_radix(ip.get(at * 8..at * 8 + 8)?, 16).ok());
    let bytes: Vec<u8> =
        words.collect::<Option<Vec<u32>>>()?.into_iter().flat_map(u32::to_ne_bytes).collect();
    let ip = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(four) => IpAddr::from(four),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(&bytes[..]).ok()?),
    };
    Some((SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?), found == state, inode.parse().ok()?))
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
