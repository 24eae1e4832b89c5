//! The file system as the tests of one family find it.
//!
//! A [`FamilyView`] works in both directions. [`FamilyView::inputs`] turns what the observer saw a test look at into
//! inputs that can be stored. [`FamilyView::difference`] tells whether stored inputs still hold. Both rest on
//! `state_of`, which defines what a test can learn from a path.
//!
//! Each family needs its own view, because its policy and layers decide which paths its tests cannot see.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::Access;

use super::contents::{FileContents, is_settled};
use super::other_trees::OtherTrees;
use super::placeholders::PathPlaceholders;
use super::record::{FamilyKey, InputSet, PassRecord, StoredInput, TestKey};
use super::shared::{SharedId, SharedValue};
use crate::base::fingerprint::Fingerprint;
use crate::base::paths::{AnyPath, lies_in};
use crate::confine::{Enforcement, Hiding, InputTrace, Sighting, names_in, stamps};
use crate::model::{CacheMiss, KeyPart, Layer, Lookup, Uncacheable};
use crate::policy::Policy;

/// The bits of a mode that give the file's type, and whether its owner may run it.
const TYPE_AND_RUN_BIT: u32 = 0o170_100;

pub struct FamilyView {
    pub key: SharedValue<FamilyKey>,
    pub placeholders: PathPlaceholders,
    /// The secrets that the family's tests cannot read.
    secrets: Vec<AnyPath>,
    /// Whether mounts cover the secrets. Without them a test can still list a secret and ask for its metadata.
    are_secrets_masked: bool,
    /// If the tests have a private `/tmp`, the entries of the real one that it shows.
    shown_in_tmp: Option<Vec<AnyPath>>,
    /// What each of git's indexes staged before the first test. `git status` may rewrite one and stage the same.
    git_indexes: HashMap<AnyPath, Fingerprint>,
    /// The inputs that were made in this run, so that tests which saw the same share one.
    new_inputs: HashMap<(AnyPath, Lookup), (Sighting, SharedValue<StoredInput>)>,
    /// The results of `changed_path`, by the ids of the family key and the input.
    checked_inputs: HashMap<(SharedId, SharedId), Option<AnyPath>>,
    /// The results of `first_changed_input`, by the ids of the family key and the set.
    checked_sets: HashMap<(SharedId, SharedId), Option<CacheMiss>>,
    /// No record holds that has an input in these, since only a test that runs is checked for reading there.
    pub other_trees: OtherTrees,
    /// Every path that was checked or traced, with what was there at first.
    pub sighted: HashMap<(AnyPath, Lookup), Sighting>,
}

impl FamilyView {
    /// `parts` make up the family's key. `variables` are those that its tests get, whose values no record may hold.
    pub fn new(
        parts: BTreeMap<KeyPart, Fingerprint>,
        variables: impl Iterator<Item = (OsString, OsString)>,
        policy: &Policy,
        granted: Enforcement,
        contents: &mut FileContents,
    ) -> Self {
        let placeholders = PathPlaceholders::new(&contents.root, &policy.homes, variables);
        let checkout_parent = placeholders.abbreviate(placeholders.checkout_parent());
        let can_hide_secrets = Hiding::of(policy, granted.layers) != Hiding::Impossible;
        let secrets = if can_hide_secrets { policy.hidden_secrets() } else { &[] };
        let shown_in_tmp =
            if granted.has_private_tmp(policy) { policy.shown_in_tmp(granted.layers) } else { None };
        Self {
            key: SharedValue::new(FamilyKey { parts, checkout_parent }),
            placeholders,
            secrets: secrets.iter().map(|secret| secret.path.clone()).collect(),
            are_secrets_masked: granted.layers.contains(Layer::Namespaces),
            shown_in_tmp,
            git_indexes: read_git_indexes(policy, contents),
            new_inputs: HashMap::new(),
            checked_inputs: HashMap::new(),
            checked_sets: HashMap::new(),
            other_trees: OtherTrees::default(),
            sighted: HashMap::new(),
        }
    }

