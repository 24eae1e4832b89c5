//! The parts of Cargo's configuration that decide how a test starts, read by Cargo's rules.
//!
//! Stable Cargo cannot be asked for its configuration. Only the keys that tripline needs are looked at, so that no
//! other key can make a run fail. Cargo itself refuses a bad value when it builds.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use cargo_platform::{Cfg, CfgExpr};
use toml::{Table, Value};

use crate::base::error::{Context, Error, Result};
use crate::base::host::Environment;
use crate::base::paths::resolve;

/// The table of `[target]` to which `enter --install` adds its runner. The spelling is one that projects do not use.
pub const ENTRY_TABLE: &str = "cfg(all(unix, unix))";

pub struct CargoConfig {
    /// The file that outranks the others comes first.
    files: Vec<ConfigFile>,
    /// The variables that Cargo runs with, which outrank the files.
    env: Environment,
    /// The folder that Cargo runs in.
    cwd: PathBuf,
}

struct ConfigFile {
    path: PathBuf,
    table: Table,
}

/// An entry of `[env]`.
pub struct ConfiguredVariable {
    pub value: OsString,
    /// Whether it replaces a value that the test inherits.
    pub force: bool,
}

impl CargoConfig {
    pub fn load(cwd: &Path, env: &Environment) -> Result<Self> {
        let mut config = Self { files: Vec::new(), env: env.clone(), cwd: cwd.to_owned() };
        let cargo_home = match config.variable("CARGO_HOME") {
            Some(folder) => Some(cwd.join(folder)),
            None => config.variable("HOME").map(|home| Path::new(home).join(".cargo")),
        };
        for folder in cwd.ancestors().map(|folder| folder.join(".cargo")).chain(cargo_home) {
            if let Some(file) =
                ["config", "config.toml"].iter().map(|name| folder.join(name)).find(|file| file.is_file())
            {
                config.add_file(&file)?;
            }
        }
        Ok(config)
    }

    /// Adds a file, and after it those that it includes, of which the last outranks the others.
    fn add_file(&mut self, path: &Path) -> Result<()> {
        if !path.is_file() || self.files.iter().any(|file| resolve(&file.path) == resolve(path)) {
            return Ok(());
        }
        let cannot_read = || format!("cannot read Cargo's configuration in {}", path.display());
        let table: Table =
            std::fs::read_to_string(path).context(cannot_read)?.parse().context(cannot_read)?;
        let included = table.get("include").and_then(Value::as_array).cloned().unwrap_or_default();
        self.files.push(ConfigFile { path: path.to_owned(), table });
        for entry in included.iter().rev() {
            if let Some(name) = entry.get("path").unwrap_or(entry).as_str() {
                self.add_file(&path.with_file_name(name))?;
            }
        }
        Ok(())
    }

    /// A folder of `[build]`, such as `target-dir`.
    pub fn build_folder(&self, key: &str) -> Option<PathBuf> {
        let (value, base) = self.highest(&["build", key])?;
        let text = value.as_str()?;
        // A placeholder at the start stands for a full path.
        Some(if text.starts_with('{') { text.into() } else { base.join(text) })
    }

    /// The program that replaces `rustc` or `rustdoc`.
    pub fn tool(&self, name: &str) -> Option<PathBuf> {
        if let Some(program) = self.variable(&name.to_uppercase()) {
            return Some(program_path(program, &self.cwd));
        }
        let (value, base) = self.highest(&["build", name])?;
        Some(program_path(value.as_str()?, &base))
    }

    /// The platforms of `build.target`, as `--target` would take them.
    pub fn build_targets(&self) -> Vec<String> {
        let mut targets = match self.highest(&["build", "target"]) {
            Some((Value::String(target), base)) if target.ends_with(".json") => {
                vec![base.join(target).display().to_string()]
            }
            Some((Value::String(target), _)) => vec![target],
            _ => self.joined_words(&["build", "target"]),
        };
        targets.sort();
        targets.dedup();
        targets
    }

    pub fn variables(&self) -> BTreeMap<String, ConfiguredVariable> {
        let mut variables = BTreeMap::new();
        for name in self.keys_of("env") {
            let is_on = |key| {
                self.in_files(&["env", name, key])
                    .next()
                    .is_some_and(|(flag, _)| flag.as_bool() == Some(true))
            };
            let plain = self.in_files(&["env", name]).next().filter(|(value, _)| value.is_str());
            if plain.is_some()
                && let Some(value) = self.variable(&variable_for(&["env", name]))
            {
                variables.insert(name.to_owned(), ConfiguredVariable { value: value.into(), force: false });
                continue;
            }
            let Some((Value::String(text), base)) = plain.or(self.in_files(&["env", name, "value"]).next())
            else {
                continue;
            };
            let value = if is_on("relative") { base.join(text).into() } else { text.into() };
            variables.insert(name.to_owned(), ConfiguredVariable { value, force: is_on("force") });
        }
        variables
    }

