//! Decides on calls that reach a server on this machine. Other addresses go to [`remote`](super::remote).
//!
//! A test may reach its own servers, and those that its policy grants. [`OwnServers`] learns which are the test's own
//! from each `bind` and `listen`. A method here that returns `None` lets the call go ahead.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::io::Errno;
use strum::VariantArray;

use super::host_names::NameSearch;
use super::intent::{FileCall, SocketAddress};
use super::listeners::Transport;
use super::tracee::Tracee;
use super::{Answer, CallJudge, listeners};
use crate::base::clock::earliest_new_stamp;
use crate::base::paths::{lies_in, resolve};
use crate::model::{
    BlindSpot, ForbiddenCall, Network, Resource, Server, SideEffect, Tool, Touch, Uncacheable,
};
use crate::policy::{Grant, Origin};
use crate::sys::socket::is_bound;

/// This port is open on every host, so that tests can resolve names.
const DNS_PORT: u16 = 53;
const SYSTEM_BUS: &[&str] = &["/run/dbus/system_bus_socket", "/var/run/dbus/system_bus_socket"];

/// A call that names a peer.
#[derive(Clone, Copy)]
pub struct Contact {
    pub tracee: Tracee,
    pub socket: i32,
    /// True if the call sends a message, and false if it connects.
    pub sends: bool,
}

/// Who could answer at a port of the machine.
#[derive(PartialEq)]
pub enum PortHolder {
    Nobody,
    /// Every server that could answer is the test's own.
    Test,
    /// These sockets could answer, and are not the test's.
    Outside(Vec<u64>),
    /// The observer's tables do not cover the call, as in a network namespace of the test's own.
    Unknown,
}

/// The test's own servers.
#[derive(Default)]
pub struct OwnServers {
    /// The socket files that the test has bound.
    paths: HashSet<PathBuf>,
    /// The sockets that the test has bound or listened on.
    inodes: HashSet<u64>,
    /// The addresses at which the test has reached its own server. Finding that out is slow, and a client may ask
    /// often.
    reached: HashSet<(Transport, SocketAddr)>,
    /// The time of the first call that could not be read, and the sockets that existed then. Only a newer socket can be
    /// the work of such a call.
    before_blind_spot: Option<(SystemTime, HashSet<u64>)>,
    /// Another seccomp listener takes each `bind`, so any server that is newer than the test may be the test's own.
    misses_binds: bool,
}

impl OwnServers {
    pub fn has_bound(&self, path: &Path) -> bool {
        self.paths.contains(path)
            || (self.misses_binds && listeners::is_held_by_test(&listeners::of_file(path)))
    }

    /// A test may have ended its server, and another program may have the address by now.
    pub fn forget_reached(&mut self) {
        self.reached.clear();
    }

    pub fn miss_binds(&mut self) {
        self.misses_binds = true;
        self.missed_a_call();
    }

    pub fn missed_a_call(&mut self) {
        self.before_blind_spot.get_or_insert_with(|| (earliest_new_stamp(), listeners::all()));
    }

    /// Whether a process that could not be observed may have made this socket file.
    pub fn may_be_made_unobserved(&self, path: &Path) -> bool {
        let is_new = |since| path.metadata().and_then(|file| file.modified()).is_ok_and(|made| made >= since);
        self.before_blind_spot.as_ref().is_some_and(|(since, _)| is_new(*since))
    }

    fn may_own(&self, inode: &u64) -> bool {
        self.inodes.contains(inode)
            || self.before_blind_spot.as_ref().is_some_and(|(_, old)| !old.contains(inode))
    }

    /// Follows a rename or a link. Servers bind under a temporary name, and then move the socket or its folder.
    pub fn moved(&mut self, from: &Path, to: &Path) {
        let inside = self.paths.iter().filter_map(|path| path.strip_prefix(from).ok());
        let moved: Vec<PathBuf> = inside.map(|rest| to.iter().chain(rest).collect()).collect();
        self.paths.extend(moved);
    }
}

