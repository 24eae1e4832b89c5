//! Turns a policy into a seatbelt profile, without any I/O. [`rules`] decides, and [`render`] writes the text.
//!
//! Of an operation's rules the last that matches decides, so the broad rules come first. A rule for a narrower
//! operation would outrank a rule for a wildcard wherever it stood, so each deny and its exceptions name the same
//! operation.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fmt::{Display, Write};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use crate::base::paths::lies_in;
use crate::confine::hiding;
use crate::policy::ownership::PathStatus;
use crate::policy::{Access, Decision, PathRule, Policy, literal_expression};

/// A wider range opens every port, as a profile can name only single ones.
const MOST_PORTS: u16 = 64;
const DNS_PORT: u16 = 53;

/// The rules that end every profile. They keep signals inside the sandbox, and close the services that would change
/// the user's state for a test, and the keychain. `ps` is setuid, so it can start only outside the sandbox.
const FIXED_RULES: &str = r#"(deny signal)
(allow signal (target self) (target same-sandbox))
(deny user-preference-write appleevent-send lsopen)
(allow process-exec (literal "/bin/ps") (with no-sandbox))
(deny mach-lookup (global-name "com.apple.SecurityServer")
  (global-name "com.apple.securityd.xpc") (global-name "com.apple.security.agent"))
"#;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SeatbeltOperation {
    Write,
    /// Removing or renaming.
    Remove,
    Read,
    /// Asking whether a file exists, or for its size or mode.
    LookUp,
    Socket,
    Internet,
}

#[derive(Debug, Clone, PartialEq)]
pub enum SeatbeltFilter {
    Any,
    /// The path and all that lies under it.
    Under(PathBuf),
    Exactly(PathBuf),
    Matching(String),
    /// `localhost` or `*`, and a port or `*`.
    Address(String),
}

#[derive(Debug, Clone)]
pub struct SeatbeltRule {
    pub allows: bool,
    pub operation: SeatbeltOperation,
    pub filter: SeatbeltFilter,
}

pub struct ProfileText {
    pub text: String,
    /// `NAME=value`. Paths come in this way, so that none needs quoting.
    pub parameters: Vec<OsString>,
}

/// A filter, and whether what it matches is allowed.
type FilterRule = (bool, SeatbeltFilter);

fn allow(filter: SeatbeltFilter) -> FilterRule {
    (true, filter)
}

fn deny(filter: SeatbeltFilter) -> FilterRule {
    (false, filter)
}

pub fn rules(policy: &Policy) -> Vec<SeatbeltRule> {
    let mut rules = Vec::new();
    let mut add = |operation, filters: Vec<FilterRule>| {
        for (allows, filter) in filters {
            rules.push(SeatbeltRule { allows, operation, filter });
        }
    };
    add(SeatbeltOperation::Write, writes(policy));
    add(SeatbeltOperation::Remove, removals(policy));
    add(SeatbeltOperation::Read, reads(policy));
    add(SeatbeltOperation::LookUp, look_ups(policy));
    // Sockets come before addresses: the other order has been seen to refuse ports at random.
    add(SeatbeltOperation::Socket, sockets(policy));
    add(SeatbeltOperation::Internet, addresses(policy));
    rules
}

fn filter_of(rule: &PathRule) -> SeatbeltFilter {
    let base = literal_expression(rule.base().to_string_lossy().trim_end_matches('/'));
    match rule.simple_expression() {
        Some(below) => SeatbeltFilter::Matching(format!("^{base}/{below}$")),
        None => SeatbeltFilter::Under(rule.base().to_owned()),
    }
}

/// The paths of the grants to write. `is_explicit` chooses between those that the user has named and the others.
fn writable(policy: &Policy, is_explicit: bool) -> impl Iterator<Item = &PathRule> {
    let writes = [Access::Write, Access::WriteScratch, Access::Overwrite, Access::WriteOwnSandbox];
    let grants = policy
        .grants
        .iter()
        .filter(move |grant| writes.contains(&grant.access) && grant.origin.is_explicit() == is_explicit);
    grants.filter_map(|grant| grant.path_rule())
}

/// What a rule on a folder is for. Of two rules on the same folder, the later kind decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum AreaKind {
    Home,
    Grant,
    Protected,
    OtherWorkTree,
    Checkout,
    GitDirectory,
}

/// As in the policy, the innermost of the grants and guarded areas decides, and what the user has named outranks both.
fn writes(policy: &Policy) -> Vec<FilterRule> {
    let mut rules = vec![deny(SeatbeltFilter::Any)];
    rules.extend(areas_from_outermost(policy));
    for folder in &policy.folders_to_make {
        rules.push(allow(SeatbeltFilter::Exactly(folder.to_path_buf())));
    }
    for rule in writable(policy, true) {
        rules.push(allow(filter_of(rule)));
    }
    for socket in closed_sockets(policy) {
        rules.push(deny(SeatbeltFilter::Exactly(socket.to_owned())));
    }
    for secret in policy.hidden_secrets() {
        rules.push(deny(SeatbeltFilter::Under(secret.path.to_path_buf())));
    }
    rules
}

