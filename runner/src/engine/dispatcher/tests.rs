use std::path::Path;

use super::*;
use crate::base::host::Host;
use crate::engine::RunOptions;
use crate::engine::prepare::{PreparedFamilies, PreparedFamily};
use crate::engine::runtime::RuntimeId;
use crate::guards::control::{ControlResult, Harm};
use crate::guards::watch::Change;
use crate::model::{Exit, FileChange, FileEvent, Invocation, Layer, OutputFormat, SettingsId};
use crate::policy::Surroundings;
use crate::worker::protocol::{Profile, Streams};

const TEST: Purpose = Purpose::Test(AttemptMode::Usual);

/// Writes down what it is asked to do. Every job ends at the next wait.
#[derive(Default)]
struct FakeMachine {
    refused: Layers,
    silent: Option<Guard>,
    signal: Option<i32>,
    is_watching: bool,
    changed_files: Vec<&'static str>,
    running: Vec<QueueIndex>,
    log: Vec<&'static str>,
}

impl Machine for FakeMachine {
    type Worker = ();
    type Decoys = ();

    fn take_worker(&mut self, wanted: &Rc<Confinement>) -> Result<((), Enforcement)> {
        Ok(((), Enforcement { layers: wanted.enforcement.layers & !self.refused, ..wanted.enforcement }))
    }

    fn take_held_worker(&mut self, _: QueueIndex) -> Option<((), Enforcement)> {
        None
    }

    fn put_back(&mut self, (): ()) {}

    fn do_without(&mut self, _: crate::model::Refusal) {
        self.refused |= Layer::Seatbelt;
    }

    fn warm_up(&mut self, _: &Rc<Confinement>, _: usize) -> Result<()> {
        Ok(())
    }

    fn next_sandbox(&mut self) -> PathBuf {
        "/no/sandbox".into()
    }

    fn start(&mut self, _: Admission, (): (), number: QueueIndex, _: &Rc<Profile>, _: Job) {
        self.log.push(if number == QueueIndex::CONTROL { "control" } else { "job" });
        self.running.push(number);
    }

    fn wait(&mut self, _: Duration) -> Vec<(QueueIndex, JobOutcome)> {
        self.running.clone().into_iter().map(|number| (number, self.wait_for(number))).collect()
    }

    fn wait_for(&mut self, number: QueueIndex) -> JobOutcome {
        self.running.retain(|running| *running != number);
        JobOutcome { end: JobEnd::Exited(Exit::Code(0)), ..JobOutcome::default() }
    }

    fn interruption(&self) -> Option<i32> {
        self.signal
    }

    fn lay_out_control(&mut self, asked: Enforcement, _: ControlPlan) -> Result<ControlJob<()>> {
        let confinement = Rc::new(Confinement::plain(asked, Default::default()));
        Ok(ControlJob { decoys: (), confinement, profile: Rc::default(), job: job() })
    }

    fn judge_control(&mut self, (): (), _: Enforcement, _: JobOutcome) -> ControlResults {
        let result = |guard| ControlResult { fired: Some(self.silent != Some(guard)), harm: Harm::None };
        Guard::VARIANTS.iter().map(|guard| (*guard, result(*guard))).collect()
    }

    fn begin_watch(&mut self) -> Result<()> {
        Ok(())
    }

    fn await_watch(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_watching, true) {
            self.log.push("first look");
        }
        Ok(())
    }

    fn hold_copies(&mut self) {}

    fn save_old_content(&mut self, _: &[FileChange]) -> crate::model::Backup {
        Default::default()
    }

    fn changes(&mut self, _: bool) -> Result<Vec<Change>> {
        self.log.push("compare");
        let change = |path: &str| FileChange {
            path: path.into(),
            event: FileEvent::Changed,
            was_written: true,
            identity: None,
            has_other_names: false,
        };
        Ok(self.changed_files.drain(..).map(|path| Change::File(Guard::Home, change(path))).collect())
    }
}

fn job() -> Job {
    let invocation = Invocation {
        program: "test".into(),
        args: Vec::new(),
        cwd: "/".into(),
        env: Default::default(),
        by_shebang: false,
    };
    Job::new(invocation, OutputFormat::ExitStatus, Streams::Captured, None)
}

/// A family with these further keys.
fn runtime(id: usize, keys: &str) -> Rc<FamilyRuntime> {
    let text = format!("version = 2\n[family.a]\ntests = 'a'\n{keys}");
    let registry =
        crate::config::Registry::parse(&text, "families.toml".as_ref(), &crate::kinds::syntaxes()).unwrap();
    let host = Host { homes: vec!["/no/home".into()], ..Host::default() };
    let around = Surroundings { root: "/no/app".into(), ..Surroundings::default() };
    Rc::new(
        FamilyRuntime::new(
            RuntimeId(id),
            &host,
            &registry.families[0],
            // A Mac would add seatbelt, and with it the controls of its self-check.
            &RunOptions { layers: Layer::USUAL, ..RunOptions::default() },
            &around,
            Path::new(""),
        )
        .unwrap(),
    )
}

