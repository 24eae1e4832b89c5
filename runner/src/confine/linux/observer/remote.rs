//! Decides on calls that would leave the machine, directly or through a proxy.

use std::net::{IpAddr, SocketAddr};

use rustix::io::Errno;

use super::host_names::{HostNames, Stake};
use super::listeners::Transport;
use super::proxy_relay::ProxyRelay;
use super::sinks::Sinks;
use super::sockets::Contact;
use super::{Answer, CallJudge};
use crate::model::{Delivery, ForbiddenCall, HostRule, Resource, Server};
use crate::policy::{Proxy, RemoteHosts};

#[derive(Default)]
pub struct RemoteMemory {
    pub names: HostNames,
    sinks: Sinks,
    relay: ProxyRelay,
    own_addresses: Option<Vec<IpAddr>>,
}

impl CallJudge {
    /// For any address but loopback's. Another's server at one of the machine's own counts as remote.
    pub(super) fn on_other_address(&mut self, contact: Contact, asked: SocketAddr) -> Option<Answer> {
        let (address, tracee) = (SocketAddr::new(asked.ip().to_canonical(), asked.port()), contact.tracee);
        if self.confinement.policy.opens_every_port() {
            self.ledger.evidence.reach.reached_outside_server = true;
            return None;
        }
        let is_own = self.remote.own_addresses.get_or_insert_with(own_addresses).contains(&address.ip());
        if tracee.has_own_namespace("net") || (is_own && !self.has_outside_server(contact, address)) {
            return None;
        }
        let transport = Transport::named(&tracee.protocol(contact.socket));
        // This sends nothing. Programs do it to learn their own address.
        let only_asks_for_a_route = transport == Some(Transport::Udp) && !contact.sends;
        let stake = if only_asks_for_a_route { Stake::Little } else { Stake::Verdict };
        // First, since behind a proxy the look-up of an allowed name may hang.
        if let Some(proxy) = self.proxy_at(address, stake) {
            return self.on_proxy(contact, asked, &proxy);
        }
        if self.is_allowed_host(address, stake) {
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

    pub(super) fn is_allowed_host(&mut self, address: SocketAddr, stake: Stake) -> bool {
        let rules = self.confinement.policy.allowed_hosts();
        let names = rules.clone().filter(|rule| rule.has_port(address.port())).filter_map(HostRule::name);
        rules.clone().any(|rule| rule.has_address(address))
            || self.remote.names.among(&Vec::from_iter(names), address.ip(), stake).is_some()
    }

    pub(super) fn proxy_at(&mut self, address: SocketAddr, stake: Stake) -> Option<Proxy> {
        let names = &mut self.remote.names;
        let proxies = self.confinement.policy.proxies.iter();
        let there = proxies
            .filter(|it| it.is_at(address, |name| names.among(&[name], address.ip(), stake).is_some()));
        // One port may serve both HTTP and SOCKS.
        there.max_by_key(|it| it.speaks_plain_http).cloned()
    }

    pub(super) fn on_proxy(&mut self, contact: Contact, asked: SocketAddr, proxy: &Proxy) -> Option<Answer> {
        let policy = &self.confinement.policy;
        let call = unnamed_call(asked, Delivery::AsProxy);
        let is_allowed = |rule: &HostRule| {
            rule.has_address(asked) || (rule.host == proxy.host && rule.has_port(proxy.port))
        };
        match policy.remote_hosts {
            _ if policy.allowed_hosts().any(is_allowed) => {}
            _ if !proxy.speaks_plain_http && policy.allowed_hosts().any(HostRule::is_everything) => {}
            RemoteHosts::Unreachable => return Some(Answer::Fail(Errno::NETUNREACH)),
            RemoteHosts::Blocked => {
                let rules: Vec<HostRule> = policy.allowed_hosts().cloned().collect();
                self.ledger.evidence.reach.reached_outside_server |= !rules.is_empty();
                let is_stream =
                    Transport::named(&contact.tracee.protocol(contact.socket)) == Some(Transport::Tcp);
                let can_be_read = proxy.speaks_plain_http && is_stream && !contact.sends;
                let relayed =
                    can_be_read.then(|| self.remote.relay.connect(contact, asked, rules, call.clone()).ok());
                return relayed.flatten().or_else(|| Some(self.ledger.block(contact.tracee, call)));
            }
        }
        self.let_through(Resource::Port(proxy.port))
    }

    /// Books what came to light only after its call had been answered.
    pub(super) fn close_remote(&mut self) {
        let RemoteMemory { mut names, sinks, relay, .. } = std::mem::take(&mut self.remote);
        let sent = sinks.close().into_iter().map(|(by, to)| (by, names.call_to(to, Delivery::Datagram)));
        sent.chain(relay.close()).for_each(|(by, call)| self.ledger.record(|| by, call));
    }
}

fn unnamed_call(address: SocketAddr, by: Delivery) -> ForbiddenCall {
    ForbiddenCall::Connect(Server::Remote {
        // A group's port is often one that the system has just handed out.
        host: HostRule::only(
            address.ip().into(),
            if address.ip().is_multicast() { 0 } else { address.port() },
        ),
        address: None,
        by,
    })
}

impl HostNames {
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
    let addresses =
        nix::ifaddrs::getifaddrs().into_iter().flatten().filter_map(|interface| interface.address);
    let ip = |it: nix::sys::socket::SockaddrStorage| {
        it.as_sockaddr_in().map(|v4| v4.ip().into()).or_else(|| it.as_sockaddr_in6().map(|v6| v6.ip().into()))
    };
    addresses.filter_map(ip).collect()
}