    /// The words that go before a test program on this platform. `cfgs_under` asks rustc for the platform's `cfg`
    /// values under some flags, and is called only if a runner depends on them.
    pub fn runner(
        &self,
        triple: &str,
        cfgs_under: impl Fn(&[String]) -> Result<Vec<Cfg>>,
    ) -> Result<Vec<OsString>> {
        if let Some(runner) = self.command(&key_of_target(triple, "runner")) {
            return Ok(runner);
        }
        let runner_of = |table: &str| self.own_runner_of(table);
        if !self.keys_of("target").any(|table| table.starts_with("cfg(") && runner_of(table).is_some()) {
            return Ok(Vec::new());
        }
        // The flags depend on the `cfg` values, and those on the flags. Cargo goes round twice.
        let first_flags = self.rustflags(triple, &[]);
        let mut cfgs = cfgs_under(&first_flags)?;
        let second_flags = self.rustflags(triple, &cfgs);
        if second_flags != first_flags {
            cfgs = cfgs_under(&second_flags)?;
        }
        let mut runners = self.tables_matching(&cfgs).into_iter().filter_map(runner_of);
        match (runners.next(), runners.next()) {
            (runner, None) => Ok(runner.unwrap_or_default()),
            _ => Err(Error::setup("several `target.'cfg(..)'.runner` of Cargo's configuration match")),
        }
    }

    /// The table of a runner that may apply on this machine. Cargo would prefer it to tripline's, or refuse both.
    pub fn rival_runner(&self) -> Option<&str> {
        let may_apply = |table: &str| match table.strip_prefix("cfg(") {
            Some(condition) => !["\"none\"", "wasm", "windows"].iter().any(|other| condition.contains(other)),
            None => table.starts_with(std::env::consts::ARCH) && !table.contains("windows"),
        };
        self.keys_of("target").find(|table| may_apply(table) && self.own_runner_of(table).is_some())
    }

    /// The runner that `enter --install` has added is left out, since it does nothing in a sandbox.
    fn own_runner_of(&self, table: &str) -> Option<Vec<OsString>> {
        if table == ENTRY_TABLE { None } else { self.command(&["target", table, "runner"]) }
    }

    fn rustflags(&self, triple: &str, cfgs: &[Cfg]) -> Vec<String> {
        if let Some(flags) = self.variable("CARGO_ENCODED_RUSTFLAGS") {
            return flags.split_terminator('\x1f').map(Into::into).collect();
        }
        if let Some(flags) = self.variable("RUSTFLAGS") {
            return flags.split_whitespace().map(Into::into).collect();
        }
        let mut flags = self.joined_words(&key_of_target(triple, "rustflags"));
        for table in self.tables_matching(cfgs) {
            flags.extend(self.joined_words(&["target", table, "rustflags"]));
        }
        if flags.is_empty() { self.joined_words(&["build", "rustflags"]) } else { flags }
    }

    /// The sorted names of the `[target.'cfg(..)']` tables that hold under these values. Without values none does.
    fn tables_matching(&self, cfgs: &[Cfg]) -> Vec<&str> {
        let mut tables: Vec<&str> = self.keys_of("target").collect();
        tables.retain(|table| !cfgs.is_empty() && CfgExpr::matches_key(table, cfgs));
        tables.sort_unstable();
        tables.dedup();
        tables
    }

    /// A program with its arguments. Unlike other lists, one from a higher file replaces those below.
    fn command(&self, key: &[&str]) -> Option<Vec<OsString>> {
        let (value, base) = self.highest(key)?;
        let mut words = words_of(&value).into_iter();
        let program = program_path(&words.next()?, &base);
        Some(std::iter::once(program.into()).chain(words.map(Into::into)).collect())
    }

    /// A list, which gathers the words of every file from the lowest up, and then those of its variable.
    fn joined_words(&self, key: &[&str]) -> Vec<String> {
        let mut words = Vec::new();
        for (value, _) in self.in_files(key) {
            words.splice(..0, words_of(value));
            if value.is_str() {
                break;
            }
        }
        words
            .extend(self.variable(&variable_for(key)).unwrap_or_default().split_whitespace().map(Into::into));
        words
    }

    /// The value that counts, and the folder that a relative path in it starts from.
    fn highest(&self, key: &[&str]) -> Option<(Value, PathBuf)> {
        match self.variable(&variable_for(key)) {
            Some(text) => Some((text.into(), self.cwd.clone())),
            None => self.in_files(key).next().map(|(value, base)| (value.clone(), base.to_owned())),
        }
    }

    /// The key's value in each file, the highest first, with the folder above that file's own.
    fn in_files(&self, key: &[&str]) -> std::vec::IntoIter<(&Value, &Path)> {
        let mut found = Vec::new();
        for file in &self.files {
            let mut value = file.table.get(key[0]);
            for name in &key[1..] {
                value = value.and_then(|table| table.get(name));
            }
            found.extend(value.zip(file.path.ancestors().nth(2)));
        }
        found.into_iter()
    }

