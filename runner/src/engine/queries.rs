//! Runs the jobs that are no tests: listings, questions about a version, and reports of code coverage.
//!
//! These commands are the project's code, so they are guarded as tests are.

use std::collections::BTreeMap;
use std::time::Duration;

use super::dispatcher::{Purpose, comparison_groups};
use super::schedule::{OverlapRules, QueueIndex, Schedule};
use super::{Engine, EngineFailure, Occasion, judge};
use crate::config::DEFAULT_TIMEOUT;
use crate::model::{Cancellation, FamilyId, Invocation, Listing, OutputFormat};
use crate::sys::signals;
use crate::worker::protocol::{Job, JobEnd, JobOutcome, Streams};

impl Engine<'_> {
    /// Runs commands that list tests side by side, and answers in their order.
    pub fn list(&mut self, commands: &[(FamilyId, Invocation)]) -> Result<Vec<Listing>, EngineFailure> {
        self.outputs_of(commands, Purpose::Listing)
    }

    /// What each command printed. This fails if a command did not come to its own end.
    pub(super) fn outputs_of(
        &mut self,
        commands: &[(FamilyId, Invocation)],
        purpose: Purpose,
    ) -> Result<Vec<Listing>, EngineFailure> {
        let outcomes = self.query(commands, purpose, DEFAULT_TIMEOUT)?;
        let mut outputs = Vec::new();
        for ((family, _), outcome) in commands.iter().zip(outcomes) {
            let JobEnd::Exited(exit) = outcome.end else {
                let (_, reason) = judge::without_verdict(outcome.end, DEFAULT_TIMEOUT);
                let family = self.registry.families[*family].name.clone();
                return Err(EngineFailure::NotListed { family, reason: Box::new(reason) });
            };
            outputs.push(Listing { exit, stdout: outcome.listing, stderr: outcome.output });
        }
        Ok(outputs)
    }

    /// Runs the commands side by side, and returns their outcomes in their order.
    ///
    /// What the guards find counts against the run as a whole. No job is left running, whatever goes wrong.
    pub(super) fn query(
        &mut self,
        commands: &[(FamilyId, Invocation)],
        purpose: Purpose,
        limit: Duration,
    ) -> Result<Vec<JobOutcome>, EngineFailure> {
        let prepared = self.prepare(commands.iter().map(|(family, _)| *family))?;
        let mut rules = BTreeMap::new();
        for (family, group) in comparison_groups(&prepared) {
            rules.insert(family, OverlapRules { is_serial: false, limit: None, group });
        }
        let mut schedule = Schedule::new(self.options.jobs, rules);
        for (index, (family, _)) in commands.iter().enumerate() {
            schedule.add_last(QueueIndex(index), *family);
        }
        let dispatcher = &mut self.start()?.dispatcher;

        let mut outcomes = BTreeMap::new();
        let mut failure = None;
        loop {
            while let Some(number) = schedule.start() {
                let (family, invocation) = &commands[number.0];
                let job =
                    Job::new(invocation.clone(), OutputFormat::ExitStatus, Streams::Listing, Some(limit));
                if let Err(refused) = dispatcher.start(number, &prepared[family].runtime, purpose, job) {
                    schedule.finish(*family);
                    schedule.cancel();
                    failure = Some(refused);
                }
            }
            if schedule.running() == 0 {
                break;
            }
            for (number, mut outcome) in dispatcher.wait(Duration::from_secs(60)) {
                let (family, invocation) = &commands[number.0];
                let runtime = &prepared[family].runtime;
                schedule.finish(*family);
                dispatcher.check_litter(runtime, &mut outcome);
                let occasion = occasion_of(purpose, &runtime.family.name, invocation);
                for violation in outcome.violations.drain(..) {
                    dispatcher.violations.push((occasion.clone(), violation));
                }
                outcomes.insert(number, outcome);
            }
        }
        if let Some(signal) = signals::interruption() {
            return Err(EngineFailure::Refused(Cancellation::Signal(signal)));
        }
        match failure {
            Some(failure) => Err(failure),
            None => Ok(outcomes.into_values().collect()),
        }
    }
}

fn occasion_of(purpose: Purpose, family: &str, invocation: &Invocation) -> Occasion {
    let family = family.to_owned();
    match purpose {
        Purpose::VersionGate(_) => Occasion::VersionGate { family, program: invocation.program.clone() },
        Purpose::CoverageReport => Occasion::Summing { family },
        Purpose::Listing | Purpose::Test(_) => Occasion::Listing { family },
    }
}
