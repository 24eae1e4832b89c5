//! Which tests are offered to a fork server, and what each server loads. No I/O.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::prepare::{PreparedFamilies, PreparedFamily};
use crate::base::paths::AnyPath;
use crate::config::Family;
use crate::confine::Enforcement;
use crate::kinds::as_operand;
use crate::model::{ForkObstacle, Mechanism, Network, RunNote, ServerCommand, TestCase};
use crate::worker::protocol::{ForkOrder, ServerPlan};

/// By the command that a server's tests share: its number and its plan.
#[derive(Default, Clone)]
pub struct ForkPlans(HashMap<*const ServerCommand, (usize, Arc<ServerPlan>)>);

impl ForkPlans {
    /// A server loads only files with a test that runs. `notes` gets the families that cannot have one.
    pub fn new<'a>(
        tests: impl Iterator<Item = &'a TestCase>,
        prepared: &PreparedFamilies,
        notes: &mut Vec<RunNote>,
    ) -> Self {
        let mut files = HashMap::<_, (&ServerCommand, BTreeSet<_>)>::new();
        for test in tests {
            let (Some(command), Some(file)) = (&test.server, &test.file) else { continue };
            let PreparedFamily { runtime, granted } = &prepared[&test.family];
            if let Some(obstacle) = obstacle(&runtime.family, *granted) {
                note_obstacle(notes, &runtime.family.name, obstacle, None);
                continue;
            }
            files.entry(Arc::as_ptr(command)).or_insert((command, BTreeSet::new())).1.insert(file);
        }
        let plans = files.into_iter().enumerate().map(|(number, (key, (command, files)))| {
            let files = files.iter().map(|file| as_operand(file.as_os_str())).collect();
            (key, (number, Arc::new(ServerPlan { command: command.clone(), files })))
        });
        Self(plans.collect())
    }

    pub fn order(&self, test: &TestCase) -> Option<ForkOrder> {
        let (server, plan) = self.0.get(&Arc::as_ptr(test.server.as_ref()?))?;
        let file = as_operand(test.file.as_ref()?.as_os_str());
        Some(ForkOrder { server: *server, file, plan: Some(Arc::clone(plan)) })
    }
}

/// What rules out a fork server for the whole family.
fn obstacle(family: &Family, granted: Enforcement) -> Option<ForkObstacle> {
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
