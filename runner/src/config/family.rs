//! From a `[family.NAME]` table to a [`Family`].

use std::time::Duration;

use super::diagnostic::RegistrySource;
use super::values::{ListValue, Located, ScalarValue, TextSpan, items};
use super::{Allow, CargoSelection, EnvRules, Family, Gate, Kind, Pattern, Severity, wire};
use crate::base::error::Result;
use crate::base::text::{listed, suggest};
use crate::model::{Guard, Layer, Layers, Network};

const LONGEST_TIMEOUT: Duration = Duration::from_secs(30 * 24 * 60 * 60);

pub fn build(
    source: &RegistrySource,
    name: &Located<String>,
    table: &wire::FamilyTable,
    env: &EnvRules,
) -> Result<Family> {
    let kind = table.kind.unwrap_or_default();
    check_keys_fit(source, table, kind)?;
    let defaults = Family::new(&source.name(name)?, kind);
    let test_globs = |list| if kind.takes_files() { source.file_globs(list) } else { source.globs(list) };
    let requires = items(&table.requires).map(|gate| gate_at(source, gate)).collect::<Result<Vec<_>>>()?;
    let labs = distinct(&table.labs);
    let expect_trip = distinct(&table.expect_trip);
    // A forgiven leak trips nothing, so a family that expects one must not forgive it.
    let leaks = if expect_trip.contains(&Guard::Leak) { Severity::Fail } else { defaults.leaks };

    let mut env = source.env(&table.env, env.clone())?;
    env.pass.extend(requires.iter().filter_map(|gate| match gate {
        Gate::Variable { name, .. } => Some(name.clone()),
        _ => None,
    }));

    let family = Family {
        line: source.line(&name.span),
        tests: test_globs(&table.tests)?,
        exclude: test_globs(&table.exclude)?,
        remainder: is_set(&table.remainder),
        changed_by: source.file_globs(&table.changed_by)?,
        command: command(source, table)?,
        args: words(source, table.args.as_ref())?,
        per: value_or(&table.per, defaults.per),
        markers: text(source, &table.markers)?,
        cargo: cargo(source, table)?,
        setup: text(source, &table.setup)?,
        teardown: text(source, &table.teardown)?,
        install_hint: text(source, &table.install_hint)?,
        portable: table.portable.unwrap_or(requires.is_empty() && labs.is_empty()),
        requires,
        parallel: table.parallel.unwrap_or(defaults.parallel),
        jobs: table.jobs.as_deref().copied(),
        timeout: table.timeout.as_ref().map_or(Ok(defaults.timeout), |limit| timeout(source, limit))?,
        env,
        labs,
        in_pane: is_set(&table.in_pane),
        forbid_in_daemons: source.variable_globs(&table.forbid_in_daemons)?,
        expect_trip,
        allow: table.allow.as_ref().map_or(Ok(Allow::default()), |table| allow(source, table))?,
        leaks: value_or(&table.leaks, leaks),
        network: value_or(&table.network, defaults.network),
        layers: table.layers.as_ref().map_or(defaults.layers, layers),
        observe_by: value_or(&table.observe_by, defaults.observe_by),
        ..defaults
    };
    check_has_tests(source, name, &family)?;
    check_keys_agree(source, table, &family)?;
    Ok(family)
}

fn check_keys_fit(source: &RegistrySource, table: &wire::FamilyTable, kind: Kind) -> Result<()> {
    use Kind::{Bats, Cargo, Command, Pytest, Script};
    let keys: [(&str, Option<&TextSpan>, &[Kind]); _] = [
        ("tests", list_span(&table.tests), &[Script, Cargo, Pytest, Bats]),
        ("exclude", list_span(&table.exclude), &[Script, Cargo, Pytest, Bats]),
        ("remainder", span(&table.remainder), &[Script, Cargo, Pytest, Bats]),
        ("command", list_span(&table.command), &[Script, Pytest, Bats, Command]),
        ("interpreter", list_span(&table.interpreter), &[Script]),
        ("per", span(&table.per), &[Pytest, Bats]),
        ("markers", span(&table.markers), &[Pytest]),
        ("manifest", span(&table.manifest), &[Cargo]),
        ("packages", list_span(&table.packages), &[Cargo]),
        ("targets", list_span(&table.targets), &[Cargo]),
        ("features", list_span(&table.features), &[Cargo]),
        ("all-features", span(&table.all_features), &[Cargo]),
        ("no-default-features", span(&table.no_default_features), &[Cargo]),
        ("profile", span(&table.profile), &[Cargo]),
        ("run-ignored", span(&table.run_ignored), &[Cargo]),
    ];
    for (key, span, kinds) in keys {
        if let Some(span) = span.filter(|_| !kinds.contains(&kind)) {
            let help = if (key, kind) == ("interpreter", Pytest) {
                "name the whole command, as in command = [\"python3\", \"-m\", \"pytest\"]".to_owned()
            } else {
                format!(
                    "remove it, or set `kind` to one that takes it: {}",
                    listed(kinds.iter().map(|k| k.name()))
                )
            };
            return Err(source
                .error(span, format!("a {} family has no use for `{key}`", kind.name()))
                .help(help));
        }
    }
    Ok(())
}

