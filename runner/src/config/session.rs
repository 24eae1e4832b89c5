//! Reads a `[session.NAME]` table: something live, other than the built-in session tools, that must stay unchanged.

use super::{Located, RegistrySource, items, wire};
use crate::base::error::Result;
use crate::model::SESSION_TOOLS;

#[derive(Debug, Clone)]
pub struct SessionEntry {
    pub name: String,
    /// A line for `/bin/sh -c`, whose output is compared before and after the tests.
    pub probe: String,
    /// The paths or globs of its sockets, as they are written.
    pub sockets: Vec<String>,
}

pub fn build(
    source: &RegistrySource,
    name: &Located<String>,
    table: &wire::SessionTable,
) -> Result<SessionEntry> {
    if SESSION_TOOLS.contains(&name.as_str()) {
        let error = source.error(&name.span, format!("the sessions of {} are always compared", name.value));
        return Err(
            error.help(format!("to compare more, choose another name, such as `{}-options`", name.value))
        );
    }
    let Some(probe) = &table.probe else {
        let error = source.error(&name.span, format!("session `{}` has no `probe`", name.value));
        return Err(error.help("add a shell line that prints its state, as in probe = \"docker ps -q\""));
    };
    if let Some(socket) = items(&table.sockets).find(|socket| socket.starts_with('@')) {
        let error = source.error(&socket.span, "an abstract socket cannot be listed here");
        return Err(error.help("remove it; the observer keeps tests from every one that is not their own"));
    }
    Ok(SessionEntry {
        name: source.name(name)?,
        probe: source.filled(probe)?,
        sockets: source.outside_paths(&table.sockets)?,
    })
}
