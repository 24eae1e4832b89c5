//! Works out a family's policy from the machine and the registry. Every grant is made here.

use std::cell::OnceCell;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::{
    Access, Checkout, DeclaredSession, Grant, HomeLayout, Origin, PathRule, Policy, Proxy, RemoteHosts,
    Target, coverage_files, private_tmp,
};
use crate::base::error::Result;
use crate::base::glob;
use crate::base::host::{Environment, Host};
use crate::base::paths::{AnyPath, lies_in, resolve};
use crate::config::{Family, Registry};
use crate::model::{Endpoints, Layer, Network, PortRange};
use crate::sessions::{self, LiveSocket};
use crate::sys::{listening, socket, temp_folders_of_user};

const TEMP_FOLDERS: &[&str] = &["/tmp", "/var/tmp", "/dev/shm"];
const SYSTEM_SOCKETS: &[&str] = &[
    "/dev/log",
    "/run/nscd",
    "/run/nslcd",
    "/run/avahi-daemon",
    "/run/systemd/journal",
    "/run/systemd/resolve",
    "/run/systemd/userdb",
    "/run/samba/winbindd",
    "/var/lib/sss/pipes",
    "/var/run/nscd",
    "/var/run/mDNSResponder",
    "/var/run/syslog",
];

/// What toolchains refresh unasked, under the folder that each variable names.
const CACHES: &[(&str, &[&str])] = &[
    ("CARGO_HOME", &[".package-cache", ".global-cache", "registry", "git"]),
    ("RUSTUP_HOME", &["tmp", "downloads", "update-hashes", "state.toml"]),
    ("PYENV_ROOT", &["shims", "cache"]),
    ("RBENV_ROOT", &["shims", "cache"]),
    ("NVM_DIR", &[".cache"]),
    ("VOLTA_HOME", &["tmp", "log", "volta.lock"]),
    ("ASDF_DATA_DIR", &["tmp"]),
    ("MISE_DATA_DIR", &["migrations"]),
    ("GOMODCACHE", &["cache"]),
];
const SYSTEM_CACHES: &[&str] = &["/var/cache/fontconfig", "/var/cache/man"];

/// What all families of a run have in common. Its paths have their symlinks resolved.
#[derive(Default)]
pub struct Surroundings {
    /// The registry's folder.
    pub root: PathBuf,
    pub run_directory: PathBuf,
    pub checkout: Option<Checkout>,
    pub protected: Vec<PathRule>,
    /// What the run hides, before any family's exceptions.
    pub secret_places: Vec<PathBuf>,
    pub declared_sessions: Vec<DeclaredSession>,
    pub build_folders: Vec<PathBuf>,
    /// The files that the caller sent the output of `exec` to.
    pub output_streams: Vec<PathBuf>,
    /// From `--allow-write`.
    pub allow_write: Vec<String>,
    pub listening: OnceCell<Option<Endpoints>>,
}

impl Surroundings {
    /// `env` holds what the family's tests get of the caller's variables and the registry's. `words` are those of
    /// their commands.
    pub fn policy(
        &self,
        host: &Host,
        family: &Family,
        env: &Environment,
        words: &[OsString],
        home: &HomeLayout,
    ) -> Result<Policy> {
        // The first grant that fits is the one that counts, so the most deliberate come first.
        let mut grants = self.explicit_grants(host, family)?;
        grants.extend(coverage_files::grants(env));
        let remote_hosts = match family.network {
            Network::Private => RemoteHosts::Unreachable,
            Network::Guarded | Network::Host => RemoteHosts::Blocked,
        };
        grants.extend(self.folder_grants(host));
        grants.extend(built_in_grants(&self.run_directory, self.checkout.as_ref()));
        grants.extend(service_grants());
        let mut live_sockets = sessions::live_sockets(host);
        for session in &self.declared_sessions {
            live_sockets.extend(
                session
                    .present_sockets()
                    .map(|path| LiveSocket { tool: session.name.clone(), path: path.into() }),
            );
        }
        let words: Vec<OsString> = words.iter().cloned().chain(home.link_targets().map(Into::into)).collect();
        let has_seatbelt = family.layers.contains(Layer::Seatbelt);
        let servers = has_seatbelt.then(|| self.listening.get_or_init(listening::all_servers));
        Ok(Policy {
            needed_in_tmp: private_tmp::needed_entries(&grants, &self.root, host, family, env, &words),
            secrets: self.secrets(host, family, &grants, home)?,
            folders_to_make: if has_seatbelt { missing_folders(&grants) } else { Vec::new() },
            has_unlisted_servers: servers.is_some_and(Option::is_none),
            outside_servers: servers.cloned().flatten().unwrap_or_default(),
            remote_hosts,
            proxies: Proxy::all_of(env),
            grants,
            homes: host.homes.iter().map(|home| home.clone().into()).collect(),
            checkout: self.checkout.clone(),
            protected: self.protected.clone(),
            run_directory: self.run_directory.clone().into(),
            live_sockets,
            declared_sessions: self.declared_sessions.clone(),
            caches: caches(env).into_iter().chain(home.caches().map(|it| resolve(it).into())).collect(),
        })
    }

    /// The top of the checkout, or else the registry's folder.
    pub fn project(&self) -> &Path {
        self.checkout.as_ref().map_or(&self.root, |checkout| &checkout.root)
    }

