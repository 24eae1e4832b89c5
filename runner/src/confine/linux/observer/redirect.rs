//! Answers a `connect` by connecting the caller to a socket of the observer's instead.

use std::io;
use std::net::{IpAddr, SocketAddr};

use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::Answer;
use super::sockets::Contact;

/// Connects the caller's socket to `to`, where it asked for `asked`. Returns the answer and the socket's own address.
pub fn redirect(
    Contact { tracee, socket, .. }: Contact,
    kind: SocketType,
    asked: SocketAddr,
    mut to: SocketAddr,
) -> io::Result<(Answer, SocketAddr)> {
    if asked.is_ipv6()
        && let IpAddr::V4(ip) = to.ip()
    {
        to.set_ip(ip.to_ipv6_mapped().into());
    }
    let connect = |socket: &_| match rustix::net::connect(socket, &to) {
        Ok(()) | Err(Errno::INPROGRESS) => Ok(SocketAddr::try_from(rustix::net::getsockname(socket)?)?),
        Err(cause) => Err(io::Error::from(cause)),
    };
    if let Some(theirs) = tracee.borrow_descriptor(socket) {
        return Ok((Answer::Succeed, connect(&theirs)?));
    }
    // A new socket lacks the options that the caller has set, so it is the second choice.
    let flags = tracee.descriptor_flags(socket).ok_or(Errno::BADF)?;
    let family = if asked.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
    let new = rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?;
    let from = connect(&new)?;
    rustix::fs::fcntl_setfl(&new, flags & OFlags::NONBLOCK)?;
    let close_on_exec = flags.contains(OFlags::CLOEXEC);
    Ok((Answer::Replace { descriptor: socket, socket: new, close_on_exec }, from))
}
