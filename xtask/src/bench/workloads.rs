//! Generates the projects that are measured, each a git repository of its own.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::Result;
use super::measure::Line;

const RUST_TESTS: usize = 2_000;
const CROWD: usize = 50_000;
const SCRIPTS: &str = "version = 2\ndiscover = ['tests/*.sh']\n\n[family.unit]\ntests = ['tests/*.sh']\nparallel = true\n\n\
    [lane.unit]\nfamilies = ['unit']\nparallel = true\nshards = 2\n";
const PYTEST: &str =
    "version = 2\n\n[family.py]\nkind = 'pytest'\ntests = ['tests/**/test_*.py']\nparallel = true\n";
const PYTHON_IMPORTS: &str = "import asyncio, email.message, json, sqlite3\n";
/// A few milliseconds of work, as a test of a web application has.
const PYTHON_TEST: &str = "def test_NUMBER(tmp_path):\n    rows = [{'n': n} for n in range(3000)]\n    \
    (tmp_path / 'rows').write_text(json.dumps(rows))\n    assert json.loads((tmp_path / 'rows').read_text()) == rows\n";
/// Half a second of processor time, as it takes to build a database's tables.
const COSTLY_FIXTURE: &str = "import time, pytest

@pytest.fixture(scope='session', autouse=True)
def tables():
    end = time.process_time() + 0.5
    while time.process_time() < end:
        sum(range(10000))
";
const BATS: &str =
    "version = 2\n\n[family.sh]\nkind = 'bats'\ntests = ['tests/*.bats']\nper = 'file'\nparallel = true\n";
const BATS_TEST: &str = "@test \"test NUMBER\" {\n  run cat families.toml\n  [ \"$status\" = 0 ]\n}\n";
const GO_BY_PACKAGE: &str = "version = 2\n\n[family.go]\nkind = 'go'\nper = 'package'\nparallel = true\n";
const GO_BUILDING_MAIN: &str = r#"package app

import ("os"; "os/exec"; "testing")

var program string

func TestMain(m *testing.M) {
    folder, err := os.MkdirTemp("", "app")
    if err != nil { panic(err) }
    defer os.RemoveAll(folder)
    program = folder + "/app"
    if said, err := exec.Command("go", "build", "-o", program, "./cmd/app").CombinedOutput(); err != nil {
        panic(string(said))
    }
    m.Run()
}
"#;
const GO_TEST: &str = "func TestRunNUMBER(t *testing.T) { if err := exec.Command(program).Run(); err != nil { t.Fatal(err) } }\n";
const TRIVIAL: &str = "echo 'ok - trivial'";
const COMMITTING: &str = "set -e\nfolder=$(mktemp -d)\ncd \"$folder\"\ngit init -q\necho x > file\ngit add file\n\
    git commit -q -m first\ncd /\nrm -rf \"$folder\"";

const MIXED: &str = r#"set -euo pipefail
list=$PWD/list folder=$(mktemp -d)
cd "$folder"
git init -q
for round in 1 2 3; do
  while IFS= read -r line; do printf '%s %s\n' "${line%.sh}" "$round"; done < "$list" > "state.$round"
  [[ $(awk '{ sum += $2 } END { print sum }' "state.$round") -gt 0 ]]
  [[ $(sed -n 1p "state.$round" | cut -d/ -f1) == tests ]]
  git add "state.$round"
  git commit -q -m "round $round"
  grep -q "round $round" <<< "$(git log -1)"
done
cd /
rm -rf "$folder""#;
/// It does next to nothing but start small programs, which is the worst case for recording.
const BUSY: &str = r#"set -e
folder=$(mktemp -d)
for round in 1 2 3 4 5; do
  sed "s/tests/$round/" list | sort > "$folder/sorted"
  grep -q "^$round/0" "$folder/sorted"
  [ "$(cat "$folder/sorted" | wc -l)" -gt 1 ]
  cp "$folder/sorted" "$folder/$round"
done
rm -r "$folder""#;

pub struct PytestSuite {
    /// The first cell of the suite's first line in the table.
    pub title: &'static str,
    pub project: PathBuf,
    pub pytest: PathBuf,
}

