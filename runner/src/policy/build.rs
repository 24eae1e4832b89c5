//! Works out a family's policy from the machine and the registry.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Checkout, PathRule, Policy};
use crate::base::error::{Context, Result};
use crate::base::host::{Environment, Host};
use crate::base::paths::{AnyPath, lies_in, resolve};
use crate::config::Family;
use crate::model::Tool;
use crate::sessions;

const TEMP_DIRECTORIES: &[&str] = &["/tmp", "/var/tmp", "/dev/shm"];
const DNS_PORT: u16 = 53;
const PROXY_VARIABLES: &[&str] =
    &["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"];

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

/// Variables that name where coverage is written, and whether that is a folder or the start of files' names.
const COVERAGE: &[(&str, bool)] = &[
    ("LLVM_PROFILE_FILE", false),
    ("COVERAGE_FILE", false),
    ("COV_CORE_DATAFILE", false),
    ("GOCOVERDIR", true),
    ("NODE_V8_COVERAGE", true),
    ("GCOV_PREFIX", true),
];

/// What all families of a run have in common.
pub struct Surroundings {
    pub root: PathBuf,
    pub run_directory: PathBuf,
    pub checkout: Option<Checkout>,
    /// `protect.paths`, as the registry spells them.
    pub protected: Vec<String>,
    /// Build folders, and the files that `exec` was given as its streams.
    pub free: Vec<PathBuf>,
    /// From `--allow-write`.
    pub allow_write: Vec<String>,
}

impl Surroundings {
    /// `env` holds what the family's tests get of the caller's variables and the registry's.
    pub fn policy(&self, host: &Host, family: &Family, env: &Environment) -> Result<Policy> {
        let rule = |text: &String| {
            PathRule::parse(text, host, &self.root).context(|| format!("`{text}` is not a valid glob"))
        };
        let (abstract_names, sockets): (Vec<_>, Vec<_>) =
            family.allow.sockets.iter().partition(|socket| socket.starts_with('@'));
        let as_path = |name: &&String| rule(&format!("/{name}"));
        let mut allowed_writes: Vec<PathRule> =
            family.allow.write.iter().chain(&self.allow_write).map(rule).collect::<Result<_>>()?;
        allowed_writes.extend(coverage_rules(env));

        let mut free: Vec<AnyPath> = self.free.iter().map(|folder| resolve(folder).into()).collect();
        if self.checkout.is_none() && !host.homes.iter().any(|home| lies_in(home, &self.root)) {
            free.push(self.root.clone().into());
        }
        let run_directory = resolve(&self.run_directory);
        let temp = TEMP_DIRECTORIES.iter().map(Path::new).filter(|folder| folder.is_dir());
        let proxies =
            PROXY_VARIABLES.iter().filter_map(|name| proxy_port(env.get(OsStr::new(name))?.to_str()?));
        let mut policy = Policy {
            root: self.root.clone().into(),
            homes: host.homes.iter().map(|home| home.clone().into()).collect(),
            temp: temp.map(|folder| resolve(folder).into()).collect(),
            run_directory: run_directory.into(),
            free,
            checkout: self.checkout.clone(),
            protected: self.protected.iter().map(|it| resolve(&host.expand(it, &self.root)).into()).collect(),
            caches: caches(env),
            live_sockets: live_sockets(host),
            allowed_writes,
            allowed_sockets: sockets.into_iter().map(rule).collect::<Result<_>>()?,
            allowed_abstract_sockets: abstract_names.iter().map(as_path).collect::<Result<_>>()?,
            allowed_ports: family.allow.ports.iter().copied().chain([DNS_PORT]).chain(proxies).collect(),
            needed_in_tmp: None,
        };
        policy.needed_in_tmp = needed_in_tmp(&policy, host, family, env);
        Ok(policy)
    }
}

fn coverage_rules(env: &Environment) -> impl Iterator<Item = PathRule> {
    COVERAGE.iter().filter_map(|(name, is_folder)| {
        let path = Path::new(env.get(OsStr::new(name))?);
        if !path.is_absolute() {
            return None;
        }
        if *is_folder {
            return Some(PathRule::exactly(&resolve(path)));
        }
        // Each process adds to the name: `%p` for LLVM, a suffix for coverage.py.
        let fixed = path.to_str()?.split('%').next()?;
        let (folder, start) = fixed.rsplit_once('/')?;
        PathRule::new(resolve(&Path::new("/").join(folder)), &format!("{}*", globset::escape(start))).ok()
    })
}

fn caches(env: &Environment) -> Vec<AnyPath> {
    let under_variables = CACHES.iter().flat_map(|(variable, names)| {
        let folder = env.get(OsStr::new(variable)).map(|folder| resolve(Path::new(folder)));
        names.iter().filter_map(move |name| Some(folder.as_ref()?.join(name).into()))
    });
    under_variables.chain(SYSTEM_CACHES.iter().map(|cache| AnyPath::from(*cache))).collect()
}

