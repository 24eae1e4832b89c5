//! Probes unix sockets and talks to their servers. Every wait has a deadline, since a server may be suspended.

use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::Path;

use nix::sys::socket::{getsockopt, sockopt};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::{Errno, FdFlags};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketType};

use super::wait::{Deadline, drain};

/// Whether a server holds this socket file. It sends nothing, and the server sees no connection.
pub fn is_bound(socket: &Path) -> bool {
    use std::io::ErrorKind::{ConnectionRefused, NotADirectory, NotFound};
    // A datagram socket cannot connect to a stream server. The error for the wrong type shows that one is there.
    let connected = UnixDatagram::unbound().and_then(|probe| probe.connect(socket));
    !connected.is_err_and(|cause| matches!(cause.kind(), ConnectionRefused | NotFound | NotADirectory))
}

/// Connects a non-blocking stream, or gives `None` if nothing listens there. While the server's backlog is full, this
/// tries again until the deadline.
pub fn connect(socket: &Path, deadline: Deadline) -> io::Result<Option<UnixStream>> {
    if !is_socket(socket) {
        return Ok(None);
    }
    let address = SocketAddrUnix::new(socket)?;
    // In this closure `None` means "try again", and `Some` holds the function's result.
    deadline.poll(|| {
        let stream = UnixStream::from(rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?);
        rustix::io::fcntl_setfd(&stream, FdFlags::CLOEXEC)?;
        stream.set_nonblocking(true)?;
        match rustix::net::connect(&stream, &address) {
            Ok(()) => Ok(Some(Some(stream))),
            Err(Errno::CONNREFUSED | Errno::NOENT) => Ok(Some(None)),
            Err(Errno::AGAIN | Errno::INTR) => Ok(None),
            Err(cause) => Err(cause.into()),
        }
    })
}

pub fn is_socket(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.file_type().is_socket())
}

/// Sends one short line on a non-blocking stream, and reads the line that answers it.
pub fn exchange(mut stream: UnixStream, line: &str, deadline: Deadline) -> io::Result<Vec<u8>> {
    stream.write_all(format!("{line}\n").as_bytes())?;
    let mut answer = Vec::new();
    loop {
        let is_open = drain(&stream, &mut answer)?;
        if let Some(end) = memchr::memchr(b'\n', &answer) {
            answer.truncate(end);
            return Ok(answer);
        }
        if !is_open {
            return Err(io::Error::new(ErrorKind::UnexpectedEof, "the server hung up without an answer"));
        }
        let left = Timespec::try_from(deadline.left()?).map_err(io::Error::other)?;
        match rustix::event::poll(&mut [PollFd::new(&stream, PollFlags::IN)], Some(&left)) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(cause) => return Err(cause.into()),
        }
    }
}

/// The id of the process at the other end, or 0 if that process is outside this PID namespace.
pub fn peer_pid(stream: &UnixStream) -> io::Result<i32> {
    #[cfg(target_os = "linux")]
    return Ok(getsockopt(stream, sockopt::PeerCredentials)?.pid());
    #[cfg(not(target_os = "linux"))]
    return Ok(getsockopt(stream, sockopt::LocalPeerPid)?);
}
