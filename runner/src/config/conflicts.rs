//! Refuses keys of one family that contradict each other, since one of them could never take effect.
//!
//! Each check looks at the [`Family`] for what is in force, and at its table for the written value to underline.

use super::{Family, Gate, RegistrySource, Severity, TestGlobs, TextSpan, items, wire};
use crate::base::error::Result;
use crate::model::{Guard, InPane, Layer, Network, Tool};

pub fn check_keys_agree(source: &RegistrySource, table: &wire::FamilyTable, family: &Family) -> Result<()> {
    let check = ConflictCheck { source, table, family };
    check.jobs()?;
    check.in_pane()?;
    check.forbid_in_daemons()?;
    check.expected_guards_are_on()?;
    check.private_network()?;
    check.host_network()?;
    check.expected_secrets()?;
    check.install_hint()?;
    check.withheld_gate_variable()?;
    check.cache()?;
    check.observe_by()
}

struct ConflictCheck<'a> {
    source: &'a RegistrySource<'a>,
    table: &'a wire::FamilyTable,
    family: &'a Family,
}

impl ConflictCheck<'_> {
    fn jobs(&self) -> Result<()> {
        let Some(jobs) = &self.table.jobs else { return Ok(()) };
        if jobs.value == 0 {
            return self.refuse(&jobs.span, "`jobs` must be at least 1", "remove it for no limit");
        }
        if self.family.kind.test_globs == TestGlobs::Refused {
            return self.refuse(&jobs.span, "this family is one test, so `jobs` limits nothing", "remove it");
        }
        if jobs.value > 1 && !self.family.parallel {
            return self.refuse(
                &jobs.span,
                "this family is serial, so its tests run one at a time",
                "set parallel = true, or remove `jobs`",
            );
        }
        Ok(())
    }

    fn in_pane(&self) -> Result<()> {
        let Some(in_pane) = &self.table.in_pane else { return Ok(()) };
        if self.family.in_pane == InPane::Named && !self.family.labs.contains(&Tool::Herdr) {
            return self.refuse(
                &in_pane.span,
                "`in-pane = \"named\"` needs a lab of herdr, whose panes name their session",
                "add \"herdr\" to `labs`",
            );
        }
        if self.family.in_pane != InPane::No && self.family.labs.is_empty() {
            return self.refuse(
                &in_pane.span,
                "`in-pane` needs a lab, whose stand-in session has the pane",
                "add labs = [\"herdr\"] or labs = [\"tmux\"]",
            );
        }
        Ok(())
    }

    fn forbid_in_daemons(&self) -> Result<()> {
        let forbids_something = self.family.forbid_in_daemons.iter().any(|name| !name.starts_with('!'));
        if forbids_something {
            return Ok(());
        }
        if let Some(span) = self.expected_trip(Guard::Env) {
            return self.refuse(
                span,
                "the `env` guard cannot fire without `forbid-in-daemons`",
                "name the variables, as in forbid-in-daemons = [\"MYAPP_*\"]",
            );
        }
        if let Some(exception) = items(&self.table.forbid_in_daemons).next() {
            return self.refuse(
                &exception.span,
                "`forbid-in-daemons` holds only exceptions",
                "add the names to forbid, as in [\"MYAPP_*\", \"!MYAPP_MODE\"]",
            );
        }
        Ok(())
    }

    fn expected_guards_are_on(&self) -> Result<()> {
        if let Some(span) = self.expected_trip(Guard::Leak)
            && self.family.leaks == Severity::Warn
        {
            return self.refuse(
                span,
                "the `leak` guard cannot fire with leaks = \"warn\"",
                "remove `leaks`, or set it to \"fail\"",
            );
        }
        if let Some(span) = self.expected_trip(Guard::Network)
            && self.family.network == Network::Host
        {
            return self.refuse(
                span,
                "the `network` guard cannot fire with network = \"host\"",
                "remove `network`",
            );
        }
        Ok(())
    }

    fn private_network(&self) -> Result<()> {
        if self.family.network != Network::Private {
            return Ok(());
        }
        if let Some(network) = &self.table.network
            && !self.family.layers.contains(Layer::Namespaces)
        {
            return self.refuse(
                &network.span,
                "a private network needs the `namespaces` layer, which this family switches off",
                "leave the layer on, or remove `network`",
            );
        }
        let Some(allow) = &self.table.allow else { return Ok(()) };
        if let Some(port) = items(&allow.ports).next() {
            return self.refuse(
                &port.span,
                "a private network reaches no outside port",
                "remove `network`, or `allow.ports`",
            );
        }
        if let Some(host) = items(&allow.hosts).next() {
            return self.refuse(
                &host.span,
                "a private network reaches no other host",
                "remove `network`, or `allow.hosts`",
            );
        }
        if let Some(socket) = items(&allow.sockets).find(|name| name.starts_with('@')) {
            return self.refuse(
                &socket.span,
                "a private network reaches no outside abstract socket",
                "remove `network`, or this socket",
            );
        }
        Ok(())
    }

    fn host_network(&self) -> Result<()> {
        let (Network::Host, Some(allow)) = (self.family.network, &self.table.allow) else { return Ok(()) };
        let ports = items(&allow.ports).map(|port| &port.span);
        match ports.chain(items(&allow.hosts).map(|host| &host.span)).next() {
            Some(span) => self.refuse(
                span,
                "network = \"host\" allows every port and host, so this list limits nothing",
                "remove `network` to allow only these, or else remove the list",
            ),
            None => Ok(()),
        }
    }

    fn install_hint(&self) -> Result<()> {
        if let Some(hint) = &self.table.install_hint
            && self.family.gates().is_empty()
        {
            return self.refuse(
                &hint.span,
                "`install-hint` is shown with an unmet gate, and this family has no gate",
                "name what it needs, as in requires = [\"jq\"], or remove the hint",
            );
        }
        Ok(())
    }

    fn withheld_gate_variable(&self) -> Result<()> {
        let Some(env) = &self.table.env else { return Ok(()) };
        for gate in &self.family.requires {
            if let Gate::Variable { name, .. } = gate
                && let Some(item) = items(&env.pass).find(|item| item.strip_prefix('!') == Some(name))
            {
                let why = format!("the gate `{gate}` passes {name} to the tests, so it cannot be withheld");
                return self.refuse(&item.span, &why, "remove this exception, or the gate");
            }
        }
        Ok(())
    }

    fn cache(&self) -> Result<()> {
        if let Some(cache) = &self.table.cache
            && cache.value
            && !self.family.layers.contains(Layer::Observer)
        {
            return self.refuse(
                &cache.span,
                "`cache` needs the `observer` layer, which this family switches off",
                "leave the layer on, or remove `cache`",
            );
        }
        Ok(())
    }

    fn expected_secrets(&self) -> Result<()> {
        if let Some(span) = self.expected_trip(Guard::Secrets) {
            return self.refuse(
                span,
                "the `secrets` guard hides, and trips no test",
                "have the test check that it cannot read the secret",
            );
        }
        Ok(())
    }

    fn observe_by(&self) -> Result<()> {
        if let Some(observe_by) = &self.table.observe_by
            && !self.family.layers.contains(Layer::Observer)
        {
            return self.refuse(
                &observe_by.span,
                "`observe-by` needs the `observer` layer, which this family switches off",
                "leave the layer on, or remove `observe-by`",
            );
        }
        Ok(())
    }

    /// Where `expect-trip` names this guard, if it does.
    fn expected_trip(&self, guard: Guard) -> Option<&TextSpan> {
        let item = items(&self.table.expect_trip).find(|item| item.value == guard)?;
        Some(&item.span)
    }

    fn refuse(&self, span: &TextSpan, why: &str, help: &str) -> Result<()> {
        Err(self.source.error(span, why).help(help))
    }
}
