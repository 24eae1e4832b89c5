//! Works out what a report may say of each guard. Start reading at [`claim`].
//!
//! A report must never claim a protection that was not in force. So a claim is a pure function of what the dispatcher
//! recorded: each family's grants, the strength of its layers, the results of its control, and what the observer could
//! not see. Whatever weakens a claim becomes a [`Caveat`], which `report::wording` puts into words.

use std::collections::BTreeSet;

use super::checkout::NoCheckout;
use super::control::{ControlResults, Harm};
use super::shims::Shim;
use crate::confine::{Enforcement, Hiding, Strength};
use crate::model::{ControlState, Guard, Layer, Network, SESSION_TOOLS};
use crate::policy::{Opening, Policy};

/// One family's jobs under one enforcement.
#[derive(Clone, Copy)]
pub struct GuardedFamily<'a> {
    pub name: &'a str,
    pub policy: &'a Policy,
    pub enforcement: Enforcement,
    /// Whether the family has variables that no daemon may start with.
    pub forbids_variables: bool,
    /// The family's shims. They are in force only where the observer is not.
    pub shims: &'a [Shim],
    pub control: &'a ControlResults,
    /// False if the family only listed tests or asked for versions, or was kept from starting.
    pub ran_tests: bool,
    /// Whether the observer failed to read a call of one of the family's jobs.
    pub has_blind_spots: bool,
    /// Whether another seccomp listener kept `bind` and `listen` from the observer.
    pub missed_binds: bool,
}

/// What holds for the run as a whole.
#[derive(Default)]
pub struct RunFacts<'a> {
    pub no_checkout: Option<&'a NoCheckout>,
    /// The guards for which a comparison found a change that a test may have made.
    pub breached: BTreeSet<Guard>,
    /// The system does not tell every process's variables.
    pub hides_variables: bool,
    /// The system has no subreapers, so without namespaces orphans are found only by polling.
    pub lacks_subreapers: bool,
}

/// What the report says of one guard.
#[derive(Debug, Clone, PartialEq)]
pub struct GuardClaim {
    pub guard: Guard,
    pub control: ControlState,
    /// The guard stopped what the policy refuses, for every test.
    pub prevents: bool,
    /// The `network` guard blocked remote hosts too, and not only servers on loopback.
    pub covers_remote_hosts: bool,
    /// Every test that had no observer had a shim for these tools.
    pub shimmed_tools: Vec<&'static str>,
    pub caveats: Vec<Caveat>,
}

/// Why a guard is not claimed, or not in full. A list holds the names of families.
#[derive(Debug, Clone, PartialEq)]
pub enum Caveat {
    /// The guard did not notice its control's violation.
    MissedDecoy,
    NoTestRan,
    NoForbiddenVariables,
    NoGuardedNetwork,
    NoCheckout(NoCheckout),
    NoLoopback,
    NeedsObserver,
    NeedsLayerToHide,
    /// A secret lies where Landlock cannot hide it, and no other layer is there.
    BeyondLandlock,
    NotInForce(Vec<String>),
    BlindSpots(Vec<String>),
    PartlyOpen(Vec<String>),
    /// These declared sessions were only compared, because no layer knows what their probes read.
    OnlyCompared(Vec<String>),
    /// Of the home, only the listed files were compared, and the temp folders were not looked at.
    OnlyListedFiles,
    /// Seatbelt cannot tell the user's files in the temp folders from a test's.
    OpenTempFolders,
    /// Of most ignored entries, and of other work trees, only a removal would have been noticed.
    OnlyRemovals,
    /// The layers should have prevented a change that the comparison found.
    Breached,
    /// Seatbelt was not shown to stop the control's violation.
    FailedSelfCheck,
    /// Seatbelt stops a violation without naming the test.
    Unnamed,
    /// Only the servers that were running at the start are protected.
    OnlyEarlierServers,
    /// Seatbelt takes `::ffff:127.0.0.1` for a remote host, and remote hosts are open.
    MappedLoopback,
    /// The system hides the variables of some processes.
    HiddenVariables,
    /// The observer saw no `bind`, so it missed the socket files that tests made.
    UnseenSocketFiles,
    /// A daemon that detaches between two polls may be missed.
    QuickDaemons,
}

