//! What protected a run: in full for a page, and in a line or two for a terminal. Nothing here is escaped yet.

use std::fmt::Display;

use super::digest::Tone;
use super::{ControlState, GuardState, Report, SessionChange, SessionState};
use crate::base::text::listed;
use crate::model::{Guard, Layer, Network};

pub type Statements = Vec<(Tone, String)>;
pub type Topics = Vec<(&'static str, Statements)>;

pub fn in_full(report: &Report) -> Topics {
    let sessions = report.sessions.iter().map(session).chain(shims(report).map(|text| (Tone::Plain, text)));
    let unused = with_reasons(guards_with(report, ControlState::Unarmed))
        .map(|text| (Tone::Plain, format!("not used: {text}")));
    without_empty([
        ("Allowed", allowed(report)),
        ("Layers", layers(report)),
        ("Guards", in_force(report, None).into_iter().chain(weaknesses(report)).chain(unused).collect()),
        ("Sessions", sessions.collect()),
    ])
}

/// One line for the guards and one for the sessions, and more only for what is out of the ordinary.
pub fn in_brief(report: &Report) -> Topics {
    let with = |state| report.sessions.iter().filter(move |session| session.state == state);
    let mut guards = weaknesses(report);
    let mut sessions: Statements = with(SessionChange::Changed).map(session).collect();
    if report.guards.iter().any(|guard| guard.control == ControlState::Fired) {
        guards.splice(..0, in_force(report, missing_layers(report)));
        let unchanged: Vec<&String> = with(SessionChange::Unchanged).map(|session| &session.name).collect();
        let state = match unchanged[..] {
            [] if sessions.is_empty() => Some("none to compare".to_owned()),
            [] => None,
            _ => Some(format!("unchanged: {}", listed(unchanged))),
        };
        let parts: Vec<String> = state.into_iter().chain(shims(report)).collect();
        sessions.extend((!parts.is_empty()).then(|| (Tone::Good, parts.join("; "))));
    }
    without_empty([("Allowed", allowed(report)), ("Guards", guards), ("Sessions", sessions)])
}

/// What a test without the observer was kept from.
fn shims(report: &Report) -> Option<String> {
    let tools = &report.guards.iter().find(|guard| !guard.shimmed_tools.is_empty())?.shimmed_tools;
    Some(format!("only calls of {} by name are blocked, if the test keeps its PATH", listed(tools)))
}

fn without_empty(topics: impl IntoIterator<Item = (&'static str, Statements)>) -> Topics {
    topics.into_iter().filter(|(_, statements)| !statements.is_empty()).collect()
}

fn missing_layers(report: &Report) -> Option<String> {
    let missing = Vec::from_iter(Layer::USUAL.iter().filter(|layer| !report.layers.contains(layer)));
    match missing[..] {
        [] => None,
        _ if report.layers.is_empty() => Some("no layer".to_owned()),
        _ => Some(format!("without {}", listed(missing))),
    }
}

/// The guards that caught the violation which was committed to test them, and those that the run could not have.
fn in_force(report: &Report, ending: Option<String>) -> Option<(Tone, String)> {
    let mut parts = Vec::new();
    let blocks = report.guards.iter().any(|guard| guard.prevents);
    for (prevents, verb) in [(true, "block"), (false, if blocks { "notice" } else { "only notice" })] {
        let fired = guards_with(report, ControlState::Fired).filter(|guard| guard.prevents == prevents);
        // No comparison notices these. The `limited` line says for whom they are not blocked.
        let can_notice = |guard| match guard {
            Guard::Secrets => false,
            Guard::Signal | Guard::Network => {
                report.families.iter().all(|it| !it.layers.contains(&Layer::Seatbelt))
                    || report.layers.contains(&Layer::Observer)
            }
            _ => true,
        };
        let fired = fired.filter(|guard| prevents || can_notice(guard.name));
        let names: Vec<_> = fired.map(with_scope).collect();
        parts.extend((!names.is_empty()).then(|| format!("{verb} {}", listed(names))));
    }
    if !parts.is_empty() {
        parts.insert(0, "tested".to_owned());
    }
    // Where the line ends in the missing layers, they are the reason.
    let is_explained = |guard: &GuardState| {
        let needed: &[Layer] = match guard.name {
            Guard::Signal | Guard::Network => &[Layer::Observer, Layer::Seatbelt],
            Guard::Secrets => &[Layer::Namespaces, Layer::Landlock, Layer::Seatbelt],
            _ => return false,
        };
        ending.is_some() && !needed.iter().any(|layer| report.layers.contains(layer))
    };
    let off = guards_with(report, ControlState::Unavailable);
    let off: Vec<String> =
        by_reason(off.map(|it| (it.name, if is_explained(it) { None } else { it.reason.as_deref() })))
            .collect();
    let tone = if off.is_empty() && ending.is_none() { Tone::Good } else { Tone::Warning };
    parts.extend((!off.is_empty()).then(|| format!("off: {}", off.join(", "))));
    parts.extend(ending);
    (!parts.is_empty()).then(|| (tone, parts.join("; ")))
}

fn with_scope(guard: &GuardState) -> &'static str {
    if guard.name == Guard::Network && !guard.covers_remote_hosts {
        "network (loopback only)"
    } else {
        guard.name.name()
    }
}

fn weaknesses(report: &Report) -> Statements {
    let limited =
        with_reasons(guards_with(report, ControlState::Fired).filter(|guard| guard.reason.is_some()));
    let silent = with_reasons(guards_with(report, ControlState::Silent));
    let limited = limited.map(|text| (Tone::Warning, format!("limited: {text}")));
    limited.chain(silent.map(|text| (Tone::Bad, format!("SILENT: {text}")))).collect()
}

fn guards_with(report: &Report, control: ControlState) -> impl Iterator<Item = &GuardState> {
    report.guards.iter().filter(move |guard| guard.control == control)
}

fn session(session: &SessionState) -> (Tone, String) {
    let (tone, state) = match session.state {
        SessionChange::Unchanged => (Tone::Good, "unchanged"),
        SessionChange::Changed => (Tone::Bad, "changed"),
        SessionChange::Absent => (Tone::Plain, "absent"),
    };
    let detail = session.detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
    (tone, format!("{}: {state}{detail}", session.name))
}

fn layers(report: &Report) -> Statements {
    let tone = if missing_layers(report).is_none() { Tone::Good } else { Tone::Warning };
    let mut statements = vec![(tone, format!("in force for every test: {}", listed(&report.layers)))];
    statements.extend(layers_lacking(report).map(|text| (Tone::Warning, format!("without {text}"))));
    statements
}

pub fn layers_lacking(report: &Report) -> impl Iterator<Item = String> {
    by_reason(report.missing_layers.iter().map(|layer| (layer.name, Some(layer.reason.as_str()))))
}

fn with_reasons<'a>(guards: impl Iterator<Item = &'a GuardState>) -> impl Iterator<Item = String> {
    by_reason(guards.map(|guard| (guard.name, guard.reason.as_deref())))
}

