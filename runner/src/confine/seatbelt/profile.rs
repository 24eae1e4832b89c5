//! A policy as a profile. No I/O.
//!
//! Of an operation's rules the last that matches decides, so the broad ones come first. A rule for a narrower operation
//! would outrank one for a wildcard wherever it stood, so each deny and its exceptions have the same.

use std::ffi::OsString;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use crate::base::paths::lies_in;
use crate::confine::hiding;
use crate::policy::protected::Standing;
use crate::policy::{Access, Decision, PathRule, Policy, literal_expression};

/// A wider range opens every port, as a profile can name only single ones.
const MOST_PORTS: u16 = 64;
const DNS_PORT: u16 = 53;

/// Services that would change the user's state for a test. `ps` is setuid, and no such program starts in a sandbox.
const ENDING: &str = r#"(deny signal)
(allow signal (target self) (target same-sandbox))
(deny user-preference-write appleevent-send lsopen)
(allow process-exec (literal "/bin/ps") (with no-sandbox))
"#;
const KEYCHAIN: &str = r#"(deny mach-lookup (global-name "com.apple.SecurityServer")
  (global-name "com.apple.securityd.xpc") (global-name "com.apple.security.agent"))
"#;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SeatbeltOperation {
    Write,
    /// Also renaming.
    Remove,
    Read,
    Socket,
    Internet,
}

