//! Runs the commands that list tests. They are the project's code, so they are guarded as its tests are.

use std::time::Duration;

use super::{Engine, judge};
use crate::base::error::{Error, ErrorClass, Result};
use crate::config::DEFAULT_TIMEOUT;
use crate::model::{FamilyId, Invocation, Lister, Listing, OutputFormat};
use crate::sys::signals;
use crate::worker::protocol::{End, Job, Outcome, Streams};

impl Lister for Engine<'_> {
    fn list(&mut self, commands: Vec<(FamilyId, Invocation)>) -> Result<Vec<Listing>> {
        let mut listings: Vec<Option<Listing>> = vec![None; commands.len()];
        let (mut waiting, mut running) = (commands.iter().enumerate(), 0);
        if let Some((family, _)) = commands.first() {
            let wanted = std::rc::Rc::clone(&self.setting(*family)?.wanted);
            self.rig.pool.warm_up(&wanted, self.options.jobs.min(commands.len()))?;
        }
        self.watch.get()?;
        loop {
            for (number, (family, invocation)) in waiting.by_ref().take(self.options.jobs - running) {
                let setting = self.setting(*family)?;
                let mut link = self.rig.pool.take(&setting.wanted)?;
                let job = Job {
                    sandbox: self.rig.directory.next_sandbox().into(),
                    invocation: invocation.clone(),
                    of_attempt: Vec::new(),
                    protocol: OutputFormat::ExitStatus,
                    streams: Streams::Listing,
                    timeout: Some(DEFAULT_TIMEOUT),
                    keep: false,
                };
                link.submit(&setting.profile, job);
                self.rig.pool.await_outcome(number, link);
                running += 1;
            }
            if running == 0 {
                return Ok(listings.into_iter().flatten().collect());
            }
            for (number, _, outcome) in self.rig.pool.wait(Duration::from_secs(60)) {
                running -= 1;
                listings[number] = Some(self.read_listing(commands[number].0, outcome)?);
            }
            self.heed_signals();
            if let Some(signal) = signals::interruption() {
                return Err(Error::new(
                    ErrorClass::Interrupted { signal },
                    "interrupted while tests were being listed",
                ));
            }
        }
    }
}

impl Engine<'_> {
    fn read_listing(&mut self, id: FamilyId, mut outcome: Outcome) -> Result<Listing> {
        let family = &self.registry.families[id];
        let setting = self.setting(id)?;
        self.history.record(&outcome);
        let (litter, files) = judge::litter(&outcome, &setting, family);
        self.history.explained.extend(files);
        for mut finding in std::mem::take(&mut outcome.findings).into_iter().chain(litter) {
            finding.detail = format!("while the tests of `{}` were listed: {}", family.name, finding.detail);
            self.findings.push(finding);
        }
        let why = match outcome.end {
            End::Exited(exit) => {
                return Ok(Listing { exit, stdout: outcome.listing, stderr: outcome.output });
            }
            End::NotStarted(why) | End::Broken(why) => why,
            End::TimedOut => {
                format!("the command was still running after {}", humantime::format_duration(DEFAULT_TIMEOUT))
            }
            End::Cancelled | End::WorkerLost => "the command killed its worker".to_owned(),
        };
        Err(Error::setup(format!("cannot list the tests of family `{}`: {why}", family.name)))
    }
}
