//! Turns a `[family.NAME]` table into a [`Family`].
//!
//! [`build`] reads the keys that all kinds have, lets the family's kind read its own, and then checks that the keys
//! agree with each other. A missing key gets its value from [`Family::new`], unless its default depends on other keys.

use std::time::Duration;

use toml::Spanned;
use toml::de::{DeTable, Deserializer};

use super::conflicts::check_keys_agree;
use super::keys::check_keys_fit;
use super::needless_keys::warn_of_needless_keys;
use super::values::ScalarValue;
use super::{
    EnvRules, Family, Gate, KindSettings, KindSyntax, KnownKinds, ListValue, Located, RegistrySource,
    RegistryVersion, Severity, WrittenFamily, allow, env_table, is_set, items, value_or, wire,
};
use crate::base::error::Result;
use crate::model::{Guard, InPane, Layer, Layers};

const LONGEST_TIMEOUT: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// `own_keys` holds the table's keys that are not common to all kinds, and `env` is the registry's `[env]`.
pub fn build(
    source: &RegistrySource,
    name: &Located<String>,
    table: &wire::FamilyTable,
    own_keys: DeTable,
    env: &EnvRules,
    version: RegistryVersion,
    kinds: &KnownKinds,
) -> Result<Family> {
    let kind = read_kind(source, table, kinds)?;
    check_keys_fit(source, table, &own_keys, kind, kinds)?;
    let family = with_common_keys(source, name, table, kind, env, version)?;
    let written = WrittenFamily { source, family: &family, name };
    let own_keys = Deserializer::from(Spanned::new(name.span.clone(), own_keys));
    let settings = (kind.own_keys.read)(own_keys, &written)?;
    if kind.test_globs == super::TestGlobs::OverFiles && family.tests.is_empty() {
        let help = "name its files, as in tests = [\"tests/*.sh\"], or set kind = \"cargo\"";
        return Err(written.lacks("tests").help(help));
    }
    check_keys_agree(source, table, &family)?;
    warn_of_needless_keys(source, table, &family);
    Ok(Family { settings, ..family })
}

fn read_kind(
    source: &RegistrySource,
    table: &wire::FamilyTable,
    kinds: &KnownKinds,
) -> Result<&'static KindSyntax> {
    let Some(name) = &table.kind else { return Ok(kinds[0]) };
    if let Some(kind) = kinds.iter().find(|kind| kind.name == name.0) {
        return Ok(kind);
    }
    let known: Vec<&str> = kinds.iter().map(|kind| kind.name).collect();
    Err(source.unknown(&name.span, "value", &name.0, &known))
}

