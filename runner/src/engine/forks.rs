//! Which tests are offered to a fork server, and what each server loads. No I/O.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use super::prepare::{PreparedFamilies, PreparedFamily};
use crate::base::paths::AnyPath;
use crate::config::Family;
use crate::confine::Enforcement;
use crate::kinds::as_operand;
use crate::model::{ForkObstacle, ListingServer, Mechanism, Network, RunNote, ServerCommand, TestCase};
use crate::worker::protocol::{ForkOrder, Job, ServerPlan};

/// The plan of each of a run's servers, by the server's id.
#[derive(Default, Clone)]
pub struct ForkPlans(HashMap<usize, Arc<ServerPlan>>);

impl ForkPlans {
    /// A server loads the files of these tests, and its own `listed_files`. `notes` gets the families that cannot have
    /// a server.
    pub fn new<'a>(
        tests: impl Iterator<Item = &'a TestCase>,
        prepared: &PreparedFamilies,
        notes: &mut Vec<RunNote>,
    ) -> Self {
        let mut servers: HashMap<usize, (&ServerCommand, bool, BTreeSet<&PathBuf>)> = HashMap::new();
        for test in tests {
            let (Some(command), Some(file)) = (&test.server, &test.file) else { continue };
            let PreparedFamily { runtime, granted } = &prepared[&test.settings()];
            let obstacle = obstacle(&runtime.family, *granted);
            if let Some(obstacle) = obstacle {
                note_obstacle(notes, &runtime.family.name, obstacle, None);
                // Without a fork, a server is of use only to tests that share its process.
                if !test.reuses_process() {
                    continue;
                }
            }
            let (.., files) =
                servers.entry(command.id).or_insert((command, obstacle.is_none(), BTreeSet::new()));
            files.insert(file);
        }
        let mut plans = HashMap::new();
        for (id, (command, may_fork, mut files)) in servers {
            files.extend(command.listed_files.get().into_iter().flatten());
            let files = files.iter().map(|file| as_operand(file.as_os_str())).collect();
            plans.insert(id, Arc::new(ServerPlan { command: command.clone(), files, may_fork }));
        }
        Self(plans)
    }

    /// What a worker needs to fork this test, if the test has a server.
    pub fn order(&self, test: &TestCase) -> Option<ForkOrder> {
        let server = test.server.as_ref()?.id;
        // A server that cannot fork has loaded only the files of the tests that share its process.
        let plan = self.0.get(&server).filter(|plan| plan.may_fork || test.reuses_process())?;
        let file = as_operand(test.file.as_ref()?.as_os_str());
        Some(ForkOrder { server, file, plan: Some(Arc::clone(plan)), next: None })
    }
}

/// Makes the job of a plain listing start this server instead, with `args` beside its own.
pub fn server_job(mut job: Job, server: &ListingServer, args: &[OsString]) -> Job {
    let ListingServer { command, files, .. } = server;
    job.invocation.args = [&command.before_files, args, files, &command.after_files].concat();
    let plan = ServerPlan { command: ServerCommand::clone(command), files: files.clone(), may_fork: true };
    job.fork =
        Some(ForkOrder { server: command.id, file: OsString::new(), plan: Some(plan.into()), next: None });
    job
}

/// What rules out a fork server for the whole family.
pub fn obstacle(family: &Family, granted: Enforcement) -> Option<ForkObstacle> {
    if !cfg!(target_os = "linux") {
        Some(ForkObstacle::OtherSystem)
    } else if family.setup.is_some() {
        Some(ForkObstacle::Setup)
    } else if !family.labs.is_empty() {
        Some(ForkObstacle::Labs)
    } else if granted.network == Network::Private {
        Some(ForkObstacle::PrivateNetwork)
    } else if granted.observes() && granted.mechanism == Mechanism::Ptrace {
        Some(ForkObstacle::Ptrace)
    } else {
        None
    }
}

/// Keeps one note for each obstacle that a family has met. An obstacle without a file holds for all of its files.
pub fn note_obstacle(notes: &mut Vec<RunNote>, name: &str, met: ForkObstacle, file: Option<AnyPath>) {
    for note in notes.iter_mut() {
        let RunNote::Unforked { family, obstacle, files, is_whole } = note else { continue };
        if family != name || *obstacle != met {
            continue;
        }
        match file {
            Some(file) if files.contains(&file) => {}
            Some(file) => files.push(file),
            None => *is_whole = true,
        }
        return;
    }
    notes.push(RunNote::Unforked {
        family: name.to_owned(),
        obstacle: met,
        is_whole: file.is_none(),
        files: Vec::from_iter(file),
    });
}
