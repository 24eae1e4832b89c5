//! Landlock: the kernel refuses writes, connections and signals that leave what the policy grants, and reads of secrets.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope,
};

use super::{grant_trials, is_in_writable_folder};
use crate::base::paths::entries_of;
use crate::confine::{Confinement, ConfiningLayer, Coverage, ObserverStart, hiding};
use crate::model::{FileChange, FileIdentity, Guard, Layer, Layers, Obstacle, Refusal};
use crate::policy::{Access, Decision, Origin, Policy, Target};

/// Before this, Landlock refuses every rename from one folder to another.
const OLDEST_ABI: i32 = 2;
const TRUNCATE_ABI: i32 = 3;
const SIGNALS_ABI: i32 = 6;
const SOCKETS_ABI: i32 = 9;
const COMMON_DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts"];

pub struct LandlockLayer;

impl ConfiningLayer for LandlockLayer {
    fn layer(&self) -> Layer {
        Layer::Landlock
    }

    fn abi(&self) -> Option<i32> {
        abi().ok()
    }

    fn coverage(&self, guard: Guard) -> Coverage {
        match (guard, self.abi()) {
            (Guard::Home, Some(_)) => Coverage::Content,
            (Guard::Secrets, Some(_))
            | (Guard::Signal, Some(SIGNALS_ABI..))
            | (Guard::Session, Some(SOCKETS_ABI..)) => Coverage::Unnamed,
            _ => Coverage::None,
        }
    }

    fn rules_out(&self, change: &FileChange, _: Decision, policy: &Policy, layers: Layers) -> bool {
        self.abi() >= Some(TRUNCATE_ABI)
            && change.was_written
            && !change.has_other_names
            && !is_in_writable_folder(&change.path, policy, layers)
    }

    fn on_launcher_thread(&self, confinement: &Confinement) -> Result<Option<ObserverStart>, Refusal> {
        let (abi, Confinement { policy, enforcement, .. }) = (abi()?, confinement);
        let readable = beside_secrets(policy, enforcement.layers);
        let trials = grant_trials::prepare(&policy.writable_folders(enforcement.layers), &readable);
        restrict(confinement, readable, abi)
            .map_err(|cause| Obstacle::LandlockRules.to(Layer::Landlock).because(cause))?;
        if let Some(lost) = trials.iter().find(|trial| trial.is_refused()) {
            return Err(Obstacle::LandlockGrant(lost.path.display().to_string()).to(Layer::Landlock));
        }
        trials.into_iter().for_each(grant_trials::GrantTrial::keep_open);
        Ok(None)
    }
}

/// The version in use. `TRIPLINE_LANDLOCK_ABI` lowers it, to try what an older kernel does.
fn abi() -> Result<i32, Refusal> {
    const ASK_FOR_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag and no attributes, the call reads no memory and only returns a number.
    let kernel =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, ASK_FOR_VERSION) } as i32;
    if kernel < 0 {
        return Err(Obstacle::NoLandlock.to(Layer::Landlock).because(std::io::Error::last_os_error()));
    }
    let asked = std::env::var("TRIPLINE_LANDLOCK_ABI").ok().and_then(|abi| abi.parse().ok());
    match kernel.min(asked.unwrap_or(kernel)) {
        abi @ OLDEST_ABI.. => Ok(abi),
        abi => Err(Obstacle::OldLandlock { abi }.to(Layer::Landlock)),
    }
}

fn restrict(
    Confinement { policy, enforcement, .. }: &Confinement,
    readable: Vec<PathBuf>,
    abi: i32,
) -> Result<(), RulesetError> {
    // Terminals need their ioctls.
    let handled = AccessFs::from_write(ABI::from(abi)) & !BitFlags::from(AccessFs::IoctlDev);
    let (connect, write) =
        (handled & AccessFs::ResolveUnix, handled & !BitFlags::from(AccessFs::ResolveUnix));
    let overwrite = handled & (AccessFs::WriteFile | AccessFs::Truncate);

    let read = if readable.is_empty() { BitFlags::empty() } else { AccessFs::ReadFile.into() };
    let mut ruleset =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(handled | read)?;
    if abi >= SIGNALS_ABI {
        ruleset = ruleset.scope(Scope::Signal)?;
        if !policy.grants.iter().any(|grant| matches!(grant.target, Target::AbstractSocket(_))) {
            ruleset = ruleset.scope(Scope::AbstractUnixSocket)?;
        }
    }

    let mut rules: Vec<(PathBuf, _)> =
        policy.writable_folders(enforcement.layers).into_iter().map(|it| (it, write)).collect();
    rules.extend(readable.into_iter().map(|path| (path, read)));
    for grant in &policy.grants {
        let Some(base) = grant.path_rule().map(|rule| rule.base()) else { continue };
        match grant.access {
            // A rule on all of /dev would reach a home in /dev/shm, such as a control's decoy.
            Access::Overwrite if base == "/dev" && policy.homes.iter().any(|home| home.starts_with(base)) => {
                rules.extend(COMMON_DEVICES.iter().map(|device| (device.into(), overwrite)));
            }
            Access::Overwrite => rules.push((base.to_owned(), overwrite)),
            Access::Connect if grant.origin == Origin::SystemService => {
                rules.push((base.to_owned(), connect))
            }
            // By folder, since a server that restarts makes a new socket. A test's own sockets need no rule.
            Access::Connect => {
                rules.extend(base.ancestors().find(|it| it.is_dir()).map(|it| (it.to_owned(), connect)))
            }
            Access::Read
            | Access::Write
            | Access::WriteScratch
            | Access::RefreshIndex
            | Access::WriteOwnSandbox => {}
        }
    }

    let mut ruleset = ruleset.create()?;
    for (path, access) in rules.into_iter().filter(|(_, access)| !access.is_empty()) {
        if let Ok(handle) = PathFd::new(path) {
            ruleset = ruleset.add_rule(PathBeneath::new(handle, access))?;
        }
    }
    ruleset.restrict_self().map(drop)
}

/// All that may be read, or nothing if no secret is to be kept from that.
///
/// Masks may be read too. This layer then holds where a program outside replaces a file, which removes its mask.
fn beside_secrets(policy: &Policy, layers: Layers) -> Vec<PathBuf> {
    if hiding::to_hide(policy).is_empty() {
        return Vec::new();
    }
    let is_masked = layers.contains(Layer::Namespaces);
    let within_reach = hiding::within_landlocks_reach(policy, layers);
    let secrets: BTreeSet<&Path> = within_reach.filter(|secret| !(is_masked && secret.is_dir())).collect();
    let way: BTreeSet<&Path> = secrets.iter().flat_map(|secret| secret.ancestors().skip(1)).collect();
    // A rule holds for an inode, and a bind mount or a hard link gives one a second name.
    let identity = |path: &Path| Some(FileIdentity::from(&path.symlink_metadata().ok()?));
    let closed = if is_masked { way.clone() } else { &way | &secrets };
    let closed: HashSet<FileIdentity> = closed.into_iter().filter_map(identity).collect();
    let entries = way.iter().flat_map(|folder| entries_of(folder));
    entries
        .filter(|entry| !entry.is_symlink() && identity(entry).is_some_and(|it| !closed.contains(&it)))
        .collect()
}
