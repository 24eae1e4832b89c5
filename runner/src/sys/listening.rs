//! Where some processes listen.

#[cfg(not(target_os = "linux"))]
pub use super::lsof::endpoints_of;
#[cfg(target_os = "linux")]
use super::process::Process;
use crate::model::Endpoints;

/// Whose ports count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocols {
    Tcp,
    TcpAndUdp,
}

/// The unix and TCP servers of every process that can be looked at. `None` if the answer lacks one that is known.
pub fn all_servers() -> Option<Endpoints> {
    let known = std::net::TcpListener::bind("127.0.0.1:0").ok();
    let mut servers = endpoints_of(&super::process::everyone(), Protocols::Tcp);
    if let Some(address) = known.as_ref().and_then(|server| server.local_addr().ok()) {
        servers.ports.remove(servers.ports.iter().position(|port| *port == address.port())?);
    }
    Some(servers)
}

#[cfg(target_os = "linux")]
pub fn endpoints_of(processes: &[Process], protocols: Protocols) -> Endpoints {
    use std::collections::{BTreeSet, HashMap};
    use std::path::Path;

    use procfs_core::net::{TcpNetEntries, TcpState, UdpNetEntries, UnixNetEntries, UnixState};
    use procfs_core::{ExplicitSystemInfo, FromRead, FromReadSI};

    use crate::base::paths::{entries_of, resolve};

    let mut holders = HashMap::new();
    for folder in processes.iter().map(|process| Path::new("/proc").join(process.pid.to_string())) {
        let links = entries_of(&folder.join("fd")).filter_map(|link| link.read_link().ok());
        holders.extend(links.map(|target| (target, folder.clone())));
    }
    let holder = |inode: u64| holders.get(Path::new(&format!("socket:[{inode}]")));
    let is_little_endian = cfg!(target_endian = "little");
    let system =
        ExplicitSystemInfo { boot_time_secs: 0, ticks_per_second: 1, page_size: 1, is_little_endian };

    let tcp = ["tcp", "tcp6"].map(|table| TcpNetEntries::from_file(format!("/proc/net/{table}"), &system));
    let tcp = tcp.into_iter().flatten().flat_map(|table| table.0).filter(|it| it.state == TcpState::Listen);
    let tables: &[&str] = if protocols == Protocols::Tcp { &[] } else { &["udp", "udp6"] };
    let udp = tables.iter().map(|table| UdpNetEntries::from_file(format!("/proc/net/{table}"), &system));
    let udp = udp.flatten().flat_map(|table| table.0).filter(|it| it.remote_address.port() == 0);
    let bound = tcp.map(|it| (it.inode, it.local_address)).chain(udp.map(|it| (it.inode, it.local_address)));
    let ports = bound.filter(|(inode, _)| holder(*inode).is_some()).map(|(_, address)| address.port());

    let local = UnixNetEntries::from_file("/proc/net/unix").into_iter().flat_map(|table| table.0);
    let sockets = local.filter(|it| it.state == UnixState::UNCONNECTED).filter_map(|socket| {
        let (folder, name) = (holder(socket.inode)?, socket.path?);
        let is_abstract = name.as_os_str().as_encoded_bytes().starts_with(b"@");
        let path = if is_abstract { name } else { resolve(&folder.join("cwd").read_link().ok()?.join(name)) };
        path.into_os_string().into_string().ok()
    });
    Endpoints { ports: Vec::from_iter(BTreeSet::from_iter(ports)), sockets: sockets.collect() }
}
