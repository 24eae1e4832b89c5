//! Ties addresses to names. The observer sees some of a test's questions to DNS and no answer, so it asks again itself.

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

const MOST_REMEMBERED: usize = 4;
const LONGEST_QUERY: u64 = 512;
/// How often a name is asked for, to see whether its answer changes.
const ASKINGS: usize = 3;

/// What hangs on knowing whose an address is.
#[derive(Clone, Copy, PartialEq)]
pub enum Stake {
    /// The call is blocked unless a name has it.
    Verdict,
    /// The call goes on either way, or is to loopback. It must not wait long for a name that has no answer.
    Little,
}

/// A name, and each answer that it got.
type Resolution = (String, Vec<HashSet<IpAddr>>);

pub struct HostNames {
    expects_queries: bool,
    /// By the test, the latest first.
    looked_up: VecDeque<String>,
    /// The test's latest look-up, for IPv4 and for IPv6, until it has connected to an address of that name.
    unused_look_up: [Option<String>; 2],
    answers: HashMap<String, DnsAnswers>,
    resolutions: (Sender<Resolution>, Receiver<Resolution>),
}

#[derive(Default)]
struct DnsAnswers {
    addresses: HashSet<IpAddr>,
    asked_for: HashSet<IpAddr>,
    awaited_since: Option<Instant>,
    /// Its name server hands out some of many addresses, so the test may have got one that the observer never does.
    vary: bool,
}

impl Default for HostNames {
    fn default() -> Self {
        let (looked_up, unused_look_up, answers) = Default::default();
        Self { expects_queries: false, looked_up, unused_look_up, answers, resolutions: channel() }
    }
}

impl Stake {
    fn patience(self) -> Duration {
        Duration::from_secs(if self == Self::Verdict { 60 } else { 1 })
    }
}

impl HostNames {
    /// Until the first, no message is read. The question that follows may go unseen.
    pub fn note_contact_with_name_server(&mut self) {
        (self.expects_queries, self.unused_look_up) = (true, Default::default());
    }

    pub fn overhear(&mut self, tracee: Tracee, message: Payload) {
        let name = || {
            let bytes = read_payload(tracee, message, LONGEST_QUERY).ok()?;
            let packet = simple_dns::Packet::parse(&bytes).ok().filter(|it| it.answers.is_empty())?;
            Some(packet.questions.first()?.qname.to_string().to_ascii_lowercase())
        };
        if self.expects_queries
            && let Some(name) = name()
        {
            self.unused_look_up = [Some(name.clone()), Some(name.clone())];
            self.looked_up.retain(|known| *known != name);
            self.looked_up.push_front(name);
            self.looked_up.truncate(MOST_REMEMBERED);
        }
    }

    /// The one of these names that has the address.
    pub fn among<'a>(&mut self, names: &[&'a str], ip: IpAddr, stake: Stake) -> Option<&'a str> {
        let found = self.resolve_until(names, ip, stake);
        let unused = &mut self.unused_look_up[usize::from(ip.is_ipv6())];
        let just_looked_up = names.iter().copied().find(|name| unused.as_deref() == Some(name));
        let name =
            found.or(just_looked_up.filter(|name| self.answers.get(*name).is_some_and(|it| it.vary)))?;
        if stake == Stake::Verdict && just_looked_up == Some(name) {
            *unused = None;
            self.answers.get_mut(name)?.addresses.insert(ip);
        }
        Some(name)
    }

    pub fn name_of(&mut self, ip: IpAddr) -> Option<HostPattern> {
        let looked_up = self.looked_up.clone();
        let seen = self.among(&Vec::from_iter(looked_up.iter().map(String::as_str)), ip, Stake::Verdict);
        let seen = seen.and_then(|name| name.parse().ok());
        seen.or_else(|| hosts_file().into_iter().find_map(|(listed, name)| (listed == ip).then_some(name)))
    }

    /// Asks for all at once, so that one without an answer holds up no other.
    fn resolve_until<'a>(&mut self, names: &[&'a str], ip: IpAddr, stake: Stake) -> Option<&'a str> {
        loop {
            let has_it = |name: &&str| self.answers.get(*name).is_some_and(|it| it.addresses.contains(&ip));
            if let Some(name) = names.iter().copied().find(has_it) {
                return Some(name);
            }
            let awaited = names.iter().filter_map(|name| self.ask_for(name, ip)).max()?;
            let (name, answers) =
                self.resolutions.1.recv_timeout(stake.patience().saturating_sub(awaited.elapsed())).ok()?;
            let known = self.answers.entry(name).or_default();
            known.awaited_since = None;
            for answer in answers {
                known.vary |= !known.addresses.is_empty() && !answer.is_subset(&known.addresses);
                known.addresses.extend(answer);
            }
        }
    }

    /// Once for each address. Gives the time since which an answer is awaited.
    fn ask_for(&mut self, name: &str, ip: IpAddr) -> Option<Instant> {
        let known = self.answers.entry(name.to_owned()).or_default();
        if known.awaited_since.is_none() && known.asked_for.insert(ip) {
            let (name, done) = (name.to_owned(), self.resolutions.0.clone());
            let asking = std::thread::Builder::new().spawn(move || {
                block_signals_in_thread();
                let answers = answers_until(&name, ip);
                done.send((name, answers))
            });
            known.awaited_since = asking.is_ok().then(Instant::now);
        }
        known.awaited_since
    }
}

fn answers_until(name: &str, ip: IpAddr) -> Vec<HashSet<IpAddr>> {
    let mut answers: Vec<HashSet<IpAddr>> = Vec::new();
    while answers.len() < ASKINGS
        && answers.last().is_none_or(|last| !last.contains(&ip))
        && let Ok(answer) = (name, 0).to_socket_addrs()
    {
        answers.push(answer.map(|it| it.ip().to_canonical()).collect());
    }
    answers
}
