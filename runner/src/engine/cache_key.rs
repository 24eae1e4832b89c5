//! What `--cached` knows of a test before it starts.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::forks::ForkPlans;
use super::{FamilySetup, RunOptions};
use crate::base::fingerprint::Fingerprint;
use crate::base::host::Environment;
use crate::config::{Family, Registry};
use crate::confine::Enforcement;
use crate::kinds;
use crate::model::{Action, KeyPart, TestCase};
use crate::policy::HomeEntry;
use crate::select::cache::{FamilyView, FileContents, TestKey};
use crate::worker::protocol::Variables;

pub fn family_view(
    registry: &Registry,
    (setup, granted): (&FamilySetup, Enforcement),
    options: &RunOptions,
    contents: &mut FileContents,
) -> FamilyView {
    // Without `..`, so that a new key cannot be forgotten. Those left out choose, order and start tests, and show in
    // the command or the profile where they matter.
    #[rustfmt::skip]
    let Family {
        labs, in_pane, forbid_in_daemons, expect_trip, allow, leaks, network, setup: first, teardown, before, after,
        name: _, line: _, kind: _, settings: _, tests: _, exclude: _, remainder: _, changed_by: _, args: _, 
        retries: _, cache: _, requires: _, install_hint: _, portable: _, parallel: _, jobs: _, timeout: _, env: _, share: _,
        before_output: _, layers: _, shims: _, observe_by: _,
    } = &setup.family;
    let guarded = (&registry.protect.paths, &options.allow_write);
    let policy = (labs, in_pane, forbid_in_daemons, expect_trip, allow, leaks, network, guarded);
    let home = setup.profile.home.0.iter().map(|(path, entry)| match entry {
        HomeEntry::Folder => (path, None, None),
        HomeEntry::File(text) => (path, Some(contents.of_text(text)), None),
        HomeEntry::Link { target, .. } => (path, None, Some(target)),
    });
    let mut parts = BTreeMap::from([
        (KeyPart::Release, contents.salted(env!("CARGO_PKG_VERSION"))),
        (KeyPart::System, contents.salted(system())),
        (KeyPart::Spelling, contents.salted(unusual_characters(&contents.root))),
        (KeyPart::Policy, contents.salted(policy)),
        (KeyPart::Timeout, contents.salted(setup.family.timeout)),
        (KeyPart::Layers, contents.salted((granted.layers, granted.network, granted.mechanism))),
        (KeyPart::Steps, contents.salted((first, teardown, before, after))),
        (KeyPart::Home, contents.salted(Vec::from_iter(home))),
    ]);
    let environment = &setup.profile.environment;
    let given = environment.plain_values();
    let set = Environment::from_iter(
        environment.templates().iter().map(|(name, value)| (name.into(), value.into())),
    );
    for name in given.keys().chain(set.keys()) {
        let values = [&given, &set].map(|env| env.get(name).map(|value| contents.of_text(value.as_bytes())));
        parts.insert(KeyPart::Variable(name.clone()), contents.salted(values));
    }
    // No variable's name has a `=`, so the two values of one stay apart.
    let set = set.into_iter().map(|(name, value)| (OsString::from_iter([name, "=".into()]), value));
    FamilyView::new(parts, given.into_iter().chain(set), setup.policy(), granted, contents)
}

/// A script that forgets its quotes works only in a checkout whose path has none.
fn unusual_characters(root: &Path) -> BTreeSet<u8> {
    let bytes = root.as_os_str().as_bytes().iter().copied();
    bytes.filter(|byte| !byte.is_ascii_alphanumeric() && !b"/._-".contains(byte)).collect()
}

fn system() -> impl std::hash::Hash {
    let system = rustix::system::uname();
    let groups = rustix::process::getgroups().unwrap_or_default();
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    (
        [system.sysname(), system.release(), system.machine()].map(ToOwned::to_owned),
        (rustix::process::geteuid(), rustix::process::getegid(), groups),
        status.lines().find(|line| line.starts_with("Umask:")).map(str::to_owned),
    )
}

pub struct TestKeys {
    forks: ForkPlans,
    /// By the address of a list of variables, which many tests share.
    of_variables: HashMap<*const Variables, Fingerprint>,
    of_servers: HashMap<usize, Fingerprint>,
}

impl TestKeys {
    pub fn new(forks: &ForkPlans) -> Self {
        Self { forks: forks.clone(), of_variables: HashMap::new(), of_servers: HashMap::new() }
    }

    /// `None` for a test that has no command.
    pub fn of(&mut self, case: &TestCase, family: &Family, contents: &FileContents) -> Option<TestKey> {
        let Action::Run(invocation, format) = &case.action else { return None };
        let of_words = |words: &mut dyn Iterator<Item = &OsString>| {
            contents.of_text(&Vec::from_iter(words.map(|word| word.as_bytes())).join(&0))
        };
        let variables = *self.of_variables.entry(Arc::as_ptr(&invocation.env)).or_insert_with(|| {
            let run_id = kinds::kind_of(family).run_id_variable();
            let lasting = invocation.env.iter().filter(|(name, _)| run_id.is_none_or(|it| name != it));
            of_words(&mut lasting.flat_map(|(name, value)| [name, value]))
        });
        let words = of_words(&mut [&invocation.cwd, &invocation.program].into_iter().chain(&invocation.args));
        let loaded = self.forks.order(case).map(|order| {
            let files = &mut order.plan.iter().flat_map(|plan| &plan.files);
            *self.of_servers.entry(order.server).or_insert_with(|| of_words(files))
        });
        Some(TestKey { command: Fingerprint::of((words, variables, invocation.by_shebang, format)), loaded })
    }
}