impl CallJudge {
    pub(super) fn on_bind(&mut self, tracee: Tracee, socket: i32, address: &SocketAddress) -> Answer {
        self.adopt_socket(tracee, socket);
        if self.inputs.is_some() {
            self.record_reach_of_clients(address);
        }
        match address {
            SocketAddress::Path(path) => {
                let is_taken = path.symlink_metadata().is_ok();
                match self.on_file_call(tracee, path, FileCall::MakeFile) {
                    Answer::Proceed if !is_taken => {
                        self.servers.paths.insert(path.clone());
                    }
                    Answer::Proceed => {}
                    Answer::Fail(Errno::EXIST) => return Answer::Fail(Errno::ADDRINUSE),
                    refused => return refused,
                }
            }
            SocketAddress::Abstract(name) => self.touch_socket(Resource::AbstractSocket(abstract_name(name))),
            SocketAddress::Internet(address)
                if address.port() != 0 && self.confinement.enforcement.network != Network::Private =>
            {
                self.touch_socket(Resource::Port(address.port()));
            }
            SocketAddress::Internet(_) | SocketAddress::Harmless | SocketAddress::Unknown => {}
        }
        Answer::Proceed
    }

    /// What a client from outside sends is an input that no file holds. Such a client needs an address that it can
    /// know.
    fn record_reach_of_clients(&mut self, address: &SocketAddress) {
        let shares_network = self.confinement.enforcement.network != Network::Private;
        let is_open = match address {
            SocketAddress::Path(path) => {
                let is_in_private_tmp = self.shown_in_private_tmp.as_ref().is_some_and(|shown| {
                    lies_in(path, Path::new("/tmp")) && !shown.iter().any(|entry| lies_in(path, entry))
                });
                !is_in_private_tmp && !lies_in(path, &self.test.sandbox)
            }
            SocketAddress::Abstract(_) => shares_network,
            SocketAddress::Internet(address) if shares_network && address.port() != 0 => {
                if let Some(inputs) = &mut self.inputs {
                    inputs.bound_ports.insert(address.port());
                }
                // Many tests have the kernel pick a free port, and then hand its number to their server.
                !is_picked_by_kernel(address.port())
            }
            SocketAddress::Internet(_) | SocketAddress::Harmless | SocketAddress::Unknown => false,
        };
        if is_open {
            self.doubt_inputs(Uncacheable::OpenToClients);
        }
    }

    pub(super) fn on_listen(&mut self, tracee: Tracee, socket: i32) -> Answer {
        self.adopt_socket(tracee, socket);
        self.check_for_daemon(tracee.0);
        Answer::Proceed
    }

    pub(super) fn on_contact(&mut self, contact: Contact, addresses: &[SocketAddress]) -> Answer {
        for address in addresses {
            let answer = match address {
                SocketAddress::Path(path) => self.on_socket_file(contact.tracee, path),
                SocketAddress::Abstract(name) => self.on_abstract_socket(contact.tracee, name),
                SocketAddress::Internet(address) => self.on_port(contact, *address),
                SocketAddress::Harmless => None,
                SocketAddress::Unknown => {
                    Some(self.cannot_observe(BlindSpot::UnknownCall(contact.tracee.name())))
                }
            };
            if let Some(answer) = answer {
                return answer;
            }
        }
        Answer::Proceed
    }

    /// Goes by the program's file, since a script that fakes a tool has its name too.
    fn note_session_tool(&mut self, tracee: Tracee) {
        let Ok(program) = std::fs::read_link(format!("/proc/{}/exe", tracee.0)) else { return };
        let tool = Tool::VARIANTS.iter().find(|tool| program.ends_with(tool.name()));
        self.ledger.evidence.symptoms.tools_run.extend(tool);
    }

