//! From a `[family.NAME]` table to a [`Family`].

use std::time::Duration;

use toml::Spanned;
use toml::de::{DeTable, Deserializer};

use super::conflicts::check_keys_agree;
use super::keys::check_keys_fit;
use super::values::ScalarValue;
use super::{
    Allow, EnvRules, Family, Gate, KindSettings, KindSyntax, KnownKinds, ListValue, Located, RegistrySource,
    RegistryVersion, Severity, WrittenFamily, allow, is_set, items, value_or, wire,
};
use crate::base::error::Result;
use crate::model::{Guard, Layer, Layers};

const LONGEST_TIMEOUT: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// `own_keys` are those of the table that are not common to all kinds.
pub fn build(
    source: &RegistrySource,
    name: &Located<String>,
    table: &wire::FamilyTable,
    own_keys: DeTable,
    env: &EnvRules,
    version: RegistryVersion,
    kinds: &KnownKinds,
) -> Result<Family> {
    let kind = kind(source, table, kinds)?;
    check_keys_fit(source, table, &own_keys, kind, kinds)?;
    let family = with_common_keys(source, name, table, kind, env, version)?;
    let written = WrittenFamily { source, family: &family, name };
    let settings =
        (kind.own_keys.read)(Deserializer::from(Spanned::new(name.span.clone(), own_keys)), &written)?;
    if kind.takes_files() && family.tests.is_empty() {
        let help = "name its files, as in tests = [\"tests/*.sh\"], or set kind = \"cargo\"";
        return Err(written.lacks("tests").help(help));
    }
    check_keys_agree(source, table, &family)?;
    Ok(Family { settings, ..family })
}

fn kind(
    source: &RegistrySource,
    table: &wire::FamilyTable,
    kinds: &KnownKinds,
) -> Result<&'static KindSyntax> {
    let Some(name) = &table.kind else { return Ok(kinds[0]) };
    kinds.iter().copied().find(|kind| kind.name == name.0).ok_or_else(|| {
        source.unknown(&name.span, "value", &name.0, &Vec::from_iter(kinds.iter().map(|kind| kind.name)))
    })
}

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
    let requires = items(&table.requires).map(|gate| gate_at(source, gate)).collect::<Result<Vec<_>>>()?;
    let labs = distinct(&table.labs);
    let expect_trip = distinct(&table.expect_trip);
    // A family that expects a leak does not forgive it, since a forgiven leak trips nothing.
    let leaks = if expect_trip.contains(&Guard::Leak) { Severity::Fail } else { defaults.leaks };

    let mut env = source.env(&table.env, env.clone(), version)?;
    env.pass.extend(requires.iter().filter_map(|gate| match gate {
        Gate::Variable { name, .. } => Some(name.clone()),
        _ => None,
    }));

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
        cache: table.cache.unwrap_or(defaults.cache),
        install_hint: source.optional_text(&table.install_hint)?,
        portable: table.portable.unwrap_or(requires.is_empty() && labs.is_empty()),
        requires,
        parallel: table.parallel.unwrap_or(defaults.parallel),
        jobs: table.jobs.as_deref().copied(),
        timeout: table.timeout.as_ref().map_or(Ok(defaults.timeout), |limit| timeout(source, limit))?,
        env,
        in_pane: value_or(&table.in_pane, !labs.is_empty()),
        labs,
        forbid_in_daemons: source.variable_globs(&table.forbid_in_daemons)?,
        expect_trip,
        allow: table.allow.as_ref().map_or(Ok(Allow::default()), |table| allow::allow(source, table))?,
        share: allow::share(source, &table.share)?,
        leaks: value_or(&table.leaks, leaks),
        network: value_or(&table.network, defaults.network),
        layers: table.layers.as_ref().map_or(defaults.layers, layers),
        shims: table.shims.unwrap_or(defaults.shims),
        observe_by: value_or(&table.observe_by, defaults.observe_by),
        ..defaults
    })
}

fn gate_at(source: &RegistrySource, text: &Located<String>) -> Result<Gate> {
    text.parse()
        .map_err(|help: String| source.error(&text.span, format!("bad gate `{}`", text.value)).help(help))
}

fn timeout(source: &RegistrySource, limit: &Located<ScalarValue>) -> Result<Option<Duration>> {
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
        Ok(time) => Ok(Some(time).filter(|time| !time.is_zero())),
        Err(_) => refuse(format!("`{text}` is not a duration"), forms),
    }
}

fn layers(table: &wire::LayersTable) -> Layers {
    let switches = [
        (Layer::Namespaces, table.namespaces),
        (Layer::Landlock, table.landlock),
        (Layer::Observer, table.observer),
        (Layer::Seatbelt, table.seatbelt),
    ];
    switches
        .into_iter()
        .filter(|(layer, on)| on.unwrap_or(Layer::USUAL.contains(*layer)))
        .map(|(layer, _)| layer)
        .collect()
}

fn distinct<T: Copy + Ord>(list: &Option<ListValue<T>>) -> Vec<T> {
    let mut seen = std::collections::BTreeSet::new();
    items(list).map(|item| item.value).filter(|value| seen.insert(*value)).collect()
}
