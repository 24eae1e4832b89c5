//! What a policy says to an access.
//!
//! [`Policy::decide_write`] is the heart of it. It finds the innermost guarded area that holds the path, and then the
//! first grant that opens the path there. Every area or grant that matches is the path itself or one of its ancestors.
//! So the one with the longer path is the inner one, and the code only has to compare lengths.
//!
//! The observer asks these questions for each call that it stops, so they should stay cheap.

use std::path::{Path, PathBuf};

use super::ownership::{PathStatus, is_git_housekeeping};
use super::{Access, Checkout, Grant, Origin, Policy, Secret, Target};
use crate::base::bytecode::is_in_bytecode_cache;
use crate::base::paths::lies_in;
use crate::model::{Guard, HostRule, Layer, Layers, Zone};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Decision<'a> {
    Granted(&'a Grant),
    /// No grant fits, and the path lies in this zone.
    Refused(Zone),
}

/// How far a policy's grants open what a guard protects.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Opening {
    None,
    Part,
    Whole,
}

/// A guarded area that holds some path.
#[derive(Clone, Copy)]
struct GuardedArea {
    zone: Zone,
    /// The length of the area's own path, in bytes.
    length: usize,
}

impl Policy {
    /// Whether a test may change a path outside its own sandbox.
    ///
    /// A grant that the user wrote outranks everything. Any other grant stops at a guarded area inside it: the grant
    /// for `/tmp` does not open a home at `/tmp/home`. Such a grant never opens a tracked file or an installation.
    ///
    /// `status_in` gives the path's status, given the checkout or the temp folder that it lies in.
    pub fn decide_write(&self, path: &Path, status_in: impl Fn(&Path) -> PathStatus) -> Decision<'_> {
        let area = self.innermost_area(path);
        for grant in &self.grants {
            let Some(rule) = grant.path_rule() else { continue };
            let Some(length) = rule.matched_length(path) else { continue };
            let reaches_path = match area.zone {
                Zone::Home | Zone::Elsewhere => length >= area.length,
                Zone::Checkout if grant.access == Access::WriteScratch => length == area.length,
                Zone::Checkout | Zone::Protected | Zone::OtherWorkTree => length > area.length,
                _ => false,
            };
            let opens_path = match (grant.access, &self.checkout) {
                (Access::Write, _) if grant.origin.is_explicit() => true,
                (Access::Write, Some(checkout)) if area.zone == Zone::Checkout => {
                    reaches_path
                        && !matches!(status_in(&checkout.root), PathStatus::Tracked | PathStatus::Installed)
                }
                (Access::Write, _) => reaches_path,
                (Access::Overwrite, _) => reaches_path && matches!(area.zone, Zone::Home | Zone::Elsewhere),
                // No later grant gets a say, or the one for `/dev` would open the user's files in `/dev/shm`.
                (Access::WriteScratch, _) if reaches_path => match zone_of(status_in(rule.base()), area.zone)
                {
                    Some(zone) => return Decision::Refused(zone),
                    None => true,
                },
                (Access::RefreshIndex, _) => area.zone == Zone::Repository && is_git_housekeeping(path),
                _ => false,
            };
            if opens_path {
                return Decision::Granted(grant);
            }
        }
        Decision::Refused(area.zone)
    }

    /// Whether a test could change the path even if git tracked it.
    pub fn is_writable_if_tracked(&self, path: &Path) -> bool {
        matches!(self.decide_write(path, |_| PathStatus::Tracked), Decision::Granted(_))
    }

    /// The innermost guarded area that holds the path, whatever the grants say.
    pub fn zone(&self, path: &Path) -> Zone {
        self.innermost_area(path).zone
    }

    /// Of two areas with the same path, such as a home that is a checkout, the one that is considered later counts.
    fn innermost_area(&self, path: &Path) -> GuardedArea {
        let length_if_inside =
            |folder: &Path| if lies_in(path, folder) { Some(folder.as_os_str().len()) } else { None };
        let mut innermost = GuardedArea { zone: Zone::Elsewhere, length: 0 };
        let mut consider = |zone: Zone, length: Option<usize>| {
            if let Some(length) = length
                && length >= innermost.length
            {
                innermost = GuardedArea { zone, length };
            }
        };
        for home in &self.homes {
            consider(Zone::Home, length_if_inside(home));
        }
        consider(Zone::OtherSandboxes, length_if_inside(&self.run_directory));
        for rule in &self.protected {
            consider(Zone::Protected, rule.matched_length(path));
        }
        if let Some(checkout) = &self.checkout {
            for work_tree in &checkout.other_work_trees {
                consider(Zone::OtherWorkTree, length_if_inside(work_tree));
            }
            consider(Zone::Checkout, length_if_inside(&checkout.root));
            for git_directory in &checkout.git_directories {
                consider(Zone::Repository, length_if_inside(git_directory));
            }
        }
        innermost
    }

    /// Whether moving this folder would take something that is guarded with it.
    pub fn holds_guarded(&self, folder: &Path) -> bool {
        let is_guarded_inside = |path: &Path| lies_in(path, folder) && !self.is_writable_if_tracked(path);
        if self.homes.iter().any(|home| is_guarded_inside(home)) {
            return true;
        }
        if let Some(Checkout { root, git_directories, other_work_trees, .. }) = &self.checkout
            && git_directories
                .iter()
                .chain(other_work_trees)
                .chain([root])
                .any(|path| is_guarded_inside(path))
        {
            return true;
        }
        if !folder.is_dir() {
            return false;
        }
        for rule in &self.protected {
            if rule.leads_through(folder) && rule.present_matches().iter().any(|path| is_guarded_inside(path))
            {
                return true;
            }
        }
        false
    }

    /// Whether a test must be able to make this folder, for something under it that it may write.
    pub fn leads_to_a_grant(&self, folder: &Path) -> bool {
        self.grants.iter().filter_map(Grant::allowed_write).any(|rule| rule.leads_through(folder))
    }

    /// Whether the path belongs to a tool's own cache. An attempt to write there fails, and is no finding.
    pub fn is_cache(&self, path: &Path) -> bool {
        let name = path.as_os_str().as_encoded_bytes();
        // Comparing bytes and not whole names includes the journals and temporary files beside a cache file.
        is_in_bytecode_cache(path)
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
        self.grants.iter().filter_map(|grant| match &grant.target {
            Target::Host(rule) => Some(rule),
            _ => None,
        })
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
        let name = self.session_with_socket(path)?;
        if self.grant_for_socket(path).is_some() { None } else { Some(name) }
    }

    fn session_with_socket(&self, path: &Path) -> Option<&str> {
        if let Some(live) = self.live_sockets.iter().find(|live| live.path.as_os_str() == path.as_os_str()) {
            return Some(&live.tool);
        }
        let declared = self.declared_sessions.iter().find(|session| session.has_socket(path))?;
        Some(&declared.name)
    }

    /// The grants that are exceptions to a guard.
    pub fn exceptions(&self) -> impl Iterator<Item = &Grant> + Clone {
        self.grants.iter().filter(|grant| grant.origin.is_exception())
    }

    /// How far the grants open what this guard protects. A report must not claim a guard that is wholly open.
    pub fn opening(&self, guard: Guard) -> Opening {
        // A grant that fits a made-up name fits every name.
        let is_wholly_writable = |folder: &Path| self.is_writable_if_tracked(&folder.join("any file"));
        let is_wholly_open = match guard {
            Guard::Secrets => return self.secrets.opening(),
            Guard::Home => self.homes.iter().any(|home| is_wholly_writable(home)),
            Guard::Checkout => {
                self.checkout.as_ref().is_some_and(|checkout| is_wholly_writable(&checkout.root))
            }
            Guard::Network => self.opens_every_port(),
            Guard::Session => self.grant_for_socket(Path::new("/any folder/any socket")).is_some(),
            Guard::Signal | Guard::Leak | Guard::Env => false,
        };
        if is_wholly_open {
            Opening::Whole
        } else if self.exceptions().any(|grant| self.guard_opened_by(grant) == guard) {
            Opening::Part
        } else {
            Opening::None
        }
    }

    fn guard_opened_by(&self, grant: &Grant) -> Guard {
        match (&grant.target, grant.access) {
            (Target::Ports(_) | Target::Host(_) | Target::AnyPort, _) => Guard::Network,
            (_, Access::Read) => Guard::Secrets,
            (_, Access::Connect) | (Target::AbstractSocket(_), _) => Guard::Session,
            (Target::Path(rule), _) => self.zone(rule.base()).guard(),
        }
    }

    /// The folders that Landlock and the read-only mount must leave writable. Those layers know only whole folders.
    ///
    /// If the observer is there to enforce the exact grants, the parent of an allowed path is included too. Otherwise
    /// a test could not remove that path and make it again.
    pub fn writable_folders(&self, layers: Layers) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        for grant in &self.grants {
            if matches!(grant.access, Access::Connect | Access::Read | Access::Overwrite) {
                continue;
            }
            let Some(rule) = grant.path_rule() else { continue };
            let is_widened = layers.contains(Layer::Observer) && grant.origin.is_exception();
            let path = if is_widened { rule.folder_around() } else { rule.base() };
            // A layer can grant only a folder that exists.
            if let Some(folder) = path.ancestors().find(|ancestor| ancestor.is_dir()) {
                folders.push(folder.to_owned());
            }
        }
        folders.sort();
        folders.dedup();
        folders
    }

    pub fn is_temp_folder(&self, folder: &Path) -> bool {
        let temp_grants = self.grants.iter().filter(|grant| grant.origin == Origin::TempFolder);
        temp_grants.filter_map(Grant::path_rule).any(|rule| rule.base() == folder)
    }
}

