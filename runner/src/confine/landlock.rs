//! Landlock: the kernel refuses writes, connections and signals that leave what the policy grants.

use std::path::{Path, PathBuf};

use landlock::{
    ABI, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope,
};

use super::{Confinement, Refusal};
use crate::model::Layer;
use crate::policy::SYSTEM_SOCKETS;

/// Before this, Landlock refuses every rename from one folder to another.
const OLDEST_ABI: i32 = 2;
const COMMON_DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts"];

/// The version in use. `TRIPLINE_LANDLOCK_ABI` lowers it, to try what an older kernel does.
pub fn abi() -> Result<i32, Refusal> {
    const ASK_FOR_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag and no attributes, the call reads no memory and only returns a number.
    let kernel =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, ASK_FOR_VERSION) } as i32;
    if kernel < 0 {
        let reason =
            format!("this kernel has no Landlock, or denies it: {}", std::io::Error::last_os_error());
        return Err(Refusal::of(Layer::Landlock, reason));
    }
    let asked = std::env::var("TRIPLINE_LANDLOCK_ABI").ok().and_then(|abi| abi.parse().ok());
    match kernel.min(asked.unwrap_or(kernel)) {
        abi @ OLDEST_ABI.. => Ok(abi),
        abi => Err(Refusal::of(Layer::Landlock, format!("Landlock ABI {abi} would refuse ordinary renames"))),
    }
}

/// Confines the calling thread, and all that it starts.
pub fn restrict_thread(confinement: &Confinement) -> Result<(), Refusal> {
    restrict(confinement, abi()?)
        .map_err(|cause| Refusal::of(Layer::Landlock, format!("Landlock refused its rules: {cause}")))
}

fn restrict(Confinement { policy, layers, .. }: &Confinement, abi: i32) -> Result<(), RulesetError> {
    // Terminals need their ioctls.
    let handled = AccessFs::from_write(ABI::from(abi)) & !BitFlags::from(AccessFs::IoctlDev);
    let (connect, write) =
        (handled & AccessFs::ResolveUnix, handled & !BitFlags::from(AccessFs::ResolveUnix));
    let overwrite = handled & (AccessFs::WriteFile | AccessFs::Truncate);

    let mut ruleset =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(handled)?;
    if abi >= 6 {
        ruleset = ruleset.scope(Scope::Signal)?;
        if policy.allowed_abstract_sockets.is_empty() {
            ruleset = ruleset.scope(Scope::AbstractUnixSocket)?;
        }
    }

    let mut grants: Vec<(PathBuf, _)> =
        policy.writable_folders(*layers).into_iter().map(|it| (it, write)).collect();
    // A grant on all of /dev would reach a home in /dev/shm, such as a control's decoy.
    let devices: &[&str] =
        if policy.homes.iter().any(|home| home.starts_with("/dev")) { COMMON_DEVICES } else { &["/dev"] };
    grants.extend(devices.iter().chain(&["/proc"]).map(|path| (path.into(), overwrite)));
    // By folder, since a server that restarts makes a new socket. A test's own sockets need no grant.
    let allowed =
        policy.allowed_sockets.iter().filter_map(|rule| rule.base().ancestors().find(|it| it.is_dir()));
    let system = SYSTEM_SOCKETS.iter().map(Path::new);
    grants.extend(allowed.chain(system).map(|path| (path.to_owned(), connect)));

    let mut ruleset = ruleset.create()?;
    for (path, access) in grants.into_iter().filter(|(_, access)| !access.is_empty()) {
        if let Ok(handle) = PathFd::new(path) {
            ruleset = ruleset.add_rule(PathBeneath::new(handle, access))?;
        }
    }
    ruleset.restrict_self().map(drop)
}
