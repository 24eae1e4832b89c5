//! Finds each job its process, and starts and ends a worker's fork servers.
//!
//! Every job enters at [`JobRunner::run`]. It gets the first of these that is sound:
//!
//! 1. The process of the last job, if that has gone on.
//! 2. A fork of a server. The worker starts the server at the first job that needs it.
//! 3. A new process that loads the tests first, so that it can go on after this job.
//! 4. A new process that runs the job's own command.
//!
//! The runner only offers the first three. `served_files.rs` keeps what the worker has learnt about them.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::artifacts;
use super::channel::{ProcessChannel, ProcessMessage};
use super::fork_server::ForkServer;
use super::job::JobRunner;
use super::protocol::{ForkOrder, Job, JobEnd, JobOutcome, Profile, Streams};
use super::sandbox_image::FolderImage;
use super::served_files::{Obstacles, ServedFiles};
use super::steps::TestStart;
use super::test_process::TestProcess;
use crate::config::DEFAULT_TIMEOUT;
use crate::model::{Exit, ForkObstacle, Invocation, OutputFormat};

const MOST_SERVERS: usize = 8;

#[derive(Default)]
pub struct ForkServers {
    /// The files of each server, by its id, whether or not it is running.
    files: HashMap<usize, ServedFiles>,
    /// The one that was used longest ago comes first.
    running: Vec<ForkServer>,
    /// What a server met as it listed the tests, until the first of those can tell the runner.
    met_by_listing: HashMap<usize, Obstacles>,
}

impl ForkServers {
    pub fn processes(&self) -> Vec<i32> {
        self.running.iter().flat_map(|server| server.processes.clone()).collect()
    }

    fn files_of(&mut self, order: &ForkOrder) -> &mut ServedFiles {
        self.files.entry(order.server).or_insert_with(|| {
            ServedFiles::new(Arc::clone(order.plan.as_ref().expect("a server's first order has its plan")))
        })
    }

    /// Takes a server out of the running ones, if it is still alive.
    fn take(&mut self, id: usize) -> Option<ForkServer> {
        let server = self.running.remove(self.running.iter().position(|server| server.id == id)?);
        if server.channel.is_quiet() {
            return Some(server);
        }
        server.kill();
        None
    }
}

impl Drop for ForkServers {
    fn drop(&mut self) {
        for server in &self.running {
            server.kill();
        }
    }
}

/// The channel of a process that has loaded the tests, and its id with those of its wrappers.
type ReadyProcess = (Rc<ProcessChannel>, Vec<i32>);

/// What came of one try at getting a job a process.
enum ProcessSearch {
    Ran(Box<JobOutcome>),
    /// A fork server has started, or could not. Only with obstacles is there something to give up.
    TryAgain(Obstacles),
}

impl JobRunner {
    pub fn run(&mut self, profile: &Profile, job: &Job) -> JobOutcome {
        if let Some(process) = self.process.take() {
            return self.run_in_process(profile, job, process).0;
        }
        let Some(order) = &job.fork else { return self.run_in_new_process(profile, job) };
        if job.streams == Streams::Listing {
            return self.list_by_server(profile, job, order);
        }
        let mut starts = Vec::new();
        let mut obstacles = Vec::new();
        let mut outcome = loop {
            let search = if self.servers.files_of(order).forks(&order.file) {
                self.try_fork(profile, job, order, &mut starts)
            } else {
                self.try_unforked(profile, job, order, &mut starts)
            };
            match (search, starts.last().map(|start| &start.end)) {
                (ProcessSearch::Ran(outcome), _) => break *outcome,
                (_, Some(end @ (JobEnd::Cancelled | JobEnd::Broken(_)))) => {
                    break JobOutcome { end: end.clone(), ..JobOutcome::default() };
                }

                (ProcessSearch::TryAgain(found), _) => {
                    obstacles
                        .extend(self.servers.files_of(order).give_up(job.invocation.cwd.as_ref(), found));
                }
            }
        };
        outcome.has_altered_worker |= starts.iter().any(spoils_worker);
        outcome.server_starts = starts;
        outcome.fork_obstacles = obstacles;
        outcome
    }