/// The zone that guards a path with this status in this area, or `None` if the path is not the user's.
fn zone_of(status: PathStatus, area: Zone) -> Option<Zone> {
    match status {
        PathStatus::Output | PathStatus::Scratch => None,
        _ if area != Zone::Checkout => Some(Zone::Existing),
        PathStatus::Tracked => Some(Zone::Checkout),
        PathStatus::Untracked => Some(Zone::Untracked),
        PathStatus::Installed => Some(Zone::Installed),
        PathStatus::Existing => Some(Zone::Ignored),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::PathRule;
    use crate::policy::samples::{allowing, policy, with_grant};

    /// A path's last name gives its status.
    fn decide(policy: &Policy, path: &str) -> Result<Origin, Zone> {
        let status = match path.rsplit('/').next() {
            Some("a") => PathStatus::Tracked,
            Some("draft") => PathStatus::Untracked,
            Some("old") => PathStatus::Existing,
            Some("installed") => PathStatus::Installed,
            _ => PathStatus::Scratch,
        };
        match policy.decide_write(Path::new(path), |_| status) {
            Decision::Granted(grant) => Ok(grant.origin.clone()),
            Decision::Refused(zone) => Err(zone),
        }
    }

    #[test]
    fn the_innermost_area_decides_unless_the_user_named_the_path() {
        let policy = allowing(policy("/tmp/me"), "/tmp/me/app/snap/*");
        let mut policy = with_grant(policy, PathRule::exactly("/dev/shm".as_ref()), Origin::TempFolder);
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
            ("/tmp/me/app/draft", Err(Zone::Untracked)),
            ("/tmp/me/app/old", Err(Zone::Ignored)),
            ("/tmp/old", Err(Zone::Existing)),
            ("/dev/shm/old", Err(Zone::Existing)),
            ("/tmp/me/app/.trees/other/new", Err(Zone::OtherWorkTree)),
            ("/tmp/me/app/target/old", Ok(Origin::BuildFolder)),
            ("/tmp/me/app/target/installed", Err(Zone::Installed)),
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
