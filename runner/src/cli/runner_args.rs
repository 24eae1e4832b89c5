//! What a command line hands to the tests themselves: variables, and the words after `--`.

use std::ffi::OsString;
use std::path::Path;

use super::needless_flags;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::{FamilyFlags, Registry};
use crate::kinds::{BuildOptions, parse_file_test_id, short_switches};
use crate::model::variables::NameSet;
use crate::policy::environment::secret_parts;
use crate::select::TestSelector;

/// The flag that carries one of the runner's words through the parser.
const HIDDEN_FLAG: &str = "runner-arg";
/// The commands in which flags after `--` are the runner's.
const COMMANDS: [&str; 3] = ["test", "explain", "diagnose"];

#[derive(clap::Args, Default)]
pub struct VariableArgs {
    /// Pass or set a variable, for this run
    #[arg(long = "env", value_name = "NAME[=VALUE]", value_parser = parse_variable)]
    variables: Vec<(String, Option<String>)>,
}

#[derive(clap::Args, Default)]
pub struct RunnerArgs {
    #[command(flatten)]
    env: VariableArgs,
    #[arg(long = HIDDEN_FLAG, hide = true, allow_hyphen_values = true)]
    pub flags: Vec<String>,
}

/// The arguments of a command about one test.
#[derive(clap::Args)]
pub struct OneTestArgs {
    /// A test's id, its file, FILE:LINE, or a part of its id
    pub test: String,
    #[command(flatten)]
    pub runner: RunnerArgs,
    #[command(flatten)]
    pub build: BuildOptions,
}

impl OneTestArgs {
    /// Refuses the flags that would have no effect on the test.
    pub fn check(&self, registry: &Registry, host: &Host) -> Result<()> {
        let all = Vec::from_iter(0..registry.families.len());
        let families = TestSelector::read_one(&self.test, registry, host)?.families;
        needless_flags::check_build_flags(registry, &self.build, &all, &families)?;
        // Where several families may hold the test, only their listings could tell which runner gets the words.
        if families.len() == 1 {
            needless_flags::check_runner_flags(registry, &families, &self.runner.flags)?;
        }
        Ok(())
    }
}

/// Reads `NAME=VALUE`, or a `NAME` that may be a glob.
fn parse_variable(typed: &str) -> Result<(String, Option<String>), String> {
    if typed.is_empty() || typed.starts_with('=') {
        return Err("the variable has no name".to_owned());
    }
    if let Some((name, value)) = typed.split_once('=') {
        return Ok((name.to_owned(), Some(value.to_owned())));
    }
    NameSet::new(&[typed.to_owned()]).map_err(|cause| cause.to_string())?;
    Ok((typed.to_owned(), None))
}

impl VariableArgs {
    pub fn family_flags(&self) -> FamilyFlags {
        FamilyFlags { variables: self.variables.clone(), ..FamilyFlags::default() }
    }
}

impl RunnerArgs {
    pub fn family_flags(&self) -> FamilyFlags {
        FamilyFlags { args: self.flags.clone(), ..self.env.family_flags() }
    }

    /// The words with which another command gives its tests the same variables. A secret is left for the caller's
    /// environment to give.
    pub fn variable_flags(&self) -> Vec<String> {
        let mut words = Vec::new();
        for (name, value) in &self.env.variables {
            words.push("--env".to_owned());
            words.push(match value {
                Some(value) if secret_parts(name, value).is_empty() => format!("{name}={value}"),
                _ => name.clone(),
            });
        }
        words
    }

    /// The names that [`Self::variable_flags`] gives without their values.
    pub fn secret_variables(&self) -> Vec<String> {
        let is_secret = |name, value: &Option<String>| {
            value.as_ref().is_some_and(|value| !secret_parts(name, value).is_empty())
        };
        self.env
            .variables
            .iter()
            .filter(|(name, value)| is_secret(name, value))
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Whether the runner may leave tests out by itself, as pytest does for `-m`.
    pub fn may_narrow(&self) -> bool {
        !self.flags.is_empty() || self.env.variables.iter().any(|(name, _)| name == "PYTEST_ADDOPTS")
    }

    /// Whether the runner is asked to show the tests' output, which it then could not if that were captured.
    pub fn asks_for_output(&self) -> bool {
        const FLAGS: [&str; 5] =
            ["--capture=no", "--capture=tee-sys", "--nocapture", "--no-capture", "--show-output"];
        self.flags.iter().any(|flag| FLAGS.contains(&flag.as_str()) || short_switches(flag).contains('s'))
            || self.flags.windows(2).any(|pair| pair == ["--capture", "no"])
    }
}

/// Spells the runner's words as values of a flag, since the parser would take all words after `--` for names.
pub fn spelled_for_parser(words: Vec<OsString>) -> Vec<OsString> {
    let Some((separator, first_flag)) = start_of_runner_flags(&words) else { return words };
    let mut spelled = words[..separator].to_vec();
    for word in &words[first_flag..] {
        let mut flag = OsString::from(format!("--{HIDDEN_FLAG}="));
        flag.push(word);
        spelled.push(flag);
    }
    spelled.extend_from_slice(&words[separator..first_flag]);
    spelled
}

/// The place of `--`, and of the first flag after it. Tests may come between them, even one named like a flag.
fn start_of_runner_flags(words: &[OsString]) -> Option<(usize, usize)> {
    let command = command_name(words)?;
    if !COMMANDS.iter().any(|name| command == name) {
        return None;
    }
    let separator = words.iter().position(|word| word == "--")?;
    let names = words[separator + 1..].iter().position(|word| is_flag(word) && !is_test_file(word))?;
    Some((separator, separator + 1 + names))
}

/// The first word after the program's name that is neither a flag nor the value of `--registry`.
fn command_name(words: &[OsString]) -> Option<&OsString> {
    let pair = words.windows(2).find(|pair| pair[0] != "--registry" && !is_flag(&pair[1]))?;
    Some(&pair[1])
}

fn is_flag(word: &OsString) -> bool {
    word.as_encoded_bytes().starts_with(b"-")
}

fn is_test_file(word: &OsString) -> bool {
    Path::new(parse_file_test_id(&word.to_string_lossy()).container()).is_file()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_flags_after_the_separator_are_the_runners() {
        for (typed, expected) in [
            ("t test a -- -m slow --", "t test a --runner-arg=-m --runner-arg=slow --runner-arg=-- --"),
            ("t --registry exec test -- -x", "t --registry exec test --runner-arg=-x --"),
            ("t test -- a -x b", "t test --runner-arg=-x --runner-arg=b -- a"),
            ("t test --", "t test --"),
            ("t exec test -- -x", "t exec test -- -x"),
        ] {
            let spelled = super::spelled_for_parser(typed.split(' ').map(Into::into).collect());
            assert_eq!(spelled.join(" ".as_ref()), expected);
        }
    }
}