/// "a, b (their reason)", once for each reason.
fn by_reason<'a, T: Display>(
    named: impl Iterator<Item = (T, Option<&'a str>)>,
) -> impl Iterator<Item = String> {
    let mut groups: Vec<(Option<&str>, Vec<T>)> = Vec::new();
    for (name, reason) in named {
        match groups.iter_mut().find(|(shared, _)| *shared == reason) {
            Some((_, names)) => names.push(name),
            None => groups.push((reason, vec![name])),
        }
    }
    groups.into_iter().map(|(reason, names)| match reason {
        Some(reason) => format!("{} ({reason})", listed(names)),
        None => listed(names),
    })
}

fn allowed(report: &Report) -> Statements {
    let mut statements = Statements::new();
    for family in &report.families {
        let allow = &family.allow;
        let ports: Vec<String> =
            allow.ports.iter().map(u16::to_string).chain(allow.port_ranges.clone()).collect();
        let parts = [
            (!allow.write.is_empty()).then(|| format!("write {}", listed(&allow.write))),
            (!allow.sockets.is_empty()).then(|| format!("sockets {}", listed(&allow.sockets))),
            (!ports.is_empty()).then(|| format!("ports {}", listed(&ports))),
            (!allow.hosts.is_empty()).then(|| format!("hosts {}", listed(&allow.hosts))),
            (!allow.read.is_empty()).then(|| format!("read {}", listed(&allow.read))),
            (!allow.coverage_variables.is_empty())
                .then(|| format!("coverage files named by {}", listed(&allow.coverage_variables))),
            (!allow.proxy_variables.is_empty())
                .then(|| format!("the local proxy named by {}", listed(&allow.proxy_variables))),
            (family.network == Network::Host).then(|| "the host's network".to_owned()),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        if !parts.is_empty() {
            statements.push((Tone::Warning, format!("{}: {}", family.name, parts.join("; "))));
        }
    }
    statements
}