    /// Starts a server with the job's own command, which lists the tests too.
    fn list_by_server(&mut self, profile: &Profile, job: &Job, order: &ForkOrder) -> JobOutcome {
        let (outcome, mut obstacles) = self.start_server(profile, job.clone(), order.server);
        if obstacles.is_empty() {
            self.servers.files_of(order);
        }
        // The files that failed to load will not be among those of the tests.
        obstacles.retain(|(obstacle, _)| *obstacle != ForkObstacle::NotLoaded);
        self.servers.met_by_listing.insert(order.server, obstacles);
        outcome
    }

    fn try_fork(
        &mut self,
        profile: &Profile,
        job: &Job,
        order: &ForkOrder,
        starts: &mut Vec<JobOutcome>,
    ) -> ProcessSearch {
        if let Some(obstacles) = self.servers.met_by_listing.remove(&order.server) {
            return ProcessSearch::TryAgain(obstacles);
        }
        let Some(server) = self.servers.take(order.server) else {
            let files = self.servers.files_of(order);
            if !files.has_starts_left() {
                return ProcessSearch::TryAgain(vec![(ForkObstacle::Restarts, None)]);
            }
            files.starts += 1;
            let loading = loading_job(job, order, files);
            let (start, obstacles) = self.start_server(profile, loading, order.server);
            starts.push(start);
            return ProcessSearch::TryAgain(obstacles);
        };
        if server.has_lost_files() {
            server.kill();
            return ProcessSearch::TryAgain(vec![(ForkObstacle::RemovedFiles, None)]);
        }
        let restored = server.restore_sandbox().inspect_err(|_| server.kill());
        let process = match restored.and_then(|()| TestProcess::to_fork(server)) {
            Ok(process) => process,
            Err(cause) => return ProcessSearch::Ran(JobOutcome::without_sandbox(job, &cause).into()),
        };
        tracing::debug!(server = order.server, "a fork server's sandbox is restored");
        let (outcome, has_begun) = self.run_in_process(profile, &as_last_if_spoilt(job, starts), process);
        if has_begun {
            return ProcessSearch::Ran(outcome.into());
        }
        if let Some(server) = self.servers.take(order.server) {
            server.kill();
        }
        starts.push(JobOutcome { server: None, ..outcome });
        ProcessSearch::TryAgain(vec![(ForkObstacle::ForkFailed, None)])
    }

    fn try_unforked(
        &mut self,
        profile: &Profile,
        job: &Job,
        order: &ForkOrder,
        starts: &mut Vec<JobOutcome>,
    ) -> ProcessSearch {
        let files = self.servers.files_of(order);
        if order.next.is_none() || files.unserved.contains(&order.file) {
            return ProcessSearch::Ran(self.run_in_new_process(profile, job).into());
        }
        let is_alone = files.loads_alone(&order.file);
        let mut loading = loading_job(job, order, files);
        // Each start needs a sandbox of its own, since that is how its tests name it.
        loading.sandbox = job.sandbox.with_extension(starts.len().to_string()).into();
        let (mut start, loaded) = self.load(profile, &loading, false);
        match loaded {
            Ok((channel, processes)) => {
                starts.push(start);
                let process = TestProcess::unforked(loading.sandbox, channel, processes);
                let (outcome, _) = self.run_in_process(profile, &as_last_if_spoilt(job, starts), process);
                self.servers.files_of(order).had_short_process = !outcome.goes_on;
                ProcessSearch::Ran(outcome.into())
            }
            Err(mut obstacles) => {
                self.leave_sandbox(&loading, &mut start);
                starts.push(start);
                if is_alone {
                    self.servers.files_of(order).unserved.insert(order.file.clone());
                    obstacles.clear();
                }
                ProcessSearch::TryAgain(obstacles)
            }
        }
    }

    /// Runs a job in a process whose sandbox is there. Also returns whether the process got as far as to take it.
    fn run_in_process(
        &mut self,
        profile: &Profile,
        job: &Job,
        mut process: TestProcess,
    ) -> (JobOutcome, bool) {
        let in_place = Job { sandbox: process.sandbox.clone(), ..job.clone() };
        let (mut outcome, answer) = self.run_in_sandbox(profile, &in_place, TestStart::Loaded(&mut process));
        outcome.server = Some(process.sandbox.clone());
        let has_begun = process.has_begun;
        if outcome.goes_on {
            self.process = Some(process);
            return (outcome, has_begun);
        }
        if job.keeps_artifacts && has_begun {
            artifacts::set_aside(job, &process.sandbox, &mut outcome);
        }
        self.leave_sandbox(&in_place, &mut outcome);
        if job.keep {
            let _ = std::fs::rename(&*process.sandbox, &job.sandbox);
        }
        match (process.server, answer) {
            (Some(server), Some(ProcessMessage::Ended(_))) => self.servers.running.push(server),
            (Some(server), _) => server.kill(),
            (None, _) => {}
        }
        (outcome, has_begun)
    }

