//! Reads the keys that let a family reach outside its sandbox: `allow` and `share`.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use super::values::ScalarValue;
use super::{Allow, ListValue, Located, RegistrySource, items, wire};
use crate::base::error::Result;
use crate::model::variables::may_be_shared;
use crate::model::{BadHost, HostRule, PortRange};

const PORTS_HELP: &str = "write a port from 1 to 65535, or a range such as \"32768-60999\"";

pub fn read_allow(source: &RegistrySource, table: &Option<wire::AllowTable>) -> Result<Allow> {
    let Some(table) = table else { return Ok(Allow::default()) };
    let mut ports = Vec::new();
    let mut seen_ports = BTreeSet::new();
    for written in items(&table.ports) {
        let range = read_port_range(source, written)?;
        if seen_ports.insert(range) {
            ports.push(range);
        }
    }
    let mut hosts = Vec::new();
    for written in items(&table.hosts) {
        hosts.push(read_host(source, written)?);
    }
    Ok(Allow {
        ports,
        hosts,
        read: source.outside_paths(&table.read)?,
        sockets: source.outside_paths(&table.sockets)?,
        write: source.outside_paths(&table.write)?,
    })
}

fn read_port_range(source: &RegistrySource, written: &Located<wire::WrittenPorts>) -> Result<PortRange> {
    let wire::WrittenPorts(ScalarValue(text)) = &written.value;
    let help = if text == "0" { "network = \"host\" allows every port" } else { PORTS_HELP };
    text.parse().map_err(|_| source.error(&written.span, format!("{text} is not a port")).help(help))
}

fn read_host(source: &RegistrySource, written: &Located<String>) -> Result<HostRule> {
    let help = match written.trim().parse() {
        Ok(rule) => return Ok(rule),
        Err(BadHost::Ports) => PORTS_HELP,
        Err(BadHost::Url) => "leave out the scheme and the path, as in \"example.org:443\"",
        Err(BadHost::Wildcard) => "name each host; \"0.0.0.0/0\" and \"::/0\" allow all remote ones",
        Err(BadHost::Malformed) => "write it like \"example.org:443\", \"10.0.0.0/8\" or \"[fd00::1]:80\"",
    };
    Err(source.error(&written.span, format!("bad host `{}`", written.value)).help(help))
}

/// The entries of `share`, each relative to the home.
pub fn read_share(source: &RegistrySource, list: &Option<ListValue<String>>) -> Result<Vec<PathBuf>> {
    items(list).map(|written| read_shared_path(source, written)).collect()
}

fn read_shared_path(source: &RegistrySource, written: &Located<String>) -> Result<PathBuf> {
    const OUTSIDE_HOME: &str =
        "only what lies in your home can be shared, and tests can read the rest where it is";
    let refuse = |why: &str| {
        Err(source.error(&written.span, why).help("name what the tests need, as in \"~/.cache/myapp\""))
    };
    let text = source.without_nul(written, written)?;
    let Ok(in_home) = Path::new(&text).strip_prefix("~") else { return refuse(OUTSIDE_HOME) };
    if text.contains('*') {
        return refuse("`share` takes no glob");
    }
    if !may_be_shared(in_home) {
        return refuse("each sandbox needs this place for itself");
    }
    // A `..` could lead out of the home again.
    if !in_home.components().all(|component| matches!(component, Component::Normal(_))) {
        return refuse(OUTSIDE_HOME);
    }
    Ok(in_home.components().collect())
}
