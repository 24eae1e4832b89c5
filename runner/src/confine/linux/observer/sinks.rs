//! Stand-ins for the remote hosts that datagram sockets are connected to.
//!
//! Connecting such a socket sends nothing, so it is no violation. But the `write` that may follow is not observed. So
//! the socket is connected to a local sink instead, and only a datagram that arrives there is a violation.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use rustix::io::Errno;
use rustix::net::SocketType;

use super::Answer;
use super::redirect::redirect;
use super::sockets::Contact;
use crate::model::CommandLine;

#[derive(Default)]
pub struct Sinks {
    /// One sink at each address from which the machine would have sent, so that the caller learns the right address.
    sockets: HashMap<IpAddr, UdpSocket>,
    /// For the port of each redirected socket, the process that connected it and the destination that it asked for.
    connected: HashMap<u16, (CommandLine, SocketAddr)>,
    /// The same for each socket from which a datagram has arrived.
    sent: Vec<(CommandLine, SocketAddr)>,
}

impl Sinks {
    pub fn connect(&mut self, contact: Contact, asked: SocketAddr) -> Answer {
        // The new socket may get the port of an earlier one, so what that one sent is read first.
        self.drain();
        match self.try_connect(contact, asked) {
            Ok(answer) => answer,
            Err(cause) => Answer::Fail(Errno::from_io_error(&cause).unwrap_or(Errno::NETUNREACH)),
        }
    }

    /// Each process that sent a datagram, with the destination that it meant.
    pub fn take_sent(&mut self) -> Vec<(CommandLine, SocketAddr)> {
        self.drain();
        std::mem::take(&mut self.sent)
    }

    fn try_connect(&mut self, contact: Contact, asked: SocketAddr) -> io::Result<Answer> {
        let source = source_for(asked)?;
        let sink = match self.sockets.entry(source.ip()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(UdpSocket::bind(source)?),
        };
        sink.set_nonblocking(true)?;
        let (answer, from) = redirect(contact, SocketType::DGRAM, asked, sink.local_addr()?)?;
        self.connected.insert(from.port(), (contact.tracee.command_line(), asked));
        Ok(answer)
    }

    fn drain(&mut self) {
        for sink in self.sockets.values() {
            while let Ok((_, from)) = sink.recv_from(&mut [0]) {
                self.sent.extend(self.connected.remove(&from.port()));
            }
        }
    }
}

/// Where the machine would send from, with no port. It fails as the caller's own `connect` would.
fn source_for(destination: SocketAddr) -> io::Result<SocketAddr> {
    let any: IpAddr =
        if destination.is_ipv6() { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
    let probe = UdpSocket::bind((any, 0))?;
    probe.set_broadcast(true)?;
    probe.connect(destination)?;
    let mut source = probe.local_addr()?;
    source.set_ip(source.ip().to_canonical());
    source.set_port(0);
    Ok(source)
}
