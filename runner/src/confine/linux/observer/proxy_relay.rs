//! Stands between a test and an HTTP proxy, and lets a request pass only if it asks for an allowed host.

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

/// For a request's first line.
const PATIENCE: Duration = Duration::from_secs(10);
const LONGEST_LINE: u64 = 64 << 10;
const REFUSAL: &[u8] = b"HTTP/1.1 403 Blocked by tripline\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
/// The next request on the same connection could be for another host.
const LAST_REQUEST: &[u8] = b"Connection: close\r\nProxy-Connection: close\r\n";

type Refused = (CommandLine, ForbiddenCall);

pub struct ProxyRelay(Sender<Refused>, Receiver<Refused>);

impl Default for ProxyRelay {
    fn default() -> Self {
        let (sender, receiver) = channel();
        Self(sender, receiver)
    }
}

impl ProxyRelay {
    /// `unreadable` is what a connection counts as if no request comes on it.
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
        let (refusals, by) = (self.0.clone(), contact.tracee.command_line());
        std::thread::Builder::new().spawn(move || {
            block_signals_in_thread();
            let (mut client, mut line) = (BufReader::new(listener.accept()?.0), Vec::new());
            drop(listener);
            client.get_ref().set_read_timeout(Some(PATIENCE))?;
            if client.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|read| read == 0) {
                // It only looked whether the proxy is there.
                return Ok(());
            }
            client.get_ref().set_read_timeout(None)?;
            let Some(call) = objection(&line, &allowed, unreadable) else {
                drop(refusals);
                return pass_on(&line, client, proxy);
            };
            let _ = refusals.send((by, call));
            drop(refusals);
            client.get_ref().write_all(REFUSAL)?;
            client.get_ref().shutdown(Shutdown::Write)?;
            io::copy(&mut client, &mut io::sink()).map(drop)
        })?;
        Ok(answer)
    }

    /// Call it when the test's processes have ended, so that every connection has been judged or is about to be.
    pub fn close(self) -> impl Iterator<Item = Refused> {
        let Self(own_end, refusals) = self;
        drop(own_end);
        std::iter::from_fn(move || refusals.recv_timeout(PATIENCE).ok())
    }
}

fn objection(line: &[u8], allowed: &[HostRule], unreadable: ForbiddenCall) -> Option<ForbiddenCall> {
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
    let (host, by) = (HostRule::only(host, port), Delivery::ThroughProxy);
    Some(ForbiddenCall::Connect(Server::Remote { host, address: None, by }))
}

fn pass_on(line: &[u8], mut client: BufReader<TcpStream>, proxy: SocketAddr) -> io::Result<()> {
    let (proxy, back) = (TcpStream::connect(proxy)?, client.get_ref().try_clone()?);
    (&proxy).write_all(&[line, if line.starts_with(b"CONNECT ") { b"" } else { LAST_REQUEST }].concat())?;
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, || {
            let _ = io::copy(&mut &proxy, &mut &back);
            back.shutdown(Shutdown::Both)
        })?;
        let _ = io::copy(&mut client, &mut &proxy);
        proxy.shutdown(Shutdown::Write)
    })
}
