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

use super::host_names::NameSearch;
use super::intent::{FileCall, SocketAddress};
use super::listeners::Transport;
use super::tracee::Tracee;
use super::{Answer, CallJudge, listeners};
use crate::base::clock::earliest_new_stamp;
use crate::base::paths::{lies_in, resolve};
use crate::model::{BlindSpot, ForbiddenCall, Network, Resource, Server, SideEffect, Touch, Uncacheable};
use crate::policy::Origin;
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
            SocketAddress::Internet(_) | SocketAddress::Other => {}
        }
        Answer::Proceed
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
                SocketAddress::Other => None,
            };
            if let Some(answer) = answer {
                return answer;
            }
        }
        Answer::Proceed
    }

    fn on_socket_file(&mut self, tracee: Tracee, path: &Path) -> Option<Answer> {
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
        if holders.is_empty() || self.owns_any(&holders) || tracee.has_own_namespace("net") {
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
        let grant = self.confinement.policy.grant_for_port(port);
        let is_allowed = grant.is_some_and(|grant| grant.origin.is_explicit());
        // Only a record of touches needs to know whose server an allowed port has, and finding that out is slow.
        if is_allowed && !self.confinement.record_touches {
            return self.allow_outside_server(Resource::Port(port));
        }
        if !self.has_outside_server(contact, address) {
            if let Some(inputs) = &mut self.inputs {
                let is_own = self.servers.reached.iter().any(|(_, own)| own.port() == port);
                if is_own {
                    inputs.own_ports.insert(port);
                } else {
                    inputs.tried_ports.insert(port);
                }
            }
            return None;
        }
        if is_allowed || self.is_allowed_host(address, NameSearch::Quick) {
            return self.allow_outside_server(Resource::Port(port));
        }
        match self.proxy_at(address, NameSearch::Quick) {
            Some(proxy) => self.on_proxy(contact, asked, &proxy),
            None => Some(self.ledger.block(contact.tracee, ForbiddenCall::Connect(Server::Port(address)))),
        }
    }

    /// Whether a server that is not the test's listens at this address of the machine.
    pub(super) fn has_outside_server(
        &mut self,
        Contact { tracee, socket, .. }: Contact,
        address: SocketAddr,
    ) -> bool {
        let Some(transport) = Transport::named(&tracee.protocol(socket)) else { return false };
        if self.servers.reached.contains(&(transport, address)) {
            return false;
        }
        let holders = listeners::of_port(transport, address);
        if holders.is_empty() || tracee.has_own_namespace("net") {
            return false;
        }
        if self.owns_any(&holders) {
            self.servers.reached.insert((transport, address));
            return false;
        }
        // A TCP server of the test's own is known from its `listen`, so no search can have missed it.
        transport == Transport::Tcp || !have_gone(&holders, &listeners::of_port(transport, address))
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

    /// Whether one of these sockets is the test's. A datagram socket gets its port without a `bind`, so the test's
    /// descriptors are searched too.
    fn owns_any(&self, inodes: &[u64]) -> bool {
        inodes.iter().any(|inode| self.servers.may_own(inode)) || listeners::is_held_by_test(inodes)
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

/// Whether none of these sockets is left. One that the test closed during the search for its owner only seems foreign.
fn have_gone(holders: &[u64], now: &[u64]) -> bool {
    !holders.iter().any(|inode| now.contains(inode))
}

/// An abstract socket's name as the registry and reports spell it.
fn abstract_name(name: &[u8]) -> String {
    format!("@{}", String::from_utf8_lossy(name).trim_end_matches('\0').replace('\0', "@"))
}
