//! Refuses keys of one family that contradict each other, since one of them could never take effect.
//!
//! Each check looks at the [`Family`] for what is in force, and at its table for the written value to underline.

use super::{Family, RegistrySource, Severity, TextSpan, items, wire};
use crate::base::error::Result;
use crate::model::{Guard, InPane, Layer, Network, Tool};

pub fn check_keys_agree(source: &RegistrySource, table: &wire::FamilyTable, family: &Family) -> Result<()> {
    let check = ConflictCheck { source, table, family };
    check.jobs()?;
    check.in_pane()?;
    check.forbid_in_daemons()?;
    check.expected_guards_are_on()?;
    check.private_network()?;
    check.expected_secrets()?;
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
