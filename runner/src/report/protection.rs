//! What protected a run, in words: in full for a page, in brief for a terminal, and in one line for `exec`.
//!
//! These words must never suggest a protection that was not in force. They only restate the report's `guards`, `layers`
//! and `families`; what a run may claim is decided in `guards::claims`. Nothing here is escaped yet.

use std::fmt::Display;

use super::phrases::Tone;
use super::{ControlState, FamilyState, GuardState, Report, SessionChange, SessionState};
use crate::base::text::listed;
use crate::model::{Guard, Layer, Network};

/// Lines of text, each with how good its news is.
pub type Statements = Vec<(Tone, String)>;
/// Statements under their headings.
pub type Topics = Vec<(&'static str, Statements)>;

/// Everything, for the HTML page and GitHub's summary.
pub fn in_full(report: &Report) -> Topics {
    let mut guards = Statements::new();
    guards.extend(guards_line(report, None));
    guards.extend(weaknesses(report));
    for text in with_reasons(guards_with(report, ControlState::Unarmed)) {
        guards.push((Tone::Plain, format!("not used: {text}")));
    }
    let mut sessions: Statements = report.sessions.iter().map(session_line).collect();
    if let Some(text) = shim_caveat(report) {
        sessions.push((Tone::Plain, text));
    }
    without_empty([
        ("Allowed", allowances(report)),
        ("Layers", layers(report)),
        ("Guards", guards),
        ("Sessions", sessions),
    ])
}

/// One line for the guards and one for the sessions, and more only for what is out of the ordinary.
pub fn in_brief(report: &Report) -> Topics {
    let mut guards = Statements::new();
    let mut sessions: Statements = sessions_with(report, SessionChange::Changed).map(session_line).collect();
    if guards_with(report, ControlState::Fired).next().is_some() {
        guards.extend(guards_line(report, missing_layers_in_brief(report)));
        sessions.extend(unchanged_sessions_line(report));
    }
    guards.extend(weaknesses(report));
    without_empty([("Allowed", allowances(report)), ("Guards", guards), ("Sessions", sessions)])
}

/// The line in which `exec` says what did not protect its command: the guards that were off, those that could only
/// notice, and the missing layers. Returns `None` if there is nothing of the kind, or if no test ran.
///
/// A guard that an allowance opens only in part was in force. The report must be of this process's own run, since
/// [`GuardState::is_off_for_a_family`] is not stored.
pub fn guards_not_in_force(report: &Report) -> Option<String> {
    if report.tests.iter().all(|test| test.placement.is_none()) {
        return None;
    }
    let mut off = Vec::new();
    let mut only_noticing = Vec::new();
    for guard in &report.guards {
        match effect_of(guard, report) {
            GuardEffect::Full => {}
            GuardEffect::OnlyLoopback => off.push("network (remote hosts)"),
            GuardEffect::OnlyNotices => only_noticing.push(guard.name),
            GuardEffect::Off => off.push(guard.name.name()),
        }
    }
    let mut parts = Vec::new();
    if !off.is_empty() {
        parts.push(format!("guards not in force: {}", listed(off)));
    }
    if !only_noticing.is_empty() {
        parts.push(format!("only noticed, not blocked: {}", listed(only_noticing)));
    }
    if !report.missing_layers.is_empty() {
        parts.push(format!("ran without {}", listed(layers_lacking(report))));
    }
    joined(&parts)
}

/// How much of its job a guard did in a run.
enum GuardEffect {
    /// The guard did all that it can do, or the run had no need of it.
    Full,
    /// The network guard left every remote host open.
    OnlyLoopback,
    /// The guard is meant to block, and could only find a change afterwards.
    OnlyNotices,
    Off,
}

fn effect_of(guard: &GuardState, report: &Report) -> GuardEffect {
    match guard.control {
        ControlState::Silent | ControlState::Unavailable => GuardEffect::Off,
        ControlState::Unarmed => {
            // A private network needs no guard, while the host's network has none.
            let is_private = |family: &FamilyState| family.network == Network::Private;
            let is_open = guard.name == Guard::Network && !report.families.iter().all(is_private);
            if is_open { GuardEffect::Off } else { GuardEffect::Full }
        }
        ControlState::Fired if guard.is_off_for_a_family => GuardEffect::Off,
        ControlState::Fired if guard.prevents => {
            let leaves_hosts_open = guard.name == Guard::Network && !guard.covers_remote_hosts;
            if leaves_hosts_open { GuardEffect::OnlyLoopback } else { GuardEffect::Full }
        }
        ControlState::Fired => match guard.name {
            // These two never block.
            Guard::Leak | Guard::Env => GuardEffect::Full,
            Guard::Home | Guard::Checkout | Guard::Session => GuardEffect::OnlyNotices,
            // What gets past these three leaves no trace for a comparison to find.
            Guard::Signal | Guard::Network | Guard::Secrets => GuardEffect::Off,
        },
    }
}

/// The missing layers, grouped by the reason why they are missing.
fn layers_lacking(report: &Report) -> Vec<String> {
    grouped_by_reason(report.missing_layers.iter().map(|layer| (layer.name, Some(layer.reason.as_str()))))
}

fn layers(report: &Report) -> Statements {
    let tone = if missing_layers_in_brief(report).is_none() { Tone::Good } else { Tone::Warning };
    let mut statements = vec![(tone, format!("in force for every test: {}", listed(&report.layers)))];
    for text in layers_lacking(report) {
        statements.push((Tone::Warning, format!("without {text}")));
    }
    statements
}

fn missing_layers_in_brief(report: &Report) -> Option<String> {
    let missing: Vec<Layer> = Layer::USUAL.iter().filter(|layer| !report.layers.contains(layer)).collect();
    if missing.is_empty() {
        None
    } else if report.layers.is_empty() {
        Some("no layer".to_owned())
    } else {
        Some(format!("without {}", listed(missing)))
    }
}

/// Names the guards that caught the violation which was committed to test them, and those that the run could not have.
/// The line ends in `missing_layers`, if that is given.
fn guards_line(report: &Report, missing_layers: Option<String>) -> Option<(Tone, String)> {
    let mut parts = tested_guards(report);
    let mut off = Vec::new();
    for guard in guards_with(report, ControlState::Unavailable) {
        // A reason is left out where the end of the line gives it.
        let is_explained = missing_layers.is_some() && lacks_its_layers(guard.name, report);
        off.push((guard.name, if is_explained { None } else { guard.reason.as_deref() }));
    }
    let tone = if off.is_empty() && missing_layers.is_none() { Tone::Good } else { Tone::Warning };
    if !off.is_empty() {
        parts.push(format!("off: {}", grouped_by_reason(off).join(", ")));
    }
    parts.extend(missing_layers);
    Some((tone, joined(&parts)?))
}

/// The parts of "tested; block home; notice leak". There are none if no guard blocks or notices.
fn tested_guards(report: &Report) -> Vec<String> {
    let mut blocking = Vec::new();
    let mut noticing = Vec::new();
    for guard in guards_with(report, ControlState::Fired) {
        if guard.prevents {
            blocking.push(name_with_scope(guard));
        } else if can_notice(guard.name, report) {
            noticing.push(name_with_scope(guard));
        }
    }
    let mut parts = Vec::new();
    if !blocking.is_empty() {
        parts.push(format!("block {}", listed(blocking)));
    }
    if !noticing.is_empty() {
        let verb = if report.guards.iter().any(|guard| guard.prevents) { "notice" } else { "only notice" };
        parts.push(format!("{verb} {}", listed(noticing)));
    }
    if !parts.is_empty() {
        parts.insert(0, "tested".to_owned());
    }
    parts
}

/// Whether a violation that is not blocked can be found. If not, the guard shows only in the `limited` line.
fn can_notice(guard: Guard, report: &Report) -> bool {
    match guard {
        Guard::Secrets => false,
        Guard::Signal | Guard::Network => {
            let has_seatbelt = report.families.iter().any(|family| family.layers.contains(&Layer::Seatbelt));
            !has_seatbelt || report.layers.contains(&Layer::Observer)
        }
        Guard::Home | Guard::Checkout | Guard::Session | Guard::Leak | Guard::Env => true,
    }
}

/// Whether the guard needs a layer, and the run had none of those that would do.
fn lacks_its_layers(guard: Guard, report: &Report) -> bool {
    let sufficient: &[Layer] = match guard {
        Guard::Signal | Guard::Network => &[Layer::Observer, Layer::Seatbelt],
        Guard::Secrets => &[Layer::Namespaces, Layer::Landlock, Layer::Observer, Layer::Seatbelt],
        Guard::Home | Guard::Checkout | Guard::Session | Guard::Leak | Guard::Env => return false,
    };
    !sufficient.iter().any(|layer| report.layers.contains(layer))
}

fn name_with_scope(guard: &GuardState) -> &'static str {
    if guard.name == Guard::Network && !guard.covers_remote_hosts {
        "network (loopback only)"
    } else {
        guard.name.name()
    }
}

