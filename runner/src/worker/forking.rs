//! Decides for each job whether it is forked, and starts and ends a worker's fork servers.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::fork_server::{ForkServer, ServerAnswer, ServerChannel};
use super::job::JobRunner;
use super::protocol::{ForkOrder, Job, JobEnd, JobOutcome, Profile, ServerPlan, Streams};
use super::sandbox_image::FolderImage;
use super::steps::TestStart;
use crate::base::paths::{AnyPath, resolve};
use crate::config::DEFAULT_TIMEOUT;
use crate::model::{ForkObstacle, Invocation, OutputFormat};

/// A start loads every file, so after a few of them new processes are the quicker way.
const MOST_STARTS: usize = 4;
const MOST_SERVERS: usize = 8;

type Obstacles = Vec<(ForkObstacle, Option<PathBuf>)>;

#[derive(Default)]
pub struct ForkServers {
    /// By the number of their server.
    groups: HashMap<usize, ServedFiles>,
    /// The one that was used longest ago comes first.
    running: Vec<(usize, ForkServer)>,
}

struct ServedFiles {
    plan: Arc<ServerPlan>,
    files: HashSet<OsString>,
    starts: usize,
}

impl ForkServers {
    pub fn processes(&self) -> Vec<i32> {
        self.running.iter().flat_map(|(_, server)| server.processes.clone()).collect()
    }

    fn serves(&mut self, order: &ForkOrder) -> bool {
        if let Some(plan) = &order.plan {
            let files = plan.files.iter().cloned().collect();
            self.groups.insert(order.server, ServedFiles { plan: Arc::clone(plan), files, starts: 0 });
        }
        self.groups.get(&order.server).is_some_and(|group| group.files.contains(&order.file))
    }

    /// Takes the files that the obstacles name from their server, or all of them if one names none.
    fn give_up(
        &mut self,
        number: usize,
        cwd: &Path,
        obstacles: Obstacles,
    ) -> Vec<(ForkObstacle, Option<AnyPath>)> {
        if obstacles.is_empty() {
            return Vec::new();
        }
        let Some(group) = self.groups.get_mut(&number) else { return Vec::new() };
        let by_path: HashMap<_, _> =
            group.files.iter().map(|file| (resolve(&cwd.join(file)), file.clone())).collect();
        let mut told = Vec::new();
        for (obstacle, path) in obstacles {
            match path.map(|path| resolve(&path)).and_then(|path| by_path.get_key_value(&path)) {
                Some((path, file)) if group.starts < MOST_STARTS => {
                    group.files.remove(file);
                    told.push((obstacle, Some(path.clone().into())));
                }
                _ => {
                    group.files.clear();
                    return vec![(obstacle, None)];
                }
            }
        }
        told
    }
}

impl Drop for ForkServers {
    fn drop(&mut self) {
        self.running.iter().for_each(|(_, server)| server.kill());
    }
}

impl JobRunner {
    pub fn run(&mut self, profile: &Profile, job: &Job) -> JobOutcome {
        let Some(order) = &job.fork else { return self.run_anew(profile, job) };
        let (cwd, mut starts, mut obstacles) = (Path::new(&job.invocation.cwd), Vec::new(), Vec::new());
        let mut is_served = self.servers.serves(order);
        let mut outcome = loop {
            if !is_served {
                break self.run_anew(profile, job);
            }
            let found = match self.take_server(order.server) {
                Some(server) if server.has_lost_files() => {
                    server.kill();
                    vec![(ForkObstacle::RemovedFiles, None)]
                }
                Some(server) => break self.run_forked(profile, job, order.server, server),
                None if self.servers.groups[&order.server].starts == MOST_STARTS => {
                    vec![(ForkObstacle::Restarts, None)]
                }
                None => {
                    let (start, found) = self.start_server(profile, job, order.server);
                    let end = start.end.clone();
                    starts.push(start);
                    if matches!(end, JobEnd::Cancelled | JobEnd::Broken(_)) {
                        break JobOutcome { end, ..JobOutcome::default() };
                    }
                    found
                }
            };
            obstacles.extend(self.servers.give_up(order.server, cwd, found));
            is_served = self.servers.groups[&order.server].files.contains(&order.file);
        };
        outcome.has_marked_worker |= starts.iter().any(|it| it.has_marked_worker || it.residue.is_some());
        (outcome.server_starts, outcome.fork_obstacles) = (starts, obstacles);
        outcome
    }

