//! What a command line hands to the tests themselves: variables, and the words after `--`.

use std::ffi::OsString;
use std::path::Path;

use crate::config::FamilyFlags;
use crate::kinds::parse_file_test_id;
use crate::model::variables::NameSet;

const HIDDEN_FLAG: &str = "runner-arg";
/// The commands in which flags after `--` are the runner's.
const COMMANDS: [&str; 3] = ["test", "explain", "diagnose"];

#[derive(clap::Args, Default)]
pub struct VariableArgs {
    /// Pass or set a variable, for this run
    #[arg(long = "env", value_name = "NAME[=VALUE]", value_parser = variable)]
    variables: Vec<(String, Option<String>)>,
}

#[derive(clap::Args, Default)]
pub struct RunnerArgs {
    #[command(flatten)]
    env: VariableArgs,
    #[arg(long = HIDDEN_FLAG, hide = true, allow_hyphen_values = true)]
    pub flags: Vec<String>,
}

fn variable(typed: &str) -> Result<(String, Option<String>), String> {
    match typed.split_once('=') {
        _ if typed.is_empty() || typed.starts_with('=') => Err("the variable has no name".to_owned()),
        Some((name, value)) => Ok((name.to_owned(), Some(value.to_owned()))),
        None => match NameSet::new(&[typed.to_owned()]) {
            Ok(_) => Ok((typed.to_owned(), None)),
            Err(cause) => Err(cause.to_string()),
        },
    }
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

    /// The words with which another command gives its tests the same variables.
    pub fn variable_flags(&self) -> impl Iterator<Item = String> {
        let spelled = self.env.variables.iter().map(|(name, value)| match value {
            Some(value) => format!("{name}={value}"),
            None => name.clone(),
        });
        spelled.flat_map(|variable| ["--env".to_owned(), variable])
    }

    /// Whether the runner may leave tests out by itself, as pytest does for `-m`.
    pub fn may_narrow(&self) -> bool {
        !self.flags.is_empty() || self.env.variables.iter().any(|(name, _)| name == "PYTEST_ADDOPTS")
    }

    /// Whether the runner is asked to show the tests' output, which it then could not if that were captured.
    pub fn ask_for_output(&self) -> bool {
        self.flags.iter().any(|flag| ["-s", "--capture=no", "--nocapture", "--no-capture"].contains(&&**flag))
    }
}

/// Spells the runner's words as values of a flag, since the parser would take all words after `--` for names.
pub fn spelled_for_parser(mut words: Vec<OsString>) -> Vec<OsString> {
    let is_value = |at: usize| words[at - 1] == "--registry";
    let command = (1..words.len()).find(|at| !is_value(*at) && !is_flag(&words[*at])).map(|at| &words[at]);
    if command.is_some_and(|word| COMMANDS.iter().any(|it| word == it))
        && let Some(at) = words.iter().position(|word| word == "--")
        && words.get(at + 1).is_some_and(|first| is_flag(first) && !is_test_file(first))
    {
        let flags = words.split_off(at).into_iter().skip(1);
        words.extend(flags.map(|word| OsString::from_iter([format!("--{HIDDEN_FLAG}=").into(), word])));
    }
    words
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
            ("t test a -- -m slow --", "t test a --runner-arg=-m --runner-arg=slow --runner-arg=--"),
            ("t --registry exec test -- -x", "t --registry exec test --runner-arg=-x"),
            ("t test -- a -x", "t test -- a -x"),
            ("t test --", "t test --"),
            ("t exec test -- -x", "t exec test -- -x"),
        ] {
            let spelled = super::spelled_for_parser(typed.split(' ').map(Into::into).collect());
            assert_eq!(spelled.join(" ".as_ref()), expected);
        }
    }
}
