//! A scratch home with a project in it, and the built `tripline` to run there.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const TRIPLINE: &str = env!("CARGO_BIN_EXE_tripline");
pub const UNIT: &str = "[family.unit]\ntests = ['tests/*.sh']\nparallel = true\n";

pub struct World {
    _scratch: tempfile::TempDir,
    /// Holds the home, and anything else that a test wants outside the project.
    pub top: PathBuf,
    pub home: PathBuf,
    pub root: PathBuf,
    pub env: Vec<(String, String)>,
}

pub struct Done {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    /// A committed project with this registry, less its `version` line, and these bash scripts.
    pub fn new(registry: &str, scripts: &[(&str, &str)]) -> Self {
        // Short, since sockets live under it.
        let scratch = tempfile::Builder::new().prefix("it").tempdir_in("/tmp").unwrap();
        let top = scratch.path().canonicalize().unwrap();
        let (home, root) = (top.join("home"), top.join("home/app"));
        let world = Self { _scratch: scratch, top, home, root, env: Vec::new() };
        world.write(
            "../.gitconfig",
            "[user]\nname = Test\nemail = test@example.org\n[init]\ndefaultBranch = main\n",
        );
        world.write("../notes/todo", "mine\n");
        world.write("README.md", "app\n");
        world.write(".gitignore", "target/\nbuild/\n");
        world.registry(registry);
        scripts.iter().for_each(|(path, body)| world.script(path, body));
        world.sh("git init -q && git add -A && git commit -qm start");
        world
    }

    pub fn registry(&self, text: &str) {
        self.write("families.toml", &format!("version = 2\n{text}\n"));
    }

    /// `REAL_HOME` in the body stands for the scratch home, which plays the developer's.
    pub fn script(&self, path: &str, body: &str) {
        let body = body.replace("REAL_HOME", self.home.to_str().unwrap());
        self.write(path, &format!("#!/usr/bin/env bash\n{body}\n"));
        fs::set_permissions(self.root.join(path), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// A relative path lies in the project.
    pub fn write(&self, path: impl AsRef<Path>, text: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(&self.root).and_then(|()| fs::create_dir_all(path.parent().unwrap())).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Writes the files of a text in which a line `-- PATH` starts each.
    pub fn unpack(&self, archive: &str) {
        for part in format!("\n{archive}").split("\n-- ").skip(1) {
            let (path, text) = part.split_once('\n').unwrap();
            self.write(path, text);
        }
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.env.push((name.to_owned(), value.to_owned()));
    }

    /// A bash command in the project, with `tripline` on its PATH and none of the developer's sessions in sight.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new("bash");
        let path =
            format!("{}:{}", Path::new(TRIPLINE).parent().unwrap().display(), std::env::var("PATH").unwrap());
        command.args(["-c", line]).current_dir(&self.root).stdin(Stdio::null()).env_clear();
        command.env("PATH", path).env("HOME", &self.home).env("TMUX_TMPDIR", &self.top);
        // As inside a test, tripline then probes no session but those under this HOME and TMUX_TMPDIR.
        // `suites/layers-gated/default-sessions.test.sh` goes without, where the others are out of sight.
        command.env("TRIPLINE_SANDBOX", &self.top);
        let real_home = PathBuf::from(std::env::var_os("HOME").unwrap_or_default());
        for (name, folder) in [("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo"), ("PYENV_ROOT", ".pyenv")]
        {
            command.env(name, std::env::var_os(name).unwrap_or_else(|| real_home.join(folder).into()));
        }
        command.envs(std::env::var("RUSTUP_TOOLCHAIN").map(|toolchain| ("RUSTUP_TOOLCHAIN", toolchain)));
        command.envs(self.env.iter().cloned());
        start_with_default_signals(&mut command);
        command
    }

    pub fn run(&self, line: &str) -> Done {
        let output = self.command(line).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Done {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn sh(&self, line: &str) -> String {
        self.run(line).exits(0).stdout
    }

    #[track_caller]
    pub fn tripline(&self, arguments: &str, code: i32) -> Done {
        self.run(&format!("exec tripline {arguments}")).exits(code)
    }

    /// Runs `tripline test`, and returns its JSON report.
    #[track_caller]
    pub fn test(&self, arguments: &str, code: i32) -> Report {
        self.tripline(&format!("test --json ../../report.json {arguments}"), code);
        self.report()
    }

    /// The report at `../../report.json`.
    pub fn report(&self) -> Report {
        Report(serde_json::from_str(&self.read("../../report.json")).unwrap())
    }
}

/// A child inherits the signals that its parent ignores, as `nohup` and a shell's `&` make it do. Tripline respects
/// that, so without this a test that sends a signal would depend on how `cargo test` was started.
#[allow(unsafe_code)]
fn start_with_default_signals(command: &mut Command) {
    const LAST_STANDARD_SIGNAL: i32 = 31;
    // SAFETY: `signal` is async-signal-safe, so it may be called between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| {
            for signal in 1..=LAST_STANDARD_SIGNAL {
                // This fails for SIGKILL and SIGSTOP, which nobody can ignore.
                libc::signal(signal, libc::SIG_DFL);
            }
            Ok(())
        });
    }
}

impl Done {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}", self.said());
        self
    }

    pub fn said(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn says(&self, words: &[&str]) -> &Self {
        // A finding is wrapped under its label.
        let said = self.said().replace(&format!("\n{:13}", ""), " ");
        words.iter().for_each(|word| assert!(said.contains(word), "no {word:?} in:\n{said}"));
        self
    }
}

pub struct Report(pub Value);

impl Report {
    pub fn tests(&self) -> &[Value] {
        self.0["tests"].as_array().unwrap()
    }

    #[track_caller]
    pub fn test(&self, id: &str) -> &Value {
        self.tests().iter().find(|test| test["id"] == id).unwrap_or_else(|| panic!("no {id} in {:#}", self.0))
    }

    #[track_caller]
    pub fn status(&self, id: &str) -> &str {
        self.test(id)["status"].as_str().unwrap()
    }
}

/// Polls until the condition holds. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