fn check_has_tests(source: &RegistrySource, name: &Located<String>, family: &Family) -> Result<()> {
    let (key, help) = match family.kind {
        Kind::Command if family.command.is_empty() => {
            ("command", "add one, such as command = [\"make\", \"test\"]")
        }
        Kind::Script if family.tests.is_empty() && !family.command.is_empty() => {
            ("tests", "name its scripts, or set kind = \"command\" to run the command as one test")
        }
        kind if kind.takes_files() && family.tests.is_empty() => {
            ("tests", "name its files, as in tests = [\"tests/*.sh\"], or set kind = \"cargo\"")
        }
        _ => return Ok(()),
    };
    Err(source.error(&name.span, format!("family `{}` has no `{key}`", family.name)).help(help))
}

/// Refuses settings that could never take effect.
fn check_keys_agree(source: &RegistrySource, table: &wire::FamilyTable, family: &Family) -> Result<()> {
    let expecting = |guard| items(&table.expect_trip).find(|item| item.value == guard).map(|item| &item.span);
    let forbids_nothing = family.forbid_in_daemons.iter().all(|name| name.starts_with('!'));
    let is_private = family.network == Network::Private;
    let first_port = table.allow.as_ref().and_then(|allow| items(&allow.ports).next());
    let conflicts = [
        (span(&table.jobs), family.jobs == Some(0), "`jobs` must be at least 1", "remove it for no limit"),
        (
            span(&table.jobs),
            !family.parallel && family.jobs > Some(1),
            "this family is serial, so its tests run one at a time",
            "set parallel = true, or remove `jobs`",
        ),
        (
            span(&table.in_pane),
            family.in_pane && family.labs.is_empty(),
            "`in-pane` needs a lab, whose stand-in session has the pane",
            "add labs = [\"herdr\"] or labs = [\"tmux\"]",
        ),
        (
            expecting(Guard::Env),
            forbids_nothing,
            "the `env` guard cannot fire without `forbid-in-daemons`",
            "name the variables, as in forbid-in-daemons = [\"MYAPP_*\"]",
        ),
        (
            items(&table.forbid_in_daemons).next().map(|name| &name.span),
            forbids_nothing,
            "`forbid-in-daemons` holds only exceptions",
            "add the names to forbid, as in [\"MYAPP_*\", \"!MYAPP_MODE\"]",
        ),
        (
            expecting(Guard::Leak),
            family.leaks == Severity::Warn,
            "the `leak` guard cannot fire with leaks = \"warn\"",
            "remove `leaks`, or set it to \"fail\"",
        ),
        (
            expecting(Guard::Network),
            family.network == Network::Host,
            "the `network` guard cannot fire with network = \"host\"",
            "remove `network`",
        ),
        (
            span(&table.network),
            is_private && !family.layers.contains(Layer::Namespaces),
            "a private network needs the `namespaces` layer, which this family switches off",
            "leave the layer on, or remove `network`",
        ),
        (
            first_port.map(|port| &port.span),
            is_private,
            "a private network reaches no outside port",
            "remove `network`, or `allow.ports`",
        ),
        (
            span(&table.observe_by),
            !family.layers.contains(Layer::Observer),
            "`observe-by` needs the `observer` layer, which this family switches off",
            "leave the layer on, or remove `observe-by`",
        ),
    ];
    for (span, applies, why, help) in conflicts {
        if let Some(span) = span.filter(|_| applies) {
            return Err(source.error(span, why).help(help));
        }
    }
    Ok(())
}

fn gate_at(source: &RegistrySource, text: &Located<String>) -> Result<Gate> {
    text.parse()
        .map_err(|help: String| source.error(&text.span, format!("bad gate `{}`", text.value)).help(help))
}

fn command(source: &RegistrySource, table: &wire::FamilyTable) -> Result<Vec<String>> {
    if let (Some(_), Some(second)) = (&table.command, &table.interpreter) {
        let error = source.error(&second.span, "`interpreter` and `command` are two spellings of one key");
        return Err(error.help("keep one of them"));
    }
    let Some(list) = table.command.as_ref().or(table.interpreter.as_ref()) else { return Ok(Vec::new()) };
    let words = words(source, Some(list))?;
    if words.first().is_none_or(|program| program.is_empty()) {
        return Err(source
            .error(&list.span, "this names no program")
            .help("write it like [\"bash\", \"-eu\"]"));
    }
    Ok(words)
}

