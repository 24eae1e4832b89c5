//! The loopback ports that the caller's proxy variables lead to.

use std::ffi::OsStr;
use std::net::IpAddr;

use super::{Access, Grant, Origin, Target};
use crate::base::host::Environment;

const VARIABLES: &[&str] =
    &["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"];

pub fn grants(env: &Environment) -> Vec<Grant> {
    let hosts_file = std::cell::LazyCell::new(|| std::fs::read_to_string("/etc/hosts").unwrap_or_default());
    let grant = |name: &&str| {
        let port = local_port(env.get(OsStr::new(name))?.to_str()?, &hosts_file)?;
        let origin = Origin::Proxy((*name).to_owned());
        Some(Grant { access: Access::Connect, target: Target::Port(port), origin })
    };
    VARIABLES.iter().filter_map(grant).collect()
}

/// The proxy's port, if it is on this machine. A name counts by the hosts file, since asking DNS could hang.
fn local_port(url: &str, hosts_file: &str) -> Option<u16> {
    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    let authority = rest.split('/').next()?.rsplit('@').next()?;
    let (name, port) = match authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
        Some((name, port)) => (name, port.parse().ok()?),
        None if scheme == "http" => (authority, 80),
        None if scheme == "https" => (authority, 443),
        None => (authority, 1080),
    };
    let name = name.trim_matches(['[', ']']).trim_end_matches('.').to_lowercase();
    let is_listed_as_local = |line: &str| {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        words.next().is_some_and(is_local_address) && words.any(|word| word.eq_ignore_ascii_case(&name))
    };
    let is_local = is_local_address(&name)
        || name.rsplit('.').next() == Some("localhost")
        || hosts_file.lines().any(is_listed_as_local);
    is_local.then_some(port)
}

fn is_local_address(text: &str) -> bool {
    text.parse::<IpAddr>()
        .is_ok_and(|address| address.to_canonical().is_loopback() || address.is_unspecified())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_proxy_on_this_machine_opens_its_port() {
        for (url, port) in [
            ("http://localhost:3128", Some(3128)),
            ("http://me:pw@127.0.0.1:8080/", Some(8080)),
            ("socks5://[::1]", Some(1080)),
            ("Laptop:81", Some(81)),
            ("http://proxy.example.org:8080", None),
            ("office:81", None),
            ("http://10.0.0.1:5432", None),
        ] {
            assert_eq!(super::local_port(url, "127.0.1.1 laptop # office\n10.0.0.2 office\n"), port, "{url}");
        }
    }
}