pub struct Workloads {
    tripline: PathBuf,
    pytest_project: Option<PathBuf>,
    folder: TempDir,
    /// A TMPDIR for a peer that is to have as fast a disk as tripline's sandboxes.
    pub in_memory: TempDir,
    env: Vec<(OsString, OsString)>,
}

impl Workloads {
    pub fn new(tripline: PathBuf, pytest_project: Option<PathBuf>) -> Result<Self> {
        let (folder, temp) =
            (tempfile::tempdir()?, tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir())?);
        let home = folder.path().join("home");
        write(
            &home.join(".gitconfig"),
            "[user]\nname = Bench\nemail = bench@tripline.invalid\n[gc]\nauto = 0\n",
        )?;
        // Not this process's environment: `cargo run` has added a library path that slows every exec.
        let real_home = PathBuf::from(std::env::var_os("HOME").unwrap_or_default());
        let located = [("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo")].map(|(name, folder)| {
            (name.into(), std::env::var_os(name).unwrap_or_else(|| real_home.join(folder).into()))
        });
        let mut env = vec![("HOME".into(), home.into()), ("LANG".into(), "C.UTF-8".into())];
        env.extend(std::env::var_os("PATH").map(|path| ("PATH".into(), path)).into_iter().chain(located));
        Ok(Self { tripline, pytest_project, folder, in_memory: temp, env })
    }

    /// The layers that a run has on this host.
    pub fn layers(&self) -> Result<String> {
        let report = self.tripline(&self.trivial_scripts(1)?, &["test", "--json", "/dev/stdout"]).output()?;
        Ok(serde_json::from_str::<serde_json::Value>(&report)?["layers"].to_string())
    }

    pub fn line(&self, folder: &Path, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Line {
        let words = words.into_iter().map(|word| word.as_ref().to_owned()).collect();
        Line { folder: folder.to_owned(), words, env: self.env.clone(), is_tripline: false }
    }

    pub fn tripline(&self, project: &Path, words: &[&str]) -> Line {
        let words = [self.tripline.as_os_str()].into_iter().chain(words.iter().map(OsStr::new));
        Line { is_tripline: true, ..self.line(project, words) }
    }

    pub fn test(&self, project: &Path) -> Line {
        self.tripline(project, &["test", "-j", "2"])
    }

    pub fn test_cached(&self, project: &Path) -> Line {
        self.tripline(project, &["test", "-j", "2", "--cached"])
    }

    /// It starts from an empty store each time.
    pub fn test_recording(&self, project: &Path) -> Line {
        let mut line = self.test_cached(project).with("XDG_CACHE_HOME", self.folder.path().join("recording"));
        line.words
            .splice(..0, ["/bin/sh", "-c", r#"rm -rf "$XDG_CACHE_HOME"; exec "$@""#, "sh"].map(Into::into));
        line
    }

    pub fn xargs(&self, project: &Path) -> Line {
        self.line(project, ["/bin/sh", "-c", "exec xargs -P2 -n1 /bin/sh < list"])
    }

    /// The project, and its test program.
    pub fn rust(&self) -> Result<(PathBuf, PathBuf)> {
        let project = self.project("rust", |root| {
            write(
                &root.join("Cargo.toml"),
                "[package]\nname = 'trivial'\nedition = '2021'\n\n[workspace]\n",
            )?;
            write(&root.join("families.toml"), "version = 2\n\n[family.rust]\nkind = 'cargo'\n")?;
            let tests: String =
                rust_test_names().map(|name| format!("#[test]\nfn {name}() {{}}\n")).collect();
            write(&root.join("src/lib.rs"), &tests)?;
            self.line(root, ["cargo", "generate-lockfile", "--offline"]).output().map(drop)
        })?;
        let built = self.line(&project, ["cargo", "test", "--no-run", "--message-format=json"]).output()?;
        Ok((project, executable_in(&built)?))
    }

    /// The project, and its test program.
    pub fn go(&self) -> Result<(PathBuf, PathBuf)> {
        let project = self.project("go", |root| {
            write(&root.join("go.mod"), "module trivial\n\ngo 1.19\n")?;
            write(&root.join("families.toml"), "version = 2\n\n[family.go]\nkind = 'go'\nparallel = true\n")?;
            let tests: String =
                go_test_names().map(|name| format!("func {name}(t *testing.T) {{}}\n")).collect();
            write(&root.join("a_test.go"), &format!("package trivial\nimport \"testing\"\n{tests}"))
        })?;
        let program = self.folder.path().join("trivial.test");
        self.line(&project, ["go", "test", "-c", "-o", &program.to_string_lossy()]).output()?;
        Ok((project, program))
    }

    /// A package whose `TestMain` builds the program that its tests run.
    pub fn go_that_builds(&self) -> Result<PathBuf> {
        self.project("go-builds", |root| {
            write(&root.join("go.mod"), "module app\n\ngo 1.19\n")?;
            write(&root.join("families.toml"), GO_BY_PACKAGE)?;
            write(
                &root.join("cmd/app/main.go"),
                "package main\nimport \"fmt\"\nfunc main() { fmt.Println(1) }\n",
            )?;
            let tests: String = (0..30).map(|at| GO_TEST.replace("NUMBER", &at.to_string())).collect();
            write(&root.join("a_test.go"), &format!("{GO_BUILDING_MAIN}{tests}"))
        })
    }

    pub fn bats(&self) -> Result<PathBuf> {
        self.project("bats", |root| {
            write(&root.join("families.toml"), BATS)?;
            let tests: String = (0..10).map(|at| BATS_TEST.replace("NUMBER", &at.to_string())).collect();
            (0..20).try_for_each(|at| write(&root.join(format!("tests/{at}.bats")), &tests))
        })
    }

    pub fn pytest_suites(&self) -> Result<Vec<PytestSuite>> {
        if let Some(project) = &self.pytest_project {
            let (title, pytest) =
                ("The project's pytest tests: processor time", project.join(".venv/bin/pytest"));
            return Ok(vec![PytestSuite { title, project: project.clone(), pytest }]);
        }
        let suite = |title, project| PytestSuite { title, project, pytest: "pytest".into() };
        Ok(vec![
            suite("500 pytest tests: processor time", self.generated_pytest("pytest", "")?),
            suite(
                "500 pytest tests with a costly session fixture: processor time",
                self.generated_pytest("pytest-fixture", COSTLY_FIXTURE)?,
            ),
        ])
    }

    fn generated_pytest(&self, name: &str, conftest: &str) -> Result<PathBuf> {
        self.project(name, |root| {
            write(&root.join(".gitignore"), "__pycache__\n")?;
            if !conftest.is_empty() {
                write(&root.join("tests/conftest.py"), conftest)?;
            }
            let tests: String = (0..25).map(|at| PYTHON_TEST.replace("NUMBER", &at.to_string())).collect();
            (0..20).try_for_each(|at| {
                write(&root.join(format!("tests/test_{at}.py")), &format!("{PYTHON_IMPORTS}{tests}"))
            })
        })
    }

    pub fn test_with_pytest(&self, suite: &PytestSuite, jobs: &str) -> Line {
        self.test_with_registry(&suite.project, PYTEST, &["-j", jobs])
    }

    /// A plain run, and one with `--against`. The last commit of a given project must be a fix with its test.
    pub fn test_and_compare_a_fix(&self) -> Result<(Line, Line)> {
        let (project, base) = match &self.pytest_project {
            Some(project) => (project.clone(), "HEAD~"),
            None => {
                let project = self.generated_pytest("pytest-fix", "")?;
                write(&project.join("fix"), "")?;
                write(&project.join("tests/test_fix.py"), "def test_fix():\n    open('fix').close()\n")?;
                (project, "HEAD")
            }
        };
        let test = |flags: &[&str]| self.test_with_registry(&project, PYTEST, flags);
        Ok((test(&["-j", "2"]), test(&["-j", "2", "--against", base])))
    }

    /// As on a Mac. Tripline does not fork a pytest that a shell waits for.
    pub fn test_without_layers_or_forks(&self, suite: &PytestSuite) -> Line {
        let pytest = suite.pytest.to_string_lossy();
        // A JSON list of strings is a TOML list too.
        let command = serde_json::json!(["sh", "-c", r#""$@"; exit $?"#, "sh", pytest]);
        let flags = ["-j", "2", "--without-layers=namespaces,landlock,observer,seatbelt"];
        self.test_with_registry(&suite.project, &format!("{PYTEST}command = {command}\n"), &flags)
    }

    /// A registry must lie in its project, so the command writes one there and removes it again.
    fn test_with_registry(&self, project: &Path, registry: &str, flags: &[&str]) -> Line {
        let script = r#"printf %s "$0" > .bench.toml && "$@"; code=$?; rm .bench.toml; exit $code"#;
        let mut line = self.tripline(project, &[&["test", "--registry", ".bench.toml"], flags].concat());
        line.words.splice(..0, ["/bin/sh", "-c", script, registry].map(Into::into));
        line
    }

    pub fn trivial_scripts(&self, count: usize) -> Result<PathBuf> {
        self.project(&format!("trivial-{count}"), |root| write_scripts(root, count, TRIVIAL))
    }

    /// A plain start of a trivial script that has the lines of `enter --install`.
    pub fn script_by_hand(&self) -> Result<Line> {
        let project = self.project("by-hand", |root| {
            write_scripts(root, 1, TRIVIAL)?;
            self.tripline(root, &["enter", "--install"]).output().map(drop)
        })?;
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        let folders =
            self.tripline.parent().map(Path::to_owned).into_iter().chain(std::env::split_paths(&search_path));
        let script = std::fs::read_to_string(project.join("list"))?;
        Ok(self.line(&project, ["/bin/sh", script.trim()]).with("PATH", std::env::join_paths(folders)?))
    }

    pub fn committing_scripts(&self, count: usize) -> Result<PathBuf> {
        self.project("committing", |root| write_scripts(root, count, COMMITTING))
    }

    /// As a project's own shell tests are: bash, with git and text tools.
    pub fn mixed_scripts(&self, count: usize) -> Result<PathBuf> {
        self.project("mixed", |root| {
            write(&root.join("tests/work.bash"), MIXED)?;
            write_scripts(root, count, "exec bash tests/work.bash")
        })
    }

    pub fn busy_scripts(&self, count: usize) -> Result<PathBuf> {
        self.project("busy", |root| write_scripts(root, count, BUSY))
    }

    /// A project with one test, and very many other files in this folder of it.
    pub fn crowd(&self, name: &str, folder: &str) -> Result<PathBuf> {
        self.project(name, |root| {
            (0..CROWD).try_for_each(|at| write(&root.join(format!("{folder}/{}/{at}", at / 100)), ""))?;
            write_scripts(root, 1, TRIVIAL)
        })
    }

    pub fn project(&self, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let root = self.folder.path().join(name);
        if !root.exists() {
            write(&root.join(".gitignore"), "/target\n/build\n")?;
            fill(&root)?;
            // Git reads again every file that is as new as its index, as none is in a checkout of any age.
            std::thread::sleep(std::time::Duration::from_secs(1));
            self.line(&root, ["/bin/sh", "-c", "git init -q && git add -A && git commit -q -m start"])
                .output()?;
        }
        Ok(root)
    }
}

pub fn go_test_names() -> impl Iterator<Item = String> + Send {
    (0..500).map(|at| format!("TestTrivial{at}"))
}

pub fn rust_test_names() -> impl Iterator<Item = String> {
    (0..RUST_TESTS).map(|at| format!("trivial_{at}"))
}

/// Runs Cargo, and gives the last program that it built.
pub fn cargo_executable(root: &Path, words: &[&str]) -> Result<PathBuf> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    let done = cargo
        .args(words)
        .arg("--message-format=json-render-diagnostics")
        .current_dir(root)
        .stderr(Stdio::inherit())
        .output()?;
    executable_in(if done.status.success() { str::from_utf8(&done.stdout)? } else { "" })
}

fn executable_in(messages: &str) -> Result<PathBuf> {
    let messages =
        messages.lines().rev().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let mut programs = messages.filter_map(|message| message["executable"].as_str().map(PathBuf::from));
    Ok(programs.next().ok_or("Cargo built no program")?)
}

fn write_scripts(root: &Path, count: usize, body: &str) -> Result<()> {
    let names: Vec<String> = (0..count).map(|at| format!("tests/{at}.sh")).collect();
    names.iter().try_for_each(|name| write(&root.join(name), &format!("#!/bin/sh\n{body}\n")))?;
    write(&root.join("list"), &names.join("\n"))?;
    write(&root.join("families.toml"), SCRIPTS)
}

pub fn write(path: &Path, text: &str) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    Ok(fs::write(path, text)?)
}
