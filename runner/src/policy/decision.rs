//! What a policy says to an access.

use std::path::{Path, PathBuf};

use super::protected::{Standing, git_writes_to_read};
use super::{Access, Grant, Origin, PathRule, Policy, Secret, Target};
use crate::base::bytecode::is_bytecode_cache;
use crate::base::paths::lies_in;
use crate::model::{Guard, HostRule, Layer, Layers, Zone};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Decision<'a> {
    Granted(&'a Grant),
    Refused(Zone),
}

/// How far a policy's grants open what a guard protects.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Opening {
    None,
    Part,
    Whole,
}

impl Policy {
    /// Whether a test may change a path outside its own sandbox. `standing` is asked only of paths in the checkout.
    ///
    /// A grant that the user wrote outranks everything. Any other holds only if no guarded area lies inside it on
    /// the way to the path, since a home may lie in `/tmp`; and it never opens a tracked file.
    pub fn decide_write(&self, path: &Path, standing: impl Fn(&Path) -> Standing) -> Decision<'_> {
        let (zone, zone_length) = self.innermost_area(path);
        let holds = |grant: &&Grant| {
            let Some(length) = grant.path_rule().and_then(|rule| rule.matched_length(path)) else {
                return false;
            };
            match (grant.access, zone) {
                (Access::Write, _) if grant.origin.is_explicit() => true,
                (Access::Write | Access::Overwrite, Zone::Home | Zone::Elsewhere) => length >= zone_length,
                (Access::Write, Zone::Protected) => length > zone_length,
                (Access::Write, Zone::Checkout) => {
                    length > zone_length && standing(path) != Standing::Tracked
                }
                (Access::WriteScratch, Zone::Checkout) => standing(path) == Standing::Scratch,
                (Access::RefreshIndex, Zone::Repository) => git_writes_to_read(path),

                _ => false,
            }
        };
        self.grants.iter().find(holds).map_or(Decision::Refused(zone), Decision::Granted)
    }

    /// The innermost guarded area that holds the path, whatever the grants say.
    pub fn zone(&self, path: &Path) -> Zone {
        self.innermost_area(path).0
    }

    /// With the length of the area's own path. Of two equal ones, the later counts.
    fn innermost_area(&self, path: &Path) -> (Zone, usize) {
        let area = |folder: &Path, zone| lies_in(path, folder).then_some((zone, folder.as_os_str().len()));
        let homes = self.homes.iter().filter_map(|home| area(home, Zone::Home));
        let protected =
            self.protected.iter().filter_map(|rule| Some((Zone::Protected, rule.matched_length(path)?)));
        let checkout = self.checkout.iter().flat_map(|checkout| {
            let repository = checkout.git_directories.iter().filter_map(|it| area(it, Zone::Repository));
            area(&checkout.root, Zone::Checkout).into_iter().chain(repository)
        });
        let areas =
            homes.chain(area(&self.run_directory, Zone::OtherSandboxes)).chain(protected).chain(checkout);
        areas.max_by_key(|(_, length)| *length).unwrap_or((Zone::Elsewhere, 0))
    }

    /// Whether moving this folder would take something that is guarded with it.
    pub fn holds_guarded(&self, folder: &Path) -> bool {
        let is_guarded = |path: &Path| {
            lies_in(path, folder)
                && matches!(self.decide_write(path, |_| Standing::Tracked), Decision::Refused(_))
        };
        let checkout = self.checkout.iter().flat_map(|it| it.git_directories.iter().chain([&it.root]));
        let mut near = self.protected.iter().filter(|rule| rule.leads_through(folder));
        self.homes.iter().chain(checkout).any(|path| is_guarded(path))
            || (folder.is_dir()
                && near.any(|rule| rule.present_matches().iter().any(|path| is_guarded(path))))
    }

    /// Whether a test must be able to make this folder, for something under it that it may write.
    pub fn leads_to_a_grant(&self, folder: &Path) -> bool {
        let writable = self.grants.iter().filter(|it| it.access == Access::Write && it.origin.is_exception());
        writable.filter_map(Grant::path_rule).any(|rule| rule.leads_through(folder))
    }

    pub fn is_cache(&self, path: &Path) -> bool {
        let name = path.as_os_str().as_encoded_bytes();
        // By prefix, for the journals and temporary files beside a cache file.
        is_bytecode_cache(path)
            || self.caches.iter().any(|cache| name.starts_with(cache.as_os_str().as_encoded_bytes()))
    }

    pub fn grant_for_socket(&self, path: &Path) -> Option<&Grant> {
        self.grant_to_connect(|target| matches!(target, Target::Path(rule) if rule.matches(path)))
    }

    /// `name` starts with `@`.
    pub fn grant_for_abstract_socket(&self, name: &str) -> Option<&Grant> {
        let as_path = Path::new("/").join(name);
        self.grant_to_connect(
            |target| matches!(target, Target::AbstractSocket(rule) if rule.matches(&as_path)),
        )
    }

    pub fn grant_for_port(&self, port: u16) -> Option<&Grant> {
        self.grant_to_connect(|target| match target {
            Target::Ports(ports) => ports.contains(port),
            other => *other == Target::AnyPort,
        })
    }

    pub fn opens_every_port(&self) -> bool {
        self.grants.iter().any(|grant| grant.target == Target::AnyPort)
    }

    pub fn leaves_remote_hosts_open(&self) -> bool {
        self.opens_every_port() || self.allowed_hosts().any(HostRule::is_everything)
    }

    pub fn allowed_hosts(&self) -> impl Iterator<Item = &HostRule> + Clone {
        self.grants
            .iter()
            .filter_map(|it| if let Target::Host(rule) = &it.target { Some(rule) } else { None })
    }

    pub fn hidden_secrets(&self) -> &[Secret] {
        &self.secrets.hidden
    }

    /// The hidden file or folder that the path is or lies in.
    pub fn secret_at(&self, path: &Path) -> Option<&Secret> {
        self.hidden_secrets().iter().find(|secret| lies_in(path, &secret.path))
    }

    fn grant_to_connect(&self, fits: impl Fn(&Target) -> bool) -> Option<&Grant> {
        self.grants.iter().find(|grant| grant.access == Access::Connect && fits(&grant.target))
    }

    /// The tool or the declared session whose well-known socket this is, unless the family may use it.
    pub fn live_session_at(&self, path: &Path) -> Option<&str> {
        let of_tool = self.live_sockets.iter().find(|live| live.path.as_os_str() == path.as_os_str());
        let declared =
            || self.declared_sessions.iter().find(|it| it.sockets.iter().any(|rule| rule.matches(path)));
        let name = of_tool.map(|live| &live.tool).or_else(|| declared().map(|session| &session.name))?;
        self.grant_for_socket(path).is_none().then_some(name)
    }

    /// The grants that are exceptions to a guard.
    pub fn exceptions(&self) -> impl Iterator<Item = &Grant> + Clone {
        self.grants.iter().filter(|grant| grant.origin.is_exception())
    }

    pub fn opening(&self, guard: Guard) -> Opening {
        let is_open = |folder: &Path| {
            matches!(self.decide_write(&folder.join("any file"), |_| Standing::Tracked), Decision::Granted(_))
        };
        let is_whole = match guard {
            Guard::Home => self.homes.iter().any(|home| is_open(home)),
            Guard::Checkout => self.checkout.iter().any(|checkout| is_open(&checkout.root)),
            Guard::Network => self.opens_every_port(),
            Guard::Secrets if !self.secrets.is_any_open => return Opening::None,
            Guard::Secrets if self.secrets.hidden.is_empty() => return Opening::Whole,
            Guard::Secrets => return Opening::Part,
            Guard::Session => self.grant_for_socket(Path::new("/any folder/any socket")).is_some(),
            Guard::Signal | Guard::Leak | Guard::Env => false,
        };
        let opened_by = |grant: &Grant| match (&grant.target, grant.access) {
            (Target::Ports(_) | Target::Host(_) | Target::AnyPort, _) => Guard::Network,
            (_, Access::Read) => Guard::Secrets,
            (_, Access::Connect) | (Target::AbstractSocket(_), _) => Guard::Session,
            (Target::Path(rule), _) => self.zone(rule.base()).guard(),
        };
        match (is_whole, self.exceptions().any(|grant| opened_by(grant) == guard)) {
            (true, _) => Opening::Whole,
            (false, true) => Opening::Part,
            (false, false) => Opening::None,
        }
    }

    /// The folders that a layer which knows no finer rules must leave writable.
    ///
    /// With the observer to keep the finer ones, that includes the folder around an allowed path, without which
    /// a test could not remove that path and make it again.
    pub fn writable_folders(&self, layers: Layers) -> Vec<PathBuf> {
        let writable = self
            .grants
            .iter()
            .filter(|it| !matches!(it.access, Access::Connect | Access::Read | Access::Overwrite));
        let reaches = writable.filter_map(|grant| {
            let is_widened = layers.contains(Layer::Observer) && grant.origin.is_exception();
            grant.path_rule().map(if is_widened { PathRule::folder_around } else { PathRule::base })
        });
        let mut folders: Vec<PathBuf> =
            reaches.filter_map(|path| path.ancestors().find(|it| it.is_dir())).map(Path::to_owned).collect();
        folders.sort();
        folders.dedup();
        folders
    }

    pub fn is_temp_folder(&self, folder: &Path) -> bool {
        let temp = self.grants.iter().filter(|grant| grant.origin == Origin::TempFolder);
        temp.filter_map(Grant::path_rule).any(|rule| rule.base() == folder)
    }
}