    fn on_socket_file(&mut self, tracee: Tracee, path: &Path) -> Option<Answer> {
        self.note_session_tool(tracee);
        if lies_in(path, &self.test.sandbox) || self.servers.has_bound(path) {
            return None;
        }
        let policy = &self.confinement.policy;
        match policy.grant_for_socket(path) {
            Some(grant) if grant.origin == Origin::SystemService => return None,
            Some(_) => return self.allow_outside_server(Resource::Path(path.into())),
            None => {}
        }
        let live_tool = policy.live_session_at(path);
        let is_socket = || path.metadata().is_ok_and(|file| file.file_type().is_socket());
        if (live_tool.is_none() && !is_socket()) || tracee.sees_elsewhere(path) {
            return None;
        }
        let server = match live_tool {
            Some(tool) => Server::LiveSession { tool: tool.to_owned(), socket: path.into() },
            None if self.servers.may_be_made_unobserved(path) => return None,
            None if !is_bound(path) => return Some(Answer::Fail(Errno::CONNREFUSED)),
            // Browsers and many libraries try the system bus, and go on without it.
            None if SYSTEM_BUS.iter().any(|bus| resolve(Path::new(bus)) == path) => {
                self.ledger.refuse_quietly(SideEffect::NoSystemBus(path.into()));
                return Some(Answer::Fail(Errno::ACCESS));
            }
            None => Server::Socket(path.into()),
        };
        Some(self.ledger.block(tracee, ForbiddenCall::Connect(server)))
    }

    fn on_abstract_socket(&mut self, tracee: Tracee, name: &[u8]) -> Option<Answer> {
        let spelled = abstract_name(name);
        if self.confinement.policy.grant_for_abstract_socket(&spelled).is_some() {
            return self.allow_outside_server(Resource::AbstractSocket(spelled));
        }
        let holders = listeners::of_abstract(name);
        if holders.is_empty() || self.owns_all(&holders) || tracee.has_own_namespace("net") {
            return None;
        }
        if have_gone(&holders, &listeners::of_abstract(name)) {
            return None;
        }
        Some(self.ledger.block(tracee, ForbiddenCall::Connect(Server::AbstractSocket(spelled))))
    }

    fn on_port(&mut self, contact: Contact, asked: SocketAddr) -> Option<Answer> {
        let port = asked.port();
        if self.confinement.enforcement.network == Network::Private {
            return None;
        }
        if port == DNS_PORT {
            self.remote.names.note_contact_with_name_server();
            self.doubt_inputs(Uncacheable::ReachedServer);
            return None;
        }
        let Some(address) = listeners::on_loopback(asked) else {
            return self.on_other_address(contact, asked);
        };
        let (is_allowed, started_by_before) = match self.confinement.policy.grant_for_port(port) {
            Some(Grant { origin: Origin::Before(sockets), .. }) => (false, sockets.clone()),
            grant => (grant.is_some(), Vec::new()),
        };
        // Only a record of touches needs to know whose server an allowed port has, and finding that out is slow.
        if is_allowed && !self.confinement.record_touches {
            return self.allow_outside_server(Resource::Port(port));
        }
        let outsiders = match self.port_holder(contact, address) {
            PortHolder::Outside(sockets) => sockets,
            holder => {
                if let Some(inputs) = &mut self.inputs {
                    let ports = if holder == PortHolder::Test {
                        &mut inputs.own_ports
                    } else {
                        &mut inputs.tried_ports
                    };
                    ports.insert(port);
                }
                let is_closed = holder == PortHolder::Nobody && !is_allowed;
                return if is_closed { self.on_closed_port(contact, address) } else { None };
            }
        };
        if is_allowed
            || outsiders.iter().all(|socket| started_by_before.contains(socket))
            || self.is_allowed_host(address, NameSearch::Quick)
        {
            return self.allow_outside_server(Resource::Port(port));
        }
        match self.proxy_at(address, NameSearch::Quick) {
            Some(proxy) => self.on_proxy(contact, asked, &proxy),
            None => Some(self.ledger.block(contact.tracee, ForbiddenCall::Connect(Server::Port(address)))),
        }
    }

