//! Decides on calls that would leave the machine, directly or through a proxy.
//!
//! As in [`sockets`](super::sockets), a method that returns `None` lets the call go ahead.

use std::net::{IpAddr, SocketAddr};

use rustix::io::Errno;

use super::host_names::{HostNames, NameSearch};
use super::listeners::Transport;
use super::proxy_relay::ProxyRelay;
use super::sinks::Sinks;
use super::sockets::{Contact, PortHolder};
use super::{Answer, CallJudge};
use crate::model::{Delivery, ForbiddenCall, HostRule, Resource, Server};
use crate::policy::{Proxy, RemoteHosts};

/// What the observer knows of the running test's remote hosts.
#[derive(Default)]
pub struct RemoteState {
    pub names: HostNames,
    sinks: Sinks,
    relay: ProxyRelay,
    /// The machine's addresses, which are read when first needed.
    own_addresses: Option<Vec<IpAddr>>,
}

impl CallJudge {
    /// Decides on any address but loopback's. An outside server at one of the machine's own addresses counts as remote.
    pub(super) fn on_other_address(&mut self, contact: Contact, asked: SocketAddr) -> Option<Answer> {
        let address = SocketAddr::new(asked.ip().to_canonical(), asked.port());
        let tracee = contact.tracee;
        if self.confinement.policy.opens_every_port() {
            self.ledger.evidence.reach.reached_outside_server = true;
            return None;
        }
        let is_own = self.remote.own_addresses.get_or_insert_with(own_addresses).contains(&address.ip());
        if tracee.has_own_namespace("net") {
            return None;
        }
        if is_own {
            match self.port_holder(contact, address) {
                PortHolder::Nobody => return self.on_closed_port(contact, address),
                PortHolder::Test | PortHolder::Unknown => return None,
                PortHolder::Outside(_) => {}
            }
        }
        let transport = Transport::named(&tracee.protocol(contact.socket));
        // Connecting a UDP socket sends nothing. Programs do that to learn their own address.
        let only_asks_for_a_route = transport == Some(Transport::Udp) && !contact.sends;
        let search = if only_asks_for_a_route { NameSearch::Quick } else { NameSearch::Decisive };
        // Proxies are checked first, since behind a proxy the look-up of an allowed name may hang.
        if let Some(proxy) = self.proxy_at(address, search) {
            return self.on_proxy(contact, asked, &proxy);
        }
        if self.is_allowed_host(address, search) {
            self.ledger.evidence.reach.reached_outside_server = true;
            return None;
        }
        let by = if transport == Some(Transport::Tcp) { Delivery::Connection } else { Delivery::Datagram };
        // Ping has no port, whatever its address says.
        let address = SocketAddr::new(address.ip(), transport.map_or(0, |_| address.port()));
        match self.confinement.policy.remote_hosts {
            RemoteHosts::Unreachable => Some(Answer::Fail(Errno::NETUNREACH)),
            RemoteHosts::Blocked if only_asks_for_a_route => Some(self.remote.sinks.connect(contact, asked)),
            RemoteHosts::Blocked => Some(self.ledger.block(tracee, self.remote.names.call_to(address, by))),
        }
    }

    pub(super) fn is_allowed_host(&mut self, address: SocketAddr, search: NameSearch) -> bool {
        let rules = self.confinement.policy.allowed_hosts();
        if rules.clone().any(|rule| rule.has_address(address)) {
            return true;
        }
        let names: Vec<&str> =
            rules.filter(|rule| rule.has_port(address.port())).filter_map(HostRule::name).collect();
        self.remote.names.find_among(&names, address.ip(), search).is_some()
    }

    /// The caller's proxy at this address, if there is one.
    pub(super) fn proxy_at(&mut self, address: SocketAddr, search: NameSearch) -> Option<Proxy> {
        let names = &mut self.remote.names;
        let mut has_address = |name: &str| names.find_among(&[name], address.ip(), search).is_some();
        let there =
            self.confinement.policy.proxies.iter().filter(|proxy| proxy.is_at(address, &mut has_address));
        // One port may serve both HTTP and SOCKS. HTTP is preferred, as only its requests can be read.
        there.max_by_key(|proxy| proxy.speaks_plain_http).cloned()
    }

