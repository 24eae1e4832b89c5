//! Keys of one family that contradict each other.

use super::{Family, Located, RegistrySource, Severity, TextSpan, items, wire};
use crate::base::error::Result;
use crate::model::{Guard, Layer, Network};

/// Refuses settings that could never take effect.
pub fn check_keys_agree(source: &RegistrySource, table: &wire::FamilyTable, family: &Family) -> Result<()> {
    let expecting = |guard| items(&table.expect_trip).find(|item| item.value == guard).map(|item| &item.span);
    let forbids_nothing = family.forbid_in_daemons.iter().all(|name| name.starts_with('!'));
    let is_private = family.network == Network::Private;
    let first_port = table.allow.as_ref().and_then(|allow| items(&allow.ports).next());
    let first_host = table.allow.as_ref().and_then(|allow| items(&allow.hosts).next());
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
            first_host.map(|host| &host.span),
            is_private,
            "a private network reaches no other host",
            "remove `network`, or `allow.hosts`",
        ),
        (
            expecting(Guard::Secrets),
            true,
            "the `secrets` guard hides, and trips no test",
            "have the test check that it cannot read the secret",
        ),
        (
            span(&table.observe_by),
            !family.layers.contains(Layer::Observer),
            "`observe-by` needs the `observer` layer, which this family switches off",
            "leave the layer on, or remove `observe-by`",
        ),
    ];
    for (span, applies, why, help) in conflicts {
        if applies && let Some(span) = span {
            return Err(source.error(span, why).help(help));
        }
    }
    Ok(())
}

fn span<T>(value: &Option<Located<T>>) -> Option<&TextSpan> {
    value.as_ref().map(|value| &value.span)
}
