//! `--watch`. The system's events only wake it: what has changed shows in two looks at the files, however an editor
//! saves them and whatever events were lost.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use notify::{RecommendedWatcher, RecursiveMode, Watcher};

use super::{Args, run_once};
use crate::base::error::{Context, Error, Result, exit};
use crate::base::fingerprint::Fingerprint;
use crate::base::git_index::is_index;
use crate::base::paths::{AnyPath, entries_of, resolve};
use crate::base::text::one_line;
use crate::cli::{Invoked, remark};
use crate::confine::Sighting;
use crate::engine::RunInputs;
use crate::model::{FileIdentity, Lookup};
use crate::report::Wording;
use crate::sys::{pipeline, signals};

/// For the rest of a save, or of a change of branch.
const SETTLE: Duration = Duration::from_millis(100);

type Sightings = BTreeMap<(AnyPath, Lookup), Sighting>;

pub fn run(invoked: &Invoked, args: &Args) -> Result<u8> {
    let (host, registry) = (&invoked.host, invoked.load_registry()?);
    let (root, wording) = (&*registry.root, Wording::new(host, &registry));
    let reports: HashSet<AnyPath> =
        args.outputs.paths().map(|it| resolve(&host.cwd.join(it)).into()).collect();
    let (mut inputs, mut rewritten) = (RunInputs::default(), BTreeMap::new());
    for round in 0.. {
        let (before, mut changed) = (project_files(root), BTreeSet::new());
        let ended = run_once(invoked, args, &mut |new| {
            changed = changed_under_the_tests(&new);
            inputs = new;
        });
        match ended {
            _ if signals::interruption().is_some() => break,
            Err(error) if round == 0 && error.code() == exit::USAGE => return Err(error),
            Err(error) => remark(format_args!("error: {error}")),
            Ok(_) => {}
        }
        let streams = pipeline::destinations();
        let is_news = |path: &AnyPath| {
            !reports.contains(path)
                && !path.metadata().is_ok_and(|file| streams.contains(&FileIdentity::from(&file)))
        };
        let with_inputs = |mut all: Sightings| {
            all.extend(inputs.sighted.keys().map(|(path, how)| ((path.clone(), *how), sight(path, *how))));
            all
        };
        let files = project_files(root);
        changed.extend(differences(&before, &files));
        let after = with_inputs(files);
        changed
            .retain(|path| is_news(path) && !path.ancestors().any(|it| inputs.written.contains(&it.into())));
        // A build or a `before` may write the same file in every run.
        let content = |path: AnyPath| {
            (path.clone(), path.is_file().then(|| Fingerprint::of(std::fs::read(&*path).ok())))
        };
        let earlier = std::mem::replace(&mut rewritten, changed.into_iter().map(content).collect());
        let during_run = rewritten.iter().find(|(path, now)| earlier.get(*path) != Some(now));
        let cause = match during_run {
            Some((path, _)) => path.clone(),
            None => {
                let look = || with_inputs(project_files(root));
                let Some(path) = wait_for_change(&after, look, is_news)? else { break };
                rewritten.clear();
                path
            }
        };
        remark(format_args!("\n{:>12} {}", "Changed", one_line(&wording.path(&cause))));
    }
    Ok(signals::interruption().map_or(exit::PASSED, exit::on_signal))
}

/// `None` once a signal has come.
fn wait_for_change(
    known: &Sightings,
    look: impl Fn() -> Sightings,
    is_news: impl Fn(&AnyPath) -> bool,
) -> Result<Option<AnyPath>> {
    let mut events = FolderEvents::new()?;
    events.follow(known)?;
    remark(format_args!("{:>12} for changes; Ctrl-C ends it", "Watching"));
    loop {
        let now = look();
        // A file in a new folder may have come before that was followed.
        if events.follow(&now)? {
            continue;
        }
        if let Some(path) = differences(known, &now).find(&is_news) {
            return Ok(Some(path));
        }
        if signals::wait_until(|| events.wakes.try_recv().is_ok()).is_err() {
            return Ok(None);
        }
        std::thread::sleep(SETTLE);
        events.wakes.try_iter().for_each(drop);
    }
}

struct FolderEvents {
    watcher: RecommendedWatcher,
    wakes: Receiver<()>,
    /// A folder that is made anew must be followed anew.
    followed: HashSet<(AnyPath, FileIdentity, Option<std::time::SystemTime>)>,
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

    /// Returns whether a folder was new.
    fn follow(&mut self, paths: &Sightings) -> Result<bool> {
        let known = self.followed.len();
        let holders = paths
            .keys()
            .filter_map(|(path, how)| if *how == Lookup::List { Some(&**path) } else { path.parent() });
        for folder in BTreeSet::from_iter(holders) {
            let present =
                |path: &'_ Path| Some((path.into(), path.metadata().ok().filter(|it| it.is_dir())?));
            let Some((folder, found)): Option<(AnyPath, _)> = folder.ancestors().find_map(present) else {
                continue;
            };
            if self.followed.insert((folder.clone(), (&found).into(), found.created().ok()))
                && let Err(cause) = self.watcher.watch(&folder, RecursiveMode::NonRecursive)
                && matches!(cause.kind, notify::ErrorKind::MaxFilesWatch)
            {
                return Err(Error::setup(format!("cannot watch {}: {cause}", folder.display()))
                    .help("raise the sysctl fs.inotify.max_user_watches"));
            }
        }
        Ok(self.followed.len() > known)
    }
}

/// Any of these may be a new test, or the source of one. A folder stands for nothing but itself.
fn project_files(root: &Path) -> Sightings {
    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false).ignore(false).require_git(false).filter_entry(|entry| !is_incidental(entry.path()));
    let of_entry = |entry: ignore::DirEntry| {
        let how =
            if entry.file_type().is_some_and(|kind| kind.is_dir()) { Lookup::List } else { Lookup::Entry };
        let seen = if how == Lookup::List { Sighting::Absent } else { Sighting::of(entry.path(), how) };
        ((entry.into_path().into(), how), seen)
    };
    walk.build().flatten().map(of_entry).collect()
}

fn sight(path: &Path, how: Lookup) -> Sighting {
    if how != Lookup::List {
        return Sighting::of(path, how);
    }
    let names = BTreeSet::from_iter(entries_of(path).filter(|entry| !is_incidental(entry)));
    Sighting::Present(Fingerprint::of(names))
}

/// What git, Python and editors write while nothing is saved.
fn is_incidental(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    [".git", "__pycache__"].contains(&&*name)
        || ["#", ".#"].iter().any(|start| name.starts_with(start))
        || ["~", ".swp", ".swo", ".swx", ".kate-swp"].iter().any(|end| name.ends_with(end))
}

fn differences<'a>(then: &'a Sightings, now: &'a Sightings) -> impl Iterator<Item = AnyPath> + 'a {
    let seen = |all: &Sightings, key| all.get(key).copied().unwrap_or(Sighting::Absent);
    now.keys()
        .chain(then.keys())
        .filter(move |key| seen(then, *key) != seen(now, *key))
        .map(|(path, _)| path.clone())
}

/// The files that are no longer as the tests found them. One that has only come may be a test's own, in a temp folder.
fn changed_under_the_tests(inputs: &RunInputs) -> BTreeSet<AnyPath> {
    let present = inputs
        .sighted
        .iter()
        .filter(|((path, _), seen)| **seen != Sighting::Absent && path.is_file() && !is_index(path));
    present
        .filter(|((path, how), seen)| Sighting::of(path, *how) != **seen)
        .map(|((path, _), _)| path.clone())
        .collect()
}