/// The rules for the guarded areas and the built-in grants, sorted by the length of their paths.
fn areas_from_outermost(policy: &Policy) -> Vec<FilterRule> {
    let length = |path: &Path| path.as_os_str().len();
    let mut areas = Vec::new();
    for home in &policy.homes {
        areas.push((length(home), AreaKind::Home, deny(SeatbeltFilter::Under(home.to_path_buf()))));
    }
    for rule in writable(policy, false) {
        let is_checkout = policy.checkout.as_ref().is_some_and(|checkout| *checkout.root == *rule.base());
        let kind = if is_checkout { AreaKind::Checkout } else { AreaKind::Grant };
        areas.push((length(rule.base()), kind, allow(filter_of(rule))));
    }
    for rule in &policy.protected {
        // A glob has no one length. It goes before the first grant that it holds, or else after all grants.
        let around_a_grant =
            writable(policy, false).filter_map(|grant| rule.matched_length(grant.base())).min();
        let own_length = if rule.simple_expression().is_some() { usize::MAX } else { length(rule.base()) };
        areas.push((around_a_grant.unwrap_or(own_length), AreaKind::Protected, deny(filter_of(rule))));
    }
    for folder in policy.checkout.iter().flat_map(|checkout| &checkout.other_work_trees) {
        areas.push((
            length(folder),
            AreaKind::OtherWorkTree,
            deny(SeatbeltFilter::Under(folder.to_path_buf())),
        ));
    }
    for folder in policy.checkout.iter().flat_map(|checkout| &checkout.git_directories) {
        areas.push((
            length(folder),
            AreaKind::GitDirectory,
            deny(SeatbeltFilter::Under(folder.to_path_buf())),
        ));
    }
    areas.sort_by_key(|(length, kind, _)| (*length, *kind));
    areas.into_iter().map(|(_, _, rule)| rule).collect()
}

/// Keeps the writable folders above a guarded path in place, since moving one would take the guarded path with it.
fn removals(policy: &Policy) -> Vec<FilterRule> {
    let mut guarded: Vec<&Path> = Vec::new();
    guarded.extend(policy.homes.iter().map(|home| &**home));
    if let Some(checkout) = &policy.checkout {
        guarded.extend(
            checkout.git_directories.iter().chain(&checkout.other_work_trees).map(|folder| &**folder),
        );
    }
    guarded.extend(policy.hidden_secrets().iter().map(|secret| &*secret.path));
    guarded.extend(policy.protected.iter().map(PathRule::base));
    guarded.extend(closed_sockets(policy));

    let folders_above: BTreeSet<&Path> =
        guarded.into_iter().flat_map(|path| path.ancestors().skip(1)).collect();
    let mut rules = Vec::new();
    for folder in folders_above {
        if let Decision::Granted(grant) = policy.decide_write(folder, |_| PathStatus::Scratch)
            && !grant.origin.is_explicit()
        {
            rules.push(deny(SeatbeltFilter::Exactly(folder.to_owned())));
        }
    }
    rules
}

fn reads(policy: &Policy) -> Vec<FilterRule> {
    hiding::to_hide(policy)
        .iter()
        .map(|secret| deny(SeatbeltFilter::Under(secret.path.to_path_buf())))
        .collect()
}

/// Seatbelt cannot show an empty file. So a secret that tools read wherever they find it must seem to be missing.
fn look_ups(policy: &Policy) -> Vec<FilterRule> {
    let read_in_passing = hiding::to_hide(policy).iter().filter(|secret| secret.is_read_in_passing);
    read_in_passing.map(|secret| deny(SeatbeltFilter::Under(secret.path.to_path_buf()))).collect()
}

/// The sockets of outside servers that are known as the run begins, and that no grant opens.
fn closed_sockets(policy: &Policy) -> impl Iterator<Item = &Path> {
    let outside = policy.outside_servers.sockets.iter().map(Path::new).filter(|path| path.is_absolute());
    let known = policy.live_sockets.iter().map(|live| &*live.path).chain(outside);
    known
        .filter(|socket| policy.grant_for_socket(socket).is_none() && !lies_in(socket, &policy.run_directory))
}

