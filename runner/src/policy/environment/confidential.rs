//! The values that reports must not show, and which of them look like secrets.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;

use super::from_caller;
use crate::base::git;
use crate::base::host::{Environment, Host};
use crate::base::paths::entries_of;
use crate::config::Registry;
use crate::policy::secret_places::is_dotenv;

const LARGEST_DOTENV: u64 = 1 << 20;
/// A name with one of these in it is a secret's.
const SECRET_WORDS: &[&str] =
    &["SECRET", "TOKEN", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "WEBHOOK"];
/// So is a name of which one part ends like this, as `APIKEY` and `DB_PASS_2` do.
const SECRET_ENDINGS: &[&str] =
    &["KEY", "KEYS", "PASS", "PW", "PWD", "AUTH", "AUTHORIZATION", "COOKIE", "SALT", "DSN"];
/// People choose the secrets with one of these in the name. Any other is too long to be a word, as in `SORT_KEY=name`.
const CHOSEN_SECRETS: &[&str] = &["PASS", "PW", "SECRET"];
const LONGEST_PLAIN_WORD: usize = 5;
/// Well-known services start their keys like this.
const KEY_PREFIXES: &[&str] =
    &["sk-", "sk_", "rk_", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "xox", "AKIA", "hf_", "npm_"];
const SHORTEST_PREFIXED_KEY: usize = 20;
/// A `.env` file with one of these endings holds placeholders.
const EXAMPLE_ENDINGS: &[&str] = &["example", "sample", "template", "dist"];
/// These values switch something on or off, whatever the variable is called.
const SWITCHES: &[&str] = &["true", "false", "none", "null", "enabled", "disabled"];
/// This many letters and digits in a row, with some of each, are no word.
const SHORTEST_RANDOM_RUN: usize = 12;

/// Pairs of a variable's name and its value.
#[derive(Default)]
pub struct ConfidentialValues {
    /// What `env.pass` takes from the caller.
    pub passed: BTreeSet<(String, String)>,
    /// What `before`, `--env`, the runner's flags and the project's `.env` files give. Many are plain settings.
    pub given: BTreeSet<(String, String)>,
    /// What tests keep of the caller's anyway. Only a part of such a value can be secret, as a proxy's password is.
    pub kept: BTreeSet<(String, String)>,
}

impl ConfidentialValues {
    /// `earlier_dotenvs` are the texts that [`dotenvs_beside`] gave before any test could change them.
    pub fn gather(host: &Host, registry: &Registry, earlier_dotenvs: &[String]) -> Self {
        let mut values = Self::default();
        values.kept.extend(as_text(from_caller::kept(host)).filter(|(_, value)| value.contains("://")));
        for family in registry.families.iter().chain(&registry.families_passing_as_overrides()) {
            values.passed.extend(as_text(from_caller::passed(host, family)));
            values.given.extend(family.env.from_flags.clone());
            for (index, word) in family.args.iter().enumerate() {
                let previous = if index == 0 { "" } else { &family.args[index - 1] };
                let named = named_values(previous, word).into_iter().filter(|(name, _)| !name.is_empty());
                values.given.extend(named.filter(|(name, value)| !secret_parts(name, value).is_empty()));
            }
            if let Some(before) = family.before_output.get() {
                values.given.extend(as_text(before.variables.iter().cloned().collect()));
            }
        }
        for text in read_dotenvs(untracked_files(host, &registry.root)).iter().chain(earlier_dotenvs) {
            values.given.extend(assignments(text));
        }
        values
    }
}

/// The values that a word of a command line may hold, each with the name that would mark it as a secret. A flag such as
/// `--token` does that just as a variable's name does.
pub fn named_values(previous: &str, word: &str) -> Vec<(String, String)> {
    let flag = if previous.starts_with('-') && !word.starts_with('-') { previous } else { "" };
    let mut values = Vec::new();
    for (name, value) in [(flag, word)].into_iter().chain(word.trim_start_matches("--env=").split_once('=')) {
        values.push((name.trim_start_matches('-').replace('-', "_").to_uppercase(), value.to_owned()));
    }
    values
}

fn as_text(env: Environment) -> impl Iterator<Item = (String, String)> {
    env.into_iter()
        .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()))
}

/// The texts of the `.env` files in this folder. Unlike the search for the others, this is quick enough for every run.
pub fn dotenvs_beside(root: &Path) -> Vec<String> {
    read_dotenvs(entries_of(root))
}

/// What git ignores or does not track, anywhere in the work tree. An ignored folder is not entered.
fn untracked_files(host: &Host, root: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for top in git::work_tree(root).into_iter().chain(host.developers_tree.clone()) {
        let command = "-c core.fsmonitor=false status --porcelain -z --no-renames --ignored=matching -uall";
        let listing = git::output(&top, &Vec::from_iter(command.split(' '))).unwrap_or_default();
        // Each entry is two letters, a space and a path.
        files.extend(git::entries(&listing).filter_map(|entry| Some(top.join(entry.to_str()?.get(3..)?))));
    }
    files
}

/// The texts of those files that are `.env` files.
fn read_dotenvs(files: impl IntoIterator<Item = PathBuf>) -> Vec<String> {
    let mut texts = Vec::new();
    for file in files.into_iter().filter(|file| is_dotenv(file)) {
        let is_example =
            file.extension().is_some_and(|ending| EXAMPLE_ENDINGS.iter().any(|known| ending == *known));
        if !is_example && file.metadata().is_ok_and(|found| found.is_file() && found.len() <= LARGEST_DOTENV)
        {
            texts.push(String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned());
        }
    }
    texts
}

