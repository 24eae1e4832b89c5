//! `--watch`: runs the tests again whenever a file that matters has changed.
//!
//! A change is a difference between two looks at the files. The system's events only say when to look again, so it
//! does not matter how an editor saves, nor whether an event was lost. The files that matter are the project's, and
//! those that the tests were seen to read.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, SystemTime};

use notify::{RecommendedWatcher, RecursiveMode, Watcher};

use super::remark;
use crate::base::error::{Context, Error, Result, exit};
use crate::base::fingerprint::Fingerprint;
use crate::base::git;
use crate::base::git_index::{self, is_index};
use crate::base::host::Host;
use crate::base::paths::{AnyPath, entries_of, resolve};
use crate::base::text::one_line;
use crate::config::Registry;
use crate::confine::Sighting;
use crate::engine::RunInputs;
use crate::model::{FileIdentity, Lookup};
use crate::policy::TEMP_FOLDERS;
use crate::report::{Outputs, Wording};
use crate::sys::{pipeline, signals};

/// How long to wait after an event for the rest of a save, or of a change of branch.
const SETTLE: Duration = Duration::from_millis(100);

/// One look at the files: what each way of looking each path up has found.
type Sightings = BTreeMap<(AnyPath, Lookup), Sighting>;

/// Calls `run_tests` now and after each change, until a signal comes. Returns the exit code.
///
/// `run_tests` must call its argument with what the tests read, as soon as the last test has ended.
pub fn run(
    host: &Host,
    registry: &Registry,
    outputs: &Outputs,
    mut run_tests: impl FnMut(&mut dyn FnMut(RunInputs)) -> Result<u8>,
) -> Result<u8> {
    let root: &Path = &registry.root;
    let wording = Wording::new(host, registry);
    let reports: HashSet<AnyPath> =
        outputs.paths().map(|path| resolve(&host.cwd.join(path)).into()).collect();
    // A run that ends before its tests leaves the inputs of the run before it.
    let mut inputs = RunInputs::default();
    let mut rewritten = RewrittenFiles::default();
    let mut late_changes = LateChanges::default();
    let index = git::path(root, &["rev-parse", "--git-path", "index"]).unwrap_or_default();
    for round in 0.. {
        let mut are_inputs_new = false;
        let before = project_files(root);
        let staged_before = git_index::staged(&index);
        let mut under_the_tests = BTreeSet::new();
        let ended = run_tests(&mut |new_inputs| {
            under_the_tests = changed_since_first_seen(&new_inputs, root, &reports);
            inputs = new_inputs;
            are_inputs_new = true;
        });
        if signals::interruption().is_some() {
            break;
        }
        if let Err(error) = ended {
            // No change of a file mends a wrong command line.
            if round == 0 && error.code() == exit::USAGE {
                return Err(error);
            }
            remark(format_args!("error: {error}"));
        }

        let own_output = OwnOutput { reports: &reports, streams: pipeline::destinations() };
        let mut after = project_files(root);
        let mut changed = BTreeSet::from_iter(differences(&before, &after));
        // The wait starts from this look, so what changed up to it is looked for afterwards.
        add_inputs(&mut after, &inputs);
        if are_inputs_new {
            let mut late = changed_since_first_seen(&inputs, root, &reports);
            late.retain(|path| !under_the_tests.contains(path));
            changed.extend(late_changes.without_habitual(late));
        }
        changed.extend(under_the_tests);
        if inputs.sighted.keys().any(|(path, _)| **path == index)
            && git_index::staged(&index) != staged_before
        {
            changed.insert(index.clone().into());
        }
        changed.retain(|path| !own_output.contains(path) && !was_written_by_tests(path, &inputs));

        let cause = if let Some(path) = rewritten.replace(changed) {
            tracing::debug!("a file changed during the run, so the next one starts at once");
            path
        } else {
            let Some(path) = wait_for_change(root, &inputs, &after, &own_output)? else { break };
            rewritten.0.remove(&path);
            path
        };
        remark(format_args!("\n{:>12} {}", "Changed", one_line(&wording.path(&cause))));
    }
    Ok(signals::interruption().map_or(exit::PASSED, exit::on_signal))
}

