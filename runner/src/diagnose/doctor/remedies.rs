//! How to get a missing layer on this very host.

use std::path::Path;

use crate::model::{Layer, Obstacle};

const NO_MIRRORING: &str = "set `networkingMode=nat` under [wsl2] in .wslconfig, and run `wsl --shutdown`";
const NESTED: &str = "inside another tripline, give that family \
                      `layers = { namespaces = false, landlock = false, observer = false }`";
/// The kernel's settings, each with the value that denies user namespaces, and one that allows them.
const NAMESPACE_SETTINGS: [(&str, &str, &str); 3] = [
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
];

/// What the choice of a remedy depends on.
pub struct HostSigns {
    /// The version of WSL, if the kernel is WSL's.
    wsl: Option<u8>,
    is_container: bool,
    /// The assignments that would allow user namespaces.
    settings: Vec<String>,
}

impl HostSigns {
    /// `root` is the root of the file system, or a test's stand-in for it.
    pub fn read(root: &Path) -> Self {
        let release = kernel_setting(root, "kernel.osrelease");
        let wsl = if release.contains("-Microsoft") {
            Some(1)
        } else if release.contains("microsoft") {
            Some(2)
        } else {
            None
        };
        let mut settings = Vec::new();
        for (name, denies, allows) in NAMESPACE_SETTINGS {
            if kernel_setting(root, name) == denies {
                settings.push(format!("{name}={allows}"));
            }
        }
        let is_container = [".dockerenv", "run/.containerenv"].iter().any(|file| root.join(file).exists());
        Self { wsl, is_container, settings }
    }

    /// WSL's mirrored networking takes the one seccomp listener that a process can have.
    pub fn way_out_of_wsl_listener(&self) -> Option<&str> {
        if self.wsl.is_some() { Some(NO_MIRRORING) } else { None }
    }

    /// The first arm that fits wins, so the more specific advice comes first.
    pub fn remedy(&self, layer: Layer, obstacle: &Obstacle) -> String {
        // Docker Desktop's containers have WSL's kernel too.
        let is_wsl = self.wsl.is_some() && !self.is_container;
        let remedy = match (layer, obstacle) {
            (_, Obstacle::OtherSystem) => "run the tests on Linux too, as in CI",
            (Layer::Seatbelt, Obstacle::InAnotherSandbox) => {
                "start tripline outside that sandbox, such as an agent's"
            }
            (Layer::Seatbelt, _) => "nothing is known to help; please report this page",
            _ if self.wsl == Some(1) => "move to WSL2, with `wsl --set-version DISTRIBUTION 2`",
            (_, Obstacle::OtherListener) if is_wsl => NO_MIRRORING,
            (_, Obstacle::OtherListener) => NESTED,
            (_, Obstacle::LandlockGrant(_)) if is_wsl => "keep your home and your project out of /mnt",
            (_, Obstacle::LandlockGrant(_)) => {
                "keep your home and your project on a local disk, or in a volume"
            }
            (_, Obstacle::PtraceScope(2)) => {
                "`sysctl kernel.yama.ptrace_scope=1`, or get the namespaces layer"
            }
            (_, Obstacle::PtraceScope(_)) => {
                "set kernel.yama.ptrace_scope to 1 in /etc/sysctl.d, and restart"
            }
            (_, Obstacle::NoSubreaper) => {
                "use a container of this machine's own architecture, without emulation"
            }
            (Layer::Namespaces, _) if !self.settings.is_empty() => {
                return format!("`sysctl {}`", self.settings.join(" "));
            }
            (Layer::Namespaces, _) if self.is_container => "start the container with --privileged",
            (Layer::Namespaces, Obstacle::NoMounts) => NESTED,
            (Layer::Namespaces, _) => {
                "lift the seccomp filter or security profile that denies `unshare` here"
            }
            _ if is_wsl => "get a newer kernel, with `wsl --update`",
            (Layer::Landlock, _) if self.is_container => "use Docker 23 or later, on Linux 5.19 or later",
            (Layer::Landlock, _) => "use Linux 5.19 or later, with `landlock` in /sys/kernel/security/lsm",
            (Layer::Observer, Obstacle::NoMemoryReading) if self.is_container => {
                "start the container with --cap-add SYS_PTRACE"
            }
            (Layer::Observer, Obstacle::NoProc) => "mount /proc",
            (Layer::Observer, _) => {
                "use a current kernel with CONFIG_SECCOMP_FILTER, and no filter that denies `seccomp`"
            }
        };
        remedy.to_owned()
    }
}

/// The value that `sysctl NAME` would print, or "" if there is no such setting.
fn kernel_setting(root: &Path, name: &str) -> String {
    let text = std::fs::read_to_string(root.join("proc/sys").join(name.replace('.', "/")));
    text.unwrap_or_default().trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remedy_fits_the_host() {
        let wsl = ("proc/sys/kernel/osrelease", "6.6.87.2-microsoft-standard-WSL2\n");
        let docker = (".dockerenv", "");
        let no_namespaces = (Layer::Namespaces, Obstacle::NoUserNamespaces);
        for (files, (layer, obstacle), expected) in [
            (
                &[("proc/sys/kernel/unprivileged_userns_clone", "0\n")][..],
                no_namespaces.clone(),
                "`sysctl kernel.unprivileged_userns_clone=1`",
            ),
            (
                &[("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n")],
                (Layer::Namespaces, Obstacle::NoMounts),
                "apparmor_restrict_unprivileged_userns=0",
            ),
            (
                &[("proc/sys/user/max_user_namespaces", "63000\n"), docker],
                no_namespaces.clone(),
                "--privileged",
            ),
            (&[("proc/sys/kernel/osrelease", "4.4.0-19041-Microsoft\n")], no_namespaces, "--set-version"),
            (&[wsl], (Layer::Observer, Obstacle::OtherListener), "networkingMode"),
            (&[wsl], (Layer::Landlock, Obstacle::NoLandlock), "wsl --update"),
            (&[wsl, docker], (Layer::Landlock, Obstacle::NoLandlock), "Docker 23"),
            (&[], (Layer::Observer, Obstacle::OtherListener), "another tripline"),
        ] {
            let root = tempfile::tempdir().unwrap();
            for (path, text) in files {
                std::fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
                std::fs::write(root.path().join(path), text).unwrap();
            }
            let remedy = HostSigns::read(root.path()).remedy(layer, &obstacle);
            assert!(remedy.contains(expected), "{files:?}: {remedy}");
        }
    }
}
