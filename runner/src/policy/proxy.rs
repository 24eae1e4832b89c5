//! The proxies that a test's variables lead to.
//!
//! A connection to a proxy is really one to the host behind it, so the observer must tell proxies from other servers.

use std::cell::LazyCell;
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
    /// Whether its requests can be read, and so be judged by the host that they ask for.
    pub speaks_plain_http: bool,
}

impl Proxy {
    pub fn all_of(env: &Environment) -> Vec<Self> {
        // Most runs have no proxy, and then the file is never read.
        let hosts_file = LazyCell::new(hosts_file);
        let mut proxies = Vec::new();
        for name in VARIABLES {
            if let Some(url) = env.get(OsStr::new(name)).and_then(|value| value.to_str()) {
                proxies.extend(Self::parse(url, &hosts_file));
            }
        }
        proxies
    }

    /// A name counts as local by the hosts file, since asking DNS could hang.
    fn parse(url: &str, hosts_file: &[(IpAddr, HostPattern)]) -> Option<Self> {
        let (host, port) = destination_of(url)?;
        let is_listed_as_loopback = hosts_file
            .iter()
            .any(|(address, name)| *name == host && HostPattern::from(*address).is_loopback());
        let speaks_plain_http = match url.split_once("://") {
            Some((scheme, _)) => scheme.eq_ignore_ascii_case("http"),
            None => true,
        };
        Some(Self {
            is_on_loopback: host.is_loopback() || is_listed_as_loopback,
            speaks_plain_http,
            host,
            port,
        })
    }

    /// Whether a connection to this address reaches the proxy. `name_has_address` looks up the proxy's name.
    pub fn is_at(&self, address: SocketAddr, name_has_address: impl FnOnce(&str) -> bool) -> bool {
        if self.port != address.port() {
            return false;
        }
        // All loopback addresses count as one host.
        if self.is_on_loopback || address.ip().is_loopback() {
            return self.is_on_loopback && address.ip().is_loopback();
        }
        match &self.host {
            HostPattern::Name(name) => name_has_address(name),
            HostPattern::Addresses(_) => self.host == address.ip().into(),
        }
    }
}

/// Each name of `/etc/hosts` with its address.
pub fn hosts_file() -> Vec<(IpAddr, HostPattern)> {
    parse_hosts_file(&std::fs::read_to_string("/etc/hosts").unwrap_or_default())
}

fn parse_hosts_file(text: &str) -> Vec<(IpAddr, HostPattern)> {
    let mut entries = Vec::new();
    for line in text.lines() {
        let without_comment = line.split('#').next().unwrap_or_default();
        let mut words = without_comment.split_whitespace();
        let Some(Ok(address)) = words.next().map(str::parse::<IpAddr>) else { continue };
        for word in words {
            if let Ok(name) = word.parse() {
                entries.push((address, name));
            }
        }
    }
    entries
}

#[cfg(test)]
mod tests {
    #[test]
    fn tells_a_proxy_on_this_machine_from_a_remote_one() {
        let listed = super::parse_hosts_file("127.0.1.1 laptop # office\n10.0.0.2 office\n");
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
