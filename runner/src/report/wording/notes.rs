//! Words for notes: things worth knowing about a test or a run, which fail nothing.

use super::protection::{refusal, session_changes};
use super::violations::Author;
use super::{MOST_NAMED, Wording};

use crate::base::text::{counted, listed, some_of};
use crate::model::{
    ArtifactLoss, BlindSpot, Excuse, ForkObstacle, GitWrite, Remedy, Residue, RunNote, Shortfall, SideEffect,
    TestNote, Violation,
};

impl Wording<'_> {
    pub(super) fn test_note(&self, note: &TestNote, author: Author) -> String {
        match note {
            TestNote::ForgivenLeak(processes) => self.leak(processes),
            TestNote::ExpectedTrip(violation) => {
                format!(
                    "tripped `{}` as expected: {}",
                    violation.guard(),
                    self.finding(violation, author).detail
                )
            }
            TestNote::TeardownFailed(failure) => self.step_failure("`teardown`", failure),
            TestNote::BlindSpot(spot) => self.blind_spot(spot),
            TestNote::Residue(Residue::Process) => "one of its processes could not be killed".to_owned(),
            TestNote::Residue(Residue::Sandbox { cause }) => {
                format!("its sandbox could not be removed: {}", self.hide(cause))
            }
            TestNote::Residue(Residue::MountOverTmp) => {
                "it left a mount in its private /tmp, which was therefore not emptied".to_owned()
            }
            TestNote::EndedSharedProcess => {
                "its process ended with it, so a fixture or an exit handler of an earlier test may \
                be the cause; `reuse-process = false` shows which"
                    .to_owned()
            }
            TestNote::BeyondQuarantine => {
                "its quarantine does not cover this failure, which may concern more than the tests that it matches"
                    .to_owned()
            }
            TestNote::RanAgainUnderPtrace => {
                "a signal interrupted a call that was waiting for the observer, so the \
                test ran again under ptrace; `observe-by = \"ptrace\"` saves the first attempt"
                    .to_owned()
            }
            TestNote::InRun { run, of } => format!("that was run {run} of {of}"),
            TestNote::Hint(effect, remedy) => {
                format!("{}; {}", self.side_effect(effect), self.remedy(remedy, author))
            }
            TestNote::RanWithoutLabs { tools, labs } => format!(
                "ran the real {} with no stand-in, so a call that would reach your live session may go unnoticed; \
                set `labs = [{}]` in [family.{}]",
                listed(tools),
                listed(labs.iter().chain(tools).map(|tool| format!("\"{tool}\""))),
                author.family
            ),
            TestNote::ArtifactsLost(losses) => {
                let named = some_of(losses.iter().map(|loss| self.artifact_loss(loss)), MOST_NAMED);
                format!("not kept as artifacts: {named}")
            }
        }
    }

    fn artifact_loss(&self, loss: &ArtifactLoss) -> String {
        match loss {
            ArtifactLoss::Entry { path, cause } => format!("{} ({cause})", self.hide(path.as_os_str())),
            ArtifactLoss::Folder(cause) => format!("some or all of an attempt's files ({cause})"),
        }
    }

    pub fn blind_spot(&self, spot: &BlindSpot) -> String {
        let what = match spot {
            BlindSpot::ForeignProgram(name) => format!("`{}` is not a 64-bit program", self.hide(name)),
            BlindSpot::UnreadableMemory(name) => format!("`{}` forbids reading its memory", self.hide(name)),
            BlindSpot::OwnMounts(name) => format!("`{}` has mounts of its own", self.hide(name)),
            BlindSpot::UnknownCall(name) => {
                format!("`{}` made a call that the observer cannot judge", self.hide(name))
            }
            BlindSpot::TooManyTouches(most) => format!("the test touched more than {most} paths"),
        };
        format!("not fully observed: {what}")
    }

    pub(super) fn run_note(&self, note: &RunNote) -> String {
        match note {
            RunNote::Excused { change, excuse } => self.excused(change, *excuse),
            RunNote::WroteWithGit { test, write } => {
                let what = match write {
                    GitWrite::Command(command) | GitWrite::InOtherTree { command, .. } => {
                        format!("ran `git {}` in this repository", self.hide(command))
                    }
                    GitWrite::Unknown => {
                        "may have run git commands that tripline could not follow".to_owned()
                    }
                };
                format!("{test} {what}, so its changes cannot be told from those made in other work trees")
            }
            RunNote::CargoBuildsAgain { family } => format!(
                "tests of `{family}` run Cargo, and {}; {}",
                self.side_effect(&SideEffect::CargoBuildsAgain),
                self.remedy(&Remedy::Pass("CARGO_HOME"), Author::default())
            ),
            RunNote::Unforked { family, obstacle, files, is_whole } => {
                let named = some_of(files.iter().map(|file| self.path(file)), MOST_NAMED);
                let subject = if *is_whole { format!("family `{family}`") } else { named.clone() };
                let loading = match (files.is_empty(), is_whole) {
                    (true, _) => "loading the tests, a conftest.py or a plugin".to_owned(),
                    (false, true) => format!("loading {named} and others"),
                    (false, false) => "loading".to_owned(),
                };
                format!("{subject} ran unforked, which is slower: {}", fork_obstacle(*obstacle, &loading))
            }
            RunNote::Restarts { family, count, test, what } => format!(
                "{count} tests of `{family}` left something behind, so that pytest set its fixtures up again; most \
                 often that was {what}, as after {test}"
            ),
            RunNote::ChangedSharedHome { family } => format!(
                "the files of `{family}` ran again singly, since one changed the HOME that they shared; \
                 `reuse-process = false` in [family.{family}] saves the first start"
            ),
            RunNote::OfSharedStart { family, note } => format!(
                "a file of `{family}` {}; `reuse-process = false` shows which",
                self.test_note(note, Author { test: "", family })
            ),
            RunNote::SlowStarts { family, start_up, in_tests, line } => format!(
                "`{family}` spent {:.1}s on start-up and {:.1}s in its tests; if they need not be kept apart, they \
                 share it with `{line}` in [family.{family}]",
                start_up.as_secs_f64(),
                in_tests.as_secs_f64()
            ),
            RunNote::NothingCached { family } => {
                format!("every test of `{family}` ran, since nothing is cached without the observer")
            }
            RunNote::NotRecorded { test, why, tests } => {
                let others = if *tests > 1 {
                    format!("; `explain` says why {} more did not", tests - 1)
                } else {
                    String::new()
                };
                format!("{test} passed and left no record for --cached: {}{others}", self.uncacheable(why))
            }
            RunNote::FewDescriptors { jobs } => {
                format!("`ulimit -n` left room for only {} at once", counted(*jobs, "test", "tests"))
            }
            RunNote::Shortfall { family, lack } => format!("family `{family}` {}", shortfall(lack)),
        }
    }

    /// Says what a comparison found, and why that does not fail the run.
    fn excused(&self, change: &Violation, excuse: Excuse) -> String {
        let what = match change {
            Violation::FilesChanged { changes, .. } => self.file_changes(changes),
            Violation::SessionChanged(comparison) => {
                format!("{}: {}", comparison.tool, session_changes(comparison))
            }
            other => self.finding(other, Author::default()).detail,
        };
        match (excuse, change) {
            (Excuse::RuledOutByLayers, _) => format!("{what}; the layers show that no test did it"),
            (Excuse::OnlyThroughServer, _) => {
                format!("{what}; no call of a test did it, but a server that a test may reach could have")
            }
            (Excuse::Allowed, Violation::SessionChanged(_)) => {
                format!("{what}; a family is allowed its socket")
            }
            (Excuse::Allowed, _) => format!("{what}; a family is allowed to"),
            (Excuse::Neighbour, _) => {
                format!(
                    "{what}; taken for work in another work tree, as no test wrote to the repository with git"
                )
            }
            (Excuse::ProgramIsRunning(program), _) => {
                format!("{what}; `{program}` is running outside the tests, and rewrites it as it goes")
            }
            (Excuse::Tolerated, _) => {
                let finding = self.finding(change, Author::default());
                format!(
                    "{}: {}; traced to no test, and `unattributed` is \"warn\"",
                    finding.guard, finding.detail
                )
            }
        }
    }
}

