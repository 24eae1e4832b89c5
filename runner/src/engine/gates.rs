//! Decides whether this machine meets a family's gates: the system, layers, variables and programs that it requires.
//!
//! A program's version is learnt by running it, and that is a guarded job like any other.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use super::dispatcher::{Purpose, VersionAsker};
use super::hints::Symptoms;
use super::prepare::PreparedFamily;
use super::{Engine, EngineFailure};
use crate::base::bounded::read_start;
use crate::base::error::Error;
use crate::config::{Gate, VersionBound};
use crate::confine::{Confinement, Enforcement};
use crate::kinds::working_folder;
use crate::model::{
    Cancellation, FamilyId, GateFault, Invocation, Layer, SettingsId, UnmetGate, VersionAnswer,
};
use crate::policy::environment::FamilyEnvironment;
use crate::sessions;
use crate::worker::protocol::{JobEnd, JobOutcome};

const VERSION_FLAGS: [&str; 3] = ["--version", "-V", "version"];
const TAKE_A_BARE_WORD: [&str; 4] = ["go", "helm", "openssl", "zig"];
const LONGEST_SCRIPT: u64 = 1 << 16;
const TIME_LIMIT: Duration = Duration::from_secs(10);
/// A version stands at the start of what a program says.
const MOST_READ: usize = 4096;

/// All that a program's answer about its version may depend on.
#[derive(PartialEq)]
pub(super) struct VersionQuestion {
    program: PathBuf,
    environment: FamilyEnvironment,
    confinement: Rc<Confinement>,
}

