//! Joins the reports of shards and lanes into the report that one run would have given.
//!
//! `completeness` first refuses reports that do not belong together. Tests and findings are then simply added up. What
//! protected the tests is not: the merged report claims a layer or a guard only as far as every run had it.

mod comparison;
mod completeness;
mod coverage;
#[cfg(test)]
mod tests;

use strum::VariantArray;

pub use self::comparison::add_trial;
pub use self::coverage::no_floor_note;
use super::skips::nothing_tested;
use super::{ControlState, FamilyState, GuardState, Report, SessionChange, SessionState, VERSION};
use crate::base::error::{Result, exit};
use crate::base::text::listed;
use crate::model::{Guard, Layer, Network, Status};

/// A report, and the name of its file for messages.
pub struct Part {
    pub file: String,
    pub report: Report,
}

/// Refuses parts that do not add up to whole lanes of one plan, or with `all_lanes`, to all of its lanes.
pub fn merge(mut parts: Vec<Part>, all_lanes: bool) -> Result<Report> {
    let caveats = completeness::check(&parts, all_lanes)?;
    parts.sort_by_cached_key(Part::title);
    let mut merged = Report { against: comparison::join(&parts)?, ..common_protection(&parts) };
    let several = parts.len() > 1;
    for part in parts {
        let origin = if several && part.report.runs.len() == 1 {
            format!(" (in {})", part.title())
        } else {
            String::new()
        };
        append(&mut merged, part.report, &origin);
    }
    add_new(&mut merged.notes, caveats);
    coverage::apply_floors(&mut merged);
    // A run in which every test skipped is made good by another in which one ran.
    let needs_a_test =
        merged.problems.extract_if(.., |problem| problem.exit_code == exit::NO_TESTS).count() > 0;
    if needs_a_test || all_lanes {
        merged.problems.extend(nothing_tested(&merged));
    }
    merged.tests.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(merged)
}

/// A report with only the layers and guards that all the parts had.
fn common_protection(parts: &[Part]) -> Report {
    // A run that started no test, such as an empty shard, left no test without protection. It is therefore not asked
    // what was in force, unless all runs are like it.
    let started: Vec<&Part> = parts.iter().filter(|part| part.started_a_test()).collect();
    let with_tests = if started.is_empty() { parts.iter().collect() } else { started };
    let in_force = |layer: &Layer| with_tests.iter().all(|part| part.report.layers.contains(layer));
    let mut merged = Report {
        version: VERSION,
        layers: Layer::VARIANTS.iter().copied().filter(in_force).collect(),
        guards: Guard::VARIANTS.iter().filter_map(|guard| join_guard(*guard, parts, &with_tests)).collect(),
        ..Report::default()
    };
    for part in &with_tests {
        add_new(&mut merged.missing_layers, part.report.missing_layers.iter().cloned());
    }

    merged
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

    /// A report that does not mention a guard did not have it.
    fn control(&self, name: Guard) -> ControlState {
        self.guard(name).map_or(ControlState::Unavailable, |guard| guard.control)
    }
}

/// Adds a report's tests, findings and so on. `origin` names its run, and is put after what belongs to no test.
fn append(merged: &mut Report, mut report: Report, origin: &str) {
    for place in report.tests.iter_mut().filter_map(|test| test.placement.as_mut()) {
        place.run += merged.runs.len();
    }
    for finding in &mut report.findings {
        finding.detail.push_str(origin);
    }
    for problem in &mut report.problems {
        problem.detail.push_str(origin);
    }
    merged.tests.extend(report.tests);
    merged.runs.extend(report.runs);
    merged.findings.extend(report.findings);
    merged.problems.extend(report.problems);
    add_new(&mut merged.notes, report.notes);
    add_new(&mut merged.warnings, report.warnings);
    for session in report.sessions {
        join_session(&mut merged.sessions, session);
    }
    for family in report.families {
        join_family(&mut merged.families, family);
    }
}