/// Says why tests could not share a fork server. `loading` says what was being loaded, as the subject of a sentence.
fn fork_obstacle(obstacle: ForkObstacle, loading: &str) -> String {
    match obstacle {
        ForkObstacle::Thread => format!("{loading} starts a thread"),
        ForkObstacle::Process => format!("{loading} starts a process"),
        ForkObstacle::Socket => format!("{loading} opens a socket or an event loop"),
        ForkObstacle::Pipe => format!("{loading} opens a pipe or a terminal"),
        ForkObstacle::Lock => format!("{loading} locks a file"),
        ForkObstacle::Database => format!("{loading} opens an SQLite file"),
        ForkObstacle::SharedMemory => {
            format!("{loading} makes shared memory, as a multiprocessing lock does")
        }
        ForkObstacle::LargeSandbox => {
            format!("{loading} leaves more in the sandbox than can be copied for each fork")
        }
        ForkObstacle::RemovedFiles => {
            format!("{loading} makes a file outside the sandbox that a test's end removes")
        }
        ForkObstacle::NotLoaded => format!("{loading} fails in a process that serves the others too"),
        ForkObstacle::Wrapped => "its `command` starts pytest from another program".to_owned(),
        ForkObstacle::Restarts => "its server had to be started again and again".to_owned(),
        ForkObstacle::ForkFailed => "a fork of its server failed to start".to_owned(),
        ForkObstacle::Setup => "its imports may depend on `setup`".to_owned(),
        ForkObstacle::Labs => "its imports may depend on its labs".to_owned(),
        ForkObstacle::PrivateNetwork => "each test has a network of its own".to_owned(),
        ForkObstacle::Ptrace => "it is observed by ptrace".to_owned(),
        ForkObstacle::OtherSystem => "a fork is safe only on Linux".to_owned(),
    }
}

/// The rest of a sentence that starts with a family's name.
fn shortfall(lack: &Shortfall) -> String {
    match lack {
        Shortfall::PrivateNetwork(why) => {
            let why = why.as_ref().map_or("it needs the namespaces layer".to_owned(), refusal);
            format!("had no private network ({why}), so its tests ran one at a time")
        }
        Shortfall::Ptrace(why) => {
            let why = why.as_ref().map(|why| format!(" ({})", refusal(why))).unwrap_or_default();
            format!("was observed by notification, not by ptrace{why}")
        }
        Shortfall::Notification(why) => {
            format!("was observed by ptrace, which is slower and shuts out debuggers ({})", refusal(why))
        }
        Shortfall::Seatbelt(why) => format!("ran without seatbelt ({})", refusal(why)),
        Shortfall::Observer => "had no observer, so what its other layers stopped goes unnamed".to_owned(),
        Shortfall::PrivateTmp => {
            "had no private /tmp, as it must be able to write to the real one".to_owned()
        }
    }
}
