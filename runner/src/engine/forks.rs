//! Which tests are offered to a fork server, and what each server loads. No I/O.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::prepare::PreparedFamilies;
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
            let (setup, granted) = &prepared[&test.family];
            match obstacle(&setup.family, *granted) {
                Some(obstacle) => note_obstacle(notes, &setup.family.name, obstacle, None),
                None => {
                    _ = files.entry(Arc::as_ptr(command)).or_insert((command, BTreeSet::new())).1.insert(file)
                }
            }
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

fn obstacle(family: &Family, granted: Enforcement) -> Option<ForkObstacle> {
    let obstacles = [
        (!cfg!(target_os = "linux"), ForkObstacle::OtherSystem),
        (family.setup.is_some(), ForkObstacle::Setup),
        (!family.labs.is_empty(), ForkObstacle::Labs),
        (granted.network == Network::Private, ForkObstacle::PrivateNetwork),
        (granted.observes() && granted.mechanism == Mechanism::Ptrace, ForkObstacle::Ptrace),
    ];
    obstacles.into_iter().find_map(|(applies, obstacle)| applies.then_some(obstacle))
}

/// Keeps one note for each obstacle of a family. Without a file, it holds for all.
pub fn note_obstacle(notes: &mut Vec<RunNote>, name: &str, met: ForkObstacle, file: Option<AnyPath>) {
    let known = notes.iter_mut().find_map(|note| match note {
        RunNote::Unforked { family, obstacle, files, is_whole } if family == name && *obstacle == met => {
            Some((files, is_whole))
        }
        _ => None,
    });
    match (known, file) {
        (Some((files, _)), Some(file)) => files.extend((!files.contains(&file)).then_some(file)),
        (Some((_, is_whole)), None) => *is_whole = true,
        (None, file) => notes.push(RunNote::Unforked {
            family: name.to_owned(),
            obstacle: met,
            is_whole: file.is_none(),
            files: Vec::from_iter(file),
        }),
    }
}