    /// Starts a fork server. If this returns no obstacle, the server is running.
    fn start_server(&mut self, profile: &Profile, loading: Job, id: usize) -> (JobOutcome, Obstacles) {
        if self.servers.running.len() == MOST_SERVERS {
            self.servers.running.remove(0).kill();
        }
        tracing::debug!(server = id, "a fork server starts");
        let (mut outcome, loaded) = self.load(profile, &loading, true);
        let images = FolderImage::take(&loading.sandbox, &|_| false)
            .and_then(|image| Ok((image, self.image_of_tmp()?)));
        self.leave_sandbox(&loading, &mut outcome);
        let mut made_outside = Vec::from_iter(std::mem::take(&mut outcome.evidence.cleanup.made_outside));
        made_outside.retain(|path| path.symlink_metadata().is_ok());

        let (channel, processes) = match loaded {
            Ok(loaded) => loaded,
            Err(obstacles) => return (outcome, obstacles),
        };
        let is_copied = images.is_ok();
        let (sandbox_image, tmp_image) = images.unwrap_or_default();
        let sandbox = loading.sandbox;
        let server = ForkServer { id, channel, processes, sandbox, sandbox_image, tmp_image, made_outside };
        if !is_copied {
            server.kill();
            return (outcome, vec![(ForkObstacle::LargeSandbox, None)]);
        }
        self.servers.running.push(server);
        (outcome, Vec::new())
    }

    /// Has a new process load the tests, as a job of its own, and leaves the sandbox there.
    fn load(
        &mut self,
        profile: &Profile,
        loading: &Job,
        forks: bool,
    ) -> (JobOutcome, Result<ReadyProcess, Obstacles>) {
        let not_loaded = vec![(ForkObstacle::NotLoaded, None)];
        let (channel, far_end) =
            match self.make_sandbox(profile, loading).and_then(|_| ProcessChannel::open()) {
                Ok((channel, far_end)) => (Rc::new(channel), far_end),
                Err(cause) => return (JobOutcome::without_sandbox(loading, &cause), Err(not_loaded)),
            };
        let mut processes = Vec::new();
        let start =
            TestStart::Server { forks, channel: Rc::clone(&channel), far_end, processes: &mut processes };
        let (mut outcome, answer) = self.run_in_sandbox(profile, loading, start);
        outcome.server = Some(loading.sandbox.clone());
        // The process closed its channel without a word, and so failed. The worker and its evidence are not lost.
        if outcome.end == JobEnd::WorkerLost {
            outcome.end = JobEnd::Exited(Exit::Code(1));
        }
        let loaded = match answer {
            Some(ProcessMessage::Ready(_)) => Ok((channel, processes)),
            Some(ProcessMessage::Obstacles(obstacles)) if !obstacles.is_empty() => Err(obstacles),
            _ => Err(not_loaded),
        };
        (outcome, loaded)
    }
}

/// The job in which a process loads the tests that `job` is one of.
fn loading_job(job: &Job, order: &ForkOrder, files: &ServedFiles) -> Job {
    let invocation = Invocation { args: files.arguments(&order.file), ..job.invocation.clone() };
    Job {
        sandbox: job.sandbox.with_extension("f").into(),
        ..Job::new(invocation, OutputFormat::ExitStatus, Streams::Captured, Some(DEFAULT_TIMEOUT))
    }
}

fn spoils_worker(start: &JobOutcome) -> bool {
    start.has_altered_worker || start.residue.is_some()
}

/// The runner lets a spoilt worker go after this job, so its process must not go on.
fn as_last_if_spoilt(job: &Job, starts: &[JobOutcome]) -> Job {
    let mut job = job.clone();
    if let Some(order) = &mut job.fork
        && starts.iter().any(spoils_worker)
    {
        order.next = None;
    }
    job
}
