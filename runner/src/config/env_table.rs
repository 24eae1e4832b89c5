//! Reads an `env` table: the registry's own, a family's on top of that, or an override's.

use super::values::entries;
use super::{EnvRules, RegistrySource, RegistryVersion, items, wire};
use crate::base::error::{Error, Result};
use crate::model::template::{self, BadTemplate};

/// Returns `rules` with the table on top.
pub(super) fn apply(
    source: &RegistrySource,
    table: &Option<wire::EnvTable>,
    mut rules: EnvRules,
    version: RegistryVersion,
) -> Result<EnvRules> {
    let Some(table) = table else { return Ok(rules) };
    let mut own = EnvRules { pass: source.variable_globs(&table.pass)?, ..EnvRules::default() };
    for (name, value) in entries(&table.set) {
        if name.is_empty() || name.contains(['=', '\0']) {
            let error = source.error(&name.span, "this is not the name of a variable");
            return Err(error.help("write it like set = { TZ = \"UTC\" }"));
        }
        let text = source.without_nul(&value.0, value)?;
        own.set.insert(name.value.clone(), version.to_template(text));
    }
    warn_of_undone_passes(source, table, &own);
    rules.add(&own);
    // A trial expansion finds a bad template now, before any test starts. Each outside variable stands for its name.
    if let Err((name, fault)) = template::expand(&rules.set, &|name| Some(name.into())) {
        return Err(template_error(source, table, name, fault));
    }
    Ok(rules)
}

/// Warns of each item of `pass` that the same table undoes.
fn warn_of_undone_passes(source: &RegistrySource, table: &wire::EnvTable, own: &EnvRules) {
    for item in items(&table.pass) {
        let name = &item.value;
        if let Some(withheld) = name.strip_prefix('!')
            && own.pass.iter().any(|other| other == withheld)
        {
            let why = format!("`env.pass` both passes and withholds {withheld}");
            source.warn(&item.span, &why, "keep one of them");
        }
        if own.set.get(name).is_some_and(|value| !value.contains(&format!("${{{name}}}"))) {
            let why = format!("`env.set` replaces the {name} that `env.pass` passes");
            source.warn(
                &item.span,
                &why,
                &format!("keep one of them; `--env {name}` passes yours for one run"),
            );
        }
    }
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
