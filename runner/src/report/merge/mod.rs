//! Joins the reports of shards and lanes into the report that one run would have given.

mod belong;
#[cfg(test)]
mod tests;

use strum::VariantArray;

use super::{ControlState, FamilyState, GuardState, Report, SessionChange, SessionState, VERSION};
use crate::base::error::Result;
use crate::base::text::listed;
use crate::model::{Guard, Layer, Network, Status};

/// A report, and the name of its file for messages.
pub struct Part {
    pub file: String,
    pub report: Report,
}

/// Refuses parts that do not add up to whole lanes of one plan, or with `all_lanes`, to all of its lanes.
pub fn merge(mut parts: Vec<Part>, all_lanes: bool) -> Result<Report> {
    let caveats = belong::check(&parts, all_lanes)?;
    parts.sort_by_cached_key(Part::title);

    // A run that started no test, such as an empty shard, left no test without protection.
    let started: Vec<&Part> = parts.iter().filter(|part| part.started_a_test()).collect();
    let witnesses = if started.is_empty() { parts.iter().collect() } else { started };
    let in_force = |layer: &Layer| witnesses.iter().all(|part| part.report.layers.contains(layer));
    let mut merged = Report {
        version: VERSION,
        layers: Layer::VARIANTS.iter().copied().filter(in_force).collect(),
        guards: Guard::VARIANTS.iter().filter_map(|guard| join_guard(*guard, &parts, &witnesses)).collect(),
        ..Report::default()
    };
    for part in &witnesses {
        add_new(&mut merged.missing_layers, part.report.missing_layers.iter().cloned());
    }

    let several = parts.len() > 1;
    for part in parts {
        let origin = if several && part.report.runs.len() == 1 {
            format!(" (in {})", part.title())
        } else {
            String::new()
        };
        absorb(&mut merged, part.report, &origin);
    }
    add_new(&mut merged.notes, caveats);
    merged.tests.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(merged)
}

impl Part {
    fn title(&self) -> String {
        match &self.report.runs[..] {
            [] => self.file.clone(),
            runs => listed(runs.iter().map(|run| run.title())),
        }
    }

    fn started_a_test(&self) -> bool {
        let mut tests = self.report.tests.iter();
        tests.any(|test| {
            test.placement.is_some()
                || !matches!(test.status, Status::Skip | Status::Cancelled | Status::Cached)
        })
    }

    fn guard(&self, name: Guard) -> Option<&GuardState> {
        self.report.guards.iter().find(|guard| guard.name == name)
    }
}

/// `origin` goes after what belongs to no test, and could otherwise not be traced to its run.
fn absorb(merged: &mut Report, mut report: Report, origin: &str) {
    for place in report.tests.iter_mut().filter_map(|test| test.placement.as_mut()) {
        place.run += merged.runs.len();
    }
    report.findings.iter_mut().for_each(|finding| finding.detail.push_str(origin));
    report.problems.iter_mut().for_each(|problem| problem.detail.push_str(origin));
    merged.tests.extend(report.tests);
    merged.runs.extend(report.runs);
    merged.findings.extend(report.findings);
    merged.problems.extend(report.problems);
    add_new(&mut merged.notes, report.notes);
    report.sessions.into_iter().for_each(|session| join_session(&mut merged.sessions, session));
    report.families.into_iter().for_each(|family| join_family(&mut merged.families, family));
}

/// A guard is as weak as it was anywhere. Silence counts even in a run without tests, since it failed that run.
fn join_guard(name: Guard, parts: &[Part], witnesses: &[&Part]) -> Option<GuardState> {
    parts.iter().find_map(|part| part.guard(name))?;
    let control_in = |part: &Part| part.guard(name).map_or(ControlState::Unavailable, |guard| guard.control);
    let with =
        |control| witnesses.iter().copied().filter(|part| control_in(part) == control).collect::<Vec<_>>();
    let silent: Vec<&Part> = parts.iter().filter(|part| control_in(part) == ControlState::Silent).collect();
    let weakest_first = [ControlState::Unavailable, ControlState::Fired, ControlState::Unarmed]
        .map(|control| (control, with(control)));
    let (control, deciding) = [(ControlState::Silent, silent)]
        .into_iter()
        .chain(weakest_first)
        .find(|(_, parts)| !parts.is_empty())?;

    let states = || deciding.iter().filter_map(|part| part.guard(name));
    let mut reasons = Vec::new();
    add_new(&mut reasons, states().filter_map(|guard| guard.reason.clone()));
    let titles = |parts: &[&Part]| listed(parts.iter().map(|part| part.title()));
    if deciding.len() < witnesses.len() {
        reasons.push(match control {
            ControlState::Fired => format!("not armed in {}", titles(&with(ControlState::Unarmed))),
            _ => format!("in {}", titles(&deciding)),
        });
    }
    // A run in which every family has the host's network leaves that guard unarmed, and open.
    let mut families = witnesses.iter().flat_map(|part| &part.report.families);
    let is_open = name == Guard::Network && families.any(|family| family.network == Network::Host);
    let mut shimmed_tools =
        states().find(|guard| !guard.prevents).map_or(Vec::new(), |it| it.shimmed_tools.clone());
    shimmed_tools.retain(|tool| states().all(|guard| guard.prevents || guard.shimmed_tools.contains(tool)));
    Some(GuardState {
        name,
        control,
        shimmed_tools,
        covers_remote_hosts: control == ControlState::Fired
            && states().all(|guard| guard.covers_remote_hosts),
        prevents: control == ControlState::Fired && states().all(|guard| guard.prevents) && !is_open,
        reason: (!reasons.is_empty()).then(|| reasons.join("; ")),
    })
}

fn join_session(sessions: &mut Vec<SessionState>, session: SessionState) {
    let weight = |session: &SessionState| match session.state {
        SessionChange::Absent => 0,
        SessionChange::Unchanged => 1,
        SessionChange::Changed => 2,
    };
    match sessions.iter_mut().find(|known| known.name == session.name) {
        Some(known) if weight(&session) > weight(known) => *known = session,
        Some(_) => {}
        None => sessions.push(session),
    }
}

fn join_family(families: &mut Vec<FamilyState>, family: FamilyState) {
    let Some(known) = families.iter_mut().find(|known| known.name == family.name) else {
        return families.push(family);
    };
    known.layers.retain(|layer| family.layers.contains(layer));
    if known.network == Network::Private || family.network == Network::Host {
        known.network = family.network;
    }
    add_new(&mut known.allow.ports, family.allow.ports);
    add_new(&mut known.allow.port_ranges, family.allow.port_ranges);
    add_new(&mut known.allow.hosts, family.allow.hosts);
    add_new(&mut known.allow.read, family.allow.read);
    add_new(&mut known.allow.sockets, family.allow.sockets);
    add_new(&mut known.allow.write, family.allow.write);
    add_new(&mut known.allow.coverage_variables, family.allow.coverage_variables);
    add_new(&mut known.allow.proxy_variables, family.allow.proxy_variables);
}

fn add_new<T: PartialEq>(known: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    for item in more {
        if !known.contains(&item) {
            known.push(item);
        }
    }
}
