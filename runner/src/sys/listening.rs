//! Finds the ports and unix sockets at which given processes listen. Linux reads `/proc`, and other systems ask `lsof`.

#[cfg(not(target_os = "linux"))]
pub use super::lsof::endpoints_of;
#[cfg(target_os = "linux")]
pub use super::proc_net::endpoints_of;
use crate::model::Endpoints;

/// The protocols whose ports are listed. Unix sockets are always listed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocols {
    Tcp,
    TcpAndUdp,
}

/// The unix and TCP servers of every process that can be inspected.
///
/// A server of our own listens meanwhile, as a control. If the listing misses that one, it cannot be trusted, and the
/// result is `None`.
pub fn all_servers() -> Option<Endpoints> {
    let control = std::net::TcpListener::bind("127.0.0.1:0");
    let mut servers = endpoints_of(&super::process::all_processes(), Protocols::Tcp);
    if let Ok(control) = &control
        && let Ok(address) = control.local_addr()
    {
        let Some(position) = servers.ports.iter().position(|port| *port == address.port()) else {
            tracing::debug!("the listing of this host's servers misses tripline's own");
            return None;
        };
        servers.ports.remove(position);
    }
    Some(servers)
}