/// The guards that worked only within limits, and those that missed the violation which was committed to test them.
fn weaknesses(report: &Report) -> Statements {
    let mut statements = Statements::new();
    let limited = guards_with(report, ControlState::Fired).filter(|guard| guard.reason.is_some());
    for text in with_reasons(limited) {
        statements.push((Tone::Warning, format!("limited: {text}")));
    }
    for text in with_reasons(guards_with(report, ControlState::Silent)) {
        statements.push((Tone::Bad, format!("SILENT: {text}")));
    }
    statements
}

fn guards_with(report: &Report, control: ControlState) -> impl Iterator<Item = &GuardState> {
    report.guards.iter().filter(move |guard| guard.control == control)
}

fn sessions_with(report: &Report, state: SessionChange) -> impl Iterator<Item = &SessionState> {
    report.sessions.iter().filter(move |session| session.state == state)
}

fn session_line(session: &SessionState) -> (Tone, String) {
    let (tone, state) = match session.state {
        SessionChange::Unchanged => (Tone::Good, "unchanged"),
        SessionChange::Changed => (Tone::Bad, "changed"),
        SessionChange::Absent => (Tone::Plain, "absent"),
    };
    match &session.detail {
        Some(detail) => (tone, format!("{}: {state} ({detail})", session.name)),
        None => (tone, format!("{}: {state}", session.name)),
    }
}