/// A test's own sockets lie where it may write, so these rules start from those for writing.
fn sockets(policy: &Policy) -> Vec<FilterRule> {
    let mut rules = writes(policy);
    for session in &policy.declared_sessions {
        rules.extend(session.sockets.iter().map(|rule| deny(filter_of(rule))));
    }
    for grant in &policy.grants {
        if grant.access == Access::Connect
            && let Some(rule) = grant.path_rule()
        {
            rules.push(allow(filter_of(rule)));
        }
    }
    rules
}

/// A profile can name no host but `localhost`, so an allowed host opens its port on every host.
fn addresses(policy: &Policy) -> Vec<FilterRule> {
    if policy.opens_every_port() {
        return Vec::new();
    }
    let address = |host: &str, port: &dyn Display| SeatbeltFilter::Address(format!("{host}:{port}"));
    let mut rules =
        vec![deny(address("*", &"*")), allow(address("localhost", &"*")), allow(address("*", &DNS_PORT))];
    for host in policy.allowed_hosts() {
        match host.ports {
            Some(ports) if ports.last - ports.first < MOST_PORTS => {
                rules.extend((ports.first..=ports.last).map(|port| allow(address("*", &port))));
            }
            _ => rules.push(allow(address("*", &"*"))),
        }
    }
    for port in &policy.outside_servers.ports {
        if !is_local_port_open(policy, *port) {
            rules.push(deny(address("localhost", port)));
        }
    }
    rules
}

fn is_local_port_open(policy: &Policy, port: u16) -> bool {
    let is_proxy_to_allowed_host =
        policy.allowed_hosts().next().is_some() && policy.proxies.iter().any(|proxy| proxy.port == port);
    let is_allowed_host =
        policy.allowed_hosts().any(|host| host.has_address((Ipv4Addr::LOCALHOST, port).into()));
    port == DNS_PORT || policy.grant_for_port(port).is_some() || is_proxy_to_allowed_host || is_allowed_host
}

pub fn render(policy: &Policy) -> ProfileText {
    let mut text = String::from("(version 1)\n(allow default)\n");
    let mut parameters = ProfileParameters::default();
    for rule in rules(policy) {
        let verdict = if rule.allows { "allow" } else { "deny" };
        let operation = match rule.operation {
            SeatbeltOperation::Write => "file-write*",
            SeatbeltOperation::Remove => "file-write-unlink",
            SeatbeltOperation::Read => "file-read-data",
            SeatbeltOperation::LookUp => "file-read-metadata",
            SeatbeltOperation::Socket | SeatbeltOperation::Internet => "network-outbound",
        };
        let is_socket = rule.operation == SeatbeltOperation::Socket;
        let _ = write!(text, "({verdict} {operation}");
        for filter in render_filter(&rule.filter, is_socket, &mut parameters) {
            if is_socket {
                let _ = write!(text, " (remote unix-socket{filter})");
            } else {
                text += &filter;
            }
        }
        text += ")\n";
    }
    text += FIXED_RULES;
    ProfileText { text, parameters: parameters.definitions() }
}

/// The filter's alternatives, each with a space before it unless it is empty.
fn render_filter(
    filter: &SeatbeltFilter,
    is_socket: bool,
    parameters: &mut ProfileParameters,
) -> Vec<String> {
    let literal = if is_socket { "path-literal" } else { "literal" };
    let regex = if is_socket { "path-regex" } else { "regex" };
    match filter {
        SeatbeltFilter::Any => vec![String::new()],
        // `subpath` alone has been seen to let a denied folder be made.
        SeatbeltFilter::Under(path) => {
            let path = parameters.reference_to(path.as_os_str());
            vec![format!(" ({literal} {path})"), format!(" (subpath {path})")]
        }
        SeatbeltFilter::Exactly(path) => {
            vec![format!(" ({literal} {})", parameters.reference_to(path.as_os_str()))]
        }
        SeatbeltFilter::Matching(expression) => {
            vec![format!(" ({regex} {})", parameters.reference_to(expression.as_ref()))]
        }
        SeatbeltFilter::Address(address) => vec![format!(" (remote ip \"{address}\")")],
    }
}

/// The values of the parameters `P0`, `P1` and so on.
#[derive(Default)]
struct ProfileParameters(Vec<OsString>);

impl ProfileParameters {
    /// The text that stands for this value in the profile.
    fn reference_to(&mut self, value: &OsStr) -> String {
        let known = self.0.iter().position(|known| known == value);
        let number = known.unwrap_or(self.0.len());
        if known.is_none() {
            self.0.push(value.to_owned());
        }
        format!("(param \"P{number}\")")
    }

    fn definitions(self) -> Vec<OsString> {
        let mut definitions = Vec::new();
        for (number, value) in self.0.into_iter().enumerate() {
            let mut definition = OsString::from(format!("P{number}="));
            definition.push(value);
            definitions.push(definition);
        }
        definitions
    }
}