/// What insta writes beside a snapshot that differs, for `cargo insta review` to show.
pub fn is_pending_snapshot(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    // A binary snapshot has its content in `NAME.snap.new.EXTENSION`.
    let is_content = || name.contains(".snap.new.") && path.with_extension("").exists();
    name.ends_with(".snap.new") || name.ends_with(".pending-snap") || is_content()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::samples::{allowing, policy, with_grant};

    /// In the samples' checkout, `a` is tracked and `draft` was there before.
    fn decide(policy: &Policy, path: &str) -> Result<Origin, Zone> {
        let standing = |path: &Path| match path.file_name().and_then(|name| name.to_str()) {
            Some("a") => Standing::Tracked,
            Some("draft") => Standing::Untracked,
            _ => Standing::Scratch,
        };
        match policy.decide_write(Path::new(path), standing) {
            Decision::Granted(grant) => Ok(grant.origin.clone()),
            Decision::Refused(zone) => Err(zone),
        }
    }

    #[test]
    fn the_innermost_area_decides_unless_the_user_named_the_path() {
        let mut policy = allowing(policy("/tmp/me"), "/tmp/me/app/snap/*");
        policy.protected.push(PathRule::new("/tmp/state".into(), "*.toml").unwrap());
        for (path, expected) in [
            ("/tmp/x", Ok(Origin::TempFolder)),
            ("/tmpx", Err(Zone::Elsewhere)),
            ("/dev/null", Ok(Origin::BuiltIn)),
            ("/tmp/run/2/h", Err(Zone::OtherSandboxes)),
            ("/tmp/state/x.toml", Err(Zone::Protected)),
            ("/tmp/state/x.log", Ok(Origin::TempFolder)),
            ("/tmp/me/.zshrc", Err(Zone::Home)),
            ("/tmp/me/app/a", Err(Zone::Checkout)),
            ("/tmp/me/app/draft", Err(Zone::Checkout)),
            ("/tmp/me/app/.github", Ok(Origin::BuiltIn)),
            ("/tmp/me/app/.git/config", Err(Zone::Repository)),
            ("/tmp/me/app/.git/index", Err(Zone::Repository)),
            ("/tmp/me/app/.git/index.lock", Ok(Origin::BuiltIn)),
            ("/tmp/me/app/target/draft", Ok(Origin::BuildFolder)),
            ("/tmp/me/app/target/a", Err(Zone::Checkout)),
            ("/tmp/me/app/snap/a", Ok(Origin::Registry("/tmp/me/app/snap/*".into()))),
        ] {
            assert_eq!(decide(&policy, path), expected, "{path}");
        }
    }

    #[test]
    fn a_variables_grant_opens_neither_tracked_files_nor_the_repository() {
        let everything = PathRule::new("/no/home/app".into(), "**/*").unwrap();
        let policy = with_grant(policy("/no/home"), everything, Origin::Coverage("V".into()));
        assert_eq!(decide(&policy, "/no/home/app/draft"), Ok(Origin::Coverage("V".into())));
        assert_eq!(decide(&policy, "/no/home/app/a"), Err(Zone::Checkout));
        assert_eq!(decide(&policy, "/no/home/app/.git/config"), Err(Zone::Repository));
    }

    #[test]
    fn sandboxes_are_writable_wherever_they_are() {
        let scratch = tempfile::tempdir().unwrap();
        let grants = crate::policy::built_in_grants(scratch.path(), None);
        assert_eq!(Policy { grants, ..Policy::default() }.writable_folders(Layers::ALL), [scratch.path()]);
    }
}
