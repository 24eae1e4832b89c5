//! Where some processes listen.

#[cfg(not(target_os = "linux"))]
pub use super::lsof::endpoints_of;
#[cfg(target_os = "linux")]
use {super::process::Process, crate::model::Endpoints};

#[cfg(target_os = "linux")]
pub fn endpoints_of(processes: &[Process]) -> Endpoints {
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
    let udp = ["udp", "udp6"].map(|table| UdpNetEntries::from_file(format!("/proc/net/{table}"), &system));
    let udp = udp.into_iter().flatten().flat_map(|table| table.0).filter(|it| it.remote_address.port() == 0);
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
