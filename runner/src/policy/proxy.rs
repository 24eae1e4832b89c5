//! The proxies that a test's variables lead to.

use std::ffi::OsStr;
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use crate::base::host::Environment;
use crate::model::{HostPattern, destination_of};

const VARIABLES: &[&str] =
    &["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proxy {
    pub host: HostPattern,
    pub port: u16,
    is_on_loopback: bool,
    /// Its requests can then be read, and judged by the host that they ask for.
    pub speaks_plain_http: bool,
}

impl Proxy {
    pub fn all_of(env: &Environment) -> Vec<Self> {
        let hosts_file = std::cell::LazyCell::new(hosts_file);
        let named = |name: &&str| Self::parse(env.get(OsStr::new(name))?.to_str()?, &hosts_file);
        VARIABLES.iter().filter_map(named).collect()
    }

    /// A name counts as local by the hosts file, since asking DNS could hang.
    fn parse(url: &str, hosts_file: &[(IpAddr, HostPattern)]) -> Option<Self> {
        let (host, port) = destination_of(url)?;
        let mut listed = hosts_file.iter().filter(|(_, name)| *name == host);
        Some(Self {
            is_on_loopback: host.is_loopback() || listed.any(|(ip, _)| HostPattern::from(*ip).is_loopback()),
            speaks_plain_http: url
                .split_once("://")
                .is_none_or(|(scheme, _)| scheme.eq_ignore_ascii_case("http")),
            host,
            port,
        })
    }

    /// `leads_there` tells whether a name has the address.
    pub fn is_at(&self, address: SocketAddr, leads_there: impl FnOnce(&str) -> bool) -> bool {
        self.port == address.port()
            && match &self.host {
                _ if self.is_on_loopback || address.ip().is_loopback() => {
                    self.is_on_loopback == address.ip().is_loopback()
                }
                HostPattern::Name(name) => leads_there(name),
                host => *host == address.ip().into(),
            }
    }
}

/// Each name of `/etc/hosts` with its address.
pub fn hosts_file() -> Vec<(IpAddr, HostPattern)> {
    listed_in(&std::fs::read_to_string("/etc/hosts").unwrap_or_default())
}

fn listed_in(text: &str) -> Vec<(IpAddr, HostPattern)> {
    let names = |line: &str| {
        let mut words = line.split('#').next()?.split_whitespace();
        let address: IpAddr = words.next()?.parse().ok()?;
        Some(Vec::from_iter(words.filter_map(|name| Some((address, name.parse().ok()?)))))
    };
    text.lines().filter_map(names).flatten().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn tells_a_proxy_on_this_machine_from_a_remote_one() {
        let listed = super::listed_in("127.0.1.1 laptop # office\n10.0.0.2 office\n");
        for (url, port) in [
            ("http://localhost:3128", Some(3128)),
            ("http://me:pw@127.0.0.1:8080/", Some(8080)),
            ("socks5://[::1]", Some(1080)),
            ("Laptop:81", Some(81)),
            ("http://proxy.example.org:8080", None),
            ("office:81", None),
            ("http://10.0.0.1:5432", None),
        ] {
            let proxy = super::Proxy::parse(url, &listed).unwrap();
            assert_eq!(proxy.is_on_loopback.then_some(proxy.port), port, "{url}");
        }
    }
}
