//! Decides whether this machine meets a family's gates.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::host::{Environment, Host};
use crate::names::Layers;
use crate::registry::{Family, Gate, VersionBound};
use crate::sandbox::variables;

const TIME_LIMIT: Duration = Duration::from_secs(10);

/// Where version managers look when their variable is unset. Their shims fail under an empty HOME.
const TOOLCHAIN_HOMES: &[(&str, &str)] = &[
    ("RUSTUP_HOME", ".rustup"),
    ("CARGO_HOME", ".cargo"),
    ("PYENV_ROOT", ".pyenv"),
    ("PYTHONUSERBASE", ".local"),
    ("RBENV_ROOT", ".rbenv"),
    ("NVM_DIR", ".nvm"),
    ("VOLTA_HOME", ".volta"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("MISE_CONFIG_DIR", ".config/mise"),
];

pub struct Gates {
    host: Host,
    layers: Layers,
    time_limit: Duration,
    /// By program name, so that each is asked once.
    versions: Mutex<HashMap<String, Result<Vec<u64>, String>>>,
}

impl Gates {
    /// `layers` are those that the host has.
    pub fn new(host: &Host, layers: Layers) -> Self {
        Self { host: host.clone(), layers, time_limit: TIME_LIMIT, versions: Mutex::default() }
    }

    /// Why the family's tests are skipped here, and what to do about it.
    pub fn unmet(&self, family: &Family) -> Option<String> {
        let mut gates = family.gates();
        // On the wrong system, installing a program would not help.
        gates.sort_by_key(|gate| !matches!(gate, Gate::Os(_)));
        gates.iter().find_map(|gate| {
            let reason = self.check(gate).err()?;
            Some(match family.install_hint.as_deref().or(built_in_hint(gate)) {
                Some(hint) => format!("{reason}; {hint}"),
                None => reason,
            })
        })
    }

    /// The error is the reason why the gate is not met.
    pub fn check(&self, gate: &Gate) -> Result<(), String> {
        match gate {
            Gate::Program { name, bounds } => self.check_program(gate, name, bounds),
            Gate::Variable { name, value } => match (self.host.var(name), value) {
                (None, _) => Err(format!("{name} is not set (needs {gate})")),
                (Some(actual), Some(wanted)) if actual != wanted.as_str() => {
                    Err(format!("{name} has another value (needs {gate})"))
                }
                _ => Ok(()),
            },
            Gate::Os(systems) if systems.iter().any(|system| system == std::env::consts::OS) => Ok(()),
            Gate::Os(_) => Err(format!("this system is {} (needs {gate})", std::env::consts::OS)),
            Gate::Layer(layer) if self.layers.has(*layer) => Ok(()),
            Gate::Layer(layer) => Err(format!("{layer} layer not available (`tripline doctor` says why)")),
        }
    }

    fn check_program(&self, gate: &Gate, name: &str, bounds: &[VersionBound]) -> Result<(), String> {
        let Some(program) = self.host.which(name) else {
            let needs = if bounds.is_empty() { String::new() } else { format!(" (needs {gate})") };
            return Err(format!("{name} not found{needs}"));
        };
        if bounds.is_empty() {
            return Ok(());
        }
        let mut versions = self.versions.lock().unwrap_or_else(PoisonError::into_inner);
        match versions.entry(name.to_owned()).or_insert_with(|| self.version_of(&program)) {
            Ok(version) if bounds.iter().all(|bound| bound.admits(version)) => Ok(()),
            Ok(version) => {
                let parts: Vec<String> = version.iter().map(u64::to_string).collect();
                Err(format!("{name} is version {} (needs {gate})", parts.join(".")))
            }
            Err(why) => Err(format!("{name} {why} (needs {gate})")),
        }
    }

    fn version_of(&self, program: &Path) -> Result<Vec<u64>, String> {
        for flag in ["--version", "-V", "version"] {
            let said =
                self.ask(program, flag).map_err(|cause| format!("did not tell its version: {cause}"))?;
            if let Some(version) = said.iter().find_map(|text| version_in(text)) {
                return Ok(version);
            }
        }
        Err("told no version to `--version`, `-V` or `version`".to_owned())
    }

    /// The start of the program's standard output and error, or nothing if it fails.
    fn ask(&self, program: &Path, flag: &str) -> std::io::Result<Vec<String>> {
        let home = tempfile::Builder::new().prefix("tripline-gate-").tempdir()?;
        // Files, not pipes: a daemon that the program starts could hold a pipe open for ever.
        let streams = [tempfile::tempfile()?, tempfile::tempfile()?];
        let running = duct::cmd(program, [flag])
            .dir(&self.host.cwd)
            .full_env(self.environment(home.path())?)
            .stdin_null()
            .stdout_file(streams[0].try_clone()?)
            .stderr_file(streams[1].try_clone()?)
            .before_spawn(|command| {
                command.process_group(0);
                Ok(())
            })
            .unchecked()
            .start()?;
        let succeeded = running.wait_timeout(self.time_limit)?.map(|done| done.status.success());
        for group in running.pids().into_iter().filter_map(|pid| Pid::from_raw(pid as i32)) {
            // Fails when the group is empty, as it usually is.
            let _ = kill_process_group(group, Signal::KILL);
        }
        match succeeded {
            Some(true) => streams.iter().map(head).collect(),
            Some(false) => Ok(Vec::new()),
            None => {
                running.kill()?;
                running.wait()?;
                let limit = humantime::format_duration(self.time_limit);
                Err(std::io::Error::other(format!("`{flag}` was still running after {limit}")))
            }
        }
    }

    fn environment(&self, scratch: &Path) -> std::io::Result<Environment> {
        let mut env = self.host.env.clone();
        env.retain(|name, _| variables::is_kept(name));
        for (name, folder) in TOOLCHAIN_HOMES {
            if let Some(real) = self.host.home().map(|home| home.join(folder)).filter(|path| path.is_dir()) {
                env.entry(name.into()).or_insert(real.into());
            }
        }
        for (name, folder) in variables::DIRECTORIES {
            std::fs::create_dir_all(scratch.join(folder))?;
            env.insert(name.into(), scratch.join(folder).into());
        }
        env.extend(
            variables::FIXED.iter().map(|(name, value)| (OsString::from(name), OsString::from(value))),
        );
        Ok(env)
    }
}

fn head(file: &std::fs::File) -> std::io::Result<String> {
    let mut start = [0; 4096];
    let length = file.read_at(&mut start, 0)?;
    Ok(String::from_utf8_lossy(&start[..length]).into_owned())
}

/// The first dotted number in a program's answer, or else the first word that is a number.
fn version_in(text: &str) -> Option<Vec<u64>> {
    let numbers = |run: &str| run.split('.').map_while(|part| part.parse().ok()).collect::<Vec<u64>>();
    let runs = text.split(|c: char| !c.is_ascii_digit() && c != '.');
    runs.map(|run| numbers(run.trim_matches('.'))).find(|parts| parts.len() > 1).or_else(|| {
        let mut words = text.lines().next()?.split_whitespace();
        words.find_map(|word| word.trim_start_matches('v').parse().ok()).map(|number| vec![number])
    })
}

fn built_in_hint(gate: &Gate) -> Option<&'static str> {
    match gate {
        Gate::Program { name, .. } if name == "herdr" => {
            Some("install it with Homebrew, mise or Nix, or with https://herdr.dev/install.sh")
        }
        Gate::Program { name, .. } if name == "tmux" => {
            Some("install it with `apt install tmux` or `brew install tmux`")
        }
        _ => None,
    }
}
