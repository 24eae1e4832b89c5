//! What a run may say of each guard: a pure function of the grants, the layers' coverage, the controls and what
//! went unseen.

use std::collections::BTreeSet;

use super::checkout::NoCheckout;
use super::control::{ControlResults, Harm};
use super::shims::Shim;
use crate::confine::{Coverage, Enforcement, Hiding};
use crate::model::{ControlState, Guard, Layer, Network, SESSION_TOOLS};
use crate::policy::{Opening, Policy};

/// One family's jobs under one enforcement.
#[derive(Clone, Copy)]
pub struct GuardedFamily<'a> {
    pub name: &'a str,
    pub policy: &'a Policy,
    pub enforcement: Enforcement,
    pub forbids_variables: bool,
    /// They are in force where the observer is not.
    pub shims: &'a [Shim],
    pub control: &'a ControlResults,
    /// Else it only listed tests or asked for versions, or was kept from starting.
    pub ran_tests: bool,
    pub has_blind_spots: bool,
    pub missed_binds: bool,
}

/// What holds for the run as a whole.
#[derive(Default)]
pub struct RunFacts<'a> {
    pub no_checkout: Option<&'a NoCheckout>,
    /// The comparison found a change for these guards that the tests could not be cleared of.
    pub breached: BTreeSet<Guard>,
    /// The system does not tell every process's variables.
    pub hides_variables: bool,
    /// Without namespaces, orphans are found only by looking often.
    pub lacks_subreapers: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct GuardClaim {
    pub guard: Guard,
    pub control: ControlState,
    /// It stopped what its policy refuses, for every test.
    pub prevents: bool,
    /// For `network`: it was not only loopback that it guarded.
    pub covers_remote_hosts: bool,
    /// Every test that had no observer had a shim for these tools.
    pub shimmed_tools: Vec<&'static str>,
    pub caveats: Vec<Caveat>,
}

/// Why a guard is not claimed, or not in full. A list holds the names of families.
#[derive(Debug, Clone, PartialEq)]
pub enum Caveat {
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
    /// With the names of declared sessions. No layer knows what their probes read.
    OnlyCompared(Vec<String>),
    Breached,
    FailedSelfCheck,
    Unnamed,
    OnlyEarlierServers,
    MappedLoopback,
    HiddenVariables,
    UnseenSocketFiles,
    QuickDaemons,
}

impl GuardedFamily<'_> {
    /// Whether its tests could violate the guard at all.
    fn arms(&self, guard: Guard) -> bool {
        match guard {
            Guard::Env => self.forbids_variables,
            Guard::Network => self.enforcement.network == Network::Guarded,
            _ => true,
        }
    }

    /// Whether the guard missed its control's violation, so that none of the family's jobs may start.
    pub fn is_silent(&self, guard: Guard) -> bool {
        self.arms(guard) && self.control[&guard].fired == Some(false)
    }

    fn is_covered(&self, guard: Guard) -> bool {
        self.arms(guard) && self.control[&guard].fired == Some(true)
    }

    /// Another layer may stop the control's own violation, but only a whole coverage stops all of its kind.
    fn stops(&self, guard: Guard) -> bool {
        let is_whole = self.enforcement.coverage(guard) == Coverage::Whole || guard == Guard::Secrets;
        !self.lets_socket_files_through(guard)
            && (is_whole || self.rests_on_seatbelt(guard))
            && self.control[&guard].harm == Harm::None
    }

    fn lets_socket_files_through(&self, guard: Guard) -> bool {
        guard == Guard::Home
            && self.missed_binds
            && !self.enforcement.layers.intersects(Layer::Namespaces | Layer::Landlock)
    }

    fn rests_on_seatbelt(&self, guard: Guard) -> bool {
        let seatbelt = Enforcement::of(self.enforcement.layers & Layer::Seatbelt);
        !self.enforcement.observes() && self.arms(guard) && seatbelt.coverage(guard) != Coverage::None
    }

    fn rests_on_observer(&self, guard: Guard) -> bool {
        match guard {
            Guard::Secrets => Hiding::of(self.policy, self.enforcement.layers) == Hiding::ByObserver,
            _ => self.enforcement.coverage(guard) == Coverage::Whole,
        }
    }
}