#[derive(Debug, Clone, PartialEq)]
pub enum SeatbeltFilter {
    Any,
    /// The path itself too.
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

pub fn rules(policy: &Policy) -> Vec<SeatbeltRule> {
    use SeatbeltOperation::{Internet, Read, Remove, Socket, Write};
    let secrets = hiding::to_hide(policy)
        .iter()
        .map(|secret| (false, SeatbeltFilter::Under(secret.path.to_path_buf())));
    // Sockets before addresses: the other order has been seen to refuse ports at random.
    let all = [
        (Write, writes(policy)),
        (Remove, removals(policy)),
        (Read, secrets.collect()),
        (Socket, sockets(policy)),
        (Internet, addresses(policy)),
    ];
    let of_operation = |(operation, rules): (_, Vec<_>)| {
        rules.into_iter().map(move |(allows, filter)| SeatbeltRule { allows, operation, filter })
    };
    all.into_iter().flat_map(of_operation).collect()
}

fn filter_of(rule: &PathRule) -> SeatbeltFilter {
    let base = literal_expression(rule.base().to_string_lossy().trim_end_matches('/'));
    match rule.simple_expression() {
        Some(below) => SeatbeltFilter::Matching(format!("^{base}/{below}$")),
        None => SeatbeltFilter::Under(rule.base().to_owned()),
    }
}

/// The paths of the grants to write: those that the user has named, or the others.
fn writable(policy: &Policy, is_explicit: bool) -> impl Iterator<Item = &PathRule> {
    let writes = [Access::Write, Access::WriteScratch, Access::Overwrite, Access::WriteOwnSandbox];
    let grants = policy
        .grants
        .iter()
        .filter(move |it| writes.contains(&it.access) && it.origin.is_explicit() == is_explicit);
    grants.filter_map(|grant| grant.path_rule())
}

/// As in the policy, the innermost of the grants and guarded areas counts, and what the user has named outranks all.
fn writes(policy: &Policy) -> Vec<(bool, SeatbeltFilter)> {
    let length = |path: &Path| path.as_os_str().len();
    // Of two at one path, the later rank counts.
    let area = |path: &Path, rank| ((length(path), rank), false, SeatbeltFilter::Under(path.to_owned()));
    let checkout = policy.checkout.as_ref();
    let mut nested = Vec::from_iter(policy.homes.iter().map(|home| area(home, 0)));
    nested.extend(writable(policy, false).map(|rule| {
        let rank = if checkout.is_some_and(|it| *it.root == *rule.base()) { 3 } else { 1 };
        ((length(rule.base()), rank), true, filter_of(rule))
    }));
    nested.extend(policy.protected.iter().map(|rule| {
        let around_a_grant =
            writable(policy, false).filter_map(|grant| rule.matched_length(grant.base())).min();
        let own = if rule.simple_expression().is_some() { usize::MAX } else { length(rule.base()) };
        ((around_a_grant.unwrap_or(own), 2), false, filter_of(rule))
    }));
    nested.extend(checkout.iter().flat_map(|it| &it.git_directories).map(|folder| area(folder, 4)));
    nested.sort_by_key(|(order, ..)| *order);

    let mut rules = vec![(false, SeatbeltFilter::Any)];
    rules.extend(nested.into_iter().map(|(_, allows, filter)| (allows, filter)));
    rules.extend(
        policy.folders_to_make.iter().map(|folder| (true, SeatbeltFilter::Exactly(folder.to_path_buf()))),
    );
    rules.extend(writable(policy, true).map(|rule| (true, filter_of(rule))));
    rules.extend(closed_sockets(policy).map(|socket| (false, SeatbeltFilter::Exactly(socket.to_owned()))));
    rules.extend(
        policy.hidden_secrets().iter().map(|it| (false, SeatbeltFilter::Under(it.path.to_path_buf()))),
    );
    rules
}

/// A guarded folder inside a writable one could be moved away with the folders around it.
fn removals(policy: &Policy) -> Vec<(bool, SeatbeltFilter)> {
    let git_directories = policy.checkout.iter().flat_map(|it| &it.git_directories);
    let secrets = policy.hidden_secrets().iter().map(|secret| &secret.path);
    let guarded = policy.homes.iter().chain(git_directories).chain(secrets).map(|path| &**path);
    let guarded = guarded.chain(policy.protected.iter().map(PathRule::base)).chain(closed_sockets(policy));
    let mut around = Vec::from_iter(guarded.flat_map(|path| path.ancestors().skip(1)));
    around.retain(|folder| {
        matches!(policy.decide_write(folder, |_| Standing::Scratch), Decision::Granted(it) if !it.origin.is_explicit())
    });
    around.sort();
    around.dedup();
    around.into_iter().map(|folder| (false, SeatbeltFilter::Exactly(folder.to_owned()))).collect()
}

/// Those of others that are known at the start, and that no grant opens.
fn closed_sockets(policy: &Policy) -> impl Iterator<Item = &Path> {
    let outside = policy.outside_servers.sockets.iter().map(Path::new).filter(|path| path.is_absolute());
    let known = policy.live_sockets.iter().map(|live| &*live.path).chain(outside);
    known
        .filter(|socket| policy.grant_for_socket(socket).is_none() && !lies_in(socket, &policy.run_directory))
}

/// A test's own sockets lie where it may write.
fn sockets(policy: &Policy) -> Vec<(bool, SeatbeltFilter)> {
    let mut rules = writes(policy);
    rules.extend(
        policy.declared_sessions.iter().flat_map(|it| &it.sockets).map(|rule| (false, filter_of(rule))),
    );
    let granted = policy.grants.iter().filter(|grant| grant.access == Access::Connect);
    rules.extend(granted.filter_map(|grant| Some((true, filter_of(grant.path_rule()?)))));
    rules
}

fn addresses(policy: &Policy) -> Vec<(bool, SeatbeltFilter)> {
    if policy.opens_every_port() {
        return Vec::new();
    }
    let mut rules = Vec::new();
    if !policy.opens_every_port() {
        rules.extend([
            (false, "*:*".to_owned()),
            (true, "localhost:*".to_owned()),
            (true, format!("*:{DNS_PORT}")),
        ]);
        for host in policy.allowed_hosts() {
            match host.ports.filter(|ports| ports.last - ports.first < MOST_PORTS) {
                Some(ports) => {
                    rules.extend((ports.first..=ports.last).map(|port| (true, format!("*:{port}"))))
                }
                None => rules.push((true, "*:*".to_owned())),
            }
        }
    }
    let is_open = |port: u16| {
        let leads_to_a_host =
            policy.allowed_hosts().next().is_some() && policy.proxies.iter().any(|it| it.port == port);
        let is_an_allowed_host =
            policy.allowed_hosts().any(|it| it.has_address((std::net::Ipv4Addr::LOCALHOST, port).into()));
        port == DNS_PORT || policy.grant_for_port(port).is_some() || leads_to_a_host || is_an_allowed_host
    };
    let closed = policy.outside_servers.ports.iter().filter(|port| !is_open(**port));
    rules.extend(closed.map(|port| (false, format!("localhost:{port}"))));
    rules.into_iter().map(|(allows, address)| (allows, SeatbeltFilter::Address(address))).collect()
}

pub fn render(policy: &Policy) -> ProfileText {
    let (mut text, mut values) = (String::from("(version 1)\n(allow default)\n"), Vec::<OsString>::new());
    let mut parameter = |value: &std::ffi::OsStr| {
        let at = values.iter().position(|known| known == value).unwrap_or_else(|| {
            values.push(value.to_owned());
            values.len() - 1
        });
        format!("(param \"P{at}\")")
    };
    for SeatbeltRule { allows, operation, filter } in &rules(policy) {
        let (exactly, matching) = if *operation == SeatbeltOperation::Socket {
            ("path-literal", "path-regex")
        } else {
            ("literal", "regex")
        };
        let filters = match filter {
            SeatbeltFilter::Any => vec![String::new()],
            // `subpath` alone has been seen to let a denied folder be made.
            SeatbeltFilter::Under(path) => {
                let path = parameter(path.as_os_str());
                vec![format!(" ({exactly} {path})"), format!(" (subpath {path})")]
            }
            SeatbeltFilter::Exactly(path) => vec![format!(" ({exactly} {})", parameter(path.as_os_str()))],
            SeatbeltFilter::Matching(expression) => {
                vec![format!(" ({matching} {})", parameter(expression.as_ref()))]
            }
            SeatbeltFilter::Address(address) => vec![format!(" (remote ip \"{address}\")")],
        };
        let (name, filters) = match operation {
            SeatbeltOperation::Write => ("file-write*", filters.concat()),
            SeatbeltOperation::Remove => ("file-write-unlink", filters.concat()),
            SeatbeltOperation::Read => ("file-read-data", filters.concat()),
            SeatbeltOperation::Internet => ("network-outbound", filters.concat()),
            SeatbeltOperation::Socket => {
                ("network-outbound", filters.iter().map(|it| format!(" (remote unix-socket{it})")).collect())
            }
        };
        let _ = writeln!(text, "({} {name}{filters})", if *allows { "allow" } else { "deny" });
    }
    text += ENDING;
    text += KEYCHAIN;
    let parameters = values
        .into_iter()
        .enumerate()
        .map(|(at, value)| OsString::from_iter([format!("P{at}=").into(), value]));
    ProfileText { text, parameters: parameters.collect() }
}
