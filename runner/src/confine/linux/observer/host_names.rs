//! Ties addresses to names. The observer sees a test's questions to DNS but not the answers, so it asks again itself.

use std::collections::{HashMap, HashSet, VecDeque};
use std::net::{IpAddr, ToSocketAddrs};

use super::calls::read_payload;
use super::intent::Payload;
use super::tracee::Tracee;
use crate::model::HostPattern;
use crate::policy::proxy::hosts_file;

const MOST_REMEMBERED: usize = 4;
const LONGEST_QUERY: u64 = 512;
/// How often a name is asked for, to see whether its answer changes.
const ASKINGS: usize = 3;

#[derive(Default)]
pub struct HostNames {
    expects_queries: bool,
    /// By the test, the latest first.
    looked_up: VecDeque<String>,
    answers: HashMap<String, DnsAnswers>,
}

#[derive(Default)]
struct DnsAnswers {
    addresses: HashSet<IpAddr>,
    /// They were asked for in vain.
    others: HashSet<IpAddr>,
    /// Its name server hands out some of many addresses, so the test may have got one that the observer never does.
    vary: bool,
}

impl HostNames {
    /// Until then no message is read.
    pub fn expect_queries(&mut self) {
        self.expects_queries = true;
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
            self.looked_up.retain(|known| *known != name);
            self.looked_up.push_front(name);
            self.looked_up.truncate(MOST_REMEMBERED);
        }
    }

    /// The one of these names that has the address.
    pub fn among<'a>(
        &mut self,
        mut names: impl Iterator<Item = &'a str> + Clone,
        ip: IpAddr,
    ) -> Option<&'a str> {
        let is_known = |name: &&str| self.answers.get(*name).is_some_and(|it| it.addresses.contains(&ip));
        names.clone().find(is_known).or_else(|| {
            names.find(|name| {
                let answers = self.answers.entry((*name).to_owned()).or_default();
                answers.ask_for(name, ip)
                    || (answers.vary && self.looked_up.front().is_some_and(|last| last == name))
            })
        })
    }

    pub fn name_of(&mut self, ip: IpAddr) -> Option<HostPattern> {
        let looked_up = self.looked_up.clone();
        let seen = self.among(looked_up.iter().map(String::as_str), ip).and_then(|name| name.parse().ok());
        seen.or_else(|| hosts_file().into_iter().find_map(|(listed, name)| (listed == ip).then_some(name)))
    }
}

impl DnsAnswers {
    fn ask_for(&mut self, name: &str, ip: IpAddr) -> bool {
        if !self.others.insert(ip) {
            return false;
        }
        for _ in 0..ASKINGS {
            let Ok(answer) = (name, 0).to_socket_addrs() else { break };
            let answer: HashSet<IpAddr> = answer.map(|it| it.ip().to_canonical()).collect();
            self.vary |= !self.addresses.is_empty() && !answer.is_subset(&self.addresses);
            self.addresses.extend(answer);
            if self.addresses.contains(&ip) {
                return true;
            }
        }
        false
    }
}
