//! Hosts and ports, as `allow` spells them.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

/// A range of ports that includes both of its ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PortRange {
    pub first: u16,
    pub last: u16,
}

/// One entry of `allow.hosts`, such as `example.org:443` or `10.0.0.0/8`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HostRule {
    pub host: HostPattern,
    /// `None` stands for all ports.
    pub ports: Option<PortRange>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum HostPattern {
    /// A name in lower case, without a last dot.
    Name(String),
    /// A range of addresses, which may hold only one.
    Addresses(IpNet),
}

/// Why a text is no host, or no range of ports.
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
    /// The rule for one port of a host. Protocols without ports, such as ping's, give port 0.
    pub fn only(host: HostPattern, port: u16) -> Self {
        let ports = if port == 0 { None } else { Some(PortRange::only(port)) };
        Self { host, ports }
    }

    pub fn has_port(&self, port: u16) -> bool {
        self.ports.is_none_or(|ports| ports.contains(port))
    }

    /// A range that reaches beyond loopback leaves it out, so that `0.0.0.0/0` opens no local server.
    pub fn has_address(&self, address: SocketAddr) -> bool {
        let HostPattern::Addresses(range) = &self.host else { return false };
        let ip = address.ip().to_canonical();
        self.has_port(address.port())
            && range.contains(&ip)
            && ip.is_loopback() == range.network().is_loopback()
    }

    /// Whether the rule allows a host that a proxy is asked for. No name is looked up.
    pub fn includes(&self, host: &HostPattern, port: u16) -> bool {
        match (&self.host, host) {
            (_, HostPattern::Addresses(asked)) => self.has_address(SocketAddr::new(asked.addr(), port)),
            // A name's address is not known, so only the range of all addresses is sure to hold it.
            (HostPattern::Addresses(range), HostPattern::Name(_)) => {
                range.prefix_len() == 0 && self.has_port(port) && !host.is_loopback()
            }
            (HostPattern::Name(name), HostPattern::Name(asked)) => name == asked && self.has_port(port),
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
        let first: u16 = first.trim().parse().map_err(|_| BadHost::Ports)?;
        let last: u16 = last.trim().parse().map_err(|_| BadHost::Ports)?;
        if first == 0 || first > last {
            return Err(BadHost::Ports);
        }
        Ok(Self { first, last })
    }
}

impl FromStr for HostPattern {
    type Err = BadHost;

    fn from_str(text: &str) -> Result<Self, BadHost> {
        let without_brackets = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
        if let Ok(address) = without_brackets.parse::<IpAddr>() {
            return Ok(address.into());
        }
        if let Ok(range) = without_brackets.parse::<IpNet>() {
            return Ok(Self::Addresses(range));
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        if is_host_name(&name) {
            Ok(Self::Name(name))
        } else if text.contains('*') {
            Err(BadHost::Wildcard)
        } else {
            Err(BadHost::Malformed)
        }
    }
}

fn is_host_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    // A name that ends in a number, such as `10.0.0.256`, is a mistyped address.
    let ends_in_number = name.rsplit('.').next().is_some_and(|last| last.parse::<u64>().is_ok());
    name.split('.').all(is_label) && !ends_in_number
}

impl FromStr for HostRule {
    type Err = BadHost;

    fn from_str(text: &str) -> Result<Self, BadHost> {
        if text.contains("://") {
            return Err(BadHost::Url);
        }
        // The whole text is tried as a host first, since an IPv6 address has colons of its own.
        let fault = match text.parse() {
            Ok(host) => return Ok(Self { host, ports: None }),
            Err(fault) => fault,
        };
        let Some((host, ports)) = text.rsplit_once(':') else { return Err(fault) };
        Ok(Self { host: host.parse()?, ports: Some(ports.parse()?) })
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
    let authority = rest.split(['/', '?']).next()?;
    let without_login = authority.rsplit('@').next()?;
    let rule: HostRule = without_login.parse().ok()?;
    let default_port = match scheme.to_ascii_lowercase().as_str() {
        "http" => 80,
        "https" => 443,
        _ => 1080,
    };
    Some((rule.host, rule.ports.map_or(default_port, |ports| ports.first)))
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