    fn keys_of(&self, table: &str) -> impl Iterator<Item = &str> {
        self.in_files(&[table])
            .filter_map(|(value, _)| value.as_table())
            .flat_map(Table::keys)
            .map(String::as_str)
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.env.get(OsStr::new(name))?.to_str()
    }
}

/// Cargo takes a dot in a platform's name for a step into another table.
fn key_of_target<'a>(triple: &'a str, name: &'a str) -> Vec<&'a str> {
    ["target"].into_iter().chain(triple.split('.')).chain([name]).collect()
}

fn variable_for(key: &[&str]) -> String {
    format!("CARGO_{}", key.join("_").replace('-', "_").to_uppercase())
}

fn words_of(value: &Value) -> Vec<String> {
    match value {
        Value::Array(words) => words.iter().filter_map(Value::as_str).map(Into::into).collect(),
        _ => value.as_str().unwrap_or_default().split_whitespace().map(Into::into).collect(),
    }
}

/// A bare name is left to be looked up on PATH.
fn program_path(written: &str, base: &Path) -> PathBuf {
    if written.contains('/') { base.join(written) } else { written.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Loads the configuration of `app` in a folder with these files.
    fn load(files: &[(&str, &str)], env: &[(&str, &str)]) -> (tempfile::TempDir, CargoConfig) {
        let top = tempfile::tempdir().unwrap();
        for (name, text) in files {
            std::fs::create_dir_all(top.path().join(name).parent().unwrap()).unwrap();
            std::fs::write(top.path().join(name), text).unwrap();
        }
        let env = env.iter().map(|(name, value)| (name.into(), value.into())).collect();
        let config = CargoConfig::load(&top.path().join("app"), &env).unwrap();
        (top, config)
    }

    #[test]
    fn finds_the_runner_as_cargo_does() {
        const OWN: &str = "app/.cargo/config.toml";
        let by_flag = "target.'cfg(checked)'.runner = 'check'\n";
        for (files, env, expected) in [
            (vec![(OWN, "build.jobs = 'default'")], vec![], ""),
            (vec![(OWN, "target.a-b.runner = './run -x'")], vec![], "TOP/app/./run -x"),
            (
                vec![(OWN, "target.a-b.runner = ['near']"), (".cargo/config", "target.a-b.runner = ['far']")],
                vec![],
                "near",
            ),
            (
                vec![(OWN, "target.a-b.runner = 'file'")],
                vec![("CARGO_TARGET_A_B_RUNNER", "variable")],
                "variable",
            ),
            (
                vec![
                    (
                        OWN,
                        "include = ['1.toml', { path = '2.toml' }, { path = 'gone.toml', optional = true }]",
                    ),
                    ("app/.cargo/1.toml", "target.a-b.runner = 'first'"),
                    ("app/.cargo/2.toml", "include = ['config.toml']\ntarget.a-b.runner = 'last'"),
                    (".cargo/config.toml", "target.a-b.runner = 'far'"),
                ],
                vec![],
                "last",
            ),
            (vec![(OWN, by_flag)], vec![], ""),
            (vec![(OWN, by_flag)], vec![("RUSTFLAGS", "--cfg checked")], "check"),
            (
                vec![(OWN, by_flag), (".cargo/config", "build.rustflags = ['--cfg', 'checked']")],
                vec![],
                "check",
            ),
            (
                vec![(OWN, by_flag), (".cargo/config", "build.rustflags = '--cfg checked'")],
                vec![("RUSTFLAGS", "")],
                "",
            ),
            (
                vec![(OWN, by_flag), (".cargo/config", "target.'cfg(unix)'.rustflags = '--cfg checked'")],
                vec![],
                "check",
            ),
        ] {
            let (top, config) = load(&files, &env);
            let cfgs_under = |flags: &[String]| {
                Ok(["unix"]
                    .into_iter()
                    .chain(flags.get(1).map(String::as_str))
                    .flat_map(str::parse)
                    .collect())
            };
            let runner = config.runner("a-b", cfgs_under).unwrap().join(OsStr::new(" "));
            assert_eq!(
                runner.to_string_lossy().replace(top.path().to_str().unwrap(), "TOP"),
                expected,
                "{files:?}"
            );
        }
    }

    #[test]
    fn variables_come_from_included_files_too() {
        let (top, config) = load(
            &[
                ("app/.cargo/config.toml", "include = ['more.toml']\nenv.A = 'own'"),
                (
                    "app/.cargo/more.toml",
                    "env.A = 'included'\nenv.B = { value = 'data', relative = true, force = true }",
                ),
            ],
            &[],
        );
        let variables = config.variables();
        assert_eq!((&*variables["A"].value, variables["A"].force), (OsStr::new("own"), false));
        assert_eq!(
            (&*variables["B"].value, variables["B"].force),
            (top.path().join("app/data").as_os_str(), true)
        );
    }
}