impl GuardedFamily<'_> {
    /// Whether the guard missed its control's violation, so that none of the family's jobs may start.
    pub fn is_silent(&self, guard: Guard) -> bool {
        self.arms(guard) && self.control[&guard].fired == Some(false)
    }

    /// Whether the guard is *armed* for this family, which means that its tests could violate the guard at all.
    fn arms(&self, guard: Guard) -> bool {
        self.why_unarmed(guard).is_none()
    }

    /// The rule for when each guard is armed. `None` means that it is.
    fn why_unarmed(&self, guard: Guard) -> Option<Caveat> {
        match guard {
            Guard::Env if self.forbids_variables => None,
            Guard::Env => Some(Caveat::NoForbiddenVariables),
            Guard::Network if self.enforcement.network == Network::Guarded => None,
            Guard::Network => Some(Caveat::NoGuardedNetwork),
            Guard::Home | Guard::Checkout | Guard::Session | Guard::Signal | Guard::Secrets | Guard::Leak => {
                None
            }
        }
    }

    /// Why the control of an armed guard could not fire.
    fn why_unavailable(&self, guard: Guard, facts: &RunFacts) -> Caveat {
        if guard == Guard::Checkout
            && let Some(why) = facts.no_checkout
        {
            Caveat::NoCheckout(why.clone())
        } else if self.relies_on_seatbelt(guard) {
            Caveat::FailedSelfCheck
        } else if guard == Guard::Secrets && self.enforcement.layers.contains(Layer::Landlock) {
            Caveat::BeyondLandlock
        } else if guard == Guard::Secrets {
            Caveat::NeedsLayerToHide
        } else if self.enforcement.observes() {
            Caveat::NoLoopback
        } else {
            Caveat::NeedsObserver
        }
    }

    /// Whether the guard is armed, and noticed its control's violation.
    fn has_fired(&self, guard: Guard) -> bool {
        self.arms(guard) && self.control[&guard].fired == Some(true)
    }

    /// Whether the family's layers stop the guard's violations.
    ///
    /// An unharmed decoy is not enough: a weaker layer may stop the control's violation and miss others of its kind.
    fn stops(&self, guard: Guard) -> bool {
        let is_strong_enough = self.enforcement.strength(guard) == Strength::StopsAndNames
            || guard == Guard::Secrets
            || self.relies_on_seatbelt(guard);
        is_strong_enough && !self.lets_socket_files_through(guard) && self.control[&guard].harm == Harm::None
    }

    /// Whether a test could make a socket file in the home, with no layer to see or stop its `bind`.
    fn lets_socket_files_through(&self, guard: Guard) -> bool {
        guard == Guard::Home
            && self.missed_binds
            && !self.enforcement.layers.intersects(Layer::Namespaces | Layer::Landlock)
    }

    fn relies_on_seatbelt(&self, guard: Guard) -> bool {
        let seatbelt = Enforcement::of(self.enforcement.layers & Layer::Seatbelt);
        !self.enforcement.observes() && self.arms(guard) && seatbelt.strength(guard) != Strength::None
    }

    fn relies_on_observer(&self, guard: Guard) -> bool {
        if guard == Guard::Secrets {
            Hiding::of(self.policy, self.enforcement.layers) == Hiding::ByObserver
        } else {
            self.enforcement.strength(guard) == Strength::StopsAndNames
        }
    }
}