    /// Lets the call through if the proxy itself is allowed. Otherwise each request is checked, where that can be done.
    pub(super) fn on_proxy(&mut self, contact: Contact, asked: SocketAddr, proxy: &Proxy) -> Option<Answer> {
        let policy = &self.confinement.policy;
        let allows_proxy = |rule: &HostRule| {
            rule.has_address(asked)
                || (rule.host == proxy.host && rule.has_port(proxy.port))
                || (!proxy.speaks_plain_http && rule.is_everything())
        };
        if policy.allowed_hosts().any(allows_proxy) {
            return self.allow_outside_server(Resource::Port(proxy.port));
        }
        match policy.remote_hosts {
            RemoteHosts::Unreachable => Some(Answer::Fail(Errno::NETUNREACH)),
            RemoteHosts::Blocked => Some(self.relay_or_block(contact, asked, proxy)),
        }
    }

    fn relay_or_block(&mut self, contact: Contact, asked: SocketAddr, proxy: &Proxy) -> Answer {
        let call = unnamed_call(asked, Delivery::AsProxy);
        let allowed: Vec<HostRule> = self.confinement.policy.allowed_hosts().cloned().collect();
        self.ledger.evidence.reach.reached_outside_server |= !allowed.is_empty();
        let is_stream = Transport::named(&contact.tracee.protocol(contact.socket)) == Some(Transport::Tcp);
        let can_be_read = proxy.speaks_plain_http && is_stream && !contact.sends;
        if can_be_read && let Ok(answer) = self.remote.relay.connect(contact, asked, allowed, call.clone()) {
            return answer;
        }
        self.ledger.block(contact.tracee, call)
    }

    /// Records the violations that came to light only after their calls had been answered.
    pub(super) fn close_remote(&mut self) {
        self.note_remote_findings();
        let RemoteState { relay, .. } = std::mem::take(&mut self.remote);
        for (by, call) in relay.close() {
            self.ledger.record(|| by, call);
        }
    }

    /// Records what has arrived at the sinks and the relays so far.
    pub(super) fn note_remote_findings(&mut self) {
        for (by, destination) in self.remote.sinks.take_sent() {
            let call = self.remote.names.call_to(destination, Delivery::Datagram);
            self.ledger.record(|| by, call);
        }
        for (by, call) in self.remote.relay.refused_so_far() {
            self.ledger.record(|| by, call);
        }
    }
}

/// The violation for an address whose name is not known.
fn unnamed_call(address: SocketAddr, by: Delivery) -> ForbiddenCall {
    // A multicast group's port is often one that the system has just handed out, so it is left out.
    let port = if address.ip().is_multicast() { 0 } else { address.port() };
    ForbiddenCall::Connect(Server::Remote {
        host: HostRule::only(address.ip().into(), port),
        address: None,
        by,
    })
}

impl HostNames {
    /// The violation for an address, with the host's name if that can be found.
    fn call_to(&mut self, address: SocketAddr, by: Delivery) -> ForbiddenCall {
        let ip = address.ip().to_canonical();
        let Some(name) = self.name_of(ip) else { return unnamed_call(address, by) };
        ForbiddenCall::Connect(Server::Remote {
            host: HostRule::only(name, address.port()),
            address: Some(ip),
            by,
        })
    }
}

fn own_addresses() -> Vec<IpAddr> {
    let mut addresses = Vec::new();
    for interface in nix::ifaddrs::getifaddrs().into_iter().flatten() {
        let Some(address) = interface.address else { continue };
        if let Some(v4) = address.as_sockaddr_in() {
            addresses.push(v4.ip().into());
        } else if let Some(v6) = address.as_sockaddr_in6() {
            addresses.push(v6.ip().into());
        }
    }
    addresses
}