    fn take_server(&mut self, number: usize) -> Option<ForkServer> {
        let at = self.servers.running.iter().position(|(known, _)| *known == number)?;
        let (_, server) = self.servers.running.remove(at);
        if server.channel.is_quiet() {
            return Some(server);
        }
        server.kill();
        None
    }

    fn run_forked(&mut self, profile: &Profile, job: &Job, number: usize, server: ForkServer) -> JobOutcome {
        let in_place = Job { sandbox: server.sandbox.clone(), ..job.clone() };
        if let Err(cause) = server.restore_sandbox() {
            server.kill();
            return JobOutcome::without_sandbox(&in_place, &cause);
        }
        let (mut outcome, answer) = self.run_in_sandbox(profile, &in_place, TestStart::Fork(&server));
        self.leave_sandbox(&in_place, &mut outcome);
        outcome.server = Some(server.sandbox.clone());
        if job.keep {
            let _ = std::fs::rename(&*server.sandbox, &job.sandbox);
        }
        if matches!(answer, Some(ServerAnswer::Ended(_))) {
            self.servers.running.push((number, server));
        } else {
            server.kill();
        }
        outcome
    }

    /// With no obstacle, the server is running.
    fn start_server(&mut self, profile: &Profile, job: &Job, number: usize) -> (JobOutcome, Obstacles) {
        if self.servers.running.len() == MOST_SERVERS {
            self.servers.running.remove(0).1.kill();
        }
        let group =
            self.servers.groups.get_mut(&number).expect("a server is started only for files that it serves");
        group.starts += 1;
        let ServerPlan { command, files } = &*group.plan;
        let files = files.iter().filter(|file| group.files.contains(*file));
        let args = command.before_files.iter().chain(files).chain(&command.after_files).cloned().collect();
        let invocation = Invocation { args, ..job.invocation.clone() };
        let start = Job {
            sandbox: job.sandbox.with_extension("f").into(),
            ..Job::new(invocation, OutputFormat::ExitStatus, Streams::Captured, Some(DEFAULT_TIMEOUT))
        };
        let (channel, far_end) = match self.make_sandbox(profile, &start).and_then(|_| ServerChannel::open())
        {
            Ok(ends) => ends,
            Err(cause) => return (JobOutcome::without_sandbox(&start, &cause), Vec::new()),
        };
        let mut processes = Vec::new();
        let role = TestStart::Server { channel: &channel, far_end: Some(far_end), processes: &mut processes };
        let (mut outcome, answer) = self.run_in_sandbox(profile, &start, role);
        let images =
            FolderImage::take(&start.sandbox, &|_| false).and_then(|it| Ok((it, self.image_of_tmp()?)));
        self.leave_sandbox(&start, &mut outcome);
        outcome.server = Some(start.sandbox.clone());

        let mut made_outside = Vec::from_iter(std::mem::take(&mut outcome.evidence.cleanup.made_outside));
        made_outside.retain(|path| path.symlink_metadata().is_ok());
        let obstacles = match (answer, &images) {
            (Some(ServerAnswer::Objects(obstacles)), _) => obstacles,
            (Some(ServerAnswer::Ready(_)), Ok(_)) => Vec::new(),
            (Some(ServerAnswer::Ready(_)), Err(_)) => vec![(ForkObstacle::LargeSandbox, None)],
            _ => vec![(ForkObstacle::NotLoaded, None)],
        };
        let (of_sandbox, of_private_tmp) = images.unwrap_or_default();
        let server = ForkServer {
            channel,
            processes,
            sandbox: start.sandbox,
            of_sandbox,
            of_private_tmp,
            made_outside,
        };
        if obstacles.is_empty() {
            self.servers.running.push((number, server))
        } else {
            server.kill()
        }
        (outcome, obstacles)
    }
}