    /// Makes [`Self::difference`] look at the files again.
    pub fn forget_checks(&mut self) {
        self.checked_inputs.clear();
        self.checked_sets.clear();
    }

    /// The first thing in which a pass differs from what a test with `own_key` would meet now.
    pub fn difference(
        &mut self,
        pass: &PassRecord,
        own_key: TestKey,
        contents: &mut FileContents,
    ) -> Option<CacheMiss> {
        let stored = &pass.key.parts;
        let current = &self.key.parts;
        if stored != current {
            let all_parts = stored.keys().chain(current.keys());
            let differing = all_parts.filter(|part| stored.get(part) != current.get(part));
            return differing.min().cloned().map(CacheMiss::Key);
        }
        if pass.own_key.command != own_key.command {
            return Some(CacheMiss::Key(KeyPart::Command));
        }
        if pass.own_key != own_key {
            return Some(CacheMiss::Key(KeyPart::Loaded));
        }
        pass.inputs.iter().find_map(|set| self.first_changed_input(set, &pass.key, contents))
    }

    fn first_changed_input(
        &mut self,
        set: &InputSet,
        key: &SharedValue<FamilyKey>,
        contents: &mut FileContents,
    ) -> Option<CacheMiss> {
        let ids = (key.id(), set.id());
        if let Some(known) = self.checked_sets.get(&ids) {
            return known.clone();
        }
        let mut miss = None;
        for input in set.iter() {
            if let Some(path) = self.changed_path(input, key, contents) {
                miss = Some(CacheMiss::Input(path, input.how));
                break;
            }
        }
        self.checked_sets.insert(ids, miss.clone());
        miss
    }

    /// The path at which a test would no longer find what `input` says, if there is one.
    ///
    /// If the record was made in a checkout elsewhere, nothing tells whether the test named the path in full or found
    /// it from its checkout. So every path that the test might look at from this checkout must hold the same too.
    fn changed_path(
        &mut self,
        input: &SharedValue<StoredInput>,
        key: &SharedValue<FamilyKey>,
        contents: &mut FileContents,
    ) -> Option<AnyPath> {
        let ids = (key.id(), input.id());
        if let Some(known) = self.checked_inputs.get(&ids) {
            return known.clone();
        }
        let path = self.placeholders.expand(&input.path);
        if self.other_trees.hold(&path) {
            return Some(path.into());
        }
        let mut other_paths = Vec::new();
        if !self.hides(&path) {
            self.sighted
                .entry((path.clone().into(), input.how))
                .or_insert_with(|| Sighting::of(&path, input.how));
            let old_parent = self.placeholders.expand(&key.checkout_parent);
            other_paths.extend(self.placeholders.counterpart(&path, &old_parent));
            for above in self.placeholders.further_up(&path, &old_parent) {
                if above.symlink_metadata().is_ok() {
                    other_paths.push(above);
                }
            }
        }
        let mut paths = std::iter::once(path).chain(other_paths);
        let changed =
            paths.find(|path| self.state_of(path, input.how, contents) != input.state).map(AnyPath::from);
        self.checked_inputs.insert(ids, changed.clone());
        changed
    }

    /// Adds the paths of a trace to [`Self::sighted`].
    pub fn note_sightings(&mut self, trace: &InputTrace) {
        for (lookup, seen) in &trace.lookups {
            let (path, _) = lookup;
            if !self.sighted.contains_key(lookup) && !self.hides(path) {
                self.sighted.insert(lookup.clone(), *seen);
            }
        }
    }

