//! Words for what was in force: layers, guards, grants and sessions.
//!
//! This file fills in those parts of the report. `report::protection` later sums them up for the reader.

use crate::base::text::{counted, listed};
use crate::engine::{FamilyProtection, LayerAbsence};
use crate::guards::checkout::NoCheckout;
use crate::guards::claims::{Caveat, GuardClaim};
use crate::model::{Obstacle, Refusal, SessionComparison, SessionEvent};
use crate::policy::{Access, Origin, Target};
use crate::report::{Allowances, FamilyState, GuardState, SessionChange, SessionState};

/// Says why a layer could not be had.
pub fn refusal(Refusal { obstacle, cause, .. }: &Refusal) -> String {
    let what = match obstacle {
        Obstacle::OtherSystem => "it needs Linux on x86-64 or AArch64",
        Obstacle::NoUserNamespaces => "this host denies user namespaces",
        Obstacle::NoUserMapping => "this host denies mapping a user in a namespace",
        Obstacle::NoMountNamespaces => "this host denies mount, PID or IPC namespaces",
        Obstacle::NoNetworkNamespaces => "this host denies network namespaces",
        Obstacle::NoMounts => "mounts are denied here",
        Obstacle::NoNewProc => "a new /proc is denied here",
        Obstacle::NoReadOnlyHome => "the home cannot be mounted read-only",
        Obstacle::NoPrivateTmp => "a private /tmp cannot be mounted",
        Obstacle::NoMasks => "a secret cannot be covered by a mount",
        Obstacle::NoLandlock => "this kernel has no Landlock, or denies it",
        Obstacle::OldLandlock { abi } => &format!("Landlock ABI {abi} would refuse ordinary renames"),
        Obstacle::LandlockRules => "Landlock refused its rules",
        Obstacle::NoSeccomp => "this kernel has no seccomp notification, or denies it",
        Obstacle::OldKernel { release } => &format!("it needs Linux 5.5, and this is {release}"),
        Obstacle::OtherListener => {
            "another seccomp listener is in force, such as an outer tripline's or WSL's"
        }
        Obstacle::NoMemoryReading => "this host denies process_vm_readv",
        Obstacle::NoProc => "/proc is not mounted",
        Obstacle::PtraceScope(scope) => &format!("kernel.yama.ptrace_scope is {scope}"),
        Obstacle::AlreadyTraced => "tripline is being traced itself",
        Obstacle::NoSubreaper => {
            "this host has no subreapers, so a test's daemons cannot be told from others"
        }
        Obstacle::LandlockGrant(folder) => &format!("its grants do not hold on the file system of {folder}"),
        Obstacle::NoMac => "it needs macOS",
        Obstacle::NoSandboxExec => "sandbox-exec could not start a worker",
        Obstacle::InAnotherSandbox => "tripline runs inside another sandbox",
        Obstacle::ProfileRejected => "sandbox-exec rejected the profile",
        Obstacle::SeatbeltHinders(deed) => &format!("under it, a correct test could not {deed}"),
        Obstacle::SeatbeltStopsNothing => "it stopped none of the violations of its self-check",
        Obstacle::UnlistedServers => "your servers could not be listed, so it could not close them",
        Obstacle::NoThread => "cannot start its thread",
    };
    match cause {
        Some(cause) => format!("{what}: {cause}"),
        None => what.to_owned(),
    }
}

pub fn layer_absence(absence: &LayerAbsence) -> String {
    match absence {
        LayerAbsence::NoTestRan => "no test ran".to_owned(),
        LayerAbsence::Refused(why) => refusal(why),
        LayerAbsence::OffForRun => "switched off for this run".to_owned(),
        LayerAbsence::OffForFamilies(families) => format!("switched off for {}", listed(families)),
    }
}

pub fn no_checkout(why: &NoCheckout) -> String {
    match why {
        NoCheckout::NoRepository => "no git repository",
        NoCheckout::GitFailed(said) => said,
        NoCheckout::UnclearPlace => "git cannot say where the repository is",
        NoCheckout::IsHome => "the repository is the home directory",
    }
    .to_owned()
}

pub fn guard_state(claim: &GuardClaim) -> GuardState {
    let caveats: Vec<String> = claim.caveats.iter().map(caveat).collect();
    let reason = if caveats.is_empty() { None } else { Some(caveats.join("; ")) };
    let shimmed_tools = claim.shimmed_tools.iter().map(|&tool| tool.to_owned()).collect();
    GuardState {
        name: claim.guard,
        control: claim.control,
        prevents: claim.prevents,
        covers_remote_hosts: claim.covers_remote_hosts,
        shimmed_tools,
        reason,
        is_off_for_a_family: claim.caveats.iter().any(|caveat| matches!(caveat, Caveat::NotInForce(_))),
    }
}

