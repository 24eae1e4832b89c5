//! Landlock: the kernel refuses the writes, connections and signals that the policy does not grant, and reads of
//! secrets.
//!
//! Landlock's rules only grant, and only whole folders or files. So this layer leaves the checkout writable, and the
//! finer rules to the observer. What it can do depends on the version of the kernel's interface, its ABI.
//!
//! It is set up once for each worker, and not for each test. A sandbox lies in a temp folder, which is granted anyway,
//! and the observer keeps tests out of each other's.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope,
};

use super::{grant_trials, is_in_writable_folder};
use crate::base::paths::entries_of;
use crate::confine::{Confinement, ConfiningLayer, ObserverStart, Strength, hiding};
use crate::model::{FileChange, FileIdentity, Guard, Layer, Layers, Obstacle, Refusal};
use crate::policy::{Access, Decision, Origin, Policy, Target};

/// Before this version, Landlock refuses every rename from one folder to another.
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

    fn strength(&self, guard: Guard) -> Strength {
        let Some(abi) = self.abi() else { return Strength::None };
        match guard {
            Guard::Home => Strength::ContentOnly,
            Guard::Secrets => Strength::StopsSilently,
            Guard::Signal if abi >= SIGNALS_ABI => Strength::StopsSilently,
            Guard::Session if abi >= SOCKETS_ABI => Strength::StopsSilently,
            Guard::Signal | Guard::Session | Guard::Checkout | Guard::Network | Guard::Leak | Guard::Env => {
                Strength::None
            }
        }
    }

    fn rules_out(&self, change: &FileChange, _: Decision, policy: &Policy, layers: Layers) -> bool {
        self.abi() >= Some(TRUNCATE_ABI)
            && change.was_written
            && !change.has_other_names
            && !is_in_writable_folder(&change.path, policy, layers)
    }

    fn on_launcher_thread(&self, confinement: &Confinement) -> Result<Option<ObserverStart>, Refusal> {
        let abi = abi()?;
        let Confinement { policy, enforcement, .. } = confinement;
        let readable = readable_paths(policy, enforcement.layers);
        let trials = grant_trials::prepare(&policy.writable_folders(enforcement.layers), &readable);
        restrict(confinement, readable, abi)
            .map_err(|cause| Obstacle::LandlockRules.to(Layer::Landlock).because(cause))?;
        if let Some(lost) = trials.iter().find(|trial| trial.is_refused()) {
            return Err(Obstacle::LandlockGrant(lost.path.display().to_string()).to(Layer::Landlock));
        }
        for trial in trials {
            trial.keep_open();
        }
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

/// Confines the calling thread.
fn restrict(confinement: &Confinement, readable: Vec<PathBuf>, abi: i32) -> Result<(), RulesetError> {
    let Confinement { policy, enforcement, .. } = confinement;
    // Terminals need their ioctls, so those are not restricted.
    let handled = AccessFs::from_write(ABI::from(abi)) & !BitFlags::from(AccessFs::IoctlDev);
    let write = handled & !BitFlags::from(AccessFs::ResolveUnix);
    let read = if readable.is_empty() { BitFlags::empty() } else { AccessFs::ReadFile.into() };

    let mut ruleset =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(handled | read)?;
    if abi >= SIGNALS_ABI {
        ruleset = ruleset.scope(Scope::Signal)?;
        if !policy.grants.iter().any(|grant| matches!(grant.target, Target::AbstractSocket(_))) {
            ruleset = ruleset.scope(Scope::AbstractUnixSocket)?;
        }
    }

    let mut rules = Vec::new();
    rules.extend(policy.writable_folders(enforcement.layers).into_iter().map(|folder| (folder, write)));
    rules.extend(readable.into_iter().map(|path| (path, read)));
    rules.extend(device_and_socket_rules(policy, handled));

    let mut ruleset = ruleset.create()?;
    for (path, access) in rules {
        if !access.is_empty()
            && let Ok(handle) = PathFd::new(path)
        {
            ruleset = ruleset.add_rule(PathBeneath::new(handle, access))?;
        }
    }
    ruleset.restrict_self()?;
    Ok(())
}

/// The rules for the grants to overwrite and to connect. `handled` holds the rights that this kernel restricts.
fn device_and_socket_rules(
    policy: &Policy,
    handled: BitFlags<AccessFs>,
) -> Vec<(PathBuf, BitFlags<AccessFs>)> {
    let connect = handled & AccessFs::ResolveUnix;
    let overwrite = handled & (AccessFs::WriteFile | AccessFs::Truncate);
    let mut rules = Vec::new();
    for grant in &policy.grants {
        let Some(base) = grant.path_rule().map(|rule| rule.base()) else { continue };
        match grant.access {
            // A rule on all of /dev would reach a home in /dev/shm, such as a control's decoy.
            Access::Overwrite if base == "/dev" && policy.homes.iter().any(|home| home.starts_with(base)) => {
                rules.extend(COMMON_DEVICES.iter().map(|device| (device.into(), overwrite)));
            }
            Access::Overwrite => rules.push((base.to_owned(), overwrite)),
            Access::Connect if grant.origin == Origin::SystemService => {
                rules.push((base.to_owned(), connect));
            }
            // The rule is on the folder, since a server that restarts makes a new socket. A test's own sockets need
            // no rule.
            Access::Connect => {
                if let Some(folder) = base.ancestors().find(|path| path.is_dir()) {
                    rules.push((folder.to_owned(), connect));
                }
            }
            Access::Read
            | Access::Write
            | Access::WriteScratch
            | Access::RefreshIndex
            | Access::WriteOwnSandbox => {}
        }
    }
    rules
}

/// The paths under which tests may read: every entry of the folders above the secrets, other than those folders and
/// the secrets. An empty list means that reading is not restricted.
///
/// Under namespaces the mask over a secret file may be read too. A program outside that replaces the file removes its
/// mask, and this layer then hides the new file.
fn readable_paths(policy: &Policy, layers: Layers) -> Vec<PathBuf> {
    if hiding::to_hide(policy).is_empty() {
        return Vec::new();
    }
    let is_masked = layers.contains(Layer::Namespaces);
    let secrets: BTreeSet<&Path> = hiding::hideable_by_landlock(policy, layers)
        .filter(|secret| !(is_masked && secret.is_dir()))
        .collect();
    let folders_above: BTreeSet<&Path> =
        secrets.iter().flat_map(|secret| secret.ancestors().skip(1)).collect();

    // A rule holds for an inode, and a bind mount or a hard link gives an inode a second name. So what must not be
    // granted is known by its identity, and not by its path.
    let identity = |path: &Path| Some(FileIdentity::from(&path.symlink_metadata().ok()?));
    let mut closed: HashSet<FileIdentity> = folders_above.iter().copied().filter_map(identity).collect();
    if !is_masked {
        closed.extend(secrets.iter().copied().filter_map(identity));
    }

    let mut readable = Vec::new();
    for entry in folders_above.into_iter().flat_map(entries_of) {
        if !entry.is_symlink() && identity(&entry).is_some_and(|file| !closed.contains(&file)) {
            readable.push(entry);
        }
    }
    readable
}
