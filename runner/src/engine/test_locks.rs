//! The locks that tests take by name, with `lock = "NAME"`.
//!
//! A batch gets all of its locks before it starts, or none, so two runs never wait for each other. It keeps them until
//! its last process has ended, since a fixture may use what they stand for between two tests. A batch never blocks: the
//! run's loop starts other tests, and asks again.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::base::error::{Context, Result};
use crate::base::host::Host;
use crate::base::text::one_line;
use crate::config::Registry;
use crate::model::TestCase;
use crate::sys::named_lock::{self, LockAttempt, LockHolder, NamedLock, ProcessIdentity};
use crate::sys::{process, signals};

/// How often a run asks for a lock that another run holds.
pub const RETRY_INTERVAL: Duration = Duration::from_millis(20);
/// How long a run leaves a lock alone after it has freed it for a run that waits.
const GIVING_WAY: Duration = Duration::from_millis(50);

pub struct TestLocks<'a> {
    host: &'a Host,
    registry: &'a Registry,
    /// When this run may next take each lock that it has given up for another.
    given_way: HashMap<String, Instant>,
    /// Each lock that the user has heard of, with the run that held it.
    announced: BTreeSet<(String, i32)>,
    notices: Vec<String>,
    is_waiting: bool,
}

/// The locks of one batch.
#[derive(Default)]
pub struct HeldLocks(Vec<(String, NamedLock)>);

/// What came of asking for one lock.
enum LockTurn {
    Ours(NamedLock),
    /// This run is part of the test that holds the lock.
    Inherited,
    Later,
}

impl<'a> TestLocks<'a> {
    pub fn new(host: &'a Host, registry: &'a Registry) -> Self {
        let (given_way, announced, notices) = Default::default();
        Self { host, registry, given_way, announced, notices, is_waiting: false }
    }

    /// These locks for the batch of `test`, or `None` if one is not free.
    pub fn try_take(&mut self, names: &BTreeSet<String>, test: &TestCase) -> Result<Option<HeldLocks>> {
        let mut held = HeldLocks::default();
        if names.is_empty() {
            return Ok(Some(held));
        }
        let folder = lock_folder(self.host);
        let failure = || format!("cannot take a `lock` in {}", folder.display());
        named_lock::create_folder(&folder).context(failure)?;
        for name in names {
            match self.try_one(&folder, name).context(failure)? {
                LockTurn::Ours(lock) => held.0.push((name.clone(), lock)),
                LockTurn::Inherited => {}
                LockTurn::Later => return Ok(None),
            }
        }
        for (_, lock) in &held.0 {
            // The request may be this run's own. Any other run makes its request again.
            lock.take_request();
        }
        self.set_holder(&held, test, None)?;
        Ok(Some(held))
    }

    fn try_one(&mut self, folder: &Path, name: &str) -> std::io::Result<LockTurn> {
        if self.given_way.get(name).is_some_and(|until| Instant::now() < *until) {
            self.is_waiting = true;
            return Ok(LockTurn::Later);
        }
        match NamedLock::try_take(folder, name)? {
            LockAttempt::Taken(lock) => return Ok(LockTurn::Ours(lock)),
            LockAttempt::Held(Some(holder)) if holder.run == own_identity() => return Ok(LockTurn::Later),
            // A test that clears its environment also takes away the variable that `lock_folder` goes by.
            LockAttempt::Held(Some(holder)) if holder.run.is_ancestor() => return Ok(LockTurn::Inherited),
            LockAttempt::Held(Some(holder)) => self.announce(name, &holder),
            LockAttempt::Held(None) => {}
        }
        NamedLock::ask_for(folder, name);
        self.is_waiting = true;
        Ok(LockTurn::Later)
    }

    fn announce(&mut self, name: &str, holder: &LockHolder) {
        let LockHolder { run: ProcessIdentity { pid, .. }, folder, test, .. } = holder;
        if self.announced.insert((name.to_owned(), *pid)) {
            let notice =
                format!("waiting for lock `{name}`, which process {pid} holds for {test} in {folder}");
            self.notices.push(one_line(&notice).into_owned());
        }
    }

    /// Tells other runs which test has the locks. `keeper` is the process that would end the test if this run died.
    pub fn set_holder(&self, held: &HeldLocks, test: &TestCase, keeper: Option<i32>) -> Result<()> {
        for (name, lock) in &held.0 {
            let holder = self.holder(test.id.to_string(), keeper);
            lock.set_holder(&holder).context(|| format!("cannot write the file of lock `{name}`"))?;
        }
        Ok(())
    }

    fn holder(&self, test: String, keeper: Option<i32>) -> LockHolder {
        let folder = self.host.developers_tree.as_ref().unwrap_or(&self.registry.root).display().to_string();
        LockHolder { run: own_identity(), folder, test, keeper: keeper.map(ProcessIdentity::of) }
    }

    /// Without a pause for a run that waits, this run's next test would always be first.
    pub fn release(&mut self, held: HeldLocks) {
        for (name, lock) in held.0 {
            if lock.take_request() {
                self.given_way.insert(name, Instant::now() + GIVING_WAY);
            }
            lock.release();
        }
    }

    /// Whether another run has kept a test from starting, since the last call.
    pub fn take_is_waiting(&mut self) -> bool {
        std::mem::take(&mut self.is_waiting)
    }

    /// The lines for the user that have come up since the last call.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }
}

/// Waits until no other run is between the `before` and the `after` of a family with one of the registry's locks. Its
/// `after` would otherwise take down what this run's tests use. Dropping the result lets the next run begin.
///
/// These are not the tests' own locks. All are taken at once, in one order, so two runs never wait for each other.
pub fn wait_for_turn_of_steps(
    host: &Host,
    registry: &Registry,
    mut say: impl FnMut(&str),
) -> Result<Vec<NamedLock>> {
    let families = registry.families.iter().filter(|family| family.has_steps());
    let names: BTreeSet<&String> = families.flat_map(|family| &family.locks).collect();
    let folder = lock_folder(host).join("steps");
    let failure = || format!("cannot take a `lock` in {}", folder.display());
    named_lock::create_folder(&lock_folder(host))
        .and_then(|()| named_lock::create_folder(&folder))
        .context(failure)?;
    let mut locks = TestLocks::new(host, registry);
    let mut held = Vec::new();
    for name in names {
        loop {
            match locks.try_one(&folder, name).context(failure)? {
                LockTurn::Ours(lock) => {
                    lock.set_holder(&locks.holder("its `before` and `after`".to_owned(), None))
                        .context(failure)?;
                    held.push(lock);
                    break;
                }
                LockTurn::Inherited => break,
                LockTurn::Later => locks.take_notices().iter().for_each(|notice| say(notice)),
            }
            signals::check()?;
            std::thread::sleep(RETRY_INTERVAL);
        }
    }
    Ok(held)
}

fn own_identity() -> ProcessIdentity {
    ProcessIdentity::of(process::own_pid())
}

/// The place does not depend on HOME or TMPDIR, in which two of a user's shells may differ. The runs inside a test
/// share locks only with each other, since that test may hold the very lock that they ask for.
fn lock_folder(host: &Host) -> PathBuf {
    let sandbox = host.var("TRIPLINE_SANDBOX").map(Path::new).filter(|sandbox| sandbox.is_dir());
    let name = format!("tripline-locks-{}", rustix::process::geteuid().as_raw());
    sandbox.unwrap_or(Path::new("/tmp")).join(name)
}
