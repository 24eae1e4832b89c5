use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::profile::{SeatbeltFilter, SeatbeltOperation, render, rules};
use crate::base::host::Host;
use crate::base::paths::lies_in;
use crate::model::{Endpoints, PortRange};
use crate::policy::ownership::PathStatus;
use crate::policy::samples::{allowing, policy};
use crate::policy::{Access, Decision, Grant, Origin, PathRule, Policy, Secret, Secrets, Target};
use crate::sessions::LiveSocket;

fn rule(written: &str) -> PathRule {
    PathRule::parse_unresolved(written, &Host::default(), "/".as_ref()).unwrap()
}

fn connecting(target: Target) -> Grant {
    Grant { access: Access::Connect, target, origin: Origin::Registry(String::new()) }
}

/// Whether the profile allows a path, or `HOST:PORT`. The last rule that matches decides.
fn judge(policy: &Policy, operation: SeatbeltOperation) -> impl Fn(&str) -> bool + use<> {
    let matcher = |filter| -> Box<dyn Fn(&str) -> bool> {
        match filter {
            SeatbeltFilter::Any => Box::new(|_| true),
            SeatbeltFilter::Under(folder) => Box::new(move |subject| lies_in(subject.as_ref(), &folder)),
            SeatbeltFilter::Exactly(path) => Box::new(move |subject| path == Path::new(subject)),
            SeatbeltFilter::Matching(expression) => {
                let expression = regex::Regex::new(&expression).unwrap();
                Box::new(move |subject| expression.is_match(subject))
            }
            SeatbeltFilter::Address(address) => Box::new(move |subject| {
                address
                    .split(':')
                    .zip(subject.split(':'))
                    .all(|(wanted, given)| wanted == "*" || wanted == given)
            }),
        }
    };
    let own = rules(policy).into_iter().filter(|rule| rule.operation == operation);
    let own = Vec::from_iter(own.map(|rule| (rule.allows, matcher(rule.filter))));
    move |subject| own.iter().rfind(|(_, matches)| matches(subject)).is_none_or(|(allows, _)| *allows)
}

fn shown(policy: &Policy) -> String {
    let profile = render(policy);
    let parameters = profile.parameters.iter().map(|parameter| format!("; -D {}\n", parameter.display()));
    String::from_iter(parameters) + &profile.text
}

#[test]
fn the_profiles_of_a_plain_family_and_of_one_with_everything() {
    insta::assert_snapshot!("plain", shown(&policy("/Users/dev")));
    let mut full = allowing(allowing(policy("/tmp/a \"home\""), "/opt/cache/app"), "/var/log/app-*.log");
    full.folders_to_make.push("/opt/cache".into());
    full.protected.push(rule("/tmp/**/*.key"));
    full.live_sockets.push(LiveSocket { tool: "tmux".into(), path: "/tmp/tmux-501/default".into() });
    full.outside_servers = Endpoints {
        ports: vec![5432, 6379],
        sockets: vec!["/tmp/db".into(), "/tmp/agent".into()],
        ..Endpoints::default()
    };
    let targets = [
        Target::Ports(PortRange::only(5432)),
        Target::Path(rule("/tmp/db")),
        Target::Host("example.org:443".parse().unwrap()),
    ];
    full.grants.extend(targets.map(connecting));
    let hidden = vec![Secret { path: "/tmp/a \"home\"/.ssh".into(), is_read_in_passing: false }];
    full.secrets = Secrets { hidden, is_any_open: false };
    insta::assert_snapshot!("full", shown(&full));
}

fn path() -> impl Strategy<Value = String> {
    let starts = prop::sample::select(
        &["/tmp", "/tmp/h", "/tmp/h/app", "/h", "/h/app", "/h/app/.git", "/h/app/target", "/etc"][..],
    );
    let steps = prop::collection::vec(
        prop::sample::select(&["a", "b", "a.key", "aXkey", "app", "é.key", "a-b"][..]),
        0..3,
    );
    (starts, steps)
        .prop_map(|(start, steps)| PathBuf::from_iter([start].into_iter().chain(steps)).display().to_string())
}

fn pattern() -> impl Strategy<Value = String> {
    (
        path(),
        prop::sample::select(
            &["", "", "/*.key", "/?/b", "/**/a.key", "/{a,b/app}", "/[!a]", "/a[.]k*", "/{é,a-b}"][..],
        ),
    )
        .prop_map(|(base, glob)| base + glob)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Tracked files are the exception: the profile leaves those to the comparison.
    #[test]
    fn the_profile_decides_on_writes_as_the_policy_does(
        home in prop::sample::select(&["/h", "/tmp/h"][..]),
        allowed in prop::collection::vec(pattern(), 0..3),
        protected in prop::collection::vec(pattern(), 0..3),
        paths in prop::collection::vec(path(), 20),
    ) {
        let mut policy = allowed.iter().fold(policy(home), |policy, written| allowing(policy, written));
        policy.protected = protected.iter().map(|written| rule(written)).collect();
        let allows = judge(&policy, SeatbeltOperation::Write);
        for path in paths {
            let is_granted = matches!(policy.decide_write(path.as_ref(), |_| PathStatus::Scratch), Decision::Granted(_));
            prop_assert_eq!(allows(&path), is_granted, "{}", path);
        }
    }

    #[test]
    fn the_profile_decides_on_servers_as_the_policy_does(
        sockets in prop::collection::vec(path(), 1..5),
        allowed in prop::collection::vec(pattern(), 0..3),
        ports in prop::collection::vec(1000..1010_u16, 0..5),
        (first, more) in (1000..1010_u16, 0..4_u16),
        opens_every_port in any::<bool>(),
    ) {
        let mut policy = Policy { outside_servers: Endpoints { ports: ports.clone(), sockets: sockets.clone(), ..Endpoints::default() }, ..policy("/h") };
        policy.grants.extend(allowed.iter().map(|written| connecting(Target::Path(rule(written)))));
        policy.grants.push(connecting(Target::Ports(PortRange { first, last: first + more })));
        if opens_every_port {
            policy.grants.push(connecting(Target::AnyPort));
        }
        let (allows_socket, allows_address) = (judge(&policy, SeatbeltOperation::Socket), judge(&policy, SeatbeltOperation::Internet));
        for socket in sockets {
            prop_assert_eq!(allows_socket(&socket), policy.grant_for_socket(socket.as_ref()).is_some());
        }
        prop_assert!(allows_socket("/tmp/run/1/r/own"));
        for port in 1000..1010 {
            let is_open = !ports.contains(&port) || policy.grant_for_port(port).is_some();
            prop_assert_eq!(allows_address(&format!("localhost:{port}")), is_open);
            prop_assert_eq!(allows_address(&format!("remote:{port}")), opens_every_port);
        }
    }
}
