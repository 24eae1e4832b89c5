//! Decides for each job whether it is forked, and starts and ends a worker's fork servers.
//!
//! Every job enters at [`JobRunner::run`]. The runner only offers a fork. The worker starts the server at the first
//! job that needs it, and the server may find that loading a file has left something that a fork would share, such as
//! a thread. The worker then gives that file up and starts the server again without it. The tests of such a file run
//! in new processes.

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

/// Each obstacle has the file whose loading caused it, if that is known.
type Obstacles = Vec<(ForkObstacle, Option<PathBuf>)>;

#[derive(Default)]
pub struct ForkServers {
    /// The files of each server, by its id, whether or not it is running.
    groups: HashMap<usize, ServedFiles>,
    /// Each server with its id. The one that was used longest ago comes first.
    running: Vec<(usize, ForkServer)>,
}

struct ServedFiles {
    plan: Arc<ServerPlan>,
    /// Those of the plan's files that have not been given up.
    files: HashSet<OsString>,
    /// How often the server has been started.
    starts: usize,
}

impl ForkServers {
    pub fn processes(&self) -> Vec<i32> {
        self.running.iter().flat_map(|(_, server)| server.processes.clone()).collect()
    }

    /// Keeps the plan that comes with the first order for a server.
    fn learn_plan(&mut self, order: &ForkOrder) {
        if let Some(plan) = &order.plan {
            let files = plan.files.iter().cloned().collect();
            self.groups.insert(order.server, ServedFiles { plan: Arc::clone(plan), files, starts: 0 });
        }
    }

    fn serves(&self, order: &ForkOrder) -> bool {
        self.groups.get(&order.server).is_some_and(|group| group.files.contains(&order.file))
    }

    /// Takes the files that the obstacles name from their server, or all of them if one names none.
    ///
    /// Returns what to tell the runner.
    fn give_up(
        &mut self,
        id: usize,
        cwd: &Path,
        obstacles: Obstacles,
    ) -> Vec<(ForkObstacle, Option<AnyPath>)> {
        if obstacles.is_empty() {
            return Vec::new();
        }
        let Some(group) = self.groups.get_mut(&id) else { return Vec::new() };
        let by_path: HashMap<_, _> =
            group.files.iter().map(|file| (resolve(&cwd.join(file)), file.clone())).collect();
        let mut given_up = Vec::new();
        for (obstacle, path) in obstacles {
            tracing::debug!(server = id, ?obstacle, "forking has met an obstacle");
            match path.map(|path| resolve(&path)).and_then(|path| by_path.get_key_value(&path)) {
                Some((path, file)) if group.starts < MOST_STARTS => {
                    group.files.remove(file);
                    given_up.push((obstacle, Some(path.clone().into())));
                }
                _ => {
                    group.files.clear();
                    return vec![(obstacle, None)];
                }
            }
        }
        given_up
    }
}

impl Drop for ForkServers {
    fn drop(&mut self) {
        for (_, server) in &self.running {
            server.kill();
        }
    }
}