    /// Refuses a connection to a port of the machine at which nothing listens. The kernel would do the same, unless a
    /// firewall rule forwards the port to a server that no table shows.
    pub(super) fn on_closed_port(&mut self, contact: Contact, address: SocketAddr) -> Option<Answer> {
        if Transport::named(&contact.tracee.protocol(contact.socket)) != Some(Transport::Tcp) {
            return None;
        }
        if self.is_allowed_host(address, NameSearch::Quick) {
            return self.allow_outside_server(Resource::Port(address.port()));
        }
        self.ledger.refuse_quietly(SideEffect::ClosedPort(address.port()));
        Some(Answer::Fail(Errno::CONNREFUSED))
    }

    /// Who could answer at this address of the machine. With `SO_REUSEPORT`, several servers may.
    pub(super) fn port_holder(
        &mut self,
        Contact { tracee, socket, .. }: Contact,
        address: SocketAddr,
    ) -> PortHolder {
        let protocol = tracee.protocol(socket);
        let Some(transport) = Transport::named(&protocol) else {
            // Ping and raw sockets have no ports. These two have, and the observer does not read their tables.
            if protocol.starts_with(b"SCTP") || protocol.starts_with(b"DCCP") {
                self.cannot_observe(BlindSpot::UnknownCall(tracee.name()));
            }
            return PortHolder::Unknown;
        };
        if self.servers.reached.contains(&(transport, address)) {
            return PortHolder::Test;
        }
        let mut holders = listeners::of_port(transport, address);
        // The kernel may skip a line of a table that changes while it is read.
        if holders.is_empty() && !self.servers.inodes.is_empty() {
            holders = listeners::of_port(transport, address);
        }
        if !holders.is_empty() && self.owns_all(&holders) {
            self.servers.reached.insert((transport, address));
            return PortHolder::Test;
        }
        if tracee.has_own_namespace("net") {
            return PortHolder::Unknown;
        }
        holders.retain(|socket| !self.owns_all(&[*socket]));
        // A TCP server of the test's own is known from its `listen`, so no search can have missed it.
        if transport == Transport::Udp && have_gone(&holders, &listeners::of_port(transport, address)) {
            holders.clear();
        }
        if holders.is_empty() { PortHolder::Nobody } else { PortHolder::Outside(holders) }
    }

    /// Notes a socket as the test's own.
    fn adopt_socket(&mut self, tracee: Tracee, socket: i32) {
        match tracee.descriptor_link(socket) {
            Ok(link) => self.servers.inodes.extend(listeners::inode_of(&link)),
            Err(cause) if cause.kind() == std::io::ErrorKind::PermissionDenied => {
                self.cannot_observe(BlindSpot::UnreadableMemory(tracee.name()));
            }
            Err(_) => {}
        }
    }

    /// Whether each of these sockets is the test's. A datagram socket gets its port without a `bind`, so the test's
    /// descriptors are searched too.
    fn owns_all(&self, inodes: &[u64]) -> bool {
        inodes.iter().all(|inode| self.servers.may_own(inode) || listeners::is_held_by_test(&[*inode]))
    }

    fn touch_socket(&mut self, socket: Resource) {
        if self.confinement.record_touches {
            self.ledger.touch(socket, Touch::Change);
        }
    }

    /// Records that a grant lets a call through to a server that may not be the test's own.
    pub(super) fn allow_outside_server(&mut self, server: Resource) -> Option<Answer> {
        self.ledger.evidence.reach.reached_outside_server = true;
        self.touch_socket(server);
        None
    }
}

/// Whether the port lies in the range from which the kernel answers a `bind` to port 0.
fn is_picked_by_kernel(port: u16) -> bool {
    let range = std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
    let ends: Vec<u16> = range.split_whitespace().flat_map(str::parse).collect();
    matches!(ends[..], [first, last] if (first..=last).contains(&port))
}

/// Whether none of these sockets is left. One that the test closed during the search for its owner only seems foreign.
fn have_gone(holders: &[u64], now: &[u64]) -> bool {
    !holders.iter().any(|inode| now.contains(inode))
}

/// An abstract socket's name as the registry and reports spell it.
fn abstract_name(name: &[u8]) -> String {
    format!("@{}", String::from_utf8_lossy(name).trim_end_matches('\0').replace('\0', "@"))
}