    /// Makes the inputs of a test that has ended. Fails if a path is no longer as the test first found it.
    pub fn inputs(
        &mut self,
        trace: InputTrace,
        contents: &mut FileContents,
    ) -> Result<InputSet, Uncacheable> {
        if let Some(doubt) = trace.doubt {
            return Err(doubt);
        }
        let mut inputs = Vec::new();
        for (lookup, seen) in trace.lookups {
            let (ref path, how) = lookup;
            let input = match self.new_inputs.get(&lookup) {
                Some((seen_before, input)) if *seen_before == seen => input.clone(),
                _ => SharedValue::new(StoredInput {
                    path: self.placeholders.abbreviate(path),
                    how,
                    state: self.state_of(path, how, contents),
                }),
            };
            // The metadata is read after the state, so that it also shows a change made while the file was read.
            let found = path.symlink_metadata();
            let is_unchanged = Sighting::with(&found, path, how) == seen
                && !found.as_ref().is_ok_and(|file| !file.is_dir() && !is_settled(file, trace.began));
            if is_unchanged || self.hides(path) {
                self.new_inputs.insert(lookup, (seen, input.clone()));
            } else if !found.is_ok_and(|file| self.is_refreshed_git_index(path, &file, contents)) {
                return Err(Uncacheable::ChangedMeanwhile(lookup.0));
            }
            inputs.push(input);
        }
        Ok(InputSet::new(inputs))
    }

    /// Whether the file is one of git's indexes, and stages what it staged before the first test.
    fn is_refreshed_git_index(&self, path: &AnyPath, file: &Metadata, contents: &mut FileContents) -> bool {
        self.git_indexes.get(path).is_some_and(|staged| contents.of(path, file) == *staged)
    }

    /// Whether a test finds the same at this path whatever is really there.
    fn hides(&self, path: &Path) -> bool {
        let is_in_any = |folders: &[AnyPath]| folders.iter().any(|folder| lies_in(path, folder));
        if self.are_secrets_masked && is_in_any(&self.secrets) {
            return true;
        }
        match &self.shown_in_tmp {
            Some(shown) => lies_in(path, Path::new("/tmp")) && !is_in_any(shown),
            None => false,
        }
    }

    /// The fingerprint of what a test would learn now, if it looked at the path in this way.
    fn state_of(&self, path: &Path, how: Lookup, contents: &mut FileContents) -> Fingerprint {
        let secret = self.secrets.iter().find(|secret| lies_in(path, secret));
        if self.hides(path) {
            return contents.salted(("hidden", secret.map(|secret| secret.is_dir())));
        }
        let found = if how == Lookup::Entry { path.symlink_metadata() } else { path.metadata() };
        let file = match found {
            Ok(file) => file,
            Err(cause) => return contents.salted(cause.raw_os_error()),
        };
        let content = if file.is_file() && secret.is_some() {
            // A test cannot read a secret, but it can ask for the secret's metadata.
            let visible_stamps = if how == Lookup::Read { None } else { Some(stamps(&file)) };
            Some(Fingerprint::of(visible_stamps))
        } else if file.is_file() {
            Some(contents.of(path, &file))
        } else if file.is_symlink() {
            path.read_link().ok().map(|target| contents.of_text(target.as_os_str().as_bytes()))
        } else if how == Lookup::List {
            Some(Fingerprint::of(names_in(path)))
        } else {
            Some(Fingerprint::of(rustix::fs::access(path, Access::READ_OK).is_ok()))
        };
        // The checkout's own permissions are left out, since they are up to whoever made its folder.
        let shows_whole_mode = matches!(how, Lookup::Probe | Lookup::Entry) && path != contents.root;
        let mode = if shows_whole_mode { file.mode() } else { file.mode() & TYPE_AND_RUN_BIT };
        let is_own = file.uid() == rustix::process::geteuid().as_raw();
        contents.salted((mode, is_own, content))
    }
}

/// The fingerprint of what each index of the checkout stages.
fn read_git_indexes(policy: &Policy, contents: &mut FileContents) -> HashMap<AnyPath, Fingerprint> {
    let mut indexes = HashMap::new();
    for folder in policy.checkout.iter().flat_map(|checkout| &checkout.git_directories) {
        let index = folder.join("index");
        if let Ok(file) = index.metadata() {
            let staged = contents.of(&index, &file);
            indexes.insert(index.into(), staged);
        }
    }
    indexes
}