/// What the run may say of one guard, given every family that started a job or was kept from starting one.
pub fn claim(guard: Guard, families: &[GuardedFamily], facts: &RunFacts) -> GuardClaim {
    if families.iter().any(|family| family.is_silent(guard)) {
        return unclaimed(guard, ControlState::Silent, Caveat::MissedDecoy);
    }
    let ran: Vec<GuardedFamily> = families.iter().copied().filter(|family| family.ran_tests).collect();
    if !ran.iter().any(|family| family.has_fired(guard)) {
        return claim_without_control(guard, &ran, facts);
    }

    let not_in_force = names_of(&ran, |family| {
        family.policy.opening(guard) == Opening::Whole || (family.arms(guard) && !family.has_fired(guard))
    });
    // A listing runs the project's code too, so its blind spots count.
    let with_blind_spots = names_of(families, |family| {
        family.has_blind_spots && family.arms(guard) && family.relies_on_observer(guard)
    });
    let partly_open = names_of(&ran, |family| family.policy.opening(guard) == Opening::Part);
    let was_always_in_force = not_in_force.is_empty() && with_blind_spots.is_empty();
    let would_prevent = was_always_in_force
        && ran.iter().filter(|family| family.arms(guard)).all(|family| family.stops(guard));
    let is_breached = would_prevent && facts.breached.contains(&guard);

    let mut caveats = Vec::new();
    if !not_in_force.is_empty() {
        caveats.push(Caveat::NotInForce(not_in_force));
    }
    if !with_blind_spots.is_empty() {
        caveats.push(Caveat::BlindSpots(with_blind_spots));
    }
    if !partly_open.is_empty() {
        caveats.push(Caveat::PartlyOpen(partly_open));
    }
    // Every family has the same declared sessions.
    if guard == Guard::Session
        && would_prevent
        && let Some(family) = ran.first()
    {
        let declared = &family.policy.declared_sessions;
        if !declared.is_empty() {
            caveats.push(Caveat::OnlyCompared(declared.iter().map(|session| session.name.clone()).collect()));
        }
    }
    caveats.extend(caveats_of_the_system(guard, &ran, facts, would_prevent));
    if is_breached {
        caveats.push(Caveat::Breached);
    }

    let shimmed_tools =
        if guard == Guard::Session && was_always_in_force { shimmed_tools(&ran) } else { Vec::new() };
    GuardClaim {
        guard,
        control: ControlState::Fired,
        prevents: would_prevent && !is_breached,
        covers_remote_hosts: guard == Guard::Network && blocks_remote_hosts(&ran),
        shimmed_tools,
        caveats,
    }
}

fn unclaimed(guard: Guard, control: ControlState, caveat: Caveat) -> GuardClaim {
    GuardClaim {
        guard,
        control,
        prevents: false,
        covers_remote_hosts: false,
        shimmed_tools: Vec::new(),
        caveats: vec![caveat],
    }
}

/// The claim for a guard whose control fired for none of the families that ran tests.
fn claim_without_control(guard: Guard, ran: &[GuardedFamily], facts: &RunFacts) -> GuardClaim {
    let mut why_unarmed = Caveat::NoTestRan;
    for family in ran {
        match family.why_unarmed(guard) {
            Some(why) => why_unarmed = why,
            None => return unclaimed(guard, ControlState::Unavailable, family.why_unavailable(guard, facts)),
        }
    }
    unclaimed(guard, ControlState::Unarmed, why_unarmed)
}

/// The sorted names of the families that match. A family that ran under two enforcements is named once.
fn names_of(families: &[GuardedFamily], matches: impl Fn(&GuardedFamily) -> bool) -> Vec<String> {
    let mut names = BTreeSet::new();
    for family in families {
        if matches(family) {
            names.insert(family.name.to_owned());
        }
    }
    names.into_iter().collect()
}

/// The caveats that come from the host's limits, and not from the registry.
fn caveats_of_the_system(
    guard: Guard,
    ran: &[GuardedFamily],
    facts: &RunFacts,
    would_prevent: bool,
) -> Vec<Caveat> {
    let under_seatbelt: Vec<&GuardedFamily> =
        ran.iter().filter(|family| family.relies_on_seatbelt(guard)).collect();
    let seatbelt_prevents = would_prevent && !under_seatbelt.is_empty();
    let missed_binds = ran.iter().any(|family| family.missed_binds && family.arms(guard));
    let may_miss_orphans = facts.lacks_subreapers
        && ran.iter().any(|family| !family.enforcement.layers.contains(Layer::Namespaces));
    let guards_servers = matches!(guard, Guard::Session | Guard::Network);
    let guards_processes = matches!(guard, Guard::Leak | Guard::Env);

    let mut caveats = Vec::new();
    if ran.iter().any(|family| !family.enforcement.observes()) {
        match guard {
            Guard::Home if seatbelt_prevents => caveats.push(Caveat::OpenTempFolders),
            Guard::Home => caveats.push(Caveat::OnlyListedFiles),
            Guard::Checkout => caveats.push(Caveat::OnlyRemovals),
            Guard::Session | Guard::Signal | Guard::Network | Guard::Secrets | Guard::Leak | Guard::Env => {}
        }
    }
    if under_seatbelt.iter().any(|family| !family.stops(guard)) {
        caveats.push(Caveat::FailedSelfCheck);
    }
    if seatbelt_prevents && guard != Guard::Secrets {
        caveats.push(Caveat::Unnamed);
    }
    if (seatbelt_prevents || missed_binds) && guards_servers {
        caveats.push(Caveat::OnlyEarlierServers);
    }
    if missed_binds && guard == Guard::Home {
        caveats.push(Caveat::UnseenSocketFiles);
    }
    if may_miss_orphans && guards_processes {
        caveats.push(Caveat::QuickDaemons);
    }
    if seatbelt_prevents
        && guard == Guard::Network
        && under_seatbelt.iter().any(|family| family.policy.leaves_remote_hosts_open())
    {
        caveats.push(Caveat::MappedLoopback);
    }
    if facts.hides_variables && guards_processes {
        caveats.push(Caveat::HiddenVariables);
    }
    caveats
}