impl Engine<'_> {
    /// The first gate for which the family's tests are skipped here, if there is one.
    pub fn unmet_gate(&mut self, id: FamilyId) -> Result<Option<UnmetGate>, EngineFailure> {
        let family = &self.registry.families[id];
        let mut gates = family.gates();
        // On the wrong system, installing a program would not help.
        gates.sort_by_key(|gate| !matches!(gate, Gate::Os(_)));
        for gate in gates {
            if let Some(fault) = self.gate_fault(id, &gate)? {
                let tool =
                    if let Gate::Program { name, .. } = &gate { sessions::tool_named(name) } else { None };
                let install_hint =
                    family.install_hint.clone().or(tool.map(|tool| tool.install_hint.to_owned()));
                return Ok(Some(UnmetGate { fault, install_hint }));
            }
        }
        Ok(None)
    }

    /// Returns `None` if the gate is met.
    pub fn gate_fault(
        &mut self,
        family: FamilyId,
        wanted: &Gate,
    ) -> Result<Option<GateFault>, EngineFailure> {
        let gate = wanted.to_string();
        Ok(match wanted {
            Gate::Program { name, bounds } => self.program_fault(family, name.clone(), bounds, gate)?,
            Gate::Variable { name, value } => match (self.offered_value(family, name), value) {
                (None, _) => Some(GateFault::UnsetVariable { name: name.clone(), gate }),
                (Some(actual), Some(value)) if actual != value.as_str() => {
                    Some(GateFault::OtherValue { name: name.clone(), gate })
                }
                _ => None,
            },
            Gate::Os(systems) => {
                let is_met = systems.iter().any(|system| system == std::env::consts::OS);
                if is_met { None } else { Some(GateFault::OtherSystem { gate }) }
            }
            Gate::Layer(layer) => {
                if self.has_layer(*layer)? {
                    None
                } else {
                    Some(GateFault::NoLayer(*layer))
                }
            }
        })
    }

    /// The value that the caller gives a family's tests, by the environment or by `--env`, unless it is empty. Such a
    /// gate asks for the user's consent, so no value from the registry itself meets it.
    fn offered_value(&self, family: FamilyId, name: &str) -> Option<&OsStr> {
        let value = match self.registry.families[family].env.from_flags.get(name) {
            Some(value) => OsStr::new(value),
            None => self.host.var(name)?,
        };
        if value.is_empty() { None } else { Some(value) }
    }

    /// Whether the host has the layer, and the command leaves it on.
    pub fn has_layer(&mut self, layer: Layer) -> Result<bool, EngineFailure> {
        let asked = self.options.layers & (Layer::USUAL | layer);
        if !self.available_layers.contains_key(&asked) {
            let (granted, _) = self.probe_host(Enforcement::of(asked))?;
            self.available_layers.insert(asked, granted.layers);
        }
        Ok(self.available_layers[&asked].contains(layer))
    }

    /// Either the caller's program or the family's can meet the gate. So a stub on the family's PATH never turns a
    /// run into a skip, and a program that only a build or `before` needs is found too.
    fn program_fault(
        &mut self,
        family: FamilyId,
        name: String,
        bounds: &[VersionBound],
        gate: String,
    ) -> Result<Option<GateFault>, EngineFailure> {
        let environment = FamilyEnvironment::new(self.host, &self.registry.families[family]);
        let folder = working_folder(&self.registry.root, &self.registry.families[family]);
        let candidates = [
            (VersionAsker::Caller, self.host.which(&name), FamilyEnvironment::without_family(self.host)),
            (VersionAsker::Family, environment.which(&name, &folder), environment),
        ];
        let mut first_answer = None;
        for (asker, program, environment) in candidates {
            let Some(program) = program else { continue };
            if bounds.is_empty() {
                return Ok(None);
            }
            let confinement = Rc::clone(&self.runtime_of(family)?.wanted);
            let question = VersionQuestion { program, environment, confinement };
            let answer = match self.versions.iter().find(|(asked, _)| *asked == question) {
                Some((.., answer)) => answer.clone(),
                None => {
                    let answer =
                        self.ask_for_version(family, asker, &name, &question.program, &VERSION_FLAGS)?;
                    self.versions.push((question, answer.clone()));
                    answer
                }
            };
            if let VersionAnswer::Told(version) = &answer
                && bounds.iter().all(|bound| bound.admits(version))
            {
                return Ok(None);
            }
            first_answer.get_or_insert(answer);
        }
        Ok(Some(match first_answer {
            Some(answer) => GateFault::Version { name, gate, answer },
            None => GateFault::NoProgram { name, gate: (!bounds.is_empty()).then_some(gate) },
        }))
    }

    /// For the report: asks the family's gated programs for their versions, where no gate has done so. What comes of
    /// that decides nothing, unless it does harm.
    pub fn note_versions(&mut self, family: FamilyId) -> Result<(), Error> {
        let environment = FamilyEnvironment::new(self.host, &self.registry.families[family]);
        let folder = working_folder(&self.registry.root, &self.registry.families[family]);
        for gate in self.registry.families[family].gates() {
            let Gate::Program { name, .. } = gate else { continue };
            let (asker, program) = match (self.host.which(&name), environment.which(&name, &folder)) {
                (Some(program), _) => (VersionAsker::Caller, program),
                (None, Some(program)) => (VersionAsker::Family, program),
                (None, None) => continue,
            };
            if self.printed_versions.iter().any(|(known, _)| *known == name) {
                continue;
            }
            let known_violations = self.start()?.dispatcher.violations.len();
            let answer =
                self.ask_for_version(family, asker, &name, &program, harmless_flags(&name, &program));
            if !matches!(answer, Ok(VersionAnswer::Told(_))) {
                self.printed_versions.insert((name, String::new()));
            }
            let violations = &mut self.start()?.dispatcher.violations;
            violations.extract_if(known_violations.., |(_, violation)| violation.is_harmless()).count();
        }
        Ok(())
    }

    /// Tries `flags` in turn, until the program tells its version.
    fn ask_for_version(
        &mut self,
        family: FamilyId,
        asker: VersionAsker,
        name: &str,
        program: &Path,
        flags: &[&'static str],
    ) -> Result<VersionAnswer, EngineFailure> {
        let mut first_failure = None;
        for &flag in flags {
            let invocation = Invocation {
                program: program.into(),
                args: vec![flag.into()],
                cwd: self.registry.root.clone().into(),
                env: Default::default(),
                by_shebang: false,
            };
            let outcome =
                self.query(&[(family, invocation)], Purpose::VersionGate(asker), TIME_LIMIT)?.remove(0);
            match outcome.end {
                JobEnd::Exited(exit) if exit.is_success() => {
                    for output in [&outcome.listing, outcome.output.as_bytes()] {
                        let start = String::from_utf8_lossy(&output[..output.len().min(MOST_READ)]);
                        if let Some(version) = version_in(&start) {
                            let line = start.lines().find(|line| version_in(line).as_ref() == Some(&version));
                            self.printed_versions
                                .insert((name.to_owned(), line.unwrap_or_default().trim().to_owned()));
                            return Ok(VersionAnswer::Told(version));
                        }
                    }
                }
                JobEnd::TimedOut => return Ok(VersionAnswer::TimedOut { flag, limit: TIME_LIMIT }),
                JobEnd::NotStarted(failure) => return Ok(VersionAnswer::NotStarted(failure)),
                JobEnd::Broken(cause) => return Err(EngineFailure::Refused(Cancellation::Broken(cause))),
                JobEnd::Cancelled | JobEnd::WorkerLost => {
                    return Err(Error::setup(format!("`{name} {flag}` killed the worker that ran it")).into());
                }
                JobEnd::Exited(_) => {
                    first_failure.get_or_insert(outcome);
                }
            }
        }
        match first_failure {
            Some(failure) => self.explain_failed_question(family, name, failure),
            None => Ok(VersionAnswer::Silent(None)),
        }
    }

    /// A program that fails when asked for its version only misses its gate, unless a layer may have made it fail.
    fn explain_failed_question(
        &mut self,
        family: FamilyId,
        name: &str,
        failure: JobOutcome,
    ) -> Result<VersionAnswer, EngineFailure> {
        let PreparedFamily { runtime, granted } = self
            .prepare([SettingsId::of_family(family)].into_iter())?
            .into_values()
            .next()
            .expect("one family was asked for");
        let symptoms = Symptoms {
            has_timed_out: false,
            output: Some(&failure.output),
            refusals: failure.evidence.symptoms.quiet_refusals,
            was_interrupted: failure.evidence.symptoms.interrupted,
            had_neighbours: false,
            has_only_ptrace: false,
            enforcement: granted,
            runtime: &runtime,
            cwd: &self.registry.root,
        };
        let hints = symptoms.hints();
        if hints.is_empty() {
            return Ok(VersionAnswer::Silent(failure.output.lines().next().map(str::to_owned)));
        }
        Err(EngineFailure::GateHindered {
            family: runtime.family.name.clone(),
            program: name.to_owned(),
            hints,
        })
    }
}

