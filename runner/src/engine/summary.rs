//! Says in the report what was in force, and claims no more than the controls showed.

use strum::VariantArray;

use super::rig::Control as Trial;
use super::{Engine, Means};
use crate::base::error::Result;
use crate::base::text::listed;
use crate::config::Family;
use crate::confine::Feature;
use crate::guards::control::Harm;
use crate::model::{FamilyId, Guard, Layer, Layers, Mechanism, Network};
use crate::report::{Control, FamilyState, GuardState, MissingLayer, Report, VERSION};

impl Engine<'_> {
    pub(super) fn summarise(&mut self, report: &mut Report) -> Result<()> {
        let used = &std::mem::take(&mut self.history.used);
        let registry = self.registry;
        let ran: Vec<(&Family, Means)> = used
            .iter()
            .flat_map(|(id, all)| all.iter().map(|means| (&registry.families[*id], *means)))
            .collect();
        let common =
            |all: &mut dyn Iterator<Item = Means>| all.map(|means| means.layers).reduce(|a, b| a & b);
        let layers = common(&mut ran.iter().map(|(_, means)| *means)).unwrap_or(Layers::EMPTY);

        report.version = VERSION;
        report.layers = layers.iter().collect();
        report.findings = std::mem::take(&mut self.findings);
        report.notes.append(&mut self.history.notes);
        report.sessions = self.watch.get()?.sessions();
        report.guards = Guard::VARIANTS.iter().map(|guard| self.guard_state(*guard, &ran)).collect();
        let missing = Layer::VARIANTS.iter().filter(|layer| !layers.contains(**layer));
        report.missing_layers = missing
            .map(|layer| MissingLayer { name: *layer, reason: self.why_missing(*layer, &ran) })
            .collect();
        for (id, all) in used {
            let family = &registry.families[*id];
            let mut allow = family.allow.clone();
            allow.write.extend(self.options.allow_write.iter().cloned());
            let network = all
                .iter()
                .map(|means| means.network)
                .find(|it| *it != family.network)
                .unwrap_or(family.network);
            let layers = common(&mut all.iter().copied()).unwrap_or(Layers::EMPTY);
            report.families.push(FamilyState {
                name: family.name.clone(),
                layers: layers.iter().collect(),
                network,
                allow,
            });
            report.notes.extend(self.shortfalls(*id, all[0], network));
        }
        Ok(())
    }

    /// The guards that this control found silent, of those that some family arms.
    pub(super) fn silent_guards<'t>(&'t self, trial: &'t Trial) -> impl Iterator<Item = Guard> + 't {
        let is_armed =
            |guard| self.settings.keys().any(|id| arms(&self.registry.families[*id], guard, trial.asked));
        trial
            .shown
            .iter()
            .filter(move |(guard, shown)| shown.fired == Some(false) && is_armed(**guard))
            .map(|(guard, _)| *guard)
    }

    fn guard_state(&self, guard: Guard, ran: &[(&Family, Means)]) -> GuardState {
        let state = |control, prevents, reason| GuardState { name: guard, control, prevents, reason };
        if self.controls.iter().any(|trial| self.silent_guards(trial).any(|silent| silent == guard)) {
            return state(Control::Silent, false, Some("it missed a violation against its decoy".to_owned()));
        }
        let (armed, unarmed): (Vec<&(&Family, Means)>, Vec<_>) =
            ran.iter().partition(|(family, means)| arms(family, guard, *means));
        let shown = |means: Means| {
            self.control_of(means).and_then(|trial| trial.shown.get(&guard)).filter(|it| it.fired.is_some())
        };
        let (covered, uncovered): (Vec<&(&Family, Means)>, Vec<_>) =
            armed.into_iter().partition(|(_, means)| shown(*means).is_some());
        if covered.is_empty() {
            return match (guard, uncovered.first()) {
                (_, None) if ran.is_empty() => state(Control::Unarmed, false, Some("no test ran".to_owned())),
                (Guard::Env, None) => {
                    state(Control::Unarmed, false, Some("no family has `forbid-in-daemons`".to_owned()))
                }
                (_, None) => state(
                    Control::Unarmed,
                    false,
                    Some("each family's network is private or the host's".to_owned()),
                ),
                (Guard::Checkout, _) => state(Control::Unavailable, false, self.no_checkout.clone()),
                (_, Some((_, means))) if means.observes() => {
                    state(Control::Unavailable, false, Some("there is no loopback".to_owned()))
                }
                _ => state(Control::Unavailable, false, Some("only the observer can see this".to_owned())),
            };
        }
        // Another layer may stop the control's own violation, but only the observer stops all of its kind.
        let prevents = uncovered.is_empty()
            && covered.iter().all(|(_, means)| {
                means.observes() && shown(*means).is_some_and(|shown| shown.harm == Harm::None)
            });
        let opted_out = unarmed
            .into_iter()
            .filter(|(family, _)| guard == Guard::Network && family.network == Network::Host);
        let without: Vec<_> = uncovered.into_iter().chain(opted_out).collect();
        state(
            Control::Fired,
            prevents,
            (!without.is_empty()).then(|| format!("not in force for {}", names(without))),
        )
    }

    fn why_missing(&self, layer: Layer, ran: &[(&Family, Means)]) -> String {
        let switched_off: Vec<_> = ran.iter().filter(|(family, _)| !family.layers.contains(layer)).collect();
        match self.rig.refusal(Feature::Layer(layer)) {
            _ if ran.is_empty() => "no test ran".to_owned(),
            Some(reason) => reason.to_owned(),
            None if !self.options.layers.contains(layer) => "switched off for this run".to_owned(),
            None => format!("switched off for {}", names(switched_off)),
        }
    }

    /// What a family asked for, or would expect, and went without.
    fn shortfalls(&self, id: FamilyId, means: Means, network: Network) -> Vec<String> {
        let (family, mut notes) = (&self.registry.families[id], Vec::new());
        let name = &family.name;
        if network != family.network {
            let why = self.rig.refusal(Feature::PrivateNetwork).unwrap_or("it needs the namespaces layer");
            notes.push(format!(
                "family `{name}` had no private network ({why}), so its tests ran one at a time"
            ));
        }
        if family.observe_by == Mechanism::Ptrace && means.mechanism != Mechanism::Ptrace && means.observes()
        {
            let why = self.rig.refusal(Feature::Ptrace).unwrap_or_default();
            notes.push(format!("family `{name}` was observed by notification, not by ptrace ({why})"));
        }
        if !means.observes() && means.layers != Layers::EMPTY {
            notes.push(format!(
                "family `{name}` had no observer, so what its other layers stopped goes unnamed"
            ));
        }
        if means.layers.contains(Layer::Namespaces)
            && self.settings[&id].wanted.policy.needed_in_tmp.is_none()
        {
            notes.push(format!(
                "family `{name}` had no private /tmp, as it must be able to write to the real one"
            ));
        }
        notes
    }
}

fn arms(family: &Family, guard: Guard, means: Means) -> bool {
    match guard {
        Guard::Env => !family.forbid_in_daemons.is_empty(),
        Guard::Network => family.network != Network::Host && means.network != Network::Private,
        _ => true,
    }
}

fn names(families: Vec<&(&Family, Means)>) -> String {
    listed(families.into_iter().map(|(family, _)| &family.name).collect::<std::collections::BTreeSet<_>>())
}