/// Whether every family with a guarded network could reach only the remote hosts that it is allowed.
fn blocks_remote_hosts(ran: &[GuardedFamily]) -> bool {
    ran.iter().filter(|family| family.arms(Guard::Network)).all(|family| {
        // Seatbelt can open only a port, and opens that port on every host.
        let opens_a_port =
            family.relies_on_seatbelt(Guard::Network) && family.policy.allowed_hosts().next().is_some();
        !opens_a_port && !family.policy.leaves_remote_hosts_open()
    })
}

/// The tools that had a shim in every family without the observer. There are none if all families had the observer.
fn shimmed_tools(ran: &[GuardedFamily]) -> Vec<&'static str> {
    let unobserved: Vec<&GuardedFamily> =
        ran.iter().filter(|family| !family.enforcement.observes()).collect();
    if unobserved.is_empty() {
        return Vec::new();
    }
    let mut tools = Vec::from(SESSION_TOOLS);
    for family in unobserved {
        tools.retain(|tool| family.shims.iter().any(|shim| shim.tool == *tool));
    }
    tools
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use strum::VariantArray;

    use super::*;
    use crate::guards::control::ControlResult;
    use crate::model::ControlState::{Fired, Silent, Unarmed, Unavailable};
    use crate::model::Guard::{Checkout, Env, Home, Leak, Network as Net, Signal};
    use crate::model::{Layer, Layers};
    use crate::policy::samples::{allowing, policy, with_grant};
    use crate::policy::{Access, Grant, Origin, PathRule, Target};

    /// A family's name is a list of what sets it apart from one with the observer and no allowance.
    fn claimed(guard: Guard, names: &[&'static str]) -> GuardClaim {
        let parts = names.iter().map(|name| {
            let has = |word: &str| name.split(' ').any(|part| part == word);
            let mut enforcement = Enforcement::of(match *name {
                "bare" | "bare fakes" => Layers::EMPTY,
                "unobserved" => Layer::Namespaces | Layer::Landlock,
                _ => Layer::Observer.into(),
            });
            let mut policy = match *name {
                "allows-some" => allowing(policy("/no/home"), "/no/home/.cache"),
                "allows-home" => allowing(policy("/no/home"), "/no/home"),
                "builds-in-home" => with_grant(
                    policy("/no/home"),
                    PathRule::exactly("/no/home".as_ref()),
                    Origin::BuildFolder,
                ),
                _ => policy("/no/home"),
            };
            if has("host") {
                enforcement.network = Network::Host;
                policy.grants.push(Grant {
                    access: Access::Connect,
                    target: Target::AnyPort,
                    origin: Origin::Registry("host".into()),
                });
            } else if has("private") {
                enforcement.network = Network::Private;
            }
            let result = |guard: &Guard| {
                let is_noticed = enforcement.observes() || !matches!(guard, Signal | Net);
                let is_stopped =
                    enforcement.layers != Layers::EMPTY && !has("harmed") && !matches!(guard, Leak | Env);
                let harm = if is_stopped { Harm::None } else { Harm::Full };
                (*guard, ControlResult { fired: is_noticed.then_some(!has("silent")), harm })
            };
            (policy, enforcement, Guard::VARIANTS.iter().map(result).collect())
        });
        let parts: Vec<(Policy, Enforcement, ControlResults)> = parts.collect();
        let shims = ["herdr", "tmux"].map(|tool| Shim { tool: tool.into(), program: tool.into() });
        let families = names.iter().zip(&parts).map(|(name, (policy, enforcement, control))| GuardedFamily {
            name,
            policy,
            enforcement: *enforcement,
            forbids_variables: *name == "forbids",
            shims: if name.contains("fakes") { &shims[..1] } else { &shims },
            control,
            ran_tests: !name.contains("listed"),
            has_blind_spots: name.contains("blind"),
            missed_binds: name.contains("wsl"),
        });
        let breached = BTreeSet::from_iter(names.contains(&"breached").then_some(guard));
        claim(
            guard,
            &Vec::from_iter(families),
            &RunFacts {
                no_checkout: None,
                breached,
                hides_variables: names.contains(&"mac"),
                lacks_subreapers: names.contains(&"emulated"),
            },
        )
    }

    #[test]
    fn a_tool_counts_as_shimmed_only_if_no_test_could_call_it_unseen() {
        for (families, expected) in [
            (&["bare"][..], &["herdr", "tmux"][..]),
            (&["plain", "unobserved"], &["herdr", "tmux"]),
            (&["bare", "bare fakes"], &["herdr"]),
            (&["bare", "blind"], &[]),
            (&["plain"], &[]),
        ] {
            assert_eq!(claimed(Guard::Session, families).shimmed_tools, expected, "{families:?}");
        }
    }

    #[test]
    fn a_run_claims_no_more_than_was_in_force() {
        let one = |name: &str| vec![name.to_owned()];
        for (guard, families, control, prevents, caveat) in [
            (Home, &["plain"][..], Fired, true, None),
            (Leak, &["plain"], Fired, false, None),
            (Home, &["bare"], Fired, false, Some(Caveat::OnlyListedFiles)),
            (Checkout, &["bare"], Fired, false, Some(Caveat::OnlyRemovals)),
            (Home, &["plain", "unobserved"], Fired, false, Some(Caveat::OnlyListedFiles)),
            (Home, &["harmed"], Fired, false, None),
            (Home, &[], Unarmed, false, Some(Caveat::NoTestRan)),
            (Home, &["listed"], Unarmed, false, Some(Caveat::NoTestRan)),
            (Home, &["plain", "listed silent"], Silent, false, Some(Caveat::MissedDecoy)),
            (Signal, &["unobserved"], Unavailable, false, Some(Caveat::NeedsObserver)),
            (Signal, &["plain", "bare"], Fired, false, Some(Caveat::NotInForce(one("bare")))),
            (Net, &["plain", "blind"], Fired, false, Some(Caveat::BlindSpots(one("blind")))),
            (Home, &["plain", "listed blind"], Fired, false, Some(Caveat::BlindSpots(one("listed blind")))),
            (Leak, &["blind"], Fired, false, None),
            (Home, &["wsl"], Fired, false, Some(Caveat::UnseenSocketFiles)),
            (Net, &["wsl"], Fired, true, Some(Caveat::OnlyEarlierServers)),
            (Leak, &["emulated"], Fired, false, Some(Caveat::QuickDaemons)),
            (Leak, &["mac"], Fired, false, Some(Caveat::HiddenVariables)),
            (Net, &["plain", "host"], Fired, false, Some(Caveat::NotInForce(one("host")))),
            (Net, &["plain", "private"], Fired, true, None),
            (Net, &["host", "private"], Unarmed, false, Some(Caveat::NoGuardedNetwork)),
            (Net, &["plain", "host silent"], Fired, false, Some(Caveat::NotInForce(one("host silent")))),
            (Env, &["silent"], Unarmed, false, Some(Caveat::NoForbiddenVariables)),
            (Env, &["plain", "forbids"], Fired, false, None),
            (Home, &["allows-some"], Fired, true, Some(Caveat::PartlyOpen(one("allows-some")))),
            (Checkout, &["allows-some"], Fired, true, None),
            (Checkout, &["allows-home"], Fired, false, Some(Caveat::NotInForce(one("allows-home")))),
            (Home, &["builds-in-home"], Fired, false, Some(Caveat::NotInForce(one("builds-in-home")))),
            (Checkout, &["builds-in-home"], Fired, true, None),
            (Checkout, &["breached"], Fired, false, Some(Caveat::Breached)),
        ] {
            let expected = GuardClaim {
                guard,
                control,
                prevents,
                covers_remote_hosts: guard == Net && control == Fired,
                shimmed_tools: Vec::new(),
                caveats: Vec::from_iter(caveat),
            };
            assert_eq!(claimed(guard, families), expected, "{families:?}");
        }
    }
}