/// A list of words, or one string that is split as a shell would.
fn words(source: &RegistrySource, list: Option<&ListValue<String>>) -> Result<Vec<String>> {
    let Some(list) = list else { return Ok(Vec::new()) };
    let written = list.items.iter().map(|word| source.without_nul(word, word)).collect::<Result<Vec<_>>>()?;
    match &written[..] {
        [line] if list.is_bare && line.contains(['|', '&', ';', '<', '>', '$', '`']) => Err(source
            .error(&list.span, "no shell reads this line, so its operators and variables would not work")
            .help("write a list of words; for a shell, [\"sh\", \"-c\", \"LINE\"]")),
        [line] if list.is_bare => shlex::split(line).ok_or_else(|| {
            source
                .error(&list.span, "this line has an unclosed quote")
                .help("close it, or write a list of words")
        }),
        _ => Ok(written),
    }
}

fn cargo(source: &RegistrySource, table: &wire::FamilyTable) -> Result<CargoSelection> {
    Ok(CargoSelection {
        manifest: text(source, &table.manifest)?,
        packages: source.globs(&table.packages)?,
        targets: items(&table.targets).map(|text| target(source, text)).collect::<Result<_>>()?,
        features: items(&table.features).map(|name| source.filled(name)).collect::<Result<_>>()?,
        all_features: is_set(&table.all_features),
        no_default_features: is_set(&table.no_default_features),
        profile: text(source, &table.profile)?,
        run_ignored: is_set(&table.run_ignored),
    })
}

fn target(source: &RegistrySource, text: &Located<String>) -> Result<Pattern> {
    let form = text.strip_prefix('!').unwrap_or(text);
    match (form, form.split_once(':')) {
        ("lib" | "doc", _) => source.glob(text, text),
        (_, Some(("bin" | "test" | "example" | "bench", name))) if !name.is_empty() => {
            source.glob(text, text)
        }
        _ => {
            let forms = ["lib", "doc", "bin:*", "test:*", "example:*", "bench:*"];
            let error = source.error(&text.span, format!("unknown target `{}`", text.value));
            Err(error.help(suggest(text, forms, "forms, where * is a name or a glob,")))
        }
    }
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
    // humantime reads a capital M as months.
    match humantime::parse_duration(&text.to_lowercase()) {
        Ok(time) if time > LONGEST_TIMEOUT => refuse("a timeout can be 30 days at most".to_owned(), forms),
        Ok(time) => Ok(Some(time).filter(|time| !time.is_zero())),
        Err(_) => refuse(format!("`{text}` is not a duration"), forms),
    }
}

fn allow(source: &RegistrySource, table: &wire::AllowTable) -> Result<Allow> {
    if let Some(zero) = items(&table.ports).find(|port| port.value == 0) {
        return Err(source.error(&zero.span, "0 is not a port").help("network = \"host\" allows every port"));
    }
    Ok(Allow {
        ports: distinct(&table.ports),
        sockets: source.outside_paths(&table.sockets)?,
        write: source.outside_paths(&table.write)?,
    })
}

fn layers(table: &wire::LayersTable) -> Layers {
    let switches = [
        (Layer::Namespaces, table.namespaces),
        (Layer::Landlock, table.landlock),
        (Layer::Observer, table.observer),
    ];
    switches.into_iter().filter(|(_, on)| on.unwrap_or(true)).map(|(layer, _)| layer).collect()
}

fn text(source: &RegistrySource, value: &Option<Located<String>>) -> Result<Option<String>> {
    value.as_ref().map(|text| source.filled(text)).transpose()
}

fn distinct<T: Copy + Ord>(list: &Option<ListValue<T>>) -> Vec<T> {
    let mut seen = std::collections::BTreeSet::new();
    items(list).map(|item| item.value).filter(|value| seen.insert(*value)).collect()
}

fn value_or<T: Copy>(value: &Option<Located<T>>, default: T) -> T {
    value.as_deref().copied().unwrap_or(default)
}

fn is_set(flag: &Option<Located<bool>>) -> bool {
    value_or(flag, false)
}

fn span<T>(value: &Option<Located<T>>) -> Option<&TextSpan> {
    value.as_ref().map(|value| &value.span)
}

fn list_span<T>(list: &Option<ListValue<T>>) -> Option<&TextSpan> {
    list.as_ref().map(|list| &list.span)
}
