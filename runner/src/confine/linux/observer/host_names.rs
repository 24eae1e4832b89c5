//! Finds out which host name an address belongs to.
//!
//! The registry allows hosts by name, but a `connect` carries only an address. The observer sees some of a test's DNS
//! queries and none of the answers, so it resolves the names again itself, on threads of their own.

use std::collections::{HashMap, HashSet, VecDeque};
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use super::calls::read_payload;
use super::intent::Payload;
use super::tracee::Tracee;
use crate::model::HostPattern;
use crate::policy::proxy::hosts_file;
use crate::sys::inheritance::block_signals_in_thread;

/// How many of the names that the test last looked up are kept.
const MOST_REMEMBERED: usize = 4;
const LONGEST_QUERY: u64 = 512;
/// How often a name is resolved for one address, to see whether its answer changes.
const MOST_ATTEMPTS: usize = 3;

/// How much depends on finding an address's name, and so how long the call may wait for it.
#[derive(Clone, Copy, PartialEq)]
pub enum NameSearch {
    /// The call is blocked unless a name has the address.
    Decisive,
    /// The call goes on either way, or is to loopback. It must not wait long for a name that has no answer.
    Quick,
}

impl NameSearch {
    fn timeout(self) -> Duration {
        match self {
            Self::Decisive => Duration::from_secs(60),
            Self::Quick => Duration::from_secs(1),
        }
    }
}

/// A name, and each answer that it got.
type Resolution = (String, Vec<HashSet<IpAddr>>);

/// What the observer knows of the names that one test uses.
pub struct HostNames {
    /// Whether the test has contacted a name server. Until then no message of the test's is read.
    expects_queries: bool,
    /// The names that the test has looked up, the latest first.
    looked_up: VecDeque<String>,
    /// The test's latest look-up, for IPv4 and for IPv6, until it has connected to an address of that name.
    unused_look_up: [Option<String>; 2],
    answers: HashMap<String, DnsAnswers>,
    /// The resolving threads send their results through this channel.
    sender: Sender<Resolution>,
    receiver: Receiver<Resolution>,
}

/// What resolving one name has shown.
#[derive(Default)]
struct DnsAnswers {
    addresses: HashSet<IpAddr>,
    /// The addresses for which the name has been resolved already.
    asked_for: HashSet<IpAddr>,
    awaited_since: Option<Instant>,
    /// The name server hands out some of many addresses, so the test may have got one that the observer never does.
    vary: bool,
}

impl Default for HostNames {
    fn default() -> Self {
        let (sender, receiver) = channel();
        Self {
            expects_queries: false,
            looked_up: VecDeque::new(),
            unused_look_up: [None, None],
            answers: HashMap::new(),
            sender,
            receiver,
        }
    }
}

impl HostNames {
    /// The query that follows may go unseen, so the one before it no longer counts as the latest.
    pub fn note_contact_with_name_server(&mut self) {
        self.expects_queries = true;
        self.unused_look_up = [None, None];
    }

    /// Remembers the name that a message asks for, if the message is a DNS query.
    pub fn note_query(&mut self, tracee: Tracee, message: Payload) {
        if self.expects_queries
            && let Some(name) = queried_name(tracee, message)
        {
            self.unused_look_up = [Some(name.clone()), Some(name.clone())];
            self.looked_up.retain(|known| *known != name);
            self.looked_up.push_front(name);
            self.looked_up.truncate(MOST_REMEMBERED);
        }
    }

    /// The one of these names that has the address.
    ///
    /// A name whose answers vary is taken to have it if the test has just looked that name up. Each look-up vouches
    /// for one address of each IP version in this way.
    pub fn find_among<'a>(&mut self, names: &[&'a str], ip: IpAddr, search: NameSearch) -> Option<&'a str> {
        let resolved = self.resolve_until(names, ip, search);
        let unused = &mut self.unused_look_up[usize::from(ip.is_ipv6())];
        let just_looked_up = names.iter().copied().find(|name| unused.as_deref() == Some(name));
        let name = match (resolved, just_looked_up) {
            (Some(name), _) => name,
            (None, Some(name)) if self.answers.get(name).is_some_and(|answers| answers.vary) => name,
            (None, _) => return None,
        };
        if search == NameSearch::Decisive && just_looked_up == Some(name) {
            *unused = None;
            self.answers.get_mut(name)?.addresses.insert(ip);
        }
        Some(name)
    }

    /// The name by which a report calls the address: one that the test looked up, or else one in the hosts file.
    pub fn name_of(&mut self, ip: IpAddr) -> Option<HostPattern> {
        let looked_up = self.looked_up.clone();
        let names: Vec<&str> = looked_up.iter().map(String::as_str).collect();
        if let Some(name) = self.find_among(&names, ip, NameSearch::Decisive)
            && let Ok(pattern) = name.parse()
        {
            return Some(pattern);
        }
        hosts_file().into_iter().find(|(listed, _)| *listed == ip).map(|(_, name)| name)
    }

    /// Resolves the names until one has the address. All are resolved at once, so that a slow one holds up no other.
    fn resolve_until<'a>(&mut self, names: &[&'a str], ip: IpAddr, search: NameSearch) -> Option<&'a str> {
        loop {
            for &name in names {
                if self.answers.get(name).is_some_and(|answers| answers.addresses.contains(&ip)) {
                    return Some(name);
                }
            }
            let awaited_since = names.iter().filter_map(|name| self.start_resolving(name, ip)).max()?;
            let time_left = search.timeout().saturating_sub(awaited_since.elapsed());
            let (name, answers) = self.receiver.recv_timeout(time_left).ok()?;
            let known = self.answers.entry(name).or_default();
            known.awaited_since = None;
            for answer in answers {
                known.vary |= !known.addresses.is_empty() && !answer.is_subset(&known.addresses);
                known.addresses.extend(answer);
            }
        }
    }

    /// Starts to resolve a name, once for each address. Returns the time since which an answer is awaited, if one is.
    fn start_resolving(&mut self, name: &str, ip: IpAddr) -> Option<Instant> {
        let known = self.answers.entry(name.to_owned()).or_default();
        if known.awaited_since.is_none() && known.asked_for.insert(ip) {
            let name = name.to_owned();
            let sender = self.sender.clone();
            let thread = std::thread::Builder::new().spawn(move || {
                block_signals_in_thread();
                let answers = answers_until(&name, ip);
                sender.send((name, answers))
            });
            if thread.is_ok() {
                known.awaited_since = Some(Instant::now());
            }
        }
        known.awaited_since
    }
}

fn queried_name(tracee: Tracee, message: Payload) -> Option<String> {
    let bytes = read_payload(tracee, message, LONGEST_QUERY).ok()?;
    let packet = simple_dns::Packet::parse(&bytes).ok()?;
    if !packet.answers.is_empty() {
        return None;
    }
    Some(packet.questions.first()?.qname.to_string().to_ascii_lowercase())
}

/// Resolves a name a few times, until an answer has the address.
fn answers_until(name: &str, ip: IpAddr) -> Vec<HashSet<IpAddr>> {
    let mut answers: Vec<HashSet<IpAddr>> = Vec::new();
    while answers.len() < MOST_ATTEMPTS
        && answers.last().is_none_or(|last| !last.contains(&ip))
        && let Ok(answer) = (name, 0).to_socket_addrs()
    {
        answers.push(answer.map(|address| address.ip().to_canonical()).collect());
    }
    answers
}
