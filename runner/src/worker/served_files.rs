//! Which of a server's files one process can load together, and whether it may then be forked. No process starts here.
//!
//! A worker learns this by trying. Loading a file may leave something that a fork would share, such as a thread, or may
//! fail beside the other files. That file is then given up, and its tests get processes that load only it. If no single
//! file is to blame, the worker gives up forking, or else loading the files together.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::protocol::ServerPlan;
use crate::base::paths::{AnyPath, resolve};
use crate::model::ForkObstacle;

/// A start loads every file, so after a few that have come to nothing, files are no longer given up one by one.
const MOST_STARTS: usize = 4;

/// Each obstacle has the file whose loading caused it, if that is known.
pub type Obstacles = Vec<(ForkObstacle, Option<PathBuf>)>;

pub struct ServedFiles {
    plan: Arc<ServerPlan>,
    /// Those of the plan's files that have not been given up.
    together: HashSet<OsString>,
    /// The files for which not even a process of their own got ready.
    pub unserved: HashSet<OsString>,
    may_fork: bool,
    /// How often a fork server has been started.
    pub starts: usize,
    /// The last process that was no fork ended with its first test. The next is likely to, and so loads only one file.
    pub had_short_process: bool,
}

impl ServedFiles {
    pub fn new(plan: Arc<ServerPlan>) -> Self {
        let together = plan.files.iter().cloned().collect();
        let may_fork = plan.may_fork;
        Self { plan, together, unserved: HashSet::new(), may_fork, starts: 0, had_short_process: false }
    }

    pub fn forks(&self, file: &OsStr) -> bool {
        self.may_fork && self.together.contains(file)
    }

    pub fn has_starts_left(&self) -> bool {
        self.starts < MOST_STARTS
    }

    /// Whether the process for a test of this file loads no other.
    pub fn loads_alone(&self, file: &OsStr) -> bool {
        !self.together.contains(file) || (self.had_short_process && !self.may_fork)
    }

    /// The arguments of a process that loads the tests of this file.
    pub fn arguments(&self, file: &OsStr) -> Vec<OsString> {
        let ServerPlan { command, files, .. } = &*self.plan;
        let is_alone = self.loads_alone(file);
        let files = files
            .iter()
            .filter(|other| if is_alone { *other == file } else { self.together.contains(*other) });
        command.before_files.iter().chain(files).chain(&command.after_files).cloned().collect()
    }

    /// Learns from the obstacles that loading the files together has met. Returns what to tell the runner.
    pub fn give_up(&mut self, cwd: &Path, obstacles: Obstacles) -> Vec<(ForkObstacle, Option<AnyPath>)> {
        if obstacles.is_empty() {
            return Vec::new();
        }
        let by_path: HashMap<_, _> =
            self.together.iter().map(|file| (resolve(&cwd.join(file)), file.clone())).collect();
        let mut given_up = Vec::new();
        for (obstacle, path) in obstacles {
            tracing::debug!(?obstacle, "loading the tests has met an obstacle");
            match path.map(|path| resolve(&path)).and_then(|path| by_path.get_key_value(&path)) {
                Some((path, file)) if self.has_starts_left() => {
                    self.together.remove(file);
                    given_up.push((obstacle, Some(path.clone().into())));
                }
                _ => {
                    if !std::mem::take(&mut self.may_fork) {
                        self.together.clear();
                    }
                    return vec![(obstacle, None)];
                }
            }
        }
        given_up
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ServerCommand;

    fn two_files() -> ServedFiles {
        let command = ServerCommand::new(Vec::new(), Vec::new());
        ServedFiles::new(Arc::new(ServerPlan {
            command,
            files: vec!["a.py".into(), "b.py".into()],
            may_fork: true,
        }))
    }

    #[test]
    fn an_obstacle_costs_only_the_file_that_caused_it() {
        let mut files = two_files();
        let obstacles = vec![(ForkObstacle::Thread, Some("/no/app/a.py".into()))];
        let given_up = files.give_up(Path::new("/no/app"), obstacles);
        assert_eq!(given_up, [(ForkObstacle::Thread, Some("/no/app/a.py".into()))]);
        assert!(!files.forks("a.py".as_ref()) && files.forks("b.py".as_ref()));
        assert_eq!(files.arguments("a.py".as_ref()), ["a.py"]);
        assert_eq!(files.arguments("b.py".as_ref()), ["b.py"]);
    }

    #[test]
    fn an_obstacle_of_no_test_file_or_after_the_last_start_ends_forking_and_the_next_ends_sharing() {
        for (file, starts) in
            [(None, 1), (Some("/no/app/conftest.py"), 1), (Some("/no/app/a.py"), MOST_STARTS)]
        {
            let mut files = two_files();
            files.starts = starts;
            let obstacles = vec![(ForkObstacle::NotLoaded, file.map(PathBuf::from))];
            assert_eq!(
                files.give_up(Path::new("/no/app"), obstacles.clone()),
                [(ForkObstacle::NotLoaded, None)]
            );
            assert!(!files.forks("b.py".as_ref()));
            assert_eq!(files.arguments("b.py".as_ref()), ["a.py", "b.py"]);
            files.give_up(Path::new("/no/app"), obstacles);
            assert_eq!(files.arguments("b.py".as_ref()), ["b.py"]);
        }
    }
}
