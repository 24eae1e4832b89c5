//! Runs tripline and its peers in turn, on generated work, and prints the ratios.

mod measure;
mod node;
mod workloads;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;

use self::measure::{Line, Metric, Spread};
use self::workloads::Workloads;

const LIBRARY_PATH: &str =
    if cfg!(target_os = "macos") { "DYLD_FALLBACK_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Group = fn(&Workloads) -> Result<Vec<Comparison>>;

/// Compare a release build of tripline with its peers, whole command against whole command, at -j 2
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Args {
    /// Only the groups named: rust, shell, git, coverage, scale, fixed, enter, cache, pytest, against, go, bats, node
    #[arg(value_parser = ["rust", "shell", "git", "coverage", "scale", "fixed", "enter", "cache", "pytest", "against", "go", "bats", "node"], hide_possible_values = true)]
    groups: Vec<String>,
    /// How often each command runs, after one run that does not count
    #[arg(long, default_value = "7")]
    rounds: std::num::NonZeroUsize,
    /// Measure this program, and build none
    #[arg(long, value_name = "FILE")]
    bin: Option<PathBuf>,
    /// For pytest and against: this git checkout, with a .venv and tests/, in place of the generated suites
    #[arg(long, value_name = "DIR")]
    pytest_project: Option<PathBuf>,
    /// Be the peer that spawns each test of this program, and nothing else
    #[arg(long, hide = true)]
    spawn_each: Option<PathBuf>,
    /// Run this command, and print the peak memory of its largest process
    #[arg(long, hide = true, num_args = 1.., allow_hyphen_values = true)]
    peak_of: Vec<String>,
}

/// One line of the table: what tripline takes, over what a peer takes.
struct Comparison {
    work: &'static str,
    against: &'static str,
    most: Option<f64>,
    metric: Metric,
    ours: Line,
    peer: Line,
    /// How much more work tripline's command does than the peer's.
    scale: f64,
}

pub fn main() -> ExitCode {
    let args = Args::parse_from(std::env::args_os().skip(1));
    let done = match (&args.spawn_each, &args.peak_of[..]) {
        (Some(program), _) if program.extension().is_some_and(|it| it == "test") => measure::spawn_each(
            program,
            workloads::go_test_names().map(|name| vec![format!("-test.run=^{name}$")]),
        ),
        (Some(program), _) => measure::spawn_each(
            program,
            workloads::rust_test_names().map(|name| vec!["--exact".into(), name, "--nocapture".into()]),
        ),
        (None, [program, words @ ..]) => measure::print_peak_memory(program, words),
        (None, []) => bench(&args),
    };
    done.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn bench(args: &Args) -> Result<()> {
    let tripline = match &args.bin {
        Some(program) => program.canonicalize()?,
        None => build_tripline()?,
    };
    let work = Workloads::new(tripline, args.pytest_project.as_deref().map(Path::canonicalize).transpose()?)?;
    let groups: [(&str, Group); 13] = [
        ("rust", rust),
        ("shell", shell),
        ("git", git),
        ("coverage", coverage),
        ("scale", scale),
        ("fixed", fixed),
        ("enter", enter),
        ("cache", cache),
        ("pytest", pytest),
        ("against", against),
        ("go", go),
        ("bats", bats),
        ("node", node),
    ];
    println!("Layers: {}\nMedians of {} rounds, with the least and the most\n", work.layers()?, args.rounds);
    println!(
        "| Work | Against | Tripline | Peer | Ratio | Without namespaces | At most |\n|---|---|---|---|---|---|---|"
    );
    for (_, group) in
        groups.iter().filter(|(name, _)| args.groups.is_empty() || args.groups.iter().any(|it| it == name))
    {
        print_rows(&group(&work)?, args.rounds.get())?;
    }
    Ok(())
}

fn build_tripline() -> Result<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    workloads::cargo_executable(&root, &["build", "--release", "--package", "tripline"])
}

impl Comparison {
    fn new(
        work: &'static str,
        against: &'static str,
        most: impl Into<Option<f64>>,
        ours: &Line,
        peer: Line,
    ) -> Self {
        Self { work, against, most: most.into(), metric: Metric::Time, ours: ours.clone(), peer, scale: 1.0 }
    }

    /// Ours and the peer's, and then both without namespaces.
    fn commands(&self) -> [(Line, Metric); 4] {
        let lines = [
            self.ours.clone(),
            self.peer.clone(),
            self.ours.without_namespaces(),
            self.peer.without_namespaces(),
        ];
        lines.map(|line| (line, self.metric))
    }

    fn row(&self, samples: &[[f64; 4]]) -> String {
        let spread = |of: &dyn Fn(&[f64; 4]) -> f64| Spread::of(samples.iter().map(of).collect());
        let ratios = [spread(&|it| it[0] / it[1] / self.scale), spread(&|it| it[2] / it[3] / self.scale)];
        let [ours, peer] = [0, 1].map(|at| self.metric.show(spread(&|it| it[at]).median));
        let most = match self.most {
            Some(most) if (ratios[0].median * 100.0).round() > (most * 100.0).round() => {
                format!("{most:.2}, missed")
            }
            Some(most) => format!("{most:.2}"),
            None => String::new(),
        };
        format!(
            "| {} | {} | {ours} | {peer} | {} | {} | {most} |",
            self.work, self.against, ratios[0], ratios[1]
        )
    }
}

/// The commands take turns, so that a change in the machine's load meets them all. The first round only warms up.
fn print_rows(comparisons: &[Comparison], rounds: usize) -> Result<()> {
    let mut commands: Vec<(Line, Metric)> = Vec::new();
    let mut place_of = |command| {
        commands.iter().position(|known| *known == command).unwrap_or_else(|| {
            commands.push(command);
            commands.len() - 1
        })
    };
    let places: Vec<[usize; 4]> = comparisons.iter().map(|it| it.commands().map(&mut place_of)).collect();
    let round = |_| commands.iter().map(|(line, metric)| line.measure(*metric)).collect();
    let rounds: Vec<Vec<f64>> = (0..=rounds).map(round).collect::<Result<_>>()?;
    for (comparison, places) in comparisons.iter().zip(places) {
        let samples: Vec<[f64; 4]> = rounds[1..].iter().map(|round| places.map(|at| round[at])).collect();
        println!("{}", comparison.row(&samples));
    }
    Ok(())
}

fn rust(work: &Workloads) -> Result<Vec<Comparison>> {
    let (project, program) = work.rust()?;
    let (ours, nextest) = (work.test(&project), work.line(&project, ["cargo", "nextest", "run", "-j", "2"]));
    let this = std::env::current_exe()?;
    let bare = work
        .line(&project, [this.as_os_str(), "bench".as_ref(), "--spawn-each".as_ref(), program.as_os_str()]);
    let shown = ["exec", "--test", "trivial trivial_0", "--", "printenv", LIBRARY_PATH];
    let with_libraries = bare.with(LIBRARY_PATH, work.tripline(&project, &shown).output()?.trim_end());
    let tuned = nextest.with("NEXTEST_DOUBLE_SPAWN", "0");
    let memory = Comparison::new(
        "the same, peak memory of the largest process",
        "nextest's",
        1.0,
        &ours,
        nextest.clone(),
    );
    Ok(vec![
        Comparison::new(
            "2,000 trivial Rust tests, already built",
            "`cargo nextest run`",
            0.40,
            &ours,
            nextest,
        ),
        Comparison::new("the same", "nextest with `NEXTEST_DOUBLE_SPAWN=0`", 0.95, &ours, tuned),
        Comparison::new("the same", "spawning each test and nothing else", 1.35, &ours, bare),
        Comparison::new(
            "the same",
            "spawning each test with Cargo's library path",
            None,
            &ours,
            with_libraries,
        ),
        Comparison { metric: Metric::PeakMemory, ..memory },
    ])
}

fn shell(work: &Workloads) -> Result<Vec<Comparison>> {
    let project = work.trivial_scripts(1_000)?;
    Ok(vec![Comparison::new(
        "1,000 trivial shell tests",
        "`xargs -P2`",
        1.25,
        &work.test(&project),
        work.xargs(&project),
    )])
}

fn git(work: &Workloads) -> Result<Vec<Comparison>> {
    let project = work.committing_scripts(200)?;
    let (ours, xargs) = (work.test(&project), work.xargs(&project));
    let in_memory = xargs.with("TMPDIR", work.in_memory.path());
    Ok(vec![
        Comparison::new("200 tests that each `git init` and commit", "`xargs -P2`", 1.35, &ours, xargs),
        Comparison::new("the same", "`xargs -P2` with TMPDIR in memory", None, &ours, in_memory),
    ])
}

fn coverage(work: &Workloads) -> Result<Vec<Comparison>> {
    let project = work.trivial_scripts(10_000)?;
    let ours = work.tripline(&project, &["test", "--check-coverage"]);
    let find = work.line(&project, ["find", "tests", "-name", "*.sh"]);
    Ok(vec![Comparison::new("`--check-coverage` over 10,000 scripts", "`find` over them", 5.0, &ours, find)])
}

fn scale(work: &Workloads) -> Result<Vec<Comparison>> {
    let (many, few) = (work.test(&work.trivial_scripts(10_000)?), work.test(&work.trivial_scripts(1_000)?));
    let comparison = Comparison::new("10,000 shell tests, time per test", "1,000 of them", 1.1, &many, few);
    Ok(vec![Comparison { scale: 10.0, ..comparison }])
}

fn fixed(work: &Workloads) -> Result<Vec<Comparison>> {
    let small = work.test(&work.trivial_scripts(1)?);
    let home = work.crowd("crowded-home", ".claude/projects")?;
    let crowded = [
        ("One test, with 50,000 files in the real home", small.with("HOME", home)),
        ("One test, with 50,000 ignored files in the checkout", work.test(&work.crowd("ignored", "build")?)),
        ("One test, with 50,000 tracked files in the checkout", work.test(&work.crowd("tracked", "src")?)),
    ];
    let compare = |(title, ours)| Comparison::new(title, "with none", None, &ours, small.clone());
    Ok(crowded.map(compare).into())
}

fn enter(work: &Workloads) -> Result<Vec<Comparison>> {
    let ours = work.script_by_hand()?;
    let unguarded = ours.with("TRIPLINE_UNGUARDED", "1");
    Ok(vec![Comparison::new(
        "A trivial script that is started by hand",
        "the same, unguarded",
        None,
        &ours,
        unguarded,
    )])
}

/// The round that does not count makes the records.
fn cache(work: &Workloads) -> Result<Vec<Comparison>> {
    let (project, busy) = (work.mixed_scripts(100)?, work.busy_scripts(100)?);
    let (plain, recording, cached) =
        (work.test(&project), work.test_recording(&project), work.test_cached(&project));
    let (many, few) =
        (work.test_cached(&work.trivial_scripts(10_000)?), work.test_cached(&work.trivial_scripts(1_000)?));
    let scale = Comparison::new("10,000 cached tests, time per test", "1,000 of them", 1.1, &many, few);
    Ok(vec![
        Comparison::new(
            "100 bash tests that use git and text tools, while recording",
            "the same, not recording",
            1.25,
            &recording,
            plain.clone(),
        ),
        Comparison::new("the same with nothing changed", "the same, not cached", 0.05, &cached, plain),
        Comparison::new(
            "100 shell tests that only start 32 small programs each, while recording",
            "the same, not recording",
            1.25,
            &work.test_recording(&busy),
            work.test(&busy),
        ),
        Comparison { scale: 10.0, ..scale },
    ])
}

fn against(work: &Workloads) -> Result<Vec<Comparison>> {
    let (plain, comparing) = work.test_and_compare_a_fix()?;
    Ok(vec![Comparison::new(
        "pytest with `--against`, after a fix with one test",
        "a plain run",
        2.5,
        &comparing,
        plain,
    )])
}

fn pytest(work: &Workloads) -> Result<Vec<Comparison>> {
    let mut comparisons = Vec::new();
    for suite in work.pytest_suites()? {
        let plain = work.line(&suite.project, [suite.pytest.as_os_str(), "-q".as_ref()]);
        let xdist = work.line(&suite.project, [suite.pytest.as_os_str(), "-q".as_ref(), "-n2".as_ref()]);
        let processor = |title, most, ours: &Line| Comparison {
            metric: Metric::ProcessorTime,
            ..Comparison::new(title, "`pytest`", most, ours, plain.clone())
        };
        let (ours, alone) = (work.test_with_pytest(&suite, "2"), work.test_with_pytest(&suite, "1"));
        let as_on_a_mac = work.test_without_layers_or_forks(&suite);
        comparisons.extend([
            processor(suite.title, 2.0, &ours),
            Comparison::new("the same, wall time", "`pytest -n 2`", 1.0, &ours, xdist),
            processor("the same, processor time at `-j 1`", 1.6, &alone),
            processor("the same, processor time with no layer and no forking", 4.5, &as_on_a_mac),
        ]);
    }
    Ok(comparisons)
}

fn go(work: &Workloads) -> Result<Vec<Comparison>> {
    let ((project, program), this) = (work.go()?, std::env::current_exe()?);
    let bare = work
        .line(&project, [this.as_os_str(), "bench".as_ref(), "--spawn-each".as_ref(), program.as_os_str()]);
    let building = work.go_that_builds()?;
    let by_package = Comparison::new(
        "30 Go tests whose `TestMain` runs `go build`, by package: processor time",
        "`go test -count=1`",
        1.2,
        &work.test(&building),
        work.line(&building, ["go", "test", "-count=1", "./..."]),
    );
    Ok(vec![
        Comparison::new(
            "500 trivial Go tests, already built",
            "spawning each test and nothing else",
            1.5,
            &work.test(&project),
            bare,
        ),
        Comparison { metric: Metric::ProcessorTime, ..by_package },
    ])
}

/// The round that does not count warms the caches of both sides.
fn node(work: &Workloads) -> Result<Vec<Comparison>> {
    let Some(modules) = std::env::var_os(node::MODULES_VARIABLE).filter(|folder| !folder.is_empty()) else {
        eprintln!("skipped vitest and jest: {} names no node_modules that has them", node::MODULES_VARIABLE);
        return Ok(Vec::new());
    };
    let modules = Path::new(&modules).canonicalize()?;
    let mut comparisons = Vec::new();
    for runner in node::RUNNERS {
        let project = runner.project(work, &modules)?;
        // npm would ask its registry for a newer npm, and jest would leave its cache in the real temp folder.
        let npm = work
            .line(&project, ["npm", "test"])
            .with("npm_config_update_notifier", "false")
            .with("TMPDIR", work.in_memory.path());
        let comparison = Comparison::new(runner.title, "`npm test`", 1.6, &work.test(&project), npm);
        comparisons.push(Comparison { metric: Metric::ProcessorTime, ..comparison });
    }
    Ok(comparisons)
}

fn bats(work: &Workloads) -> Result<Vec<Comparison>> {
    let project = work.bats()?;
    let title = "200 bats tests in 20 files, a sandbox a file: processor time";
    let comparison =
        Comparison::new(title, "`bats`", 1.2, &work.test(&project), work.line(&project, ["bats", "tests"]));
    Ok(vec![Comparison { metric: Metric::ProcessorTime, ..comparison }])
}
