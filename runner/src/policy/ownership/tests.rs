//! What each kind of path is to the user.

use std::fs;
use std::time::SystemTime;

use super::PathStatus::{Existing, Installed, Output, Scratch, Tracked, Untracked};
use super::*;
use crate::base::clock::STAMP_LAG;

struct OwnershipScene {
    _scratch: tempfile::TempDir,
    top: PathBuf,
    history: RunHistory,
}

impl OwnershipScene {
    /// The files are there before the run begins. The checkout is `app`, and `tmp` plays a temp folder.
    fn with(files: &[&str]) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        let history = RunHistory {
            journal: Some(top.join("journal").into()),
            leftovers: Some(top.join("cache/leftovers").into()),
            ..RunHistory::default()
        };
        let mut scene = Self { _scratch: scratch, top, history };
        for file in files {
            scene.write(file);
        }
        scene.history.began = Some(distinct_moment());
        scene
    }

    fn write(&self, file: &str) {
        let path = self.top.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "text").unwrap();
    }

    fn listed(&self, tracked: &[&str], untracked: &[&str], ignored: &[&str]) -> FileOwnership {
        let checkout = Checkout {
            root: self.top.join("app").into(),
            list_file: self.top.join("list").into(),
            ..Checkout::default()
        };
        let paths = |names: &[&str]| names.iter().map(PathBuf::from).collect::<Vec<_>>();
        CheckoutList::write(
            &checkout,
            tracked.iter().map(AsRef::as_ref),
            paths(untracked).iter(),
            paths(ignored).iter(),
        )
        .unwrap();
        distinct_moment();
        FileOwnership::new(Some(&checkout), &self.history)
    }

    #[track_caller]
    fn expect(&self, ownership: &FileOwnership, table: &[(&str, PathStatus)]) {
        for (path, expected) in table {
            let area = self.top.join(path.split('/').next().unwrap());
            assert_eq!(ownership.status(&self.top.join(path), &area), *expected, "{path}");
        }
    }

    fn has_times_of_creation(&self) -> bool {
        self.top.metadata().unwrap().created().is_ok()
    }
}

/// A time that no file's stamp is close to.
fn distinct_moment() -> SystemTime {
    let now = SystemTime::now();
    std::thread::sleep(STAMP_LAG);
    now
}

#[test]
fn what_was_there_is_the_users_unless_it_is_known_output() {
    let table = [
        ("app/src/a.rs", Tracked),
        ("app/notes/draft", Untracked),
        ("app/db.sqlite3", Existing),
        ("app/data/wal/000003.log", Existing),
        ("app/data/build/model", Existing),
        ("app/src/build/key.local", Existing),
        ("app/debug.log", Output),
        ("app/build/deep/x", Output),
        ("app/build/web/node_modules/a.js", Output),
        ("app/data/tagged/CACHEDIR.TAG", Output),
        ("app/data/tagged/x", Output),
        ("app/data/__pycache__/a.pyc", Output),
        ("app/build/clone/.git/HEAD", Existing),
        ("app/build/clone/draft", Existing),
        ("app/build/venv/pyvenv.cfg", Installed),
        ("app/.venv/pyvenv.cfg", Installed),
        ("app/.venv/CACHEDIR.TAG", Installed),
        ("app/node_modules/a/index.js", Installed),
        ("app/node_modules/.cache/a", Output),
        ("tmp/live/debug.log", Existing),
        ("tmp/tagged/CACHEDIR.TAG", Existing),
        ("tmp/venv/pyvenv.cfg", Installed),
    ];
    let scene = OwnershipScene::with(&table.map(|(file, _)| file));
    let ignored =
        ["db.sqlite3", "data", "src/build/key.local", "debug.log", "build", ".venv", "node_modules"];
    let ownership = scene.listed(&["src/a.rs", "src/build/mod.rs"], &["notes/draft"], &ignored);
    scene.expect(&ownership, &table);
    scene.expect(
        &ownership,
        &[
            ("app", Tracked),
            ("app/src", Tracked),
            ("app/notes", Untracked),
            ("app/data", Existing),
            ("app/sr", Scratch),
            ("app/data/new", Scratch),
            ("app/data/CACHEDIR.TAG", Existing),
            ("tmp/live/new", Scratch),
            ("app/.venv/lib/new.py", Installed),
            ("app/node_modules/new", Installed),
            ("tmp/venv/new", Installed),
        ],
    );
}

#[test]
fn without_git_only_tags_and_hidden_names_mark_output() {
    let table = [
        ("app/build/main.c", Existing),
        ("app/.env", Existing),
        ("app/.coverage", Output),
        ("app/target/CACHEDIR.TAG", Output),
    ];
    let scene = OwnershipScene::with(&table.map(|(file, _)| file));
    let project_without_git = Some(scene.top.join("app"));
    scene.expect(&FileOwnership { project_without_git, ..FileOwnership::new(None, &scene.history) }, &table);
}

#[test]
fn a_leftover_is_the_tests_own_until_somebody_else_touches_it() {
    let files = ["tmp/kept", "tmp/touched", "tmp/taken"];
    let scene = OwnershipScene::with(&files);
    let left = files.map(|file| leftovers::as_left_by_a_test(&scene.top.join(file)).unwrap());
    leftovers::add(scene.history.leftovers.as_ref().unwrap(), &left);
    let other_worker = FileOwnership::new(None, &scene.history);
    other_worker.history.add_to_journal(&scene.top.join("tmp/taken"));
    scene.write("tmp/taken");
    scene.write("tmp/touched");
    let table = [("tmp/kept", Scratch), ("tmp/touched", Existing), ("tmp/taken", Scratch)];
    scene.expect(&FileOwnership::new(None, &scene.history), &table);
}

#[test]
fn before_gives_tests_only_the_ignored_files_that_it_writes() {
    let mut scene =
        OwnershipScene::with(&["app/test.db", "app/dev.db", "app/.env", "app/draft", "tmp/state"]);
    let start = distinct_moment();
    for file in ["app/test.db", "app/.env", "app/draft", "tmp/state", "app/.venv/pyvenv.cfg"] {
        scene.write(file);
    }
    fs::hard_link(scene.top.join("app/dev.db"), scene.top.join("link")).unwrap();
    scene.history.before_times.push(start..SystemTime::now());
    let ownership = scene.listed(&[], &["draft"], &["test.db", "dev.db", ".env", ".venv"]);
    let table = [
        ("app/test.db", Scratch),
        ("app/dev.db", Existing),
        ("app/.env", Existing),
        ("app/draft", Untracked),
        ("tmp/state", Existing),
        ("app/.venv/new", Installed),
    ];
    scene.expect(&ownership, &table);
}

#[test]
fn an_ignored_file_that_the_user_saves_anew_stays_the_users() {
    let scene = OwnershipScene::with(&["app/.env"]);
    let ownership = scene.listed(&[], &[], &[".env"]);
    fs::remove_file(scene.top.join("app/.env")).unwrap();
    scene.write("app/.env");
    scene.write("app/new");
    let new_status = if scene.has_times_of_creation() { Scratch } else { Existing };
    scene.expect(&ownership, &[("app/.env", Existing), ("app/new", new_status)]);
}