fn caveat(caveat: &Caveat) -> String {
    match caveat {
        Caveat::MissedDecoy => "it missed a violation against its decoy".to_owned(),
        Caveat::NoTestRan => "no test ran".to_owned(),
        Caveat::NoForbiddenVariables => "no family has `forbid-in-daemons`".to_owned(),
        Caveat::NoGuardedNetwork => "each family's network is private or the host's".to_owned(),
        Caveat::NoCheckout(why) => no_checkout(why),
        Caveat::NoLoopback => "there is no loopback".to_owned(),
        Caveat::NeedsObserver => "no observer".to_owned(),
        Caveat::NeedsLayerToHide => "no layer to hide them".to_owned(),
        Caveat::BeyondLandlock => "one lies where Landlock alone cannot hide it".to_owned(),
        Caveat::NotInForce(families) => format!("not in force for {}", listed(families)),
        Caveat::BlindSpots(families) => format!("some calls of {} could not be observed", listed(families)),
        Caveat::PartlyOpen(families) => format!("opened in part for {}", listed(families)),
        Caveat::OnlyCompared(sessions) => format!("a change of {} is only noticed", listed(sessions)),
        Caveat::FailedSelfCheck => "seatbelt's self-check did not show that it stops this".to_owned(),
        Caveat::Unnamed => "seatbelt stops it without a finding".to_owned(),
        Caveat::OnlyEarlierServers => "only for servers that were running at the start".to_owned(),
        Caveat::MappedLoopback => "not by ::ffff:127.0.0.1, which Java uses".to_owned(),
        Caveat::UnseenSocketFiles => "the making of a socket's file goes unseen".to_owned(),
        Caveat::QuickDaemons => {
            "a daemon that detaches at once and clears its variables is missed".to_owned()
        }
        Caveat::HiddenVariables => {
            "macOS hides the variables of Apple's programs, such as /bin/sh".to_owned()
        }
        Caveat::OnlyListedFiles => {
            "only the listed files of your home were compared, and no temp folder".to_owned()
        }
        Caveat::OpenTempFolders => "your files in the temp folders were open to tests".to_owned(),
        Caveat::OnlyRemovals => {
            "for other work trees and most ignored entries, only their removal was watched".to_owned()
        }
        Caveat::Breached => "a change may have got past it".to_owned(),
    }
}

/// A family's confinement, with its grants sorted into the keys of `allow`.
pub fn family_state(family: &FamilyProtection) -> FamilyState {
    let mut allow = Allowances::default();
    let add = |names: &mut Vec<String>, name: &String| {
        if !names.contains(name) {
            names.push(name.clone());
        }
    };
    for grant in &family.exceptions {
        match (&grant.origin, &grant.target, grant.access) {
            (Origin::Coverage(variable), ..) => add(&mut allow.coverage_variables, variable),
            (_, Target::Ports(ports), _) if ports.first == ports.last => allow.ports.push(ports.first),
            (_, Target::Ports(ports), _) => allow.port_ranges.push(ports.to_string()),
            (_, Target::Host(rule), _) => add(&mut allow.hosts, &rule.to_string()),
            (Origin::Registry(written), _, Access::Read) => add(&mut allow.read, written),
            // This grant comes from `network = "host"`, which the family's `network` shows.
            (_, Target::AnyPort, _) => {}
            (Origin::Registry(written), _, Access::Connect) => add(&mut allow.sockets, written),
            (Origin::Registry(written) | Origin::CommandLine(written), ..) => add(&mut allow.write, written),
            (other, ..) => unreachable!("{other:?} is no exception"),
        }
    }
    FamilyState {
        name: family.name.clone(),
        layers: family.layers.iter().collect(),
        network: family.network,
        allow,
    }
}

pub fn session_state(comparison: &SessionComparison) -> SessionState {
    let (state, detail) = if comparison.is_changed() {
        (SessionChange::Changed, Some(session_changes(comparison)))
    } else if comparison.sessions.is_empty() {
        (SessionChange::Absent, None)
    } else {
        (SessionChange::Unchanged, Some(describe_sessions(comparison, |_| true)))
    };
    SessionState { name: comparison.tool.clone(), state, detail }
}

/// Says what happened to each session that changed.
pub fn session_changes(comparison: &SessionComparison) -> String {
    describe_sessions(comparison, SessionEvent::is_change)
}

fn describe_sessions(comparison: &SessionComparison, is_included: impl Fn(&SessionEvent) -> bool) -> String {
    let mut sentences = Vec::new();
    for session in &comparison.sessions {
        if is_included(&session.event) {
            sentences.push(format!("{} {}", session.label, session_event(&session.event)));
        }
    }
    sentences.join("; ")
}

/// The rest of a sentence that starts with the name of a session.
pub fn session_event(event: &SessionEvent) -> String {
    match event {
        SessionEvent::Same { panes: Some(panes) } => {
            format!("has the same server and {}", counted(*panes, "pane", "panes"))
        }
        SessionEvent::Same { panes: None } => {
            "has the same server (its panes could not be listed)".to_owned()
        }
        SessionEvent::Started => "was started".to_owned(),
        SessionEvent::Stopped => "was stopped".to_owned(),
        SessionEvent::Replaced => "was replaced by another server".to_owned(),
        SessionEvent::Panes { lost, gained } => {
            let mut parts = Vec::new();
            for (verb, panes) in [("lost", lost), ("gained", gained)] {
                if !panes.is_empty() {
                    let noun = if panes.len() == 1 { "pane" } else { "panes" };
                    parts.push(format!("{verb} {noun} {}", listed(panes)));
                }
            }
            parts.join(" and ")
        }
        SessionEvent::Typed(Some(text)) => format!("has new text in its pane: {text:?}"),
        SessionEvent::Typed(None) => "was sent keys".to_owned(),
        SessionEvent::SameOutput => "is the same".to_owned(),
        SessionEvent::OtherOutput { lost: 0, gained: 0 } => "has its lines in another order".to_owned(),
        SessionEvent::OtherOutput { lost, gained } => {
            format!("lost {} and gained {gained}", counted(*lost, "line", "lines"))
        }
        SessionEvent::Unreadable(cause) => format!("could not be read: {cause}"),
    }
}
