//! What a family may reach: its `allow` and its `share`.

use std::path::{Component, Path, PathBuf};

use super::{Allow, ListValue, Located, RegistrySource, items, wire};
use crate::base::error::Result;
use crate::model::variables::may_be_shared;
use crate::model::{BadHost, HostRule, PortRange};

const PORTS: &str = "write a port from 1 to 65535, or a range such as \"32768-60999\"";

pub fn allow(source: &RegistrySource, table: &wire::AllowTable) -> Result<Allow> {
    let mut ports = items(&table.ports).map(|written| ports(source, written)).collect::<Result<Vec<_>>>()?;
    let mut seen = std::collections::BTreeSet::new();
    ports.retain(|ports| seen.insert(*ports));
    Ok(Allow {
        ports,
        hosts: items(&table.hosts).map(|written| host(source, written)).collect::<Result<_>>()?,
        read: source.outside_paths(&table.read)?,
        sockets: source.outside_paths(&table.sockets)?,
        write: source.outside_paths(&table.write)?,
    })
}

fn ports(source: &RegistrySource, written: &Located<wire::WrittenPorts>) -> Result<PortRange> {
    let text = &written.0.0;
    let help = if text == "0" { "network = \"host\" allows every port" } else { PORTS };
    text.parse().map_err(|_| source.error(&written.span, format!("{text} is not a port")).help(help))
}

fn host(source: &RegistrySource, written: &Located<String>) -> Result<HostRule> {
    written.trim().parse().map_err(|why| {
        source.error(&written.span, format!("bad host `{}`", written.value)).help(match why {
            BadHost::Ports => PORTS,
            BadHost::Url => "leave out the scheme and the path, as in \"example.org:443\"",
            BadHost::Wildcard => "name each host; \"0.0.0.0/0\" and \"::/0\" allow all remote ones",
            BadHost::Malformed => "write it like \"example.org:443\", \"10.0.0.0/8\" or \"[fd00::1]:80\"",
        })
    })
}

pub fn share(source: &RegistrySource, list: &Option<ListValue<String>>) -> Result<Vec<PathBuf>> {
    let in_home = |written: &Located<String>| {
        let refuse = |why: &str| {
            Err(source.error(&written.span, why).help("name what the tests need, as in \"~/.cache/myapp\""))
        };
        let text = source.without_nul(written, written)?;
        match Path::new(&text).strip_prefix("~") {
            Ok(_) if text.contains('*') => refuse("`share` takes no glob"),
            Ok(path) if !may_be_shared(path) => refuse("each sandbox needs this place for itself"),
            Ok(path) if path.components().all(|it| matches!(it, Component::Normal(_))) => {
                Ok(path.components().collect())
            }
            _ => refuse("only what lies in your home can be shared, and tests can read the rest where it is"),
        }
    };
    items(list).map(in_home).collect()
}
