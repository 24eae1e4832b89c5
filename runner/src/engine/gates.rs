//! Decides whether this machine meets a family's gates.

use std::collections::HashMap;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::base::host::{Environment, Host};
use crate::config::{Family, Gate, VersionBound};
use crate::model::{Layers, variables};
use crate::policy::environment;

const TIME_LIMIT: Duration = Duration::from_secs(10);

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
            Gate::Layer(layer) if self.layers.contains(*layer) => Ok(()),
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
        for (_, folder) in variables::DIRECTORIES {
            std::fs::create_dir_all(scratch.join(folder))?;
        }
        let mut env = environment::kept(&self.host);
        env.extend(environment::of_sandbox(scratch));
        Ok(env)
    }
}

fn head(file: &std::fs::File) -> std::io::Result<String> {
    let mut start = [0; 4096];
    let length = file.read_at(&mut start, 0)?;
    Ok(String::from_utf8_lossy(&start[..length]).into_owned())
}

/// In the first line, a dotted number or else a word that is a number; failing that, any dotted number.
fn version_in(text: &str) -> Option<Vec<u64>> {
    let numbers = |run: &str| run.split('.').map_while(|part| part.parse().ok()).collect::<Vec<u64>>();
    let dotted = |text: &str| {
        let runs = text.split(|c: char| !c.is_ascii_digit() && c != '.');
        runs.map(|run| numbers(run.trim_matches('.'))).find(|parts| parts.len() > 1)
    };
    let first = text.lines().next()?;
    let whole = || first.split_whitespace().find_map(|word| word.trim_start_matches('v').parse().ok());
    dotted(first).or_else(|| whole().map(|number| vec![number])).or_else(|| dotted(text))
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Registry;
    use crate::model::Layer;

    /// A machine whose `tool` runs these lines.
    fn machine(lines: &str) -> (tempfile::TempDir, Gates) {
        let folder = tempfile::tempdir().unwrap();
        // Written by a child: a file that any thread here has open for writing cannot be run.
        let write = duct::cmd!("/bin/sh", "-c", "cat > tool && chmod +x tool").dir(folder.path());
        write.stdin_bytes(format!("#!/bin/sh\n{lines}\n")).run().unwrap();
        let path = format!("{}:/usr/bin:/bin", folder.path().display());
        let env = [("PATH", &*path), ("MODE", "s3cret"), ("EMPTY", ""), ("HERDR_SOCKET_PATH", "/live")];
        let env = env.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let host = Host { env, cwd: folder.path().to_owned(), ..Host::default() };
        (folder, Gates::new(&host, Layers::from(Layer::Landlock)))
    }

    fn check(gates: &Gates, gate: &str) -> String {
        gates.check(&gate.parse().unwrap()).err().unwrap_or("met".to_owned())
    }

    #[test]
    fn says_why_a_gate_is_unmet() {
        let (_folder, gates) = machine("echo 'tool 0.10.2'");
        for (gate, expected) in [
            ("tool", "met"),
            ("tool >=0.9, <1", "met"),
            ("tool =0.10", "met"),
            ("tool >0.10", "tool is version 0.10.2 (needs tool >0.10)"),
            ("no-such-tool", "no-such-tool not found"),
            ("no-such-tool >=1", "no-such-tool not found (needs no-such-tool >=1)"),
            ("env:MODE", "met"),
            ("env:MODE=live", "MODE has another value (needs env:MODE=live)"),
            ("env:EMPTY", "EMPTY is not set (needs env:EMPTY)"),
            ("os:linux|macos", "met"),
            ("layer:landlock", "met"),
            ("layer:observer", "observer layer not available (`tripline doctor` says why)"),
        ] {
            assert_eq!(check(&gates, gate), expected);
        }
    }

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

    #[test]
    fn tries_each_flag_once_and_reads_both_streams() {
        let (folder, gates) =
            machine(r#"echo "$1" >> asked; [ "$1" = -V ] || { echo 9.9; exit 1; }; echo 3.4 >&2"#);
        assert_eq!([check(&gates, "tool =3.4"), check(&gates, "tool <4")], ["met", "met"]);
        assert_eq!(std::fs::read_to_string(folder.path().join("asked")).unwrap(), "--version\n-V\n");
    }

    #[test]
    fn a_program_is_asked_without_the_callers_session() {
        let (_folder, gates) =
            machine(r#"[ -z "$HERDR_SOCKET_PATH$MODE" ] && mkdir "$HOME/fresh" && echo 1.0"#);
        assert_eq!(check(&gates, "tool >=1"), "met");
    }

    #[test]
    fn a_silent_or_hanging_program_meets_no_bound() {
        let (_folder, gates) = machine("true");
        assert!(check(&gates, "tool >=0").contains("told no version"));
        let (_folder, mut gates) = machine("sleep 600");
        gates.time_limit = Duration::from_millis(50);
        assert!(check(&gates, "tool >=0").contains("`--version` was still running after 50ms"));
    }

    #[test]
    fn a_family_names_the_wrong_system_first_and_gives_its_hint() {
        let (_folder, gates) = machine("true");
        let unmet = |keys: &str| {
            let text = format!("version = 1\n[family.a]\ntests = 'a'\n{keys}");
            gates.unmet(
                &Registry::parse(&text, "families.toml".as_ref(), &crate::kinds::syntaxes())
                    .unwrap()
                    .families[0],
            )
        };
        assert_eq!(unmet("requires = 'tool'"), None);
        assert_eq!(
            unmet("requires = 'nope'\ninstall-hint = 'run make'").unwrap(),
            "nope not found; run make"
        );
        assert!(unmet("requires = ['nope', 'os:illumos']").unwrap().ends_with("(needs os:illumos)"));
    }
}