fn unchanged_sessions_line(report: &Report) -> Option<(Tone, String)> {
    let unchanged: Vec<&String> =
        sessions_with(report, SessionChange::Unchanged).map(|session| &session.name).collect();
    let mut parts = Vec::new();
    if !unchanged.is_empty() {
        parts.push(format!("unchanged: {}", listed(unchanged)));
    } else if sessions_with(report, SessionChange::Changed).next().is_none() {
        parts.push("none to compare".to_owned());
    }
    parts.extend(shim_caveat(report));
    Some((Tone::Good, joined(&parts)?))
}

/// Says how far shims kept the tests that had no observer from live sessions.
fn shim_caveat(report: &Report) -> Option<String> {
    let tools = &report.guards.iter().find(|guard| !guard.shimmed_tools.is_empty())?.shimmed_tools;
    Some(format!("only calls of {} by name are blocked, if the test keeps its PATH", listed(tools)))
}

/// One line for each family that may reach something outside its sandbox.
fn allowances(report: &Report) -> Statements {
    let mut statements = Statements::new();
    for family in &report.families {
        if let Some(allowed) = allowances_of(family) {
            statements.push((Tone::Warning, format!("{}: {allowed}", family.name)));
        }
    }
    statements
}

fn allowances_of(family: &FamilyState) -> Option<String> {
    let allow = &family.allow;
    let ports: Vec<String> =
        allow.ports.iter().map(u16::to_string).chain(allow.port_ranges.clone()).collect();
    let mut parts = Vec::new();
    for (label, names) in [
        ("write", &allow.write),
        ("sockets", &allow.sockets),
        ("ports", &ports),
        ("hosts", &allow.hosts),
        ("read", &allow.read),
        ("coverage files named by", &allow.coverage_variables),
        ("the local proxy named by", &allow.proxy_variables),
    ] {
        if !names.is_empty() {
            parts.push(format!("{label} {}", listed(names)));
        }
    }
    if family.network == Network::Host {
        parts.push("the host's network".to_owned());
    }
    joined(&parts)
}

fn with_reasons<'a>(guards: impl Iterator<Item = &'a GuardState>) -> Vec<String> {
    grouped_by_reason(guards.map(|guard| (guard.name, guard.reason.as_deref())))
}

/// Gives "a, b (their reason)" once for each reason.
fn grouped_by_reason<'a, T: Display>(named: impl IntoIterator<Item = (T, Option<&'a str>)>) -> Vec<String> {
    let mut groups: Vec<(Option<&str>, Vec<T>)> = Vec::new();
    for (name, reason) in named {
        match groups.iter_mut().find(|(shared, _)| *shared == reason) {
            Some((_, names)) => names.push(name),
            None => groups.push((reason, vec![name])),
        }
    }
    let mut texts = Vec::new();
    for (reason, names) in groups {
        texts.push(match reason {
            Some(reason) => format!("{} ({reason})", listed(names)),
            None => listed(names),
        });
    }
    texts
}

/// Makes one line of the parts, unless there are none.
fn joined(parts: &[String]) -> Option<String> {
    if parts.is_empty() { None } else { Some(parts.join("; ")) }
}

