//! The files as one family's tests would find them: it makes their inputs, and checks those that were stored.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::Rc;

use rustix::fs::Access;

use super::contents::{FileContents, is_settled};
use super::places::Places;
use super::record::{FamilyKey, InputSet, PassRecord, StoredInput, TestKey};
use crate::base::fingerprint::Fingerprint;
use crate::base::paths::{AnyPath, lies_in};
use crate::confine::{Enforcement, Hiding, InputTrace, Sighting, names_in, stamps};
use crate::model::{CacheMiss, KeyPart, Layer, Lookup, Uncacheable};
use crate::policy::Policy;

const TYPE_AND_RUN_BIT: u32 = 0o170_100;

pub struct FamilyView {
    pub key: Rc<FamilyKey>,
    pub places: Places,
    secrets: Vec<AnyPath>,
    /// Else a test can still list them and ask about them.
    are_secrets_masked: bool,
    /// The entries of the real `/tmp` that a private one shows.
    shown_in_tmp: Option<Vec<AnyPath>>,
    /// What each of git's indexes staged before the first test, as `git status` may write one anew.
    indexes: HashMap<AnyPath, Fingerprint>,
    made: HashMap<(AnyPath, Lookup), (Sighting, Rc<StoredInput>)>,
    /// By the addresses of stored values, which outlive this. Each has the input that differs, if one does.
    checked_inputs: HashMap<(*const FamilyKey, *const StoredInput), Option<AnyPath>>,
    checked_sets: HashMap<(*const FamilyKey, *const Vec<Rc<StoredInput>>), Option<CacheMiss>>,
    /// Every path that was checked or traced, with what was there at first.
    pub sighted: HashMap<(AnyPath, Lookup), Sighting>,
}

impl FamilyView {
    pub fn new(
        parts: BTreeMap<KeyPart, Fingerprint>,
        variables: impl Iterator<Item = (OsString, OsString)>,
        policy: &Policy,
        granted: Enforcement,
        contents: &mut FileContents,
    ) -> Self {
        let places = Places::new(&contents.root, &policy.homes, variables);
        let are_hidden = Hiding::of(policy, granted.layers) != Hiding::Impossible;
        let secrets = if are_hidden { policy.hidden_secrets() } else { &[] };
        let indexes = policy.checkout.iter().flat_map(|it| &it.git_directories).filter_map(|folder| {
            let index = folder.join("index");
            Some((index.clone().into(), contents.of(&index, &index.metadata().ok()?)))
        });
        Self {
            key: Rc::new(FamilyKey { parts, around: places.spell(places.around()) }),
            indexes: indexes.collect(),
            are_secrets_masked: granted.layers.contains(Layer::Namespaces),
            places,
            secrets: secrets.iter().map(|secret| secret.path.clone()).collect(),
            shown_in_tmp: granted
                .has_private_tmp(policy)
                .then(|| policy.shown_in_tmp(granted.layers))
                .flatten(),
            made: HashMap::new(),
            checked_inputs: HashMap::new(),
            checked_sets: HashMap::new(),
            sighted: HashMap::new(),
        }
    }

    pub fn forget_checks(&mut self) {
        self.checked_inputs.clear();
        self.checked_sets.clear();
    }

    /// The first thing in which a record differs from what a test with this key would meet now.
    pub fn difference(
        &mut self,
        pass: &PassRecord,
        own: TestKey,
        contents: &mut FileContents,
    ) -> Option<CacheMiss> {
        let (then, now) = (&pass.key.parts, &self.key.parts);
        if then != now {
            let differing = then.keys().chain(now.keys()).filter(|part| then.get(part) != now.get(part));
            return differing.min().cloned().map(CacheMiss::Key);
        }
        if pass.own_key != own {
            let part = if pass.own_key.command == own.command { KeyPart::Loaded } else { KeyPart::Command };
            return Some(CacheMiss::Key(part));
        }
        pass.inputs.iter().find_map(|set| {
            let address = (Rc::as_ptr(&pass.key), Rc::as_ptr(set));
            if !self.checked_sets.contains_key(&address) {
                let miss = set
                    .iter()
                    .find_map(|it| Some(CacheMiss::Input(self.check(it, &pass.key, contents)?, it.how)));
                self.checked_sets.insert(address, miss);
            }
            self.checked_sets[&address].clone()
        })
    }

