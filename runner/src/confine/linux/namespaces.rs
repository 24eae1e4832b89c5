//! User, mount, PID and IPC namespaces: a private `/tmp`, a read-only home, masked secrets, and no outside process or
//! shared memory in sight.
//!
//! Setting up takes two steps, because a new PID namespace holds only the children of the process that made it. The
//! keeper makes the namespaces in [`enter`] and forks the worker. The worker, as their first process, calls
//! [`lay_out_mounts`].

use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{AtFlags, CWD, StatVfsMountFlags, StatxFlags};
use rustix::mount::{MountFlags, MountPropagationFlags, mount_bind_recursive};
use rustix::thread::UnshareFlags;

use super::{is_in_writable_folder, owners};
use crate::base::paths::{AnyPath, lies_in};
use crate::confine::{Confinement, ConfiningLayer, Strength, hiding};
use crate::model::{Feature, FileChange, Guard, Layer, Layers, Network, Obstacle, Refusal};
use crate::policy::{Decision, Policy};

pub struct NamespacesLayer;

impl ConfiningLayer for NamespacesLayer {
    fn layer(&self) -> Layer {
        Layer::Namespaces
    }

    fn strength(&self, guard: Guard) -> Strength {
        match guard {
            Guard::Home | Guard::Signal | Guard::Secrets => Strength::StopsSilently,
            Guard::Checkout | Guard::Session | Guard::Network | Guard::Leak | Guard::Env => Strength::None,
        }
    }

    fn rules_out(&self, change: &FileChange, _: Decision, policy: &Policy, layers: Layers) -> bool {
        let path = &*change.path;
        // Only the home's own mount is made read-only, and not those inside it.
        let is_on_mount_of = |home: &Path| lies_in(path, home) && mount_of(path) == mount_of(home);
        !change.has_other_names
            && read_only_homes(policy, layers).any(is_on_mount_of)
            && !is_in_writable_folder(path, policy, layers)
    }

    fn before_fork(&self, confinement: &Confinement) -> Result<(), Refusal> {
        enter(confinement)
    }

    fn in_worker(&self, confinement: &Confinement, scratch: &Path, serial: u32) -> Result<(), Refusal> {
        lay_out_mounts(confinement, scratch, serial)
    }
}

/// The mount that holds a path, or would. Kernels before 5.8 tell only its device.
fn mount_of(path: &Path) -> Option<(u64, u64)> {
    let existing = path.ancestors().find(|path| path.exists())?;
    let found = rustix::fs::statx(CWD, existing, AtFlags::empty(), StatxFlags::MNT_ID);
    Some((existing.metadata().ok()?.dev(), found.map_or(0, |found| found.stx_mnt_id)))
}

/// Makes the namespaces, which the next child is the first process of. The process must have one thread.
fn enter(confinement: &Confinement) -> Result<(), Refusal> {
    let uid = rustix::process::geteuid();
    let gid = rustix::process::getegid();
    // In a user namespace root would lose its power over others' files, and correct tests would fail.
    if !uid.is_root() {
        owners::remember_caller();
        unshare(UnshareFlags::NEWUSER).map_err(refusal(Obstacle::NoUserNamespaces))?;
        keep_own_ids(uid.as_raw(), gid.as_raw()).map_err(refusal(Obstacle::NoUserMapping))?;
    }
    unshare(UnshareFlags::NEWNS | UnshareFlags::NEWPID | UnshareFlags::NEWIPC)
        .map_err(refusal(Obstacle::NoMountNamespaces))?;
    if confinement.enforcement.network == Network::Private {
        unshare(UnshareFlags::NEWNET).and_then(|()| raise_loopback()).map_err(|cause| Refusal {
            feature: Feature::PrivateNetwork,
            ..refusal(Obstacle::NoNetworkNamespaces)(cause)
        })?;
    }
    Ok(())
}

/// Gives the caller's user and group the same ids inside the user namespace as outside.
fn keep_own_ids(uid: u32, gid: u32) -> io::Result<()> {
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))
}

/// Lays out the mounts, as the namespace's first process. `folder` becomes `/tmp`.
fn lay_out_mounts(confinement: &Confinement, folder: &Path, serial: u32) -> Result<(), Refusal> {
    let policy = &confinement.policy;
    rustix::mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)
        .map_err(refusal(Obstacle::NoMounts))?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    rustix::mount::mount("proc", "/proc", "proc", flags, None).map_err(refusal(Obstacle::NoNewProc))?;
    // An error here breaks only ssh, and a test that fails on it gets a hint.
    let adopted = owners::adopt_ssh_includes(&folder.with_added_extension("ssh"));
    let _ = adopted.and_then(|files| files.iter().try_for_each(|file| make_read_only(file)));
    protect_homes(confinement).map_err(refusal(Obstacle::NoReadOnlyHome))?;
    mask_secrets(policy, &folder.with_added_extension("mask")).map_err(refusal(Obstacle::NoMasks))?;
    if let Some(needed) = &policy.shown_in_tmp(confinement.enforcement.layers) {
        replace_tmp(folder, needed).map_err(refusal(Obstacle::NoPrivateTmp))?;
    }
    spread_process_ids(serial);
    Ok(())
}