/// Runs one job to its end. Returns why the dispatcher refused it, if it did.
fn run(
    dispatcher: &mut Dispatcher<FakeMachine>,
    runtime: &Rc<FamilyRuntime>,
    purpose: Purpose,
) -> Option<Cancellation> {
    let started = dispatcher.start(QueueIndex(0), runtime, purpose, job());
    dispatcher.wait(Duration::ZERO);
    started.err().map(|failure| match failure {
        EngineFailure::Refused(why) => why,
        other => panic!("{other:?}"),
    })
}

#[test]
fn every_job_waits_for_a_control_of_its_enforcement_and_a_first_look() {
    for purpose in [Purpose::VersionGate(VersionAsker::Family), Purpose::Listing, TEST] {
        let mut dispatcher = Dispatcher::new(FakeMachine::default(), "run", Layers::EMPTY);
        let plain = runtime(0, "");
        let similar = runtime(1, "network = 'host'");
        for (runtime, purpose) in
            [(&plain, purpose), (&similar, purpose), (&plain, Purpose::Test(AttemptMode::Traced))]
        {
            assert_eq!(run(&mut dispatcher, runtime, purpose), None);
        }
        assert_eq!(dispatcher.machine.log, ["control", "first look", "job", "job", "control", "job"]);
        assert_eq!(dispatcher.records[0].ran_tests, purpose == TEST);
    }
}

#[test]
fn no_job_starts_with_a_silent_guard_or_without_a_required_layer() {
    let silent = |guard| FakeMachine { silent: Some(guard), ..FakeMachine::default() };
    let without_observer = || FakeMachine { refused: Layer::Observer.into(), ..FakeMachine::default() };
    let missing = Cancellation::MissingLayer { family: "a".into(), layer: Layer::Observer };
    for (machine, keys, expected) in [
        (silent(Guard::Home), "", Some(Cancellation::SilentGuards(vec![Guard::Home]))),
        (silent(Guard::Env), "", None),
        (silent(Guard::Env), "forbid-in-daemons = 'A'", Some(Cancellation::SilentGuards(vec![Guard::Env]))),
        (without_observer(), "", Some(missing)),
        (without_observer(), "layers.observer = false", None),
    ] {
        let mut dispatcher = Dispatcher::new(machine, "run", Layer::Observer.into());
        assert_eq!(run(&mut dispatcher, &runtime(0, keys), Purpose::Listing), expected, "{keys}");
        assert_eq!(dispatcher.machine.log.contains(&"job"), expected.is_none(), "{keys}");
    }
}

#[test]
fn no_job_starts_after_a_signal() {
    let mut dispatcher = Dispatcher::new(FakeMachine::default(), "run", Layers::EMPTY);
    let runtime = runtime(0, "");
    dispatcher.prepare(&runtime, 1).unwrap();
    dispatcher.machine.signal = Some(2);
    assert_eq!(run(&mut dispatcher, &runtime, TEST), Some(Cancellation::Signal(2)));
}

#[test]
fn without_the_observer_an_allowance_excuses_only_its_own_familys_time() {
    let allowed = runtime(0, "allow.write = '~/.zshrc'");
    let other = runtime(1, "");
    for (changer, violations) in [(&allowed, 0), (&other, 1)] {
        let machine = FakeMachine { refused: Layer::USUAL, ..FakeMachine::default() };
        let mut dispatcher = Dispatcher::new(machine, "run", Layers::EMPTY);
        for runtime in [&allowed, &allowed, &other] {
            run(&mut dispatcher, runtime, TEST);
            if runtime.id == changer.id {
                dispatcher.machine.changed_files.push("/no/home/.zshrc");
            }
        }
        dispatcher.compare_unattributed().unwrap();
        assert_eq!(dispatcher.machine.log[2..], ["job", "job", "compare", "job", "compare"]);
        assert_eq!(dispatcher.violations.len(), violations);
    }
}

#[test]
fn families_run_apart_only_if_one_lacks_the_observer_and_their_allowances_differ() {
    let groups = |last: Layers| {
        let families = [("", Layer::USUAL), ("allow.write = 'x'", Layer::USUAL), ("allow.ports = 80", last)];
        let mut prepared = PreparedFamilies::new();
        for (id, (keys, layers)) in families.into_iter().enumerate() {
            prepared.insert(
                SettingsId::of_family(id),
                PreparedFamily { runtime: runtime(id, keys), granted: Enforcement::of(layers) },
            );
        }
        Vec::from_iter(comparison_groups(&prepared).into_values())
    };
    assert_eq!(groups(Layer::USUAL), [0, 0, 0]);
    assert_eq!(groups(Layer::Landlock.into()), [0, 1, 0]);
}