/// The files that tripline itself writes, which must not start a run.
struct OwnOutput<'a> {
    reports: &'a HashSet<AnyPath>,
    /// The files that standard output and standard error end up in.
    streams: HashSet<FileIdentity>,
}

impl OwnOutput<'_> {
    fn contains(&self, path: &AnyPath) -> bool {
        self.reports.contains(path)
            || path.metadata().is_ok_and(|file| self.streams.contains(&FileIdentity::from(&file)))
    }
}

/// The paths that changed during the last run, with the content of each file. A build or a `before` may write the
/// same file in every run, which must not start one run after another.
#[derive(Default)]
struct RewrittenFiles(BTreeMap<AnyPath, Fingerprint>);

impl RewrittenFiles {
    /// Takes the paths of a new run. Returns the first that the run before did not leave with the same content.
    fn replace(&mut self, changed: BTreeSet<AnyPath>) -> Option<AnyPath> {
        let earlier = std::mem::take(&mut self.0);
        let mut first_new = None;
        for path in changed {
            let content =
                if path.is_file() { Fingerprint::of(std::fs::read(&*path).ok()) } else { names_of(&path) };
            if first_new.is_none() && earlier.get(&path) != Some(&content) {
                first_new = Some(path.clone());
            }
            self.0.insert(path, content);
        }
        first_new
    }
}

/// For each input that changed after the last test had ended, in how many runs in a row that has happened.
#[derive(Default)]
struct LateChanges(BTreeMap<AnyPath, u32>);

impl LateChanges {
    /// Takes the paths of a new run, and drops those that every run changes, which must be the work of an `after`.
    fn without_habitual(&mut self, mut changed: BTreeSet<AnyPath>) -> BTreeSet<AnyPath> {
        const HABIT: u32 = 3;
        self.0.retain(|path, _| changed.contains(path));
        changed.retain(|path| {
            let runs = self.0.entry(path.clone()).or_default();
            *runs += 1;
            *runs < HABIT
        });
        changed
    }
}

/// Returns a path that is no longer as in `known`, or `None` once a signal has come.
fn wait_for_change(
    root: &Path,
    inputs: &RunInputs,
    known: &Sightings,
    own_output: &OwnOutput,
) -> Result<Option<AnyPath>> {
    let mut events = FolderEvents::new()?;
    events.follow(known)?;
    remark(format_args!("{:>12} for changes; Ctrl-C ends it", "Watching"));
    loop {
        let mut now = project_files(root);
        add_inputs(&mut now, inputs);
        // A file in a new folder may have come before that folder was followed, so look again.
        if events.follow(&now)? {
            continue;
        }
        for path in differences(known, &now) {
            if !own_output.contains(&path) {
                return Ok(Some(path));
            }
        }
        if signals::wait_until(|| events.wakes.try_recv().is_ok()).is_err() {
            return Ok(None);
        }
        std::thread::sleep(SETTLE);
        while events.wakes.try_recv().is_ok() {}
    }
}

/// The system's events for a growing set of folders.
struct FolderEvents {
    watcher: RecommendedWatcher,
    /// Gets a message for each event that may be a change.
    wakes: Receiver<()>,
    /// A folder that is made anew must be followed anew, so each is known by its inode and time of birth too.
    followed: HashSet<(AnyPath, FileIdentity, Option<SystemTime>)>,
}

impl FolderEvents {
    fn new() -> Result<Self> {
        let (wake, wakes) = channel();
        let on_event = move |event: notify::Result<notify::Event>| {
            if !event.is_ok_and(|event| event.kind.is_access()) {
                let _ = wake.send(());
            }
        };
        let watcher = notify::recommended_watcher(on_event).context(|| "cannot watch for changes")?;
        Ok(Self { watcher, wakes, followed: HashSet::new() })
    }