/// A guard is as weak as it was in any run. `with_tests` are those of the `parts` that started a test.
fn join_guard(name: Guard, parts: &[Part], with_tests: &[&Part]) -> Option<GuardState> {
    if parts.iter().all(|part| part.guard(name).is_none()) {
        return None;
    }
    let (control, deciding) = weakest_control(name, parts, with_tests)?;
    let states: Vec<&GuardState> = deciding.iter().filter_map(|part| part.guard(name)).collect();

    let mut reasons = Vec::new();
    add_new(&mut reasons, states.iter().filter_map(|guard| guard.reason.clone()));
    if deciding.len() < with_tests.len() {
        reasons.push(if control == ControlState::Fired {
            format!("not armed in {}", titles(&with_control(name, ControlState::Unarmed, with_tests)))
        } else {
            format!("in {}", titles(&deciding))
        });
    }
    // A run in which every family has the host's network leaves that guard unarmed, and open.
    let mut families = with_tests.iter().flat_map(|part| &part.report.families);
    let is_open = name == Guard::Network && families.any(|family| family.network == Network::Host);
    let has_fired = control == ControlState::Fired;
    Some(GuardState {
        name,
        control,
        shimmed_tools: common_shimmed_tools(&states),
        covers_remote_hosts: has_fired && states.iter().all(|guard| guard.covers_remote_hosts),
        prevents: has_fired && states.iter().all(|guard| guard.prevents) && !is_open,
        reason: if reasons.is_empty() { None } else { Some(reasons.join("; ")) },
        is_off_for_a_family: states.iter().any(|guard| guard.is_off_for_a_family),
    })
}

/// The state of the guard's control in the merged report, and the parts in which it had that state.
fn weakest_control<'a>(
    name: Guard,
    parts: &'a [Part],
    with_tests: &[&'a Part],
) -> Option<(ControlState, Vec<&'a Part>)> {
    // Silence counts even in a run without tests, since it failed that run.
    let silent: Vec<&Part> = parts.iter().filter(|part| part.control(name) == ControlState::Silent).collect();
    if !silent.is_empty() {
        return Some((ControlState::Silent, silent));
    }
    for control in [ControlState::Unavailable, ControlState::Fired, ControlState::Unarmed] {
        let deciding = with_control(name, control, with_tests);
        if !deciding.is_empty() {
            return Some((control, deciding));
        }
    }
    None
}

fn with_control<'a>(name: Guard, control: ControlState, parts: &[&'a Part]) -> Vec<&'a Part> {
    parts.iter().copied().filter(|part| part.control(name) == control).collect()
}

fn titles(parts: &[&Part]) -> String {
    listed(parts.iter().map(|part| part.title()))
}

/// The tools that had a shim in every run in which the guard did not block by itself.
fn common_shimmed_tools(states: &[&GuardState]) -> Vec<String> {
    let mut not_blocking = states.iter().filter(|guard| !guard.prevents);
    let Some(first) = not_blocking.next() else { return Vec::new() };
    let mut tools = first.shimmed_tools.clone();
    for guard in not_blocking {
        tools.retain(|tool| guard.shimmed_tools.contains(tool));
    }
    tools
}

/// A session keeps the most serious of its states.
fn join_session(sessions: &mut Vec<SessionState>, session: SessionState) {
    let seriousness = |session: &SessionState| match session.state {
        SessionChange::Absent => 0,
        SessionChange::Unchanged => 1,
        SessionChange::Changed => 2,
    };
    match sessions.iter_mut().find(|known| known.name == session.name) {
        Some(known) if seriousness(&session) > seriousness(known) => *known = session,
        Some(_) => {}
        None => sessions.push(session),
    }
}

/// A family keeps the layers that it had in every run, the most open network, and all its allowances.
fn join_family(families: &mut Vec<FamilyState>, family: FamilyState) {
    let Some(known) = families.iter_mut().find(|known| known.name == family.name) else {
        families.push(family);
        return;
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

/// Adds the items that are not there yet.
fn add_new<T: PartialEq>(known: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    for item in more {
        if !known.contains(&item) {
            known.push(item);
        }
    }
}
