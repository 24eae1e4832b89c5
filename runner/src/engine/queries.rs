//! Runs the jobs that are no tests: listings, questions about a version, and reports of code coverage.
//!
//! These commands are the project's code, so they are guarded as tests are.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::caching::note_reads;
use super::dispatcher::{Purpose, comparison_groups};
use super::prepare::PreparedFamily;
use super::schedule::{OverlapRules, QueueIndex, QueueKey, Schedule};
use super::{Engine, EngineFailure, Occasion, forks, judge};
use crate::config::DEFAULT_TIMEOUT;
use crate::model::{Cancellation, FamilyId, Invocation, Listing, OutputFormat, ServedListing, SettingsId};
use crate::sys::signals;
use crate::worker::protocol::{Job, JobEnd, JobOutcome, Streams};

impl Engine<'_> {
    /// Runs commands that list tests side by side, and answers in their order.
    pub fn list(&mut self, commands: &[(FamilyId, Invocation)]) -> Result<Vec<Listing>, EngineFailure> {
        self.outputs_of(commands, Purpose::Listing)
    }

    /// Like [`Self::list`]. Where a command comes with a server, that lists the tests if it can, and stays for them.
    pub fn list_by_servers(&mut self, listings: &[ServedListing]) -> Result<Vec<Listing>, EngineFailure> {
        let prepared = self.prepare(listings.iter().map(|listing| listing.settings.clone()))?;
        let mut jobs = Vec::new();
        let mut further_servers = Vec::new();
        for listing in listings {
            let ServedListing { settings, plain, server } = listing;
            let PreparedFamily { runtime, granted } = &prepared[settings];
            // A listing's inputs do not reach the cache, and a test that reads the runner's input has no server.
            let may_serve = forks::obstacle(&runtime.family, *granted).is_none()
                && (!runtime.wanted.record_inputs || self.options.is_uncached)
                && !self.options.streams.takes_input();
            let (Some(server), true) = (server, may_serve) else {
                jobs.push((settings.clone(), listing_job(plain, DEFAULT_TIMEOUT)));
                continue;
            };
            jobs.push((
                settings.clone(),
                forks::server_job(listing_job(plain, DEFAULT_TIMEOUT), server, &server.list_args),
            ));
            // The other workers would each load the files next, and can do so meanwhile.
            if listings.len() == 1 && runtime.family.parallel {
                let workers =
                    self.options.jobs.min(server.files.len()).min(runtime.family.jobs.unwrap_or(usize::MAX));
                let job = forks::server_job(listing_job(plain, DEFAULT_TIMEOUT), server, &[]);
                further_servers = vec![(settings.clone(), job); workers.saturating_sub(1)];
            }
        }
        jobs.append(&mut further_servers);
        let outcomes = self.run_jobs(&jobs, Purpose::Listing)?;

        listings
            .iter()
            .zip(outcomes)
            .map(|(listing, outcome)| self.output_of(listing.settings.family, outcome))
            .collect()
    }

    /// What each command printed. This fails if a command did not come to its own end.
    pub(super) fn outputs_of(
        &mut self,
        commands: &[(FamilyId, Invocation)],
        purpose: Purpose,
    ) -> Result<Vec<Listing>, EngineFailure> {
        let outcomes = self.query(commands, purpose, DEFAULT_TIMEOUT)?;
        commands.iter().zip(outcomes).map(|((family, _), outcome)| self.output_of(*family, outcome)).collect()
    }

    fn output_of(&self, family: FamilyId, outcome: JobOutcome) -> Result<Listing, EngineFailure> {
        let JobEnd::Exited(exit) = outcome.end else {
            let (_, reason) = judge::without_verdict(outcome.end, DEFAULT_TIMEOUT);
            let family = self.registry.families[family].name.clone();
            return Err(EngineFailure::NotListed { family, reason: Box::new(reason) });
        };
        Ok(Listing { exit, stdout: outcome.listing, stderr: outcome.output })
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
        let jobs = commands
            .iter()
            .map(|(family, invocation)| (SettingsId::of_family(*family), listing_job(invocation, limit)));
        self.run_jobs(&Vec::from_iter(jobs), purpose)
    }

    fn run_jobs(
        &mut self,
        commands: &[(SettingsId, Job)],
        purpose: Purpose,
    ) -> Result<Vec<JobOutcome>, EngineFailure> {
        let prepared = self.prepare(commands.iter().map(|(settings, _)| settings.clone()))?;
        let groups = comparison_groups(&prepared);
        let mut schedule = Schedule::new(self.options.jobs);
        for (index, (settings, _)) in commands.iter().enumerate() {
            let group = groups[settings];
            let rules = OverlapRules { is_serial: false, limit: None, group };
            schedule.add_last(
                QueueIndex(index),
                QueueKey { family: settings.family, rules, locks: BTreeSet::new() },
            );
        }
        let other_trees = self.options.other_trees.clone();
        let mut reads = std::mem::take(&mut self.in_other_trees);
        let dispatcher = &mut self.start()?.dispatcher;

        let mut outcomes = BTreeMap::new();
        let mut failure = None;
        loop {
            while let Some(number) = schedule.start() {
                let (settings, job) = &commands[number.0];
                if let Err(refused) =
                    dispatcher.start(number, &prepared[settings].runtime, purpose, job.clone())
                {
                    schedule.finish(settings.family);
                    schedule.cancel();
                    failure = Some(refused);
                }
            }
            if schedule.running() == 0 {
                break;
            }
            for (number, mut outcome) in dispatcher.wait(Duration::from_secs(60)) {
                let (settings, job) = &commands[number.0];
                let runtime = &prepared[settings].runtime;
                schedule.finish(settings.family);
                let occasion = occasion_of(purpose, &runtime.family.name, &job.invocation);
                dispatcher.hold_against_run(runtime, &occasion, &mut outcome);
                note_reads(&mut reads, &other_trees, &runtime.family.name, &outcome);
                outcomes.insert(number, outcome);
            }
        }
        self.in_other_trees = reads;
        if let Some(signal) = signals::interruption() {
            return Err(EngineFailure::Refused(Cancellation::Signal(signal)));
        }
        match failure {
            Some(failure) => Err(failure),
            None => Ok(outcomes.into_values().collect()),
        }
    }
}

fn listing_job(invocation: &Invocation, limit: Duration) -> Job {
    Job::new(invocation.clone(), OutputFormat::ExitStatus, Streams::Listing, Some(limit))
}

fn occasion_of(purpose: Purpose, family: &str, invocation: &Invocation) -> Occasion {
    let family = family.to_owned();
    match purpose {
        Purpose::VersionGate(_) => Occasion::VersionGate { family, program: invocation.program.clone() },
        Purpose::CoverageReport => Occasion::Summing { family },
        Purpose::Listing | Purpose::Test(_) => Occasion::Listing { family },
    }
}
