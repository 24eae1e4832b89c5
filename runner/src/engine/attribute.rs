//! Decides what a change that the comparison found means: a finding, or a note where no test can have made it.

use std::collections::HashSet;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Means;
use super::judge::some_of;
use crate::base::paths::lies_in;
use crate::guards::stamp::Difference;
use crate::guards::watch::Change;
use crate::model::{Guard, Layer};
use crate::policy::{Policy, Zone, allow_path};
use crate::report::Finding;

/// Of a file that may be the run's own log, this much is searched at each end.
const SEARCHED: u64 = 8 << 20;

/// The tests that ran between two comparisons.
pub struct Suspects<'a> {
    /// Each family's policy, and the least that was in force for it.
    pub families: Vec<(&'a Policy, Means)>,
    /// Whether the observer could not read some call.
    pub has_blind_spots: bool,
    /// Files that a test has been blamed for already, or that the command writes itself.
    pub explained: &'a HashSet<PathBuf>,
    pub run_id: &'a str,
}

#[derive(Default)]
pub struct Attribution {
    /// A test may have made these changes.
    pub findings: Vec<Finding>,
    /// A comparison could not be made.
    pub failures: Vec<Finding>,
    pub notes: Vec<String>,
}

impl Suspects<'_> {
    pub fn attribute(&self, changes: Vec<Change>, spelling: &Policy) -> Attribution {
        let mut attribution = Attribution::default();
        // Each guard's changes that a test may have made, and those that none can have.
        let mut files: std::collections::BTreeMap<(Guard, bool), Vec<(String, &str)>> = Default::default();
        for change in changes {
            match change {
                Change::Unreadable(guard, why) => {
                    let finding = Finding::new(guard, format!("no comparison could be made: {why}"));
                    attribution.failures.push(
                        finding.help("tripline cannot show that nothing changed; mend that, and run again"),
                    );
                }
                Change::Session { tool, detail } => {
                    let what = format!("{tool}: {detail}");
                    if self.families.iter().any(|(policy, _)| policy.allows_session_of(&tool)) {
                        attribution.notes.push(format!("{what}; a family is allowed its socket"));
                    } else if self.families.iter().all(|(_, means)| self.saw_all(*means)) {
                        attribution.notes.push(format!("{what}; {NO_TEST}"));
                    } else {
                        attribution.findings.push(Finding::new(Guard::Session, what).help(UNTRACED));
                    }
                }
                Change::File(guard, it) if self.is_excused(guard, &it.path) => {}
                Change::File(guard, it) => {
                    let is_cleared =
                        self.families.iter().all(|(policy, means)| self.clears(guard, &it, policy, *means));
                    files.entry((guard, is_cleared)).or_default().push((spelling.spell(&it.path), it.what));
                }
            }
        }
        for ((guard, is_cleared), files) in files {
            let what =
                some_of(&files.iter().map(|(path, what)| format!("{path} {what}")).collect::<Vec<_>>());
            if is_cleared {
                attribution.notes.push(format!("{what}; {NO_TEST}"));
            } else {
                let help =
                    format!("{UNTRACED}; if a test is meant to, add {}", allow_path("write", &files[0].0));
                attribution
                    .findings
                    .push(Finding::new(guard, format!("{what} during the run; not undone")).help(help));
            }
        }
        attribution
    }

    fn saw_all(&self, means: Means) -> bool {
        means.observes() && !self.has_blind_spots
    }

    /// Whether the tests that ran with this policy and these means cannot have made the change.
    fn clears(&self, guard: Guard, change: &Difference, policy: &Policy, means: Means) -> bool {
        // A variable may have moved a tool's configuration to where the observer lets tests write.
        let is_refused = guard == Guard::Checkout || policy.zone(&change.path) != Zone::Free;
        // The kernel writes a core dump without any call of the test's.
        let is_core = change.path.file_name().is_some_and(|name| is_core_dump(&name.to_string_lossy()));
        (self.saw_all(means) && is_refused && !is_core) || is_out_of_reach(change, policy, means)
    }

    fn is_excused(&self, guard: Guard, path: &Path) -> bool {
        let is_allowed = |(policy, _): &(&Policy, Means)| match guard {
            Guard::Checkout => policy.zone(path) == Zone::Free,
            _ => policy.allowed_writes.iter().any(|rule| rule.matches(path)),
        };
        let is_explained = path.ancestors().any(|path| self.explained.contains(path))
            || (path.is_dir() && self.explained.iter().any(|file| lies_in(file, path)));
        is_explained
            || self.families.iter().any(is_allowed)
            || (guard == Guard::Checkout && is_log_of(path, self.run_id))
    }
}

const NO_TEST: &str = "the layers show that no test did it";
const UNTRACED: &str = "only a change that the observer would have seen can be told from yours; \
    `unattributed = \"warn\"` under [protect] makes it a note";

fn is_core_dump(name: &str) -> bool {
    name == "core" || name.strip_prefix("core.").is_some_and(|pid| pid.parse::<u32>().is_ok())
}

fn is_out_of_reach(Difference { path, was_written, .. }: &Difference, policy: &Policy, means: Means) -> bool {
    let device = |path: &Path| path.ancestors().find_map(|it| Some(it.metadata().ok()?.dev()));
    // Only the home's own mount is made read-only, and not those inside it.
    let is_on = |home: &Path| home.parent().is_some() && lies_in(path, home) && device(path) == device(home);
    let is_read_only =
        means.layers.contains(Layer::Namespaces) && policy.homes.iter().any(|home| is_on(home));
    // Landlock leaves modes, owners and times open.
    let is_refused = means.layers.contains(Layer::Landlock) && *was_written;
    let is_writable = policy.writable_folders(means.layers).iter().any(|folder| lies_in(path, folder));
    (is_read_only || is_refused) && !is_writable
}

/// Whether the run's own output goes to this file, directly or through a program like `tee`.
fn is_log_of(path: &Path, run_id: &str) -> bool {
    let Some(found) = path.metadata().ok().filter(|found| found.is_file()) else { return false };
    let streams = [rustix::fs::fstat(std::io::stdout()), rustix::fs::fstat(std::io::stderr())];
    #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
    let is_stream =
        streams.iter().flatten().any(|it| (it.st_dev as u64, it.st_ino as u64) == (found.dev(), found.ino()));
    let mentions_run = |start: u64| {
        let (mut file, mut bytes) = (std::fs::File::open(path).ok()?, Vec::new());
        file.seek(SeekFrom::Start(start)).ok()?;
        file.take(SEARCHED).read_to_end(&mut bytes).ok()?;
        memchr::memmem::find(&bytes, format!("(run {run_id})").as_bytes())
    };
    is_stream || mentions_run(0).or_else(|| mentions_run(found.len().checked_sub(SEARCHED)?)).is_some()
}