fn without_empty(topics: impl IntoIterator<Item = (&'static str, Statements)>) -> Topics {
    topics.into_iter().filter(|(_, statements)| !statements.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;
    use crate::model::Guard::{Checkout, Env, Home, Leak, Secrets, Session, Signal};
    use crate::model::Status;
    use crate::report::{MissingLayer, Placement, TestResult};

    /// A run of one command with every layer and no allowance.
    fn ordinary_run() -> Report {
        let guards = Guard::VARIANTS.iter().map(|&name| GuardState {
            name,
            control: if name == Env { ControlState::Unarmed } else { ControlState::Fired },
            prevents: !matches!(name, Leak | Env),
            covers_remote_hosts: name == Guard::Network,
            shimmed_tools: Vec::new(),
            reason: None,
            is_off_for_a_family: false,
        });
        let test = TestResult::new("true", "unit", Status::Pass);
        Report {
            layers: Layer::USUAL.iter().collect(),
            guards: guards.collect(),
            tests: vec![TestResult { placement: Some(Placement::default()), ..test }],
            families: vec![FamilyState { network: Network::Guarded, ..FamilyState::default() }],
            ..Report::default()
        }
    }

    /// One way in which a run differs from the ordinary one.
    #[derive(Debug)]
    enum Difference {
        /// These guards have this control, and do not block.
        Weak(&'static [Guard], ControlState),
        WhollyOpen(Guard),
        PartlyOpen(Guard),
        RemoteHostsOpen,
        Mode(Network),
        Without(&'static [Layer], &'static str),
        NotStarted,
    }

    fn apply(difference: &Difference, report: &mut Report) {
        for guard in &mut report.guards {
            match *difference {
                Difference::Weak(names, control) if names.contains(&guard.name) => {
                    guard.control = control;
                    guard.prevents = false;
                }
                Difference::WhollyOpen(name) if name == guard.name => {
                    guard.is_off_for_a_family = true;
                    guard.prevents = false;
                }
                Difference::RemoteHostsOpen => guard.covers_remote_hosts = false,
                Difference::PartlyOpen(name) if name == guard.name => {
                    guard.reason = Some("opened in part for unit".to_owned());
                }
                _ => {}
            }
        }
        match *difference {
            Difference::Mode(network) => report.families[0].network = network,
            Difference::Without(layers, reason) => {
                report.layers.retain(|layer| !layers.contains(layer));
                for &name in layers {
                    report.missing_layers.push(MissingLayer { name, reason: reason.to_owned() });
                }
            }
            Difference::NotStarted => report.tests[0].placement = None,
            _ => {}
        }
    }

    #[test]
    fn exec_names_each_guard_that_was_not_in_force() {
        use ControlState::{Fired, Silent, Unarmed, Unavailable};
        use Difference::{Mode, NotStarted, PartlyOpen, RemoteHostsOpen, Weak, WhollyOpen, Without};
        const NETWORK: &[Guard] = &[Guard::Network];
        const ALL_LAYERS: &[Layer] = &[Layer::Namespaces, Layer::Landlock, Layer::Observer];

        let table: &[(&[Difference], Option<&str>)] = &[
            (&[], None),
            (&[Weak(&[Env], Fired)], None),
            (&[PartlyOpen(Home)], None),
            (&[RemoteHostsOpen], Some("guards not in force: network (remote hosts)")),
            (&[Mode(Network::Private), Weak(NETWORK, Unarmed)], None),
            (&[NotStarted, Without(ALL_LAYERS, "no test ran")], None),
            (&[Mode(Network::Host), Weak(NETWORK, Unarmed)], Some("guards not in force: network")),
            (&[Weak(&[Checkout], Unavailable)], Some("guards not in force: checkout")),
            (&[Weak(&[Leak], Silent)], Some("guards not in force: leak")),
            (&[WhollyOpen(Home), WhollyOpen(Secrets)], Some("guards not in force: home, secrets")),
            (&[Without(&[Layer::Namespaces], "denied")], Some("ran without namespaces (denied)")),
            (
                &[Weak(&[Home, Signal, Secrets], Fired)],
                Some("guards not in force: signal, secrets; only noticed, not blocked: home"),
            ),
            (
                &[
                    Without(ALL_LAYERS, "it needs Linux"),
                    Weak(&[Home, Checkout, Session], Fired),
                    Weak(&[Signal, Guard::Network, Secrets], Unavailable),
                ],
                Some(
                    "guards not in force: signal, network, secrets; only noticed, not blocked: home, checkout, session; \
                     ran without namespaces, landlock, observer (it needs Linux)",
                ),
            ),
        ];
        for (differences, expected) in table {
            let mut report = ordinary_run();
            for difference in *differences {
                apply(difference, &mut report);
            }
            assert_eq!(guards_not_in_force(&report).as_deref(), *expected, "{differences:?}");
        }
    }
}
