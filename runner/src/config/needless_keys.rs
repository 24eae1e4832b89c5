//! Warns of a family's keys that its other keys make needless.
//!
//! Unlike those in `conflicts.rs`, these are in registries that releases have accepted, so they cannot be refused.

use super::{Family, Gate, RegistrySource, TestGlobs, items, wire};
use crate::model::{Layer, Network};

pub fn warn_of_needless_keys(source: &RegistrySource, table: &wire::FamilyTable, family: &Family) {
    if let Some(jobs) = &table.jobs
        && family.kind.test_globs == TestGlobs::Refused
    {
        source.warn(&jobs.span, "this family is one test, so `jobs` limits nothing", "remove it");
    }
    if let Some(hint) = &table.install_hint
        && family.gates().is_empty()
    {
        let why = "`install-hint` is shown with an unmet gate, and this family has no gate";
        source.warn(&hint.span, why, "name what it needs, as in requires = [\"jq\"], or remove the hint");
    }
    if let Some(cache) = &table.cache
        && cache.value
        && !family.layers.contains(Layer::Observer)
    {
        let why = "`cache` needs the `observer` layer, which this family switches off";
        source.warn(&cache.span, why, "leave the layer on, or remove `cache`");
    }
    if let Some(allow) = &table.allow {
        warn_of_allowances(source, allow, family.network);
    }
    if let Some(env) = &table.env {
        warn_of_withheld_gates(source, env, &family.requires);
    }
}

fn warn_of_allowances(source: &RegistrySource, allow: &wire::AllowTable, network: Network) {
    let ports = items(&allow.ports).map(|port| &port.span);
    if network == Network::Host
        && let Some(span) = ports.chain(items(&allow.hosts).map(|host| &host.span)).next()
    {
        let why = "network = \"host\" allows every port and host, so this list limits nothing";
        source.warn(span, why, "remove `network` to allow only these, or else remove the list");
    }
    if network == Network::Private
        && let Some(socket) = items(&allow.sockets).find(|name| name.starts_with('@'))
    {
        let why = "a private network reaches no outside abstract socket";
        source.warn(&socket.span, why, "remove `network`, or this socket");
    }
}

fn warn_of_withheld_gates(source: &RegistrySource, env: &wire::EnvTable, gates: &[Gate]) {
    for gate in gates {
        if let Gate::Variable { name, .. } = gate
            && let Some(item) = items(&env.pass).find(|item| item.strip_prefix('!') == Some(name))
        {
            let why = format!("the gate `{gate}` passes {name} to the tests, so it cannot be withheld");
            source.warn(&item.span, &why, "remove this exception, or the gate");
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::config::samples::parse;

    #[test]
    fn a_needless_key_loads_with_a_warning_at_its_line() {
        for (keys, line, said) in [
            ("cache = true\nlayers.observer = false", 4, "`observer`"),
            ("network = 'private'\nallow.sockets = '@a'", 5, "abstract socket"),
            ("network = 'host'\nallow.ports = 80", 5, "limits nothing"),
            ("network = 'host'\nallow.hosts = 'example.org'", 5, "limits nothing"),
            ("install-hint = 'ask'", 4, "has no gate"),
            ("env.pass = ['A', '!A']", 4, "both passes and withholds A"),
            ("env.pass = 'A'\nenv.set.A = '1'", 4, "replaces the A"),
            ("requires = 'env:A'\nenv.pass = '!A'", 5, "cannot be withheld"),
        ] {
            let registry = parse(&format!("version = 2\n[family.a]\ntests = 'a'\n{keys}")).unwrap();
            let [warning] = &registry.warnings[..] else { panic!("{keys}: {:?}", registry.warnings) };
            assert!(warning.contains(&format!(".toml:{line}: ")) && warning.contains(said), "{warning}");
        }
    }
}
