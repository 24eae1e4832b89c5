//! Hints for a failure that tripline itself may have caused.
//!
//! The sandbox and the layers have side effects, such as that setuid programs do not work. Where a failed job shows
//! the signs of one, [`Symptoms::hints`] names that side effect and what ends it. A hint never changes a verdict.

mod seatbelt;

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::FamilyRuntime;
use super::run_directory::{other_places, room};
use crate::base::paths::resolve;
use crate::confine::{Enforcement, Hiding};
use crate::model::Layer::{Landlock, Namespaces, Observer};
use crate::model::{Layer, Layers, Mechanism, Network, Remedy, SideEffect, TestNote};
use crate::policy::{Secret, cargo_home};

/// What is known of a job that has failed.
pub struct Symptoms<'a> {
    /// This is `None` where the output is not captured, as under `exec`.
    pub output: Option<&'a str>,
    /// What the observer refused without a finding.
    pub refusals: Vec<SideEffect>,
    pub was_interrupted: bool,
    pub has_timed_out: bool,
    pub had_neighbours: bool,
    /// The host refused seccomp's notification, so the observer can only use ptrace.
    pub has_only_ptrace: bool,
    pub enforcement: Enforcement,
    pub runtime: &'a FamilyRuntime,
    pub cwd: &'a Path,
}

/// A side effect that may explain the failure, and what ends it.
type FailureHint = (SideEffect, Remedy);

/// Words that one line of the output must all have. A `|` separates the ways to spell one.
type Sign = &'static [&'static str];

const NOT_PERMITTED: &str = "permission denied|operation not permitted|eacces|eperm";
const CUT_OFF: Sign = &["network is unreachable|temporary failure in name resolution"];
const CROSS_DEVICE: &str = "cross-device link|exdev";

/// A sign, and the layers that are its cause where they are in force.
const OF_LAYERS: &[(Sign, &[Layer], SideEffect)] = &[
    (
        &["no new privileges|effective uid is not 0|must be setuid|must be owned by uid 0|must be suid"],
        &[Namespaces, Landlock, Observer],
        SideEffect::NoSetuid,
    ),
    (
        &["mount|pivot_root|bwrap: |root filesystem propagation", NOT_PERMITTED],
        &[Landlock],
        SideEffect::NoMounts,
    ),
    (&["seccomp", "device or resource busy|ebusy"], &[Observer], SideEffect::OneListener),
];

/// Like [`OF_LAYERS`], for a job without the observer. The observer would explain these itself, by a finding.
const OF_UNNAMED_REFUSALS: &[(Sign, &[Layer], SideEffect)] = &[
    (&["read-only file system"], &[Namespaces, Landlock], SideEffect::ReadOnlyHome),
    (&[NOT_PERMITTED], &[Landlock], SideEffect::LandlockRefusal),
];

/// In a user namespace, other users' files seem to belong to nobody.
const OF_UNMAPPED_OWNERS: &[Sign] = &[
    &["bad owner or permissions|bad ownership|must be owned by root|nogroup"],
    &["65534", "uid|gid|owner|user|group"],
];

/// A traceback has the call and its error on different lines, so these two are looked for separately.
const CHANGES_IDS: Sign = &[
    "setuid|setgid|seteuid|setegid|setreuid|setregid|setresuid|setresgid|chown|chgrp|changing group|changing ownership",
];
const WANTS_TERMINAL: Sign = &["inappropriate ioctl for device|not a tty|not a terminal|/dev/tty"];
const INVALID_ARGUMENT: Sign = &["invalid argument|einval|errno 22"];
/// rustc says this of a dependency that was built again after the crate that links it.
const STALE_DEPENDENCY: Sign = &["found possibly newer version of crate|can't find crate for"];

/// Whether the output spells EINTR.
pub fn names_an_interruption(output: &str) -> bool {
    shows(output, &["interrupted system call|interruptederror"]) || output.contains("EINTR")
}