fn live_sockets(host: &Host) -> Vec<(Tool, AnyPath)> {
    // tmux never removes its socket, so a test's own `-L name` of yesterday would count as the caller's.
    // Inside a test, merely asking would be an attempt on the outer caller's session.
    let may_ask = host.var("TRIPLINE_SANDBOX").is_none();
    let is_litter = |tool: Tool, socket: &Path| {
        tool == Tool::Tmux && !socket.ends_with("default") && !(may_ask && crate::confine::is_bound(socket))
    };
    let known = sessions::well_known_sockets(host).into_iter();
    known.filter(|(tool, socket)| !is_litter(*tool, socket)).map(|(tool, it)| (tool, it.into())).collect()
}

fn proxy_port(url: &str) -> Option<u16> {
    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    let authority = rest.split('/').next()?.rsplit('@').next()?;
    let (name, port) = match authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
        Some((name, port)) => (name, port.parse().ok()?),
        None if scheme == "http" => (authority, 80),
        None if scheme == "https" => (authority, 443),
        None => (authority, 1080),
    };
    // A name may lead to this machine; an address shows whether it does.
    let address = name.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    address.map_or(true, |address| address.is_loopback() || address.is_unspecified()).then_some(port)
}

/// Whole entries of `/tmp` are kept, since a project there may reach its neighbours by `..`.
fn needed_in_tmp(policy: &Policy, host: &Host, family: &Family, env: &Environment) -> Option<Vec<AnyPath>> {
    let tmp = Path::new("/tmp");
    let entry_of = |path: &Path| Some(tmp.join(path.strip_prefix(tmp).ok()?.iter().next()?));
    let exists = |entry: &PathBuf| entry.symlink_metadata().is_ok();

    let rules = policy.allowed_writes.iter().chain(&policy.allowed_sockets).map(PathRule::base);
    let checkout = policy.checkout.iter().flat_map(|it| it.git_directories.iter().chain([&it.root]));
    let folders = policy.free.iter().chain([&policy.root, &policy.run_directory]).chain(checkout);
    let mut entries = Vec::new();
    for path in folders.map(|path| &**path).chain(rules).filter(|path| lies_in(path, tmp)) {
        entries.push(entry_of(path).filter(exists)?);
    }

    let words = crate::kinds::configured_words(family);
    let words = words.iter().map(OsStr::new);
    let mentioned = env.values().map(|value| value.as_os_str()).chain(words).flat_map(std::env::split_paths);
    let programs = family.gates().into_iter().filter_map(|gate| match gate {
        crate::config::Gate::Program { name, .. } => host.which(name),
        _ => None,
    });
    let paths = mentioned
        .chain(programs)
        .chain(linked_programs(env))
        .chain([host.exe.clone()])
        .chain(host.homes.iter().cloned());
    for path in paths.filter(|path| path.is_absolute()) {
        entries.extend([entry_of(&resolve(&path)), entry_of(&path)].into_iter().flatten().filter(exists));
    }
    entries.sort();
    entries.dedup();
    Some(entries.into_iter().map(AnyPath::from).collect())
}

/// Where the links on PATH lead. The system's own folders are large, and have none into `/tmp`.
fn linked_programs(env: &Environment) -> impl Iterator<Item = PathBuf> {
    let search_path = env.get(OsStr::new("PATH")).filter(|_| cfg!(target_os = "linux"));
    let is_system = |folder: &Path| {
        ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/nix", "/mnt"].iter().any(|it| folder.starts_with(it))
    };
    let folders =
        search_path.into_iter().flat_map(std::env::split_paths).filter(move |folder| !is_system(folder));
    let entries = folders.filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    links.filter_map(|link| link.path().read_link().ok()).filter(|target| target.starts_with("/tmp"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_on_this_machine_opens_its_port() {
        for (url, port) in [
            ("http://localhost:3128", Some(3128)),
            ("http://me:pw@127.0.0.1:8080/", Some(8080)),
            ("socks5://[::1]", Some(1080)),
            ("proxy:81", Some(81)),
            ("http://10.0.0.1:5432", None),
        ] {
            assert_eq!(proxy_port(url), port, "{url}");
        }
    }

    #[test]
    fn coverage_may_write_only_its_own_files() {
        let env = Environment::from([("LLVM_PROFILE_FILE".into(), "/no/home/cov-%p.profraw".into())]);
        let rules: Vec<PathRule> = coverage_rules(&env).collect();
        assert!(rules[0].matches(Path::new("/no/home/cov-12.profraw")));
        assert!(!rules[0].matches(Path::new("/no/home/.zshrc")));
    }
}