/// Makes each worker count its process ids from another start.
///
/// Scripts name files after `$$`, also in folders that all workers and all runs share. Steps of the golden ratio keep
/// the starts far apart for any number of workers.
fn spread_process_ids(serial: u32) {
    let pid_max: u32 =
        fs::read_to_string("/proc/sys/kernel/pid_max").map_or(0, |text| text.trim().parse().unwrap_or(0));
    let golden_ratio = (1.0 + 5_f64.sqrt()) / 2.0;
    let start = f64::from(pid_max.min(1 << 22)) * (f64::from(serial) * golden_ratio).fract();
    let _ = fs::write("/proc/sys/kernel/ns_last_pid", (start as u32).to_string());
}

/// The homes that no grant opens whole. A temp folder that holds a home does not open it.
fn read_only_homes(policy: &Policy, layers: Layers) -> impl Iterator<Item = &Path> {
    let writable = policy.writable_folders(layers);
    let is_open = move |home: &Path| {
        writable
            .iter()
            .any(|folder| home == folder || (lies_in(home, folder) && !policy.is_temp_folder(folder)))
    };
    policy
        .homes
        .iter()
        .map(|home| &**home)
        .filter(move |home| home.parent().is_some() && home.is_dir() && !is_open(home))
}

/// Makes each home read-only. The writable folders inside it first get mounts of their own, which stay writable.
fn protect_homes(Confinement { policy, enforcement, .. }: &Confinement) -> io::Result<()> {
    let writable = policy.writable_folders(enforcement.layers);
    for home in read_only_homes(policy, enforcement.layers) {
        let inside: Vec<&PathBuf> = writable.iter().filter(|folder| lies_in(folder, home)).collect();
        for &folder in &inside {
            // Only the outermost folders get a mount, because a rename cannot cross from one mount to another.
            if !inside.iter().any(|&outer| outer != folder && lies_in(folder, outer)) {
                mount_bind_recursive(folder, folder)?;
            }
        }
        mount_bind_recursive(home, home)?;
        make_read_only(home)?;
    }
    Ok(())
}

/// Covers each secret with an empty file or folder. The empty file is made at the path `empty`.
fn mask_secrets(policy: &Policy, empty: &Path) -> io::Result<()> {
    for secret in hiding::to_hide(policy).iter().map(|secret| &*secret.path) {
        if secret.is_dir() {
            rustix::mount::mount("tmpfs", secret, "tmpfs", MountFlags::RDONLY, c"mode=700")?;
        } else if secret.exists() {
            fs::File::options().create(true).append(true).mode(0o600).open(empty)?;
            rustix::mount::mount_bind(empty, secret)?;
            make_read_only(secret)?;
        }
    }
    Ok(())
}

fn make_read_only(mount: &Path) -> io::Result<()> {
    Ok(rustix::mount::mount_remount(mount, MountFlags::BIND | MountFlags::RDONLY | locked_flags(mount)?, "")?)
}

/// The flags that a remount in a user namespace must repeat.
fn locked_flags(mount: &Path) -> io::Result<MountFlags> {
    let present = rustix::fs::statvfs(mount)?.f_flag;
    let mut flags = MountFlags::empty();
    flags.set(MountFlags::NOSUID, present.contains(StatVfsMountFlags::NOSUID));
    flags.set(MountFlags::NODEV, present.contains(StatVfsMountFlags::NODEV));
    flags.set(MountFlags::NOEXEC, present.contains(StatVfsMountFlags::NOEXEC));
    Ok(flags)
}

/// Mounts `folder` over `/tmp`, and brings in the entries of the real `/tmp` that tests need.
fn replace_tmp(folder: &Path, needed: &[AnyPath]) -> io::Result<()> {
    fs::create_dir(folder)?;
    fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o1777))?;
    // Once it is covered, the real `/tmp` can be reached only through a descriptor.
    let handle = fs::File::open("/tmp")?;
    let real = Path::new("/proc/self/fd").join(handle.as_raw_fd().to_string());
    rustix::mount::mount_bind(folder, "/tmp")?;
    for entry in needed {
        let source = real.join(entry.file_name().unwrap_or_default());
        let Ok(found) = source.symlink_metadata() else { continue };
        if found.is_symlink() {
            std::os::unix::fs::symlink(source.read_link()?, entry)?;
            continue;
        }
        if found.is_dir() {
            fs::create_dir(entry)?;
        } else {
            fs::write(entry, "")?;
        }
        mount_bind_recursive(&source, &**entry)?;
    }
    Ok(())
}

fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: the danger is in unsharing the descriptor table, which no caller asks for.
    Ok(unsafe { rustix::thread::unshare_unsafe(flags) }?)
}

/// Switches on the loopback interface, which is down in a new network namespace.
fn raise_loopback() -> io::Result<()> {
    let socket = std::os::unix::net::UnixDatagram::unbound()?;
    // SAFETY: all zeros are a valid `ifreq`, and the ioctl reads no more than one.
    let failed = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as libc::c_char, b'o' as libc::c_char]);
        request.ifr_ifru.ifru_flags =
            (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) != 0
    };
    if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// A function for `map_err` that turns an error into a refusal of this layer.
fn refusal<E: ToString>(obstacle: Obstacle) -> impl FnOnce(E) -> Refusal {
    move |cause| obstacle.to(Layer::Namespaces).because(cause)
}