fn shows(output: &str, sign: Sign) -> bool {
    let has_all =
        |line: &str| sign.iter().all(|word| word.split('|').any(|spelling| line.contains(spelling)));
    output.to_ascii_lowercase().lines().any(has_all)
}

/// The device that holds a path.
fn disk(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|found| found.dev())
}

impl Symptoms<'_> {
    /// The hints that switch the observer off come last, as they cost the most protection.
    pub fn hints(&self) -> Vec<TestNote> {
        let mut hints: Vec<FailureHint> =
            self.refusals.iter().filter_map(|refusal| self.for_refusal(refusal)).collect();
        hints.extend(self.for_mechanism());
        hints.extend(self.for_network());
        hints.extend(self.for_link());
        hints.extend(self.for_room());
        hints.extend(self.for_secret());
        hints.extend(self.for_cargo());
        if self.shows(WANTS_TERMINAL) {
            hints.push((SideEffect::NoTerminal, Remedy::Terminal));
        }
        // A secret that cannot be read shows the signs of Landlock or seatbelt, which are the wrong things to give up.
        let names_a_secret = hints.iter().any(|(effect, _)| matches!(effect, SideEffect::HiddenSecret(_)));
        for (effect, remedy) in self.for_layers() {
            if !(names_a_secret && effect == SideEffect::LandlockRefusal) {
                hints.push((effect, remedy));
            }
        }
        if !names_a_secret {
            hints.extend(self.for_seatbelt());
        }
        hints.dedup();
        hints.sort_by_key(|(_, remedy)| {
            matches!(remedy, Remedy::MoveOrSwitchOff { layers, .. } if layers.contains(Observer))
        });
        hints.into_iter().map(|(effect, remedy)| TestNote::Hint(effect, remedy)).collect()
    }

    fn shows(&self, sign: Sign) -> bool {
        self.output.is_some_and(|output| shows(output, sign))
    }

    /// The remedy of switching off those of these layers that are in force, if any is.
    fn switch_off(&self, layers: &[Layer]) -> Option<Remedy> {
        let layers = Layers::from_iter(layers.iter().copied()) & self.enforcement.layers;
        (!layers.is_empty()).then_some(Remedy::MoveOrSwitchOff { sandboxes_to: None, layers })
    }

    /// Most programs go on without what they were refused, so the refusal alone says little.
    fn for_refusal(&self, refusal: &SideEffect) -> Option<FailureHint> {
        let may_show = |sign| self.output.is_none() || self.shows(sign);
        let remedy = match refusal {
            // Cargo tries its locks there whenever it runs, and does without. `for_cargo` tells when it cannot.
            SideEffect::CacheRefused(path)
                if self.cargo_home().is_some_and(|home| path.starts_with(resolve(home))) =>
            {
                return None;
            }
            SideEffect::IdsUnmapped => self.switch_off(&[Namespaces])?,
            SideEffect::CacheRefused(path) if may_show(&[NOT_PERMITTED]) => Remedy::AllowWrite(path.clone()),
            SideEffect::NoSystemBus(socket) if may_show(&["bus|permission denied"]) => {
                Remedy::AllowSocket(socket.clone())
            }
            SideEffect::HiddenSecret(path) => Remedy::AllowRead(path.clone()),
            SideEffect::ClosedPort(port) if self.shows(&["refused|failed to connect|could not connect"]) => {
                Remedy::AllowPort(*port)
            }
            SideEffect::NoIoUring if self.shows(&["io_uring|io-uring|function not implemented|enosys"]) => {
                self.switch_off(&[Observer])?
            }
            _ => return None,
        };
        Some((refusal.clone(), remedy))
    }

    /// For a hidden secret that the output names, and that the observer has not reported.
    fn for_secret(&self) -> Option<FailureHint> {
        let policy = self.runtime.policy();
        let is_named = |secret: &&Secret| {
            self.output.is_some_and(|output| output.contains(&*secret.path.to_string_lossy()))
        };
        let is_known =
            |secret: &&Secret| self.refusals.contains(&SideEffect::HiddenSecret(secret.path.clone()));
        let secret = policy.hidden_secrets().iter().filter(|secret| !is_known(secret)).find(is_named)?;
        if Hiding::of(policy, self.enforcement.layers) == Hiding::Impossible {
            return None;
        }
        Some((SideEffect::HiddenSecret(secret.path.clone()), Remedy::AllowRead(secret.path.clone())))
    }

    /// The user's CARGO_HOME, if the test got it unasked.
    fn cargo_home(&self) -> Option<&Path> {
        let folder = self.runtime.profile.environment.default_cargo_home()?;
        let hides_secrets = Hiding::of(self.runtime.policy(), self.enforcement.layers) != Hiding::Impossible;
        if hides_secrets || !cargo_home::has_credentials(folder) { Some(folder) } else { None }
    }

    fn for_cargo(&self) -> Option<FailureHint> {
        if let Some(folder) = self.cargo_home() {
            let names_folder = self.output?.contains(&*folder.join("").to_string_lossy());
            let was_refused = self.shows(&[NOT_PERMITTED]) || self.shows(&["read-only file system"]);
            let is_cause = names_folder && was_refused && !self.enforcement.layers.is_empty();
            return is_cause.then_some((SideEffect::ReadOnlyCargoHome, Remedy::OwnCargoHome));
        }
        // Cargo knows a dependency by the path of its source, which now leads through each test's own HOME.
        let was_building =
            self.has_timed_out && self.shows(&["   compiling |blocking waiting for file lock"]);
        let has_own_cargo_home = self.runtime.profile.home.has_cargo_registry();
        let is_cause = has_own_cargo_home && (was_building || self.shows(STALE_DEPENDENCY));
        is_cause.then_some((SideEffect::CargoBuildsAgain, Remedy::Pass("CARGO_HOME")))
    }

    fn for_mechanism(&self) -> Option<FailureHint> {
        let is_traced = self.enforcement.observes() && self.enforcement.mechanism == Mechanism::Ptrace;
        let asks_for_ptrace = self.runtime.family.observe_by == Mechanism::Ptrace;
        if is_traced && self.shows(&["ptrace|leaksanitizer"]) {
            if asks_for_ptrace {
                return Some((SideEffect::NoDebugger, Remedy::ObserveBy(Mechanism::Notify)));
            }
            if self.has_only_ptrace {
                return Some((SideEffect::NoDebugger, self.switch_off(&[Observer])?));
            }
        }
        if !self.was_interrupted || asks_for_ptrace {
            return None;
        }
        let remedy = match self.output {
            None => Remedy::PtraceFlag,
            Some(output) if names_an_interruption(output) => Remedy::ObserveBy(Mechanism::Ptrace),
            Some(_) => return None,
        };
        Some((SideEffect::InterruptedCall, remedy))
    }

    fn for_network(&self) -> Option<FailureHint> {
        if self.runtime.family.network == Network::Private && self.shows(CUT_OFF) {
            return Some((SideEffect::PrivateNetwork, Remedy::GuardedNetwork));
        }
        let shares_ports = self.had_neighbours && self.enforcement.network != Network::Private;
        let has_clashed = shares_ports && self.shows(&["address already in use|eaddrinuse"]);
        has_clashed.then_some((SideEffect::PortInUse, Remedy::Prove))
    }

    /// A link or a rename between the project and the sandbox works only if both are on one disk, with no mount of the
    /// namespaces between them.
    fn for_link(&self) -> Option<FailureHint> {
        if !self.shows(&[CROSS_DEVICE]) {
            return None;
        }
        let mut sandboxes_to = None;
        if disk(&self.runtime.policy().run_directory) != disk(self.cwd) {
            sandboxes_to = Some(other_places(self.cwd).find(|place| disk(place) == disk(self.cwd))?.into());
        }
        // Landlock gives the same error for a link to a file that the test may not write.
        let is_link = self.shows(&["hard link|hardlink|.link(|, link '"]);
        let layers =
            (if is_link { Namespaces | Landlock } else { Namespaces.into() }) & self.enforcement.layers;
        let has_remedy = sandboxes_to.is_some() || !layers.is_empty();
        has_remedy
            .then_some((SideEffect::NoLinksAcrossMounts, Remedy::MoveOrSwitchOff { sandboxes_to, layers }))
    }

    fn for_room(&self) -> Option<FailureHint> {
        if !self.shows(&["no space left on device|enospc|disk quota exceeded"]) {
            return None;
        }
        let present = self.runtime.policy().run_directory.parent()?;
        let others = other_places(self.cwd).filter(|place| disk(place) != disk(present));
        let roomiest = others.max_by_key(|place| room(place)).filter(|place| room(place) > room(present))?;
        let remedy = Remedy::MoveOrSwitchOff { sandboxes_to: Some(roomiest.into()), layers: Layers::EMPTY };
        Some((SideEffect::NoRoom(present.into()), remedy))
    }

    fn for_layers(&self) -> Vec<FailureHint> {
        let unnamed = if self.enforcement.observes() { &[] } else { OF_UNNAMED_REFUSALS };
        let shown = OF_LAYERS.iter().chain(unnamed).filter(|(sign, ..)| self.shows(sign));
        let mut causes: Vec<_> = shown.map(|(_, layers, effect)| (effect.clone(), *layers)).collect();
        if !self.enforcement.layers.contains(Namespaces) {
            causes.retain(|(effect, _)| *effect != SideEffect::ReadOnlyHome);
        }
        // Root has no user namespace.
        if !rustix::process::geteuid().is_root() {
            if OF_UNMAPPED_OWNERS.iter().any(|sign| self.shows(sign)) {
                causes.push((SideEffect::OwnersUnmapped, &[Namespaces]));
            }
            // The observer sees these calls itself.
            if !self.enforcement.observes() && self.shows(CHANGES_IDS) && self.shows(INVALID_ARGUMENT) {
                causes.push((SideEffect::IdsUnmapped, &[Namespaces]));
            }
        }
        if let Some(path) = self.hidden_in_tmp() {
            causes.push((SideEffect::HiddenInTmp(path.into()), &[Namespaces]));
        }
        causes.into_iter().filter_map(|(effect, layers)| Some((effect, self.switch_off(layers)?))).collect()
    }

    fn for_seatbelt(&self) -> Vec<FailureHint> {
        let (Some(output), Some(switch_off)) = (self.output, self.switch_off(&[Layer::Seatbelt])) else {
            return Vec::new();
        };
        let mut hints = Vec::new();
        for effect in seatbelt::side_effects(output, &self.runtime.policy().homes) {
            let remedy = match &effect {
                SideEffect::SeatbeltClosesFolder(folder) => Remedy::AllowWrite(folder.clone()),
                _ => switch_off.clone(),
            };
            hints.push((effect, remedy));
        }
        hints
    }

    /// An entry of the real `/tmp` that the output names, and that the test could not see.
    fn hidden_in_tmp(&self) -> Option<&str> {
        let output = self.output?;
        let shown = self.runtime.policy().shown_in_tmp(self.enforcement.layers)?;
        let mentioned = output.match_indices("/tmp/").map(|(at, prefix)| {
            let name = output[at + prefix.len()..]
                .split(|c: char| !c.is_alphanumeric() && !"._-".contains(c))
                .next();
            &output[at..at + prefix.len() + name.unwrap_or_default().len()]
        });
        let is_hidden =
            |path: &Path| path != "/tmp/" && path.exists() && !shown.iter().any(|entry| **entry == *path);
        mentioned.take(100).find(|path| is_hidden(Path::new(path)))
    }
}
