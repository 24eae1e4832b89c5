//! Stand-ins for the remote hosts that datagram sockets are connected to.
//!
//! Connecting one sends nothing, and the `write` that may follow is not observed. It arrives here instead.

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
    /// One at each address from which the machine would have sent, so that the caller learns the right one.
    sockets: HashMap<IpAddr, UdpSocket>,
    /// By their own port: who connected, and to where.
    connected: HashMap<u16, (CommandLine, SocketAddr)>,
    sent: Vec<(CommandLine, SocketAddr)>,
}

impl Sinks {
    pub fn connect(&mut self, contact: Contact, asked: SocketAddr) -> Answer {
        // A port may be about to get another meaning.
        self.drain();
        let failure =
            |cause: io::Error| Answer::Fail(Errno::from_io_error(&cause).unwrap_or(Errno::NETUNREACH));
        self.try_connect(contact, asked).unwrap_or_else(failure)
    }

    pub fn close(mut self) -> Vec<(CommandLine, SocketAddr)> {
        self.drain();
        self.sent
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
