//! The folder of `--artifacts`, in which the files that tests hand back are kept.
//!
//! ```text
//! DIR/run-3/tests_a.sh-5e0c19f2/attempt-1/transcript.txt
//! ```
//!
//! Each run, test and attempt gets a folder that did not exist before. So nothing is ever removed or replaced, and the
//! files of two runs never mix. `copy.rs` fills the folder of one attempt.

mod copy;

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use self::copy::ArtifactCopy;
use crate::base::digest::Digest;
use crate::base::error::{Context, Result};
use crate::base::open_folder::OpenFolder;
use crate::model::{ArtifactLoss, TestId, TestNote, TestOutcome};
use crate::worker::protocol::JobOutcome;

const LONGEST_NAME: usize = 100;

pub struct ArtifactStore {
    /// This run's folder.
    pub path: PathBuf,
    folder: OpenFolder,
    tests: HashMap<TestId, TestArtifacts>,
}

#[derive(Default)]
struct TestArtifacts {
    /// The name that its folder has, or is to get.
    name: String,
    has_folder: bool,
    attempts: u32,
    losses: Vec<ArtifactLoss>,
}

impl ArtifactStore {
    /// Makes this run's folder in `top`, and `top` too if it is missing.
    pub fn create(top: &Path) -> Result<Self> {
        Self::create_in(top).context(|| format!("cannot keep artifacts in {}", top.display()))
    }

    fn create_in(top: &Path) -> io::Result<Self> {
        if top.metadata().is_ok_and(|found| !found.is_dir()) {
            return Err(io::Error::other("it is not a folder"));
        }
        std::fs::create_dir_all(top)?;
        let top = top.canonicalize()?;
        let parent = OpenFolder::at(&top)?;
        let mut last: u32 = 0;
        for name in parent.names()? {
            let number = name.to_str().and_then(|name| name.strip_prefix("run-")?.parse().ok());
            last = last.max(number.unwrap_or(0));
        }
        let (name, folder) = create_first_free(&parent, |tries| format!("run-{}", u64::from(last) + tries))?;
        // The files were private in their sandboxes.
        rustix::fs::fchmod(&folder, rustix::fs::Mode::RWXU)?;
        // In a checkout, the files must not count as changes, as litter or as tests, in this run or a later one.
        folder.create_file(".gitignore", 0o666)?.write_all(b"*\n")?;
        Ok(Self { path: top.join(name), folder, tests: HashMap::new() })
    }

    /// Announces a test. Its folder is named after `shown_id`, which is its id without any secret.
    pub fn add_test(&mut self, id: &TestId, shown_id: &str) {
        self.tests.insert(id.clone(), TestArtifacts { name: folder_name(shown_id), ..Default::default() });
    }

    /// Copies what an attempt at a test has handed back.
    pub(super) fn keep(&mut self, id: &TestId, job: &JobOutcome) {
        let Some(test) = self.tests.get_mut(id) else { return };
        test.attempts += 1;
        test.losses.extend(job.artifacts_error.clone().map(ArtifactLoss::Folder));
        let Some(source) = &job.artifacts else { return };
        match ArtifactCopy::run(source, || test.create_attempt_folder(&self.folder)) {
            Ok(losses) => test.losses.extend(losses),
            Err(cause) => test.losses.push(ArtifactLoss::Folder(cause.to_string())),
        }
    }

    /// Adds to a test's final outcome where its files are, and which were not kept.
    pub(super) fn describe(&mut self, outcome: &mut TestOutcome) {
        let Some(test) = self.tests.remove(&outcome.id) else { return };
        if test.has_folder {
            outcome.artifacts = Some(self.path.join(test.name));
        }
        if !test.losses.is_empty() {
            outcome.notes.push(TestNote::ArtifactsLost(test.losses));
        }
    }
}

impl TestArtifacts {
    fn create_attempt_folder(&mut self, run: &OpenFolder) -> io::Result<OpenFolder> {
        if !self.has_folder {
            let numbered =
                |tries| if tries == 1 { self.name.clone() } else { format!("{}-{tries}", self.name) };
            (self.name, _) = create_first_free(run, numbered)?;
            self.has_folder = true;
        }
        run.folder(&self.name)?.create_folder(format!("attempt-{}", self.attempts))
    }
}

/// Makes the first folder that is not there yet, of those that `name_for` gives for 1, 2 and so on.
fn create_first_free(
    parent: &OpenFolder,
    name_for: impl Fn(u64) -> String,
) -> io::Result<(String, OpenFolder)> {
    let mut tries = 1;
    loop {
        let name = name_for(tries);
        match parent.create_folder(&name) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => tries += 1,
            created => return Ok((name, created?)),
        }
    }
}

/// A name that any system and any shell takes. The digest tells apart the ids that are spelled alike in it.
fn folder_name(id: &str) -> String {
    let mut name = String::new();
    for letter in id.chars().take(LONGEST_NAME) {
        let is_safe = letter.is_ascii_alphanumeric() || (".-".contains(letter) && !name.is_empty());
        name.push(if is_safe { letter } else { '_' });
    }
    format!("{name}-{}", &Digest::default().text(id).finish()[8..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_id_gives_one_short_and_plain_name() {
        for (id, start) in [("tests/a.sh", "tests_a.sh-"), ("../é", "_.__-"), ("-rf *", "_rf__-")] {
            assert!(folder_name(id).starts_with(start), "{}", folder_name(id));
        }
        assert_ne!(folder_name("a/b"), folder_name("a_b"));
        assert!(folder_name(&"x".repeat(1000)).len() < 120);
    }

    #[test]
    fn tests_that_are_shown_alike_get_a_folder_each() {
        let scratch = tempfile::tempdir().unwrap();
        let run = OpenFolder::at(scratch.path()).unwrap();
        for expected in ["a", "a-2"] {
            let mut test = TestArtifacts { name: "a".into(), ..Default::default() };
            test.create_attempt_folder(&run).unwrap();
            assert_eq!(test.name, expected);
        }
    }
}