/// The ways to ask a program of which no gate says that it has a version.
fn harmless_flags(name: &str, program: &Path) -> &'static [&'static str] {
    let start =
        std::fs::File::open(program).and_then(|file| read_start(file, LONGEST_SCRIPT)).unwrap_or_default();
    let script = String::from_utf8_lossy(&start);
    if script.starts_with("#!") && !script.contains("version") && !script.contains("$@") {
        // Such a script would ignore the question, and do its work.
        &[]
    } else if TAKE_A_BARE_WORD.contains(&name) {
        &VERSION_FLAGS[2..]
    } else {
        // To other programs the bare word may be a file or a command.
        &VERSION_FLAGS[..2]
    }
}

/// Looks in the first line for a dotted number, and then for a word that is a number. Failing that, it takes a dotted
/// number from any line.
fn version_in(text: &str) -> Option<Vec<u64>> {
    let first_line = text.lines().next()?;
    if let Some(version) = dotted_number_in(first_line) {
        return Some(version);
    }
    for word in first_line.split_whitespace() {
        if let Ok(number) = word.trim_start_matches('v').parse() {
            return Some(vec![number]);
        }
    }
    dotted_number_in(text)
}

fn dotted_number_in(text: &str) -> Option<Vec<u64>> {
    for candidate in text.split(|character: char| !character.is_ascii_digit() && character != '.') {
        let parts: Vec<u64> =
            candidate.trim_matches('.').split('.').map_while(|part| part.parse().ok()).collect();
        if parts.len() > 1 {
            return Some(parts);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_version_in_what_programs_print() {
        for (said, version) in [
            ("tmux 3.3a", &[3, 3][..]),
            ("tmux next-3.6", &[3, 6]),
            ("jq-1.7.1", &[1, 7, 1]),
            ("go version go1.22.4 linux/amd64", &[1, 22, 4]),
            ("OpenSSH_9.2p1 Debian-2, OpenSSL 3.0.11", &[9, 2]),
            ("GNU bash, version 3.2.57(1)-release (x86_64-apple-darwin23)", &[3, 2, 57]),
            ("GNU parallel 20221122\nLicense GPLv3+: GNU GPL version 3.0 or later", &[20221122]),
            ("less 590 (GNU regular expressions)", &[590]),
            ("bat - a cat with wings\nv0.24.0", &[0, 24, 0]),
            ("usage: tool [-h]", &[]),
        ] {
            assert_eq!(version_in(said).unwrap_or_default(), version, "{said}");
        }
    }
}