    fn explicit_grants(&self, host: &Host, family: &Family) -> Result<Vec<Grant>> {
        let rule = |written: &str| PathRule::parse(written, host, &self.root);
        let connect = |target, written: String| Grant {
            access: Access::Connect,
            target,
            origin: Origin::Registry(written),
        };
        let socket_grant = |written: &str| -> Result<Grant> {
            let target = if written.starts_with('@') {
                Target::AbstractSocket(rule(&format!("/{written}"))?)
            } else {
                Target::Path(rule(written)?)
            };
            Ok(connect(target, written.to_owned()))
        };
        let mut grants = Vec::new();
        for written in &family.allow.write {
            grants.push(Grant::on_path(Access::Write, rule(written)?, Origin::Registry(written.clone())));
        }
        for written in &self.allow_write {
            grants.push(Grant::on_path(Access::Write, rule(written)?, Origin::CommandLine(written.clone())));
        }
        for file in &self.output_streams {
            grants.push(Grant::on_path(Access::Write, PathRule::exactly(file), Origin::OutputStream));
        }
        for written in &family.allow.sockets {
            grants.push(socket_grant(written)?);
        }
        for written in &family.allow.read {
            grants.push(Grant::on_path(Access::Read, rule(written)?, Origin::Registry(written.clone())));
        }
        grants.extend(family.allow.ports.iter().map(|it| connect(Target::Ports(*it), it.to_string())));
        grants.extend(family.allow.hosts.iter().map(|it| connect(Target::Host(it.clone()), it.to_string())));
        if let Some(before) = family.before_output.get() {
            for port in &before.servers.ports {
                grants.push(connect(Target::Ports(PortRange::only(*port)), port.to_string()));
            }
            for socket in &before.servers.sockets {
                // A `before` that happens to start the user's own session does not open it.
                if !self.is_session_socket(host, socket.as_ref()) {
                    grants.push(socket_grant(&glob::escape(socket))?);
                }
            }
        }
        if family.network == Network::Host {
            grants.push(connect(Target::AnyPort, "host".to_owned()));
        }
        Ok(grants)
    }

    fn is_session_socket(&self, host: &Host, socket: &Path) -> bool {
        let mut declared = self.declared_sessions.iter().flat_map(|session| &session.sockets);
        sessions::live_sockets(host).iter().any(|live| *live.path == *socket)
            || declared.any(|rule| rule.matches(socket))
    }

    fn folder_grants(&self, host: &Host) -> Vec<Grant> {
        let grant = |folder: &Path, origin| {
            Grant::on_path(Access::Write, PathRule::exactly(&resolve(folder)), origin)
        };
        let mut grants: Vec<Grant> =
            self.build_folders.iter().map(|it| grant(it, Origin::BuildFolder)).collect();
        if self.checkout.is_none() && !host.homes.iter().any(|home| lies_in(home, &self.root)) {
            grants.push(grant(&self.root, Origin::UnguardedProject));
        }
        let temp = TEMP_FOLDERS
            .iter()
            .map(PathBuf::from)
            .chain(temp_folders_of_user())
            .filter(|folder| folder.is_dir());
        grants.extend(temp.map(|folder| grant(&folder, Origin::TempFolder)));
        grants
    }
}

/// What every test gets, and a control's culprit too.
pub fn built_in_grants(run_directory: &Path, checkout: Option<&Checkout>) -> Vec<Grant> {
    let mut paths = vec![
        (Access::WriteOwnSandbox, run_directory),
        (Access::Overwrite, Path::new("/dev")),
        (Access::Overwrite, Path::new("/proc")),
    ];
    if let Some(Checkout { root, git_directories, .. }) = checkout {
        paths.push((Access::WriteScratch, root));
        paths.extend(git_directories.iter().map(|folder| (Access::RefreshIndex, &**folder)));
    }
    paths
        .into_iter()
        .map(|(access, path)| Grant::on_path(access, PathRule::exactly(path), Origin::BuiltIn))
        .collect()
}

fn service_grants() -> impl Iterator<Item = Grant> {
    // systemd links some of its services into these folders.
    let with_links = SYSTEM_SOCKETS.iter().flat_map(|path| {
        let entries = Path::new(path).read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        entries.filter(|entry| entry.is_symlink() && socket::is_socket(entry)).chain([path.into()])
    });
    let sockets = with_links.map(|path| Target::Path(PathRule::exactly(&resolve(&path))));
    sockets.map(|target| Grant { access: Access::Connect, target, origin: Origin::SystemService })
}

/// The registry's `protect.paths`. An entry is a glob, and also the path that it spells, should that exist. A symlink
/// is protected with what it leads to.
pub fn protected_rules(registry: &Registry, host: &Host) -> Result<Vec<PathRule>> {
    let mut rules = Vec::new();
    for written in &registry.protect.paths {
        let rule = PathRule::parse(written, host, &registry.root)?;
        rules.extend(rule.behind_links());
        rules.push(rule);
        let literal: PathBuf = host.expand(written, &registry.root).components().collect();
        if literal.exists() {
            rules.push(PathRule::exactly(&resolve(&literal)));
        }
        if let (true, Some(folder), Some(name)) =
            (literal.is_symlink(), literal.parent(), literal.file_name())
        {
            rules.push(PathRule::exactly(&resolve(folder).join(name)));
        }
    }
    rules.dedup();
    Ok(rules)
}

fn caches(env: &Environment) -> Vec<AnyPath> {
    let under_variables = CACHES.iter().flat_map(|(variable, names)| {
        let folder = env.get(OsStr::new(variable)).map(|folder| resolve(Path::new(folder)));
        names.iter().filter_map(move |name| Some(folder.as_ref()?.join(name).into()))
    });
    under_variables.chain(SYSTEM_CACHES.iter().map(|cache| AnyPath::from(*cache))).collect()
}

fn missing_folders(grants: &[Grant]) -> Vec<AnyPath> {
    let allowed = grants.iter().filter(|it| it.access == Access::Write && it.origin.is_exception());
    let ways = allowed.filter_map(Grant::path_rule).flat_map(|rule| rule.base().ancestors());
    ways.filter(|folder| !folder.exists()).map(AnyPath::from).collect()
}