/// The family without its kind's settings, for which it holds a placeholder.
fn with_common_keys(
    source: &RegistrySource,
    name: &Located<String>,
    table: &wire::FamilyTable,
    kind: &'static KindSyntax,
    env: &EnvRules,
    version: RegistryVersion,
) -> Result<Family> {
    let defaults = Family::new(&source.name(name)?, kind, KindSettings::new(()));
    let test_globs = |list| if kind.takes_files() { source.file_globs(list) } else { source.globs(list) };
    let requires = read_gates(source, &table.requires)?;
    let labs = distinct(&table.labs);
    let expect_trip = distinct(&table.expect_trip);
    // A family that expects a leak does not forgive it, since a forgiven leak trips nothing.
    let leaks = if expect_trip.contains(&Guard::Leak) { Severity::Fail } else { defaults.leaks };

    let mut env = env_table::apply(source, &table.env, env.clone(), version)?;
    // The tests get each variable that a gate asks for.
    for gate in &requires {
        if let Gate::Variable { name, .. } = gate {
            env.pass.push(name.clone());
        }
    }

    Ok(Family {
        line: source.line(&name.span),
        tests: test_globs(&table.tests)?,
        exclude: test_globs(&table.exclude)?,
        remainder: is_set(&table.remainder),
        changed_by: source.file_globs(&table.changed_by)?,
        args: source.words(&table.args)?,
        setup: source.optional_text(&table.setup)?,
        teardown: source.optional_text(&table.teardown)?,
        before: source.optional_text(&table.before)?,
        after: source.optional_text(&table.after)?,
        retries: table.retries.unwrap_or(defaults.retries),
        cache: value_or(&table.cache, defaults.cache),
        install_hint: source.optional_text(&table.install_hint)?,
        portable: table.portable.unwrap_or(requires.is_empty() && labs.is_empty()),
        requires,
        parallel: table.parallel.unwrap_or(defaults.parallel),
        jobs: table.jobs.as_deref().copied(),
        locks: source.optional_text(&table.lock)?.into_iter().collect(),
        timeout: match &table.timeout {
            Some(limit) => read_timeout(source, limit)?,
            None => defaults.timeout,
        },
        env,
        in_pane: match &table.in_pane {
            Some(written) => written.value.0,
            None if labs.is_empty() => InPane::No,
            None => InPane::Default,
        },
        labs,
        forbid_in_daemons: source.variable_globs(&table.forbid_in_daemons)?,
        expect_trip,
        allow: allow::read_allow(source, &table.allow)?,
        share: allow::read_share(source, &table.share)?,
        leaks: value_or(&table.leaks, leaks),
        network: value_or(&table.network, defaults.network),
        layers: table.layers.as_ref().map_or(defaults.layers, read_layers),
        shims: table.shims.unwrap_or(defaults.shims),
        observe_by: value_or(&table.observe_by, defaults.observe_by),
        ..defaults
    })
}

fn read_gates(source: &RegistrySource, list: &Option<ListValue<String>>) -> Result<Vec<Gate>> {
    let mut gates = Vec::new();
    for written in items(list) {
        match written.parse::<Gate>() {
            Ok(gate) => gates.push(gate),
            Err(help) => {
                return Err(source.error(&written.span, format!("bad gate `{}`", written.value)).help(help));
            }
        }
    }
    Ok(gates)
}

/// Returns `None` for a test that never times out.
pub(super) fn read_timeout(
    source: &RegistrySource,
    limit: &Located<ScalarValue>,
) -> Result<Option<Duration>> {
    let text = limit.0.trim();
    let refuse = |why: String, help: &str| Err(source.error(&limit.span, why).help(help));
    let forms = "write it like \"500ms\", \"90s\", \"10m\" or \"1h 30m\", or \"none\"";
    if matches!(text, "none" | "0") {
        return Ok(None);
    }
    if text.parse::<u64>().is_ok() {
        return refuse(
            format!("the timeout `{text}` has no unit"),
            &format!("for seconds, write \"{text}s\""),
        );
    }
    // The text is lowered first, since humantime reads a capital M as months.
    match humantime::parse_duration(&text.to_lowercase()) {
        Ok(time) if time > LONGEST_TIMEOUT => refuse("a timeout can be 30 days at most".to_owned(), forms),
        Ok(time) if time.is_zero() => Ok(None),
        Ok(time) => Ok(Some(time)),
        Err(_) => refuse(format!("`{text}` is not a duration"), forms),
    }
}

fn read_layers(table: &wire::LayersTable) -> Layers {
    let switches = [
        (Layer::Namespaces, table.namespaces),
        (Layer::Landlock, table.landlock),
        (Layer::Observer, table.observer),
        (Layer::Seatbelt, table.seatbelt),
    ];
    let mut layers = Layer::on_by_default();
    for (layer, switch) in switches {
        if let Some(is_on) = switch {
            layers.set(layer, is_on);
        }
    }
    layers
}

/// The items in their order, each only once.
fn distinct<T: Copy + PartialEq>(list: &Option<ListValue<T>>) -> Vec<T> {
    let mut values = Vec::new();
    for item in items(list) {
        if !values.contains(&item.value) {
            values.push(item.value);
        }
    }
    values
}