    /// Follows the folders in which a change of these paths would show. Returns whether one was new.
    fn follow(&mut self, paths: &Sightings) -> Result<bool> {
        let mut folders: BTreeSet<&Path> = BTreeSet::new();
        for (path, lookup) in paths.keys() {
            if *lookup == Lookup::List {
                folders.insert(path);
            } else if let Some(parent) = path.parent() {
                folders.insert(parent);
            }
        }
        let mut found_new = false;
        for folder in folders {
            let Some((folder, metadata)) = nearest_existing_folder(folder) else { continue };
            if !self.followed.insert((folder.into(), FileIdentity::from(&metadata), metadata.created().ok()))
            {
                continue;
            }
            found_new = true;
            if let Err(cause) = self.watcher.watch(folder, RecursiveMode::NonRecursive)
                && matches!(cause.kind, notify::ErrorKind::MaxFilesWatch)
            {
                return Err(Error::setup(format!("cannot watch {}: {cause}", folder.display()))
                    .help("raise the sysctl fs.inotify.max_user_watches"));
            }
        }
        Ok(found_new)
    }
}

fn nearest_existing_folder(path: &Path) -> Option<(&Path, std::fs::Metadata)> {
    for folder in path.ancestors() {
        if let Ok(metadata) = folder.metadata()
            && metadata.is_dir()
        {
            return Some((folder, metadata));
        }
    }
    None
}

/// Looks at the files that git does not ignore. Any of them may be a new test, or the source of one.
fn project_files(root: &Path) -> Sightings {
    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false).ignore(false).require_git(false).filter_entry(|entry| !is_incidental(entry.path()));
    let mut files = Sightings::new();
    for entry in walk.build().flatten() {
        let path = AnyPath::from(entry.path());
        if entry.file_type().is_some_and(|kind| kind.is_dir()) {
            // A folder is here only so that it is followed. As `Absent` it never counts as a change.
            files.insert((path, Lookup::List), Sighting::Absent);
        } else {
            files.insert((path, Lookup::Entry), Sighting::of(entry.path(), Lookup::Entry));
        }
    }
    files
}

/// Adds a fresh look at each path that the tests looked up.
fn add_inputs(sightings: &mut Sightings, inputs: &RunInputs) {
    for (path, lookup) in inputs.sighted.keys() {
        sightings.insert((path.clone(), *lookup), look_up(path, *lookup));
    }
}

fn look_up(path: &Path, lookup: Lookup) -> Sighting {
    if lookup != Lookup::List {
        return Sighting::of(path, lookup);
    }
    Sighting::Present(names_of(path))
}

fn names_of(folder: &Path) -> Fingerprint {
    Fingerprint::of(BTreeSet::from_iter(entries_of(folder).filter(|entry| !is_incidental(entry))))
}

/// Whether git, Python or an editor writes this path while nothing is saved.
fn is_incidental(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    [".git", "__pycache__"].contains(&&*name)
        || ["#", ".#"].iter().any(|start| name.starts_with(start))
        || ["~", ".swp", ".swo", ".swx", ".kate-swp"].iter().any(|end| name.ends_with(end))
}

fn was_written_by_tests(path: &Path, inputs: &RunInputs) -> bool {
    path.ancestors().any(|ancestor| inputs.written.contains(&ancestor.into()))
}

/// The paths that differ between two looks. A path may be there more than once.
fn differences(then: &Sightings, now: &Sightings) -> Vec<AnyPath> {
    let mut paths = Vec::new();
    for key in now.keys().chain(then.keys()) {
        let old = then.get(key).unwrap_or(&Sighting::Absent);
        let new = now.get(key).unwrap_or(&Sighting::Absent);
        if old != new {
            paths.push(key.0.clone());
        }
    }
    paths
}

/// The inputs that are no longer as the tests found them, though neither a test nor tripline has changed them.
fn changed_since_first_seen(
    inputs: &RunInputs,
    root: &Path,
    reports: &HashSet<AnyPath>,
) -> BTreeSet<AnyPath> {
    let written_in: HashSet<&Path> =
        inputs.written.iter().chain(reports).filter_map(|path| path.parent()).collect();
    let mut changed = BTreeSet::new();
    for ((path, lookup), seen) in &inputs.sighted {
        let is_edit = *seen != Sighting::Absent && path.is_file();
        // What comes and goes in a temp folder may be a test's own.
        let is_temporary =
            !path.starts_with(root) && TEMP_FOLDERS.iter().any(|folder| path.starts_with(folder));
        if is_index(path) || is_incidental(path) || (is_temporary && !is_edit) || written_in.contains(&**path)
        {
            continue;
        }
        if Sighting::of(path, *lookup) != *seen {
            changed.insert(path.clone());
        }
    }
    changed
}
