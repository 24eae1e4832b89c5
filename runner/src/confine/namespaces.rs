//! User, mount and PID namespaces: a private `/tmp`, a read-only home, and no outside process in sight.

use std::os::fd::AsRawFd;
use std::path::Path;
use std::{fs, io};

use rustix::fs::StatVfsMountFlags;
use rustix::mount::{MountFlags, MountPropagationFlags, mount_bind_recursive};
use rustix::thread::UnshareFlags;

use super::{Confinement, Feature, Refusal};
use crate::base::paths::{AnyPath, lies_in};
use crate::model::{Layer, Network};

/// Makes the namespaces, which the next child is the first process of. The process must have one thread.
pub fn enter(confinement: &Confinement) -> Result<(), Refusal> {
    let (uid, gid) = (rustix::process::geteuid(), rustix::process::getegid());
    // In a user namespace root would lose its power over others' files, and correct tests would fail.
    if !uid.is_root() {
        unshare(UnshareFlags::NEWUSER).map_err(refusal("this host denies user namespaces"))?;
        let identity = |id: u32| format!("{id} {id} 1");
        fs::write("/proc/self/setgroups", "deny")
            .and_then(|()| fs::write("/proc/self/uid_map", identity(uid.as_raw())))
            .and_then(|()| fs::write("/proc/self/gid_map", identity(gid.as_raw())))
            .map_err(refusal("this host denies mapping a user in a namespace"))?;
    }
    unshare(UnshareFlags::NEWNS | UnshareFlags::NEWPID)
        .map_err(refusal("this host denies mount and PID namespaces"))?;
    if confinement.network == Network::Private {
        unshare(UnshareFlags::NEWNET).and_then(|()| raise_loopback()).map_err(|cause| Refusal {
            feature: Feature::PrivateNetwork,
            reason: format!("this host denies network namespaces: {cause}"),
        })?;
    }
    Ok(())
}

/// Lays out the mounts, as the namespace's first process. `folder` becomes `/tmp`.
pub fn furnish(confinement: &Confinement, folder: &Path, serial: u32) -> Result<(), Refusal> {
    let policy = &confinement.policy;
    rustix::mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)
        .map_err(refusal("mounts are denied here"))?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    rustix::mount::mount("proc", "/proc", "proc", flags, None)
        .map_err(refusal("a new /proc is denied here"))?;
    protect_homes(confinement).map_err(refusal("the home cannot be mounted read-only"))?;
    if let Some(needed) = &policy.needed_in_tmp {
        replace_tmp(folder, needed).map_err(refusal("a private /tmp cannot be mounted"))?;
    }
    // Scripts name files after `$$`, also in folders that all workers share.
    let most: u32 =
        fs::read_to_string("/proc/sys/kernel/pid_max").map_or(0, |it| it.trim().parse().unwrap_or(0));
    let start = f64::from(most.min(1 << 22)) * (f64::from(serial) * std::f64::consts::GOLDEN_RATIO).fract();
    let _ = fs::write("/proc/sys/kernel/ns_last_pid", (start as u32).to_string());
    Ok(())
}

fn protect_homes(Confinement { policy, layers, .. }: &Confinement) -> io::Result<()> {
    let writable = policy.writable_folders(*layers);
    for home in policy.homes.iter().filter(|home| home.parent().is_some() && home.is_dir()) {
        let is_temp = |folder: &Path| policy.temp.iter().any(|temp| **temp == *folder);
        if writable.iter().any(|folder| **home == **folder || (lies_in(home, folder) && !is_temp(folder))) {
            continue;
        }
        // Only the outermost: a rename cannot cross from one mount to another.
        let inside: Vec<_> = writable.iter().filter(|folder| lies_in(folder, home)).collect();
        for folder in
            inside.iter().filter(|it| !inside.iter().any(|outer| outer != *it && lies_in(it, outer)))
        {
            mount_bind_recursive(*folder, *folder)?;
        }
        mount_bind_recursive(&**home, &**home)?;
        rustix::mount::mount_remount(
            &**home,
            MountFlags::BIND | MountFlags::RDONLY | locked_flags(home)?,
            "",
        )?;
    }
    Ok(())
}

/// The flags that a remount in a user namespace must repeat.
fn locked_flags(mount: &Path) -> io::Result<MountFlags> {
    let present = rustix::fs::statvfs(mount)?.f_flag;
    let pairs = [
        (StatVfsMountFlags::NOSUID, MountFlags::NOSUID),
        (StatVfsMountFlags::NODEV, MountFlags::NODEV),
        (StatVfsMountFlags::NOEXEC, MountFlags::NOEXEC),
    ];
    Ok(pairs.into_iter().filter(|(shown, _)| present.contains(*shown)).map(|(_, flag)| flag).collect())
}

fn replace_tmp(folder: &Path, needed: &[AnyPath]) -> io::Result<()> {
    fs::create_dir(folder)?;
    fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o1777))?;
    // Once it is covered, the real one can be reached only through a descriptor.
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
        if found.is_dir() { fs::create_dir(entry) } else { fs::write(entry, "") }?;
        mount_bind_recursive(&source, &**entry)?;
    }
    Ok(())
}

fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: the danger is in unsharing the descriptor table, which no caller asks for.
    Ok(unsafe { rustix::thread::unshare_unsafe(flags) }?)
}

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

fn refusal<E: std::fmt::Display>(what: &str) -> impl Fn(E) -> Refusal {
    move |cause| Refusal::of(Layer::Namespaces, format!("{what}: {cause}"))
}