impl JobRunner {
    /// Runs a job, as a fork if that is offered and sound, and in a new process otherwise.
    pub fn run(&mut self, profile: &Profile, job: &Job) -> JobOutcome {
        let Some(order) = &job.fork else { return self.run_in_new_process(profile, job) };
        self.servers.learn_plan(order);
        let mut starts = Vec::new();
        let mut obstacles = Vec::new();
        // Each turn runs the job, starts its server, or gives files up.
        let mut outcome = loop {
            if !self.servers.serves(order) {
                break self.run_in_new_process(profile, job);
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
            obstacles.extend(self.servers.give_up(order.server, Path::new(&job.invocation.cwd), found));
        };
        outcome.has_altered_worker |=
            starts.iter().any(|start| start.has_altered_worker || start.residue.is_some());
        outcome.server_starts = starts;
        outcome.fork_obstacles = obstacles;
        outcome
    }

    /// Takes a server out of the running ones, if it is still alive.
    fn take_server(&mut self, id: usize) -> Option<ForkServer> {
        let index = self.servers.running.iter().position(|(known, _)| *known == id)?;
        let (_, server) = self.servers.running.remove(index);
        if server.channel.is_quiet() {
            return Some(server);
        }
        server.kill();
        None
    }

    fn run_forked(&mut self, profile: &Profile, job: &Job, id: usize, server: ForkServer) -> JobOutcome {
        let in_place = Job { sandbox: server.sandbox.clone(), ..job.clone() };
        if let Err(cause) = server.restore_sandbox() {
            server.kill();
            return JobOutcome::without_sandbox(&in_place, &cause);
        }
        tracing::debug!(server = id, "a fork server's sandbox is restored");
        let (mut outcome, answer) = self.run_in_sandbox(profile, &in_place, TestStart::Fork(&server));
        self.leave_sandbox(&in_place, &mut outcome);
        outcome.server = Some(server.sandbox.clone());
        if job.keep {
            let _ = std::fs::rename(&*server.sandbox, &job.sandbox);
        }
        if matches!(answer, Some(ServerAnswer::Ended(_))) {
            self.servers.running.push((id, server));
        } else {
            server.kill();
        }
        outcome
    }

    /// Starts a server, as a job of its own. If this returns no obstacle, the server is running or that job is broken.
    fn start_server(&mut self, profile: &Profile, job: &Job, id: usize) -> (JobOutcome, Obstacles) {
        if self.servers.running.len() == MOST_SERVERS {
            let (_, least_recent) = self.servers.running.remove(0);
            least_recent.kill();
        }
        let group =
            self.servers.groups.get_mut(&id).expect("a server is started only for files that it serves");
        group.starts += 1;
        tracing::debug!(server = id, files = group.files.len(), start = group.starts, "a fork server starts");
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
            FolderImage::take(&start.sandbox, &|_| false).and_then(|image| Ok((image, self.image_of_tmp()?)));
        self.leave_sandbox(&start, &mut outcome);
        outcome.server = Some(start.sandbox.clone());

        let mut made_outside = Vec::from_iter(std::mem::take(&mut outcome.evidence.cleanup.made_outside));
        made_outside.retain(|path| path.symlink_metadata().is_ok());
        let obstacles = match (answer, &images) {
            (Some(ServerAnswer::Obstacles(obstacles)), _) => obstacles,
            (Some(ServerAnswer::Ready(_)), Ok(_)) => Vec::new(),
            (Some(ServerAnswer::Ready(_)), Err(_)) => vec![(ForkObstacle::LargeSandbox, None)],
            _ => vec![(ForkObstacle::NotLoaded, None)],
        };
        let (sandbox_image, tmp_image) = images.unwrap_or_default();
        let server =
            ForkServer { channel, processes, sandbox: start.sandbox, sandbox_image, tmp_image, made_outside };
        if obstacles.is_empty() {
            self.servers.running.push((id, server));
        } else {
            server.kill();
        }
        (outcome, obstacles)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ServerCommand;

    fn order(file: &str) -> ForkOrder {
        ForkOrder { server: 0, file: file.into(), plan: None }
    }

    /// Server 0 has `a.py` and `b.py`.
    fn servers() -> ForkServers {
        let command = ServerCommand::new(Vec::new(), Vec::new());
        let plan = Arc::new(ServerPlan { command, files: vec!["a.py".into(), "b.py".into()] });
        let mut servers = ForkServers::default();
        servers.learn_plan(&ForkOrder { plan: Some(plan), ..order("a.py") });
        servers
    }

    #[test]
    fn an_obstacle_costs_only_the_file_that_caused_it() {
        let mut servers = servers();
        let obstacles = vec![(ForkObstacle::Thread, Some("/no/app/a.py".into()))];
        let given_up = servers.give_up(0, Path::new("/no/app"), obstacles);
        assert_eq!(given_up, [(ForkObstacle::Thread, Some("/no/app/a.py".into()))]);
        assert!(!servers.serves(&order("a.py")));
        assert!(servers.serves(&order("b.py")));
    }

    #[test]
    fn an_obstacle_of_no_test_file_or_after_the_last_start_costs_every_file() {
        for (file, starts) in
            [(None, 1), (Some("/no/app/conftest.py"), 1), (Some("/no/app/a.py"), MOST_STARTS)]
        {
            let mut servers = servers();
            servers.groups.get_mut(&0).unwrap().starts = starts;
            let obstacles = vec![(ForkObstacle::Socket, file.map(PathBuf::from))];
            assert_eq!(servers.give_up(0, Path::new("/no/app"), obstacles), [(ForkObstacle::Socket, None)]);
            assert!(!servers.serves(&order("b.py")));
        }
    }
}