/// Each `NAME=value` of a `.env` file. Dialects differ, so this skips what it cannot read and expands nothing.
fn assignments(text: &str) -> Vec<(String, String)> {
    static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"(?m)^[ \t\u{feff}]*(?:export[ \t]+)?([A-Za-z0-9_.]+)[ \t]*=[ \t]*";
        Regex::new(&format!(r#"{name}(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\r\n]*))"#))
            .expect("the pattern is valid")
    });
    let mut found = Vec::new();
    for parts in ASSIGNMENT.captures_iter(text) {
        let value = if let Some(quoted) = parts.get(2) {
            quoted.as_str().replace("\\n", "\n").replace("\\\"", "\"")
        } else if let Some(literal) = parts.get(3) {
            literal.as_str().to_owned()
        } else {
            parts[4].split(" #").next().unwrap_or_default().trim().to_owned()
        };
        found.push((parts[1].to_owned(), value));
    }
    found
}

/// What looks like a secret in a variable's value: all of it by the variable's name, and parts of it by their shape.
pub fn secret_parts(name: &str, value: &str) -> Vec<String> {
    // A variable such as `SSH_AUTH_SOCK` or `KEY_FILE` only says where a secret is.
    if value.starts_with('/') && std::env::split_paths(value).any(|path| is_in_existing_folder(&path)) {
        return Vec::new();
    }
    let mut parts = Vec::new();
    let may_be_short = CHOSEN_SECRETS.iter().any(|word| name.to_uppercase().contains(word));
    let is_plain_word = value.len() <= LONGEST_PLAIN_WORD && value.chars().all(char::is_alphanumeric);
    if is_secret_name(name) && (may_be_short || !is_plain_word) && !SWITCHES.contains(&&*value.to_lowercase())
    {
        parts.push(value.to_owned());
    }
    for login in value.split("://").skip(1).filter_map(|address| Some(address.rsplit_once('@')?.0)) {
        if let Some((_, password)) = login.split_once(':') {
            parts.push(password.to_owned());
            parts.push(percent_decode_str(password).decode_utf8_lossy().into_owned());
        }
    }
    for word in value.split(|c: char| c.is_whitespace() || "\"';,&?@:".contains(c)) {
        match word.split_once('=') {
            Some((inner_name, inner_value)) if is_secret_name(inner_name) => {
                parts.push(inner_value.to_owned())
            }
            _ => parts.extend(word.split(['/', '=']).filter(|part| looks_random(part)).map(str::to_owned)),
        }
    }
    parts.retain(|part| !part.is_empty());
    parts.dedup();
    parts
}

/// A key in Base64 may start with a slash too.
fn is_in_existing_folder(path: &Path) -> bool {
    path.ancestors().any(|folder| folder.parent().is_some() && folder.exists())
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_uppercase();
    let has_secret_ending = |part: &str| SECRET_ENDINGS.iter().any(|ending| part.ends_with(ending));
    SECRET_WORDS.iter().any(|word| name.contains(word)) || name.split(['_', '.', '-']).any(has_secret_ending)
}

fn looks_random(word: &str) -> bool {
    if word.len() >= SHORTEST_PREFIXED_KEY && KEY_PREFIXES.iter().any(|prefix| word.starts_with(prefix)) {
        return true;
    }
    word.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| {
        run.len() >= SHORTEST_RANDOM_RUN
            && run.contains(|c: char| c.is_ascii_digit())
            && run.contains(|c: char| c.is_ascii_alphabetic())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_known_by_its_name_or_its_shape() {
        for (name, value, expected) in [
            ("API_KEY", "hunter", &["hunter"][..]),
            ("PGPASSWORD", "a b", &["a b"]),
            ("APP_ENV", "development", &[]),
            ("AUTHOR", "Somebody", &[]),
            ("SORT_KEY", "name", &[]),
            ("MAX_TOKENS", "4096", &[]),
            ("ADMIN_PW", "1234", &["1234"]),
            ("STRIPE", "sk_test_abcdefghKLMNOP", &["sk_test_abcdefghKLMNOP"]),
            ("USE_AUTH", "True", &[]),
            ("KEY_FILE", "/etc/no/key-4Kq9Zx7Wm2abc", &[]),
            ("DATABASE_URL", "postgres://localhost:5432/app_test", &[]),
            ("HTTP_PROXY", "http://me:p%40ss@proxy:3128", &["p%40ss", "p@ss"]),
            ("FEED", "https://example.org/a?page=2&api_key=abcd", &["abcd"]),
            ("DB", "host=db password=abcd", &["abcd"]),
            ("OPENAI", "sk-4Kq9Zx7Wm2abc", &["sk-4Kq9Zx7Wm2abc"]),
        ] {
            assert_eq!(secret_parts(name, value), expected, "{name}");
        }
    }

    #[test]
    fn reads_a_dotenv_as_people_write_it() {
        let text = "\u{feff}A=1 # one\r\n# B=2\nexport C = 'x #y'\nnonsense\nD=\"two\nlines\"\nE=\n";
        let found = assignments(text);
        let found: Vec<(&str, &str)> = found.iter().map(|(name, value)| (&**name, &**value)).collect();
        assert_eq!(found, [("A", "1"), ("C", "x #y"), ("D", "two\nlines"), ("E", "")]);
    }
}
