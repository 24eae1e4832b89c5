//! Works out a family's policy from the machine and the registry.
//!
//! The engine fills one [`Surroundings`] for a run, and asks it for each family's policy. [`Surroundings::policy`]
//! lists every source of grants, in the order in which they count.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::ownership::RunHistory;
use super::{
    Access, Checkout, DeclaredSession, Grant, HomeLayout, Origin, PathRule, Policy, Proxy, RemoteHosts,
    SecretPlaces, Target, coverage_files, private_tmp, toolchains,
};
use crate::base::error::Result;
use crate::base::glob;
use crate::base::host::{Environment, Host};
use crate::base::paths::{AnyPath, entries_of, lies_in, resolve};
use crate::config::{Family, Registry};
use crate::model::{Endpoints, Layer, Network, PortRange};
use crate::sessions::{self, LiveSocket};
use crate::sys::{listening, socket, temp_folders_of_user};

pub const TEMP_FOLDERS: &[&str] = &["/tmp", "/var/tmp", "/dev/shm"];
/// The sockets, and folders of sockets, through which the C library looks up names and writes logs.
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

/// The starts of the paths that the system's libraries and the JVM refresh or tidy up unasked.
const SYSTEM_CACHES: &[&str] = &["/var/cache/fontconfig", "/var/cache/man", "/tmp/hsperfdata_"];

/// What all families of a run have in common. Its paths have their symlinks resolved.
#[derive(Default)]
pub struct Surroundings {
    /// The registry's folder.
    pub root: PathBuf,
    pub run_directory: PathBuf,
    pub checkout: Option<Checkout>,
    pub history: RunHistory,
    /// The registry's `protect.paths`, from [`protected_rules`].
    pub protected: Vec<PathRule>,
    /// What the run hides, before any family's exceptions.
    pub secret_places: SecretPlaces,
    pub declared_sessions: Vec<DeclaredSession>,
    pub build_folders: Vec<PathBuf>,
    /// The files that the caller sent the output of `exec` to.
    pub output_streams: Vec<PathBuf>,
    /// The entries of `--allow-write`, as they are written.
    pub allow_write: Vec<String>,
    /// Whether tests get no way into git's folders, not even to refresh the index.
    pub spares_repository: bool,
    /// The servers that listened when a family first needed to know. It holds `None` if they could not be listed.
    pub listening: OnceCell<Option<Endpoints>>,
}

impl Surroundings {
    /// The policy of one family.
    ///
    /// `env` is the environment of the family's tests. `words` are the programs and arguments of their commands, which
    /// may name paths in `/tmp`.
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
        grants.extend(self.folder_grants(host));
        grants.extend(built_in_grants(&self.run_directory, self.checkout.as_ref()));
        if self.spares_repository {
            grants.retain(|grant| grant.access != Access::RefreshIndex);
        }
        grants.extend(service_grants());

