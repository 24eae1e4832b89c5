//! Stands between a test and an HTTP proxy, and lets a request pass only if it asks for an allowed host.
//!
//! The test's `connect` is redirected to a listener of the observer's. A thread for that one connection reads the
//! request's first line, and then either refuses the request or copies bytes in both directions.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use rustix::net::SocketType;

use super::Answer;
use super::redirect::redirect;
use super::sockets::Contact;
use crate::model::{CommandLine, Delivery, ForbiddenCall, HostRule, Server, destination_of};
use crate::sys::inheritance::block_signals_in_thread;

/// How long a relay waits for a request's first line.
const FIRST_LINE_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_LINE: u64 = 64 << 10;
const REFUSAL: &[u8] = b"HTTP/1.1 403 Blocked by tripline\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
/// Headers that end the connection after one request, since the next could be for another host.
const LAST_REQUEST: &[u8] = b"Connection: close\r\nProxy-Connection: close\r\n";

type Refused = (CommandLine, ForbiddenCall);

/// Collects the requests that one test's relays have refused.
pub struct ProxyRelay {
    sender: Sender<Refused>,
    receiver: Receiver<Refused>,
}

impl Default for ProxyRelay {
    fn default() -> Self {
        let (sender, receiver) = channel();
        Self { sender, receiver }
    }
}

impl ProxyRelay {
    /// Connects the caller to a new relay. `unreadable` is the violation to report if what arrives is no HTTP request.
    pub fn connect(
        &self,
        contact: Contact,
        proxy: SocketAddr,
        allowed: Vec<HostRule>,
        unreadable: ForbiddenCall,
    ) -> io::Result<Answer> {
        let is_v4 = proxy.ip().to_canonical().is_ipv4();
        let loopback: IpAddr = if is_v4 { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() };
        let listener = TcpListener::bind((loopback, 0))?;
        let (answer, _) = redirect(contact, SocketType::STREAM, proxy, listener.local_addr()?)?;
        let refusals = self.sender.clone();
        let by = contact.tracee.command_line();
        std::thread::Builder::new().spawn(move || {
            block_signals_in_thread();
            let mut client = BufReader::new(listener.accept()?.0);
            drop(listener);
            let Some(line) = read_first_line(&mut client)? else { return Ok(()) };
            // `close` waits until every sender is dropped, so this one goes as soon as the request is judged.
            let Some(call) = forbidden_request(&line, &allowed, unreadable) else {
                drop(refusals);
                return pass_on(&line, client, proxy);
            };
            let _ = refusals.send((by, call));
            drop(refusals);
            refuse(client)
        })?;
        Ok(answer)
    }

    pub fn refused_so_far(&self) -> impl Iterator<Item = Refused> {
        self.receiver.try_iter()
    }

    /// The other refused requests. Call this when the test's processes have ended, so that no connection waits to be
    /// judged.
    pub fn close(self) -> impl Iterator<Item = Refused> {
        let Self { sender, receiver } = self;
        drop(sender);
        std::iter::from_fn(move || receiver.recv_timeout(FIRST_LINE_TIMEOUT).ok())
    }
}

/// Returns `None` if the client closes without a word, having only looked whether the proxy is there.
fn read_first_line(client: &mut BufReader<TcpStream>) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    client.get_ref().set_read_timeout(Some(FIRST_LINE_TIMEOUT))?;
    if let Ok(0) = client.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line) {
        return Ok(None);
    }
    client.get_ref().set_read_timeout(None)?;
    Ok(Some(line))
}

fn refuse(mut client: BufReader<TcpStream>) -> io::Result<()> {
    client.get_ref().write_all(REFUSAL)?;
    client.get_ref().shutdown(Shutdown::Write)?;
    // Closing with input unread would reset the connection, and the client might never see the refusal.
    io::copy(&mut client, &mut io::sink())?;
    Ok(())
}

/// The violation that a request with this first line is, or `None` if it asks for an allowed host.
fn forbidden_request(line: &[u8], allowed: &[HostRule], unreadable: ForbiddenCall) -> Option<ForbiddenCall> {
    let line = String::from_utf8_lossy(line);
    let target = match Vec::from_iter(line.split(' '))[..] {
        [_, target, version] if version.starts_with("HTTP/") && version.ends_with('\n') => {
            destination_of(target)
        }
        _ => None,
    };
    let Some((host, port)) = target else { return Some(unreadable) };
    if allowed.iter().any(|rule| rule.includes(&host, port)) {
        return None;
    }
    let host = HostRule::only(host, port);
    Some(ForbiddenCall::Connect(Server::Remote { host, address: None, by: Delivery::ThroughProxy }))
}

fn pass_on(line: &[u8], mut client: BufReader<TcpStream>, proxy: SocketAddr) -> io::Result<()> {
    let proxy = TcpStream::connect(proxy)?;
    let to_client = client.get_ref().try_clone()?;
    let headers: &[u8] = if line.starts_with(b"CONNECT ") { b"" } else { LAST_REQUEST };
    (&proxy).write_all(&[line, headers].concat())?;
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, || {
            let _ = io::copy(&mut &proxy, &mut &to_client);
            to_client.shutdown(Shutdown::Both)
        })?;
        let _ = io::copy(&mut client, &mut &proxy);
        proxy.shutdown(Shutdown::Write)
    })
}
