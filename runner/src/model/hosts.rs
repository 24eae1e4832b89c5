//! Hosts and ports, as `allow` spells them.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

/// Both ends are included.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PortRange {
    pub first: u16,
    pub last: u16,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HostRule {
    pub host: HostPattern,
    /// `None` stands for all.
    pub ports: Option<PortRange>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum HostPattern {
    /// In lower case, without a last dot.
    Name(String),
    Addresses(IpNet),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BadHost {
    Ports,
    Url,
    Wildcard,
    Malformed,
}

impl PortRange {
    pub const fn only(port: u16) -> Self {
        Self { first: port, last: port }
    }

    pub fn contains(self, port: u16) -> bool {
        (self.first..=self.last).contains(&port)
    }
}

impl HostRule {
    /// Protocols without ports, such as ping's, give port 0.
    pub fn only(host: HostPattern, port: u16) -> Self {
        Self { host, ports: (port != 0).then_some(PortRange::only(port)) }
    }

    pub fn has_port(&self, port: u16) -> bool {
        self.ports.is_none_or(|ports| ports.contains(port))
    }

    /// A range that reaches beyond loopback leaves it out, so that `0.0.0.0/0` opens no local server.
    pub fn has_address(&self, address: SocketAddr) -> bool {
        let (HostPattern::Addresses(range), ip) = (&self.host, address.ip().to_canonical()) else {
            return false;
        };
        self.has_port(address.port())
            && range.contains(&ip)
            && ip.is_loopback() == range.network().is_loopback()
    }

    /// Without a look-up: for a host that a proxy is asked for.
    pub fn includes(&self, host: &HostPattern, port: u16) -> bool {
        match (&self.host, host) {
            (_, HostPattern::Addresses(one)) => self.has_address(SocketAddr::new(one.addr(), port)),
            (HostPattern::Addresses(range), _) => {
                range.prefix_len() == 0 && self.has_port(port) && !host.is_loopback()
            }
            (name, asked) => name == asked && self.has_port(port),
        }
    }

    /// Whether it opens every port of every remote host, of one version of IP at least.
    pub fn is_everything(&self) -> bool {
        self.ports.is_none() && matches!(self.host, HostPattern::Addresses(range) if range.prefix_len() == 0)
    }

    pub fn name(&self) -> Option<&str> {
        if let HostPattern::Name(name) = &self.host { Some(name) } else { None }
    }
}

impl HostPattern {
    /// Whether it is this machine's loopback on any machine.
    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name.rsplit('.').next() == Some("localhost"),
            Self::Addresses(range) => range.addr().is_loopback() || range.broadcast().is_unspecified(),
        }
    }
}

impl From<IpAddr> for HostPattern {
    fn from(address: IpAddr) -> Self {
        Self::Addresses(address.to_canonical().into())
    }
}

impl FromStr for PortRange {
    type Err = BadHost;

    fn from_str(text: &str) -> Result<Self, BadHost> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(first @ 1..), Ok(last)) if first <= last => Ok(Self { first, last }),
            _ => Err(BadHost::Ports),
        }
    }
}

impl FromStr for HostPattern {
    type Err = BadHost;

    fn from_str(text: &str) -> Result<Self, BadHost> {
        let bare = text.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(text);
        if let Ok(host) =
            bare.parse::<IpAddr>().map(Self::from).or_else(|_| bare.parse().map(Self::Addresses))
        {
            return Ok(host);
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
        };
        let is_number = name.rsplit('.').next().is_some_and(|last| last.parse::<u64>().is_ok());
        match name.split('.').all(is_label) && !is_number {
            true => Ok(Self::Name(name)),
            false if text.contains('*') => Err(BadHost::Wildcard),
            false => Err(BadHost::Malformed),
        }
    }
}

impl FromStr for HostRule {
    type Err = BadHost;

    fn from_str(text: &str) -> Result<Self, BadHost> {
        match (text.parse(), text.rsplit_once(':')) {
            _ if text.contains("://") => Err(BadHost::Url),
            (Err(_), Some((host, ports))) => Ok(Self { host: host.parse()?, ports: Some(ports.parse()?) }),
            (host, _) => Ok(Self { host: host?, ports: None }),
        }
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.first == self.last {
            write!(f, "{}", self.first)
        } else {
            write!(f, "{}-{}", self.first, self.last)
        }
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match &self.host {
            HostPattern::Name(name) => name.clone(),
            HostPattern::Addresses(one) if one.prefix_len() == one.max_prefix_len() => one.addr().to_string(),
            HostPattern::Addresses(range) => range.to_string(),
        };
        match self.ports {
            Some(ports) if host.contains(':') => write!(f, "[{host}]:{ports}"),
            Some(ports) => write!(f, "{host}:{ports}"),
            None => f.write_str(&host),
        }
    }
}

/// The host and the port of a URL, or of `HOST:PORT`. A scheme that is not HTTP's is taken for one of SOCKS.
pub fn destination_of(url: &str) -> Option<(HostPattern, u16)> {
    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    let rule: HostRule = rest.split(['/', '?']).next()?.rsplit('@').next()?.parse().ok()?;
    let usual = match &*scheme.to_ascii_lowercase() {
        "http" => 80,
        "https" => 443,
        _ => 1080,
    };
    Some((rule.host, rule.ports.map_or(usual, |ports| ports.first)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_it_writes_and_refuses_the_rest() {
        for text in ["example.org", "db_1:5432", "10.0.0.0/8:80-90", "192.0.2.1", "fd00::/8", "[fd00::1]:443"]
        {
            assert_eq!(text.parse::<HostRule>().unwrap().to_string(), text);
        }
        assert_eq!("Example.ORG.:1".parse::<HostRule>().unwrap().to_string(), "example.org:1");
        for (text, why) in [
            ("https://example.org", BadHost::Url),
            ("*.example.org:443", BadHost::Wildcard),
            ("example.org:0", BadHost::Ports),
            ("example.org:9-8", BadHost::Ports),
            ("example.org/path", BadHost::Malformed),
            ("10.0.0.256", BadHost::Malformed),
            ("10.0.0.0/33", BadHost::Malformed),
            ("", BadHost::Malformed),
        ] {
            assert_eq!(text.parse::<HostRule>(), Err(why), "{text}");
        }
    }

    #[test]
    fn a_range_holds_its_addresses_but_not_loopback() {
        for (rule, address, expected) in [
            ("10.0.0.0/8", "10.2.3.4:1", true),
            ("10.0.0.0/8:80", "[::ffff:10.2.3.4]:80", true),
            ("10.0.0.0/8:80", "10.2.3.4:81", false),
            ("10.0.0.0/8", "11.0.0.1:80", false),
            ("0.0.0.0/0", "127.0.0.1:80", false),
            ("::/0", "[::1]:80", false),
            ("127.0.0.1:80", "127.0.0.1:80", true),
        ] {
            let rule: HostRule = rule.parse().unwrap();
            assert_eq!(rule.has_address(address.parse().unwrap()), expected, "{rule} and {address}");
        }
    }
}
