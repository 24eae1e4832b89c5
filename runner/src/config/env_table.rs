//! Reads an `env` table: the registry's own, or a family's on top of that.

use super::values::entries;
use super::{EnvRules, RegistrySource, RegistryVersion, wire};
use crate::base::error::{Error, Result};
use crate::model::template::{self, BadTemplate};

/// Returns `rules` with the table on top. Its `pass` adds to theirs, and its `set` replaces values of the same name.
pub(super) fn apply(
    source: &RegistrySource,
    table: &Option<wire::EnvTable>,
    mut rules: EnvRules,
    version: RegistryVersion,
) -> Result<EnvRules> {
    let Some(table) = table else { return Ok(rules) };
    rules.pass.extend(source.variable_globs(&table.pass)?);
    for (name, value) in entries(&table.set) {
        if name.is_empty() || name.contains(['=', '\0']) {
            let error = source.error(&name.span, "this is not the name of a variable");
            return Err(error.help("write it like set = { TZ = \"UTC\" }"));
        }
        let text = source.without_nul(&value.0, value)?;
        rules.set.insert(name.value.clone(), version.to_template(text));
    }
    // A trial expansion finds a bad template now, before any test starts. Each outside variable stands for its name.
    if let Err((name, fault)) = template::expand(&rules.set, &|name| Some(name.into())) {
        return Err(template_error(source, table, name, fault));
    }
    Ok(rules)
}

fn template_error(source: &RegistrySource, table: &wire::EnvTable, name: &str, fault: BadTemplate) -> Error {
    let (why, help) = match fault {
        BadTemplate::Malformed => ("has a `${` that is no `${NAME}`", "write `$${` for a plain `${`"),
        BadTemplate::Circular => (
            "leads into a circle of values that name each other, or through more than 32",
            "spell one of them out",
        ),
        BadTemplate::TooLong => ("grows too long", "the limit is 128 KiB"),
    };
    // A family's table can break a value of the registry's. The error then points at the table's first value.
    let own_entry = entries(&table.set).find(|(key, _)| key.value == name);
    let span = match own_entry.or(entries(&table.set).next()) {
        Some((_, value)) => value.span.clone(),
        None => 0..0,
    };
    source.error(&span, format!("the value of {name} {why}")).help(help)
}