    fn check(
        &mut self,
        input: &Rc<StoredInput>,
        key: &Rc<FamilyKey>,
        contents: &mut FileContents,
    ) -> Option<AnyPath> {
        let address = (Rc::as_ptr(key), Rc::as_ptr(input));
        if let Some(known) = self.checked_inputs.get(&address) {
            return known.clone();
        }
        let path = self.places.expand(&input.path);
        let mut elsewhere = Vec::new();
        if !self.hides(&path) {
            self.sighted
                .entry((path.clone().into(), input.how))
                .or_insert_with(|| Sighting::of(&path, input.how));
            let then = self.places.expand(&key.around);
            elsewhere.extend(self.places.counterpart(&path, &then));
            elsewhere.extend(self.places.further_up(&path, &then).filter(|it| it.symlink_metadata().is_ok()));
        }
        let mut paths = [path].into_iter().chain(elsewhere);
        let differing =
            paths.find(|path| self.state(path, input.how, contents) != input.state).map(AnyPath::from);
        self.checked_inputs.insert(address, differing.clone());
        differing
    }

    pub fn note_sightings(&mut self, trace: &InputTrace) {
        for (lookup, seen) in &trace.lookups {
            if !self.sighted.contains_key(lookup) && !self.hides(&lookup.0) {
                self.sighted.insert(lookup.clone(), *seen);
            }
        }
    }

    pub fn inputs(
        &mut self,
        trace: InputTrace,
        contents: &mut FileContents,
    ) -> Result<InputSet, Uncacheable> {
        trace.doubt.map_or(Ok(()), Err)?;
        let mut inputs = Vec::new();
        for (lookup, seen) in trace.lookups {
            let (path, how) = (&lookup.0, lookup.1);
            let input = match self.made.get(&lookup) {
                Some((then, input)) if *then == seen => Rc::clone(input),
                _ => Rc::new(StoredInput {
                    path: self.places.spell(path),
                    how,
                    state: self.state(path, how, contents),
                }),
            };
            // Only now, so that it holds for what has just been read.
            let found = path.symlink_metadata();
            let is_unchanged = Sighting::with(&found, path, how) == seen
                && !found.as_ref().is_ok_and(|file| !file.is_dir() && !is_settled(file, trace.began));
            if is_unchanged || self.hides(path) {
                self.made.insert(lookup, (seen, Rc::clone(&input)));
            } else if !self
                .indexes
                .get(path)
                .is_some_and(|staged| found.is_ok_and(|it| contents.of(path, &it) == *staged))
            {
                return Err(Uncacheable::ChangedMeanwhile(lookup.0));
            }
            inputs.push(input);
        }
        Ok(Rc::new(inputs))
    }

    /// Whether a test finds the same at this path whatever is really there.
    fn hides(&self, path: &Path) -> bool {
        let is_in_any = |folders: &[AnyPath]| folders.iter().any(|folder| lies_in(path, folder));
        (self.are_secrets_masked && is_in_any(&self.secrets))
            || self
                .shown_in_tmp
                .as_ref()
                .is_some_and(|shown| lies_in(path, Path::new("/tmp")) && !is_in_any(shown))
    }

    fn state(&self, path: &Path, how: Lookup, contents: &mut FileContents) -> Fingerprint {
        let secret = self.secrets.iter().find(|secret| lies_in(path, secret));
        if self.hides(path) {
            return contents.salted(("hidden", secret.map(|it| it.is_dir())));
        }
        let file = match if how == Lookup::Entry { path.symlink_metadata() } else { path.metadata() } {
            Ok(file) => file,
            Err(cause) => return contents.salted(cause.raw_os_error()),
        };
        let inside = match file.file_type() {
            kind if kind.is_file() && secret.is_some() => {
                Some(Fingerprint::of((how != Lookup::Read).then(|| stamps(&file))))
            }
            kind if kind.is_file() => Some(contents.of(path, &file)),
            kind if kind.is_symlink() => {
                path.read_link().ok().map(|to| contents.of_text(to.as_os_str().as_bytes()))
            }
            _ if how == Lookup::List => Some(Fingerprint::of(names_in(path))),
            _ => Some(Fingerprint::of(rustix::fs::access(path, Access::READ_OK).is_ok())),
        };
        // A checkout's own mode is up to whoever made its folder.
        let tells_all = matches!(how, Lookup::Probe | Lookup::Entry) && path != contents.root;
        let is_own = file.uid() == rustix::process::geteuid().as_raw();
        contents.salted((
            if tells_all { file.mode() } else { file.mode() & TYPE_AND_RUN_BIT },
            is_own,
            inside,
        ))
    }
}