pub fn claim(guard: Guard, families: &[GuardedFamily], facts: &RunFacts) -> GuardClaim {
    let unclaimed = |control, caveat| GuardClaim {
        guard,
        control,
        prevents: false,
        covers_remote_hosts: false,
        shimmed_tools: Vec::new(),
        caveats: vec![caveat],
    };
    if families.iter().any(|family| family.is_silent(guard)) {
        return unclaimed(ControlState::Silent, Caveat::MissedDecoy);
    }
    let ran = || families.iter().filter(|family| family.ran_tests);
    if !ran().any(|family| family.is_covered(guard)) {
        let armed = ran().find(|family| family.arms(guard));
        return match (armed, guard, facts.no_checkout) {
            (None, ..) if ran().next().is_none() => unclaimed(ControlState::Unarmed, Caveat::NoTestRan),
            (None, Guard::Env, _) => unclaimed(ControlState::Unarmed, Caveat::NoForbiddenVariables),
            (None, ..) => unclaimed(ControlState::Unarmed, Caveat::NoGuardedNetwork),
            (_, Guard::Checkout, Some(why)) => {
                unclaimed(ControlState::Unavailable, Caveat::NoCheckout(why.clone()))
            }
            (Some(family), ..) if family.rests_on_seatbelt(guard) => {
                unclaimed(ControlState::Unavailable, Caveat::FailedSelfCheck)
            }
            (Some(family), Guard::Secrets, _) => {
                let has_landlock = family.enforcement.layers.contains(Layer::Landlock);
                let why = if has_landlock { Caveat::BeyondLandlock } else { Caveat::NeedsLayerToHide };
                unclaimed(ControlState::Unavailable, why)
            }
            (Some(family), ..) if family.enforcement.observes() => {
                unclaimed(ControlState::Unavailable, Caveat::NoLoopback)
            }
            _ => unclaimed(ControlState::Unavailable, Caveat::NeedsObserver),
        };
    }

    let names = |is_named: &dyn Fn(&GuardedFamily) -> bool| {
        let named = families.iter().filter(|family| is_named(family)).map(|family| family.name.to_owned());
        Vec::from_iter(named.collect::<BTreeSet<_>>())
    };
    let is_open = |family: &GuardedFamily, how| family.ran_tests && family.policy.opening(guard) == how;
    let not_in_force =
        names(&|it| is_open(it, Opening::Whole) || (it.ran_tests && it.arms(guard) && !it.is_covered(guard)));
    let blind = names(&|it| it.has_blind_spots && it.arms(guard) && it.rests_on_observer(guard));
    let would_prevent = not_in_force.is_empty()
        && blind.is_empty()
        && ran().filter(|family| family.arms(guard)).all(|family| family.stops(guard));
    let is_breached = would_prevent && facts.breached.contains(&guard);

    let unobserved = || ran().filter(|family| !family.enforcement.observes());
    let has_shims = guard == Guard::Session
        && not_in_force.is_empty()
        && blind.is_empty()
        && unobserved().next().is_some();
    let is_shimmed =
        |tool: &&str| has_shims && unobserved().all(|it| it.shims.iter().any(|shim| shim.tool == *tool));

    let declared = ran().next().map_or(&[][..], |family| &family.policy.declared_sessions);
    let only_compared = if guard == Guard::Session && would_prevent { declared } else { &[] };

    let lists: [(_, fn(_) -> _); _] = [
        (not_in_force, Caveat::NotInForce),
        (blind, Caveat::BlindSpots),
        (names(&|it| is_open(it, Opening::Part)), Caveat::PartlyOpen),
        (only_compared.iter().map(|session| session.name.clone()).collect(), Caveat::OnlyCompared),
    ];
    let caveats =
        lists.into_iter().filter(|(names, _)| !names.is_empty()).map(|(names, caveat)| caveat(names));
    let by_seatbelt = || ran().filter(|family| family.rests_on_seatbelt(guard));
    let is_held = by_seatbelt().next().is_some() && would_prevent;
    let misses_binds = ran().any(|family| family.missed_binds && family.arms(guard));
    let loses_orphans =
        facts.lacks_subreapers && ran().any(|it| !it.enforcement.layers.contains(Layer::Namespaces));
    let of_system = [
        (by_seatbelt().any(|family| !family.stops(guard)), Caveat::FailedSelfCheck),
        (is_held && guard != Guard::Secrets, Caveat::Unnamed),
        (
            (is_held || misses_binds) && matches!(guard, Guard::Session | Guard::Network),
            Caveat::OnlyEarlierServers,
        ),
        (misses_binds && guard == Guard::Home, Caveat::UnseenSocketFiles),
        (loses_orphans && matches!(guard, Guard::Leak | Guard::Env), Caveat::QuickDaemons),
        (
            is_held
                && guard == Guard::Network
                && by_seatbelt().any(|it| it.policy.leaves_remote_hosts_open()),
            Caveat::MappedLoopback,
        ),
        (facts.hides_variables && matches!(guard, Guard::Leak | Guard::Env), Caveat::HiddenVariables),
    ];
    let caveats =
        caveats.chain(of_system.into_iter().filter_map(|(applies, caveat)| applies.then_some(caveat)));
    // Seatbelt can open only a port, and then on every host.
    let opens_a_port = by_seatbelt().any(|family| family.policy.allowed_hosts().next().is_some());
    let leaves_remote_hosts_open =
        |it: &GuardedFamily| it.arms(guard) && it.policy.leaves_remote_hosts_open();
    GuardClaim {
        guard,
        control: ControlState::Fired,
        covers_remote_hosts: guard == Guard::Network && !opens_a_port && !ran().any(leaves_remote_hosts_open),
        prevents: would_prevent && !is_breached,
        shimmed_tools: SESSION_TOOLS.into_iter().filter(is_shimmed).collect(),
        caveats: caveats.chain(is_breached.then_some(Caveat::Breached)).collect(),
    }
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
            let has = |word: &str| name.split(' ').any(|it| it == word);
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
            (Home, &["bare"], Fired, false, None),
            (Home, &["plain", "unobserved"], Fired, false, None),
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
