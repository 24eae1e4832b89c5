//! What `--cached` knows of a test before it starts. A record holds only while all of this is the same.
//!
//! [`family_view`] covers what a family's tests share, and [`TestKeys`] each test's own command.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::batches::files_that_share_a_process;
use super::forks::ForkPlans;
use super::{FamilyRuntime, RunOptions};
use crate::base::fingerprint::Fingerprint;
use crate::base::host::Environment;
use crate::config::{Family, Registry};
use crate::confine::Enforcement;
use crate::kinds;
use crate::model::{Action, FamilyId, KeyPart, TestCase};
use crate::policy::HomeEntry;
use crate::select::cache::{FamilyView, FileContents, TestKey};
use crate::sys::own_program;
use crate::worker::protocol::Variables;

pub fn family_view(
    registry: &Registry,
    runtime: &FamilyRuntime,
    granted: Enforcement,
    options: &RunOptions,
    contents: &mut FileContents,
) -> FamilyView {
    // The pattern has no `..`, so that a new key cannot be forgotten. The ignored keys choose, order and start tests.
    // Where they matter to a result, they show in the command or the profile.
    #[rustfmt::skip]
    let Family {
        labs, in_pane, forbid_in_daemons, expect_trip, allow, leaks, network, setup, teardown, before, after,
        name: _, line: _, kind: _, settings: _, tests: _, exclude: _, remainder: _, changed_by: _, args: _,
        retries: _, cache: _, requires: _, install_hint: _, portable: _, parallel: _, jobs: _, timeout: _,
        env: _, share: _, before_output: _, layers: _, shims: _, observe_by: _, locks: _,
    } = &runtime.family;
    let sessions: Vec<_> =
        registry.sessions.iter().map(|session| (&session.probe, &session.sockets)).collect();
    // Only a test that runs shows which files of `changed-ignore` it reads.
    let ignored: Vec<_> = registry.changed_ignore.iter().map(|glob| &glob.text).collect();
    let guarded = (&registry.protect.paths, &options.allow_write, sessions, ignored);
    let policy = (labs, in_pane, forbid_in_daemons, expect_trip, allow, leaks, network, guarded);
    let own_program = own_program::path();
    let own_build = match own_program.metadata() {
        Ok(file) => contents.of(&own_program, &file),
        Err(_) => FileContents::unknown(),
    };
    let home = runtime.profile.home.entries.iter().map(|(path, entry)| match entry {
        HomeEntry::Folder => (path, None, None),
        HomeEntry::File { content, is_program } => {
            (path, Some((contents.of_text(content), is_program)), None)
        }
        HomeEntry::Link { target, .. } => (path, None, Some(target)),
    });
    let mut parts = BTreeMap::from([
        (KeyPart::Release, own_build),
        (KeyPart::System, contents.salted(system())),
        (KeyPart::Spelling, contents.salted(unusual_characters(&contents.root))),
        (KeyPart::Policy, contents.salted(policy)),
        (KeyPart::Timeout, contents.salted(runtime.family.timeout)),
        (KeyPart::Layers, contents.salted((granted.layers, granted.network, granted.mechanism))),
        (KeyPart::Steps, contents.salted((setup, teardown, before, after))),
        (KeyPart::Home, contents.salted(Vec::from_iter(home))),
    ]);
    let environment = &runtime.profile.environment;
    // A variable may have a plain value and a template of `env.set`, which can refer to that value.
    let plain = environment.plain_values();
    let templates = Environment::from_iter(
        environment.templates().iter().map(|(name, value)| (name.into(), value.into())),
    );
    for name in plain.keys().chain(templates.keys()) {
        let values =
            [&plain, &templates].map(|env| env.get(name).map(|value| contents.of_text(value.as_bytes())));
        parts.insert(KeyPart::Variable(name.clone()), contents.salted(values));
    }
    // No variable's name has a `=`, so adding one keeps a template apart from the plain value.
    let templates =
        templates.into_iter().map(|(name, value)| (OsString::from_iter([name, "=".into()]), value));
    let mut view =
        FamilyView::new(parts, plain.into_iter().chain(templates), runtime.policy(), granted, contents);
    view.other_trees = options.other_trees.clone();
    view
}

/// The characters of the checkout's path that a shell may treat specially. A script that forgets its quotes works
/// only in a checkout whose path has none.
fn unusual_characters(root: &Path) -> BTreeSet<u8> {
    let bytes = root.as_os_str().as_bytes().iter().copied();
    bytes.filter(|byte| !byte.is_ascii_alphanumeric() && !b"/._-".contains(byte)).collect()
}

/// The kernel, the user and the umask.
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

/// Makes the keys of single tests, and remembers the parts that many tests share.
pub struct TestKeys {
    forks: ForkPlans,
    /// For each list of variables that a family's runner sets.
    of_variables: HashMap<(FamilyId, Arc<Variables>), Fingerprint>,
    /// For the files that each fork server loads.
    of_servers: HashMap<usize, Fingerprint>,
    /// For each test that may share a process, of the tests before it in its file.
    of_predecessors: HashMap<(FamilyId, String), Fingerprint>,
}

impl TestKeys {
    pub fn new(forks: &ForkPlans, cases: &[TestCase]) -> Self {
        let mut of_predecessors = HashMap::new();
        for file in files_that_share_a_process(cases) {
            let mut so_far = Fingerprint::of(());
            for case in file.into_iter().map(|test| &cases[test.0]) {
                of_predecessors.insert((case.family, case.id.to_string()), so_far);
                so_far = Fingerprint::of((so_far, case.id.as_str()));
            }
        }
        Self {
            forks: forks.clone(),
            of_variables: HashMap::new(),
            of_servers: HashMap::new(),
            of_predecessors,
        }
    }

    /// Returns `None` for a test that has no command.
    pub fn of(&mut self, case: &TestCase, family: &Family, contents: &FileContents) -> Option<TestKey> {
        let Action::Run(invocation, format) = &case.action else { return None };
        let words = [&invocation.cwd, &invocation.program].into_iter().chain(&invocation.args);
        let words = fingerprint_of_words(words, contents);
        let variables = *self
            .of_variables
            .entry((case.family, Arc::clone(&invocation.env)))
            .or_insert_with(|| fingerprint_of_variables(&invocation.env, family, contents));
        let command = Fingerprint::of((words, variables, invocation.by_shebang, format));

        let mut loaded = None;
        if let Some(order) = self.forks.order(case) {
            let files = order.plan.iter().flat_map(|plan| &plan.files);
            let of_server =
                self.of_servers.entry(order.server).or_insert_with(|| fingerprint_of_words(files, contents));
            let predecessors = self.of_predecessors.get(&(case.family, case.id.to_string()));
            loaded = Some(contents.salted((*of_server, predecessors)));
        }
        Some(TestKey { command, loaded })
    }
}

/// Leaves out the variable that holds the run's id, since no two runs have the same.
fn fingerprint_of_variables(variables: &Variables, family: &Family, contents: &FileContents) -> Fingerprint {
    let run_id = kinds::kind_of(family).run_id_variable();
    let lasting = variables.iter().filter(|(name, _)| run_id.is_none_or(|run_id| name != run_id));
    fingerprint_of_words(lasting.flat_map(|(name, value)| [name, value]), contents)
}

fn fingerprint_of_words<'a>(
    words: impl Iterator<Item = &'a OsString>,
    contents: &FileContents,
) -> Fingerprint {
    let words: Vec<&[u8]> = words.map(|word| word.as_bytes()).collect();
    contents.of_text(&words.join(&0))
}
