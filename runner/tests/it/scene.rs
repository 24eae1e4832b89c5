//! Tables of scripts, what their reports say, and runs that a test steers from outside.

use std::fs::File;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal};
use serde_json::Value;

use crate::support::{Report, UNIT, World, wait_for};

pub const NO_LAYERS: &str = "--without-layers namespaces,landlock,observer,seatbelt";
/// Every process that a script starts after this holds a lock, which shows from outside whether one is left.
pub const HOLD: &str = "mkdir -p build; exec 7>>build/held; perl -e 'flock STDOUT, 1' >&7";

/// One parallel family with these further keys, and a test `tests/NAME.sh` for each row.
pub fn table(keys: &str, rows: &[(&str, impl AsRef<str>)]) -> World {
    let paths: Vec<String> = rows.iter().map(|(name, _)| id(name)).collect();
    let scripts: Vec<_> = paths.iter().zip(rows).map(|(path, (_, body))| (&**path, body.as_ref())).collect();
    let mut world = World::new(&format!("{UNIT}{keys}"), &scripts);
    let sandboxes = world.top.join("t");
    std::fs::create_dir(&sandboxes).unwrap();
    world.set("TRIPLINE_TMP", sandboxes.to_str().unwrap());
    world
}

pub fn id(name: &str) -> String {
    format!("tests/{name}.sh")
}

/// A list that a report must have, so that a renamed field does not pass for an empty one.
#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("expected a list, found {value:#}"))
}

/// One of the lists that a report leaves out of a test when they are empty.
#[track_caller]
pub fn optional_list<'a>(test: &'a Value, field: &str) -> &'a [Value] {
    assert!(["partial_skips", "failing_lines", "notes"].contains(&field), "`{field}` is not optional");
    test.get(field).map_or(&[], list)
}

#[track_caller]
pub fn mentions(value: &Value, words: &[&str]) {
    let text = value.to_string();
    words.iter().for_each(|word| assert!(text.contains(word), "no {word:?} in {value:#}"));
}

impl Report {
    #[track_caller]
    pub fn has(&self, name: &str, status: &str) -> &Value {
        let test = self.test(&id(name));
        assert_eq!(test["status"], status, "{test:#}");
        test
    }

    /// The first finding of a test that tripped this guard and no other.
    #[track_caller]
    pub fn tripped(&self, name: &str, guard: &str) -> &Value {
        let test = self.has(name, "tripped");
        assert!(list(&test["findings"]).iter().all(|finding| finding["guard"] == guard), "{test:#}");
        &test["findings"][0]
    }

    pub fn guard(&self, name: &str) -> &Value {
        list(&self.0["guards"]).iter().find(|guard| guard["name"] == name).unwrap()
    }
}

impl World {
    /// Starts `tripline test`, and waits until a script has made `build/ready`.
    pub fn start(&self, arguments: &str) -> Background {
        let line = format!("exec tripline test --json ../../report.json {arguments}");
        let mut child = self.command(&line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_for("the test to start", || self.has("build/ready") || child.try_wait().unwrap().is_some());
        assert!(self.has("build/ready"), "the run ended first");
        Background(child)
    }

    pub fn has(&self, path: &str) -> bool {
        self.root.join(path).symlink_metadata().is_ok()
    }

    /// Whether a process that came after [`HOLD`] is still there.
    pub fn has_processes(&self) -> bool {
        File::open(self.root.join("build/held")).unwrap().try_lock().is_err()
    }

    /// How many runs have a folder of sandboxes, in a world that [`table`] made.
    pub fn run_folders(&self) -> usize {
        self.top.join("t").read_dir().unwrap().count()
    }

    #[track_caller]
    pub fn is_left_clean(&self) {
        assert!(!self.has_processes(), "a process is left");
        assert_eq!(self.run_folders(), 0, "a sandbox is left");
    }
}

/// A process that ends with the test.
pub struct Background(pub Child);

impl Background {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(self.pid(), signal).unwrap();
    }

    pub fn code(&mut self) -> Option<i32> {
        wait_for("the run to end", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// A script that runs until `build/go` appears.
pub fn waiting() -> String {
    format!("{HOLD}; : >build/ready; until [ -e build/go ]; do sleep 0.05; done")
}
