//! Runs the commands that list tests or tell a version. They are the project's code, so they are guarded as tests are.

use std::rc::Rc;
use std::time::Duration;

use super::dispatcher::{Purpose, comparison_groups};
use super::schedule::{JobNumber, OverlapRules, Schedule};
use super::{Engine, EngineFailure, Occasion, judge};
use crate::config::DEFAULT_TIMEOUT;
use crate::model::{Cancellation, FamilyId, Invocation, Listing, OutputFormat};
use crate::sys::signals;
use crate::worker::protocol::{Job, JobEnd, JobOutcome, Streams};

impl Engine<'_> {
    /// Runs them side by side, and answers in the same order.
    pub fn list(&mut self, commands: &[(FamilyId, Invocation)]) -> Result<Vec<Listing>, EngineFailure> {
        self.ask(commands, Purpose::Listing)
    }

    pub(super) fn ask(
        &mut self,
        commands: &[(FamilyId, Invocation)],
        purpose: Purpose,
    ) -> Result<Vec<Listing>, EngineFailure> {
        let outcomes = self.query(commands, purpose, DEFAULT_TIMEOUT)?;
        let listing = |((family, _), outcome): (&(FamilyId, _), JobOutcome)| match outcome.end {
            JobEnd::Exited(exit) => Ok(Listing { exit, stdout: outcome.listing, stderr: outcome.output }),
            end => Err(EngineFailure::NotListed {
                family: self.registry.families[*family].name.clone(),
                reason: judge::without_verdict(end, DEFAULT_TIMEOUT).1.into(),
            }),
        };
        commands.iter().zip(outcomes).map(listing).collect()
    }

    /// What the guards find counts against the run as a whole. No job is left running, whatever goes wrong.
    pub(super) fn query(
        &mut self,
        commands: &[(FamilyId, Invocation)],
        purpose: Purpose,
        limit: Duration,
    ) -> Result<Vec<JobOutcome>, EngineFailure> {
        let prepared = self.prepare(commands.iter().map(|(family, _)| *family))?;
        let groups = comparison_groups(&prepared).into_iter();
        let rules =
            groups.map(|(id, group)| (id, OverlapRules { is_serial: false, limit: None, group })).collect();
        let jobs = commands.iter().enumerate().map(|(at, (family, _))| (JobNumber(at), *family));
        let mut schedule = Schedule::new(jobs, self.options.jobs, rules);
        let dispatcher = &mut self.start()?.dispatcher;

        let (mut outcomes, mut failure) = (Vec::new(), None);
        loop {
            while let Some(number) = schedule.start() {
                let (family, invocation) = &commands[number.0];
                let job =
                    Job::new(invocation.clone(), OutputFormat::ExitStatus, Streams::Listing, Some(limit));
                if let Err(refused) = dispatcher.start(number, &prepared[family].0, purpose, job) {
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
                let setup = Rc::clone(&prepared[family].0);
                schedule.finish(*family);
                dispatcher.check_litter(&setup, &mut outcome);
                let family = setup.family.name.clone();
                let occasion = match purpose {
                    Purpose::VersionGate => {
                        Occasion::VersionGate { family, program: invocation.program.clone() }
                    }
                    Purpose::Summing => Occasion::Summing { family },
                    _ => Occasion::Listing { family },
                };
                dispatcher.violations.extend(outcome.violations.drain(..).map(|it| (occasion.clone(), it)));
                outcomes.push((number, outcome));
            }
        }
        let interruption =
            signals::interruption().map(|signal| EngineFailure::Refused(Cancellation::Signal(signal)));
        outcomes.sort_by_key(|(number, _)| *number);
        interruption
            .or(failure)
            .map_or_else(|| Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect()), Err)
    }
}