        // A private `/tmp` must still show the paths that a command names, and those that the sandbox's HOME links to.
        let mut mentioned = words.to_vec();
        mentioned.extend(home.shown_folders.iter().map(|folder| folder.as_os_str().to_owned()));
        mentioned.extend(self.history.leftovers.as_deref().map(OsString::from));
        let mut policy = Policy {
            needed_in_tmp: private_tmp::needed_entries(&grants, &self.root, host, family, env, &mentioned),
            secrets: self.secrets(host, family, &grants, home)?,
            grants,
            homes: host.homes.iter().cloned().map(AnyPath::from).collect(),
            checkout: self.checkout.clone(),
            history: self.history.clone(),
            protected: self.protected.clone(),
            run_directory: self.run_directory.clone().into(),
            live_sockets: self.live_sockets(host),
            declared_sessions: self.declared_sessions.clone(),
            caches: caches(host, env),
            remote_hosts: match family.network {
                Network::Private => RemoteHosts::Unreachable,
                Network::Guarded | Network::Host => RemoteHosts::Blocked,
            },
            proxies: Proxy::all_of(env),
            outside_servers: Endpoints::default(),
            has_unlisted_servers: false,
            folders_to_make: Vec::new(),
        };
        // Seatbelt's rules are fixed when a worker starts, so it must be told now what the observer finds out later.
        if family.layers.contains(Layer::Seatbelt) {
            policy.folders_to_make = missing_folders(&policy.grants);
            match self.listening.get_or_init(listening::all_servers) {
                Some(servers) => policy.outside_servers = servers.clone(),
                None => policy.has_unlisted_servers = true,
            }
        }
        tracing::debug!(
            family = family.name,
            grants = policy.grants.len(),
            hidden_secrets = policy.secrets.hidden.len(),
            needs_real_tmp = policy.needed_in_tmp.is_none(),
            "built a policy"
        );
        Ok(policy)
    }

    /// The top of the checkout, or else the registry's folder.
    pub fn project(&self) -> &Path {
        self.checkout.as_ref().map_or(&self.root, |checkout| &checkout.root)
    }

    /// The sockets of the built-in session tools, and those of the registry's declared sessions.
    fn live_sockets(&self, host: &Host) -> Vec<LiveSocket> {
        let mut sockets = sessions::live_sockets(host);
        for session in &self.declared_sessions {
            for path in session.present_sockets() {
                sockets.push(LiveSocket { tool: session.name.clone(), path: path.into() });
            }
        }
        sockets
    }

    /// The grants that the user asked for: in the registry, on the command line, or by starting a server in `before`.
    fn explicit_grants(&self, host: &Host, family: &Family) -> Result<Vec<Grant>> {
        let rule = |written: &str| PathRule::parse(written, host, &self.root);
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
            grants.push(self.socket_grant(host, written)?);
        }
        for written in &family.allow.read {
            grants.push(Grant::on_path(Access::Read, rule(written)?, Origin::Registry(written.clone())));
        }
        for ports in &family.allow.ports {
            grants.push(connect_grant(Target::Ports(*ports), ports.to_string()));
        }
        for host_rule in &family.allow.hosts {
            grants.push(connect_grant(Target::Host(host_rule.clone()), host_rule.to_string()));
        }
        if family.network == Network::Host {
            grants.push(connect_grant(Target::AnyPort, "host".to_owned()));
        }
        if let Some(before) = family.before_output.get() {
            grants.extend(self.server_grants(host, &before.servers)?);
        }
        Ok(grants)
    }

    /// The grants for the servers that a family's `before` has started.
    fn server_grants(&self, host: &Host, servers: &Endpoints) -> Result<Vec<Grant>> {
        let mut grants = Vec::new();
        for port in &servers.ports {
            grants.push(Grant {
                access: Access::Connect,
                target: Target::Ports(PortRange::only(*port)),
                origin: Origin::Before(servers.port_inodes.clone()),
            });
        }
        for socket in &servers.sockets {
            // A `before` that happens to start the user's own session does not open it.
            if !self.is_session_socket(host, socket.as_ref()) {
                grants.push(self.socket_grant(host, &glob::escape(socket))?);
            }
        }
        Ok(grants)
    }

    /// `written` is a path, a glob, or `@name` for an abstract socket.
    fn socket_grant(&self, host: &Host, written: &str) -> Result<Grant> {
        let target = if written.starts_with('@') {
            Target::AbstractSocket(PathRule::parse(&format!("/{written}"), host, &self.root)?)
        } else {
            Target::Path(PathRule::parse(written, host, &self.root)?)
        };
        Ok(connect_grant(target, written.to_owned()))
    }

    fn is_session_socket(&self, host: &Host, socket: &Path) -> bool {
        sessions::live_sockets(host).iter().any(|live| *live.path == *socket)
            || self.declared_sessions.iter().any(|session| session.has_socket(socket))
    }

    /// The folders that tests may write to without asking.
    fn folder_grants(&self, host: &Host) -> Vec<Grant> {
        let grant = |access, folder: &Path, origin| {
            Grant::on_path(access, PathRule::exactly(&resolve(folder)), origin)
        };
        let mut grants = Vec::new();
        for folder in &self.build_folders {
            grants.push(grant(Access::Write, folder, Origin::BuildFolder));
        }
        let holds_a_home = host.homes.iter().any(|home| lies_in(home, &self.root));
        if self.checkout.is_none() && !holds_a_home {
            grants.push(grant(Access::WriteScratch, &self.root, Origin::ProjectWithoutGit));
        }
        for folder in TEMP_FOLDERS.iter().map(PathBuf::from).chain(temp_folders_of_user()) {
            if folder.is_dir() {
                grants.push(grant(Access::WriteScratch, &folder, Origin::TempFolder));
            }
        }
        grants
    }
}

fn connect_grant(target: Target, written: String) -> Grant {
    Grant { access: Access::Connect, target, origin: Origin::Registry(written) }
}

/// The grants that every test gets. The process that commits a control's violation gets them too.
pub fn built_in_grants(run_directory: &Path, checkout: Option<&Checkout>) -> Vec<Grant> {
    let grant = |access, path: &Path| Grant::on_path(access, PathRule::exactly(path), Origin::BuiltIn);
    let mut grants = vec![
        grant(Access::WriteOwnSandbox, run_directory),
        grant(Access::Overwrite, Path::new("/dev")),
        grant(Access::Overwrite, Path::new("/proc")),
    ];
    if let Some(checkout) = checkout {
        grants.push(grant(Access::WriteScratch, &checkout.root));
        for git_directory in &checkout.git_directories {
            grants.push(grant(Access::RefreshIndex, git_directory));
        }
    }
    grants
}

fn service_grants() -> Vec<Grant> {
    let grant = |path: &Path| {
        Grant::on_path(Access::Connect, PathRule::exactly(&resolve(path)), Origin::SystemService)
    };
    let mut grants = Vec::new();
    for place in SYSTEM_SOCKETS.iter().map(Path::new) {
        // systemd links some of its services into these folders.
        for entry in entries_of(place) {
            if entry.is_symlink() && socket::is_socket(&entry) {
                grants.push(grant(&entry));
            }
        }
        grants.push(grant(place));
    }
    grants
}

/// The registry's `protect.paths`. Each entry counts as a glob, and also as a literal path if that path exists. For a
/// symlink, both the link and its target are protected.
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
        if literal.is_symlink()
            && let Some(folder) = literal.parent()
            && let Some(name) = literal.file_name()
        {
            rules.push(PathRule::exactly(&resolve(folder).join(name)));
        }
    }
    rules.dedup();
    Ok(rules)
}

/// The caches of the caller's toolchains and of the system, which tools try to refresh unasked.
fn caches(host: &Host, env: &Environment) -> Vec<AnyPath> {
    let of_the_system = SYSTEM_CACHES.iter().map(PathBuf::from);
    toolchains::caches(host, env).into_iter().chain(of_the_system).map(AnyPath::from).collect()
}

/// The folders on the way to each allowed path that do not exist yet.
fn missing_folders(grants: &[Grant]) -> Vec<AnyPath> {
    let mut missing = Vec::new();
    for rule in grants.iter().filter_map(Grant::allowed_write) {
        for folder in rule.base().ancestors() {
            if !folder.exists() {
                missing.push(folder.into());
            }
        }
    }
    missing
}
