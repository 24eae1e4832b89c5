//! Follows the tasks of a justfile, the scripts of `package.json` and the commands of `tox.ini`.

use std::collections::BTreeMap;

use regex::{Captures, Regex};

use super::builtins::add_node_programs;
use super::follower::Follower;
use super::names::is_chore;
use super::reading::COST_OF_FILE;
use super::shell::{ShellState, assignment};
use super::values::{self, UNKNOWN};
use crate::base::text::shell_word;
use crate::kinds::node::package_script;

const JUSTFILES: [&str; 3] = ["justfile", "Justfile", ".justfile"];

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is fixed")
}

impl Follower<'_> {
    /// Follows `npm run NAME` and the like. Returns `None` for any other call of a package manager.
    pub(super) fn follow_npm(&mut self, arguments: &[String], mut shell: ShellState) -> Option<()> {
        let mut words = Vec::from_iter(arguments.iter().map(String::as_str));
        words.retain(|word| !["-s", "--silent", "run", "run-script"].contains(word));
        let (name, more) = match words[..] {
            [name] => (name, &[][..]),
            [name, "--", ref more @ ..] => (name, more),
            _ => return None,
        };
        self.read(&shell.folder, "package.json")?;
        let folder = self.root.join(&shell.folder);
        let mut line = package_script(&folder, name).filter(|line| !line.contains("no test specified"))?;
        for word in more {
            line = format!("{line} {}", shell_word(word));
        }
        add_node_programs(&mut shell);
        let first = self.steps.len();
        let [before, after] = ["pre", "post"].map(|when| package_script(&folder, &format!("{when}{name}")));
        for line in [before, Some(line), after].into_iter().flatten() {
            self.follow_line(&line, shell.clone());
        }
        if is_chore(name) {
            self.mark_chores_from(first);
        }
        Some(())
    }

    /// Follows one recipe that is given no arguments.
    pub(super) fn follow_just(&mut self, arguments: &[String], mut shell: ShellState) -> Option<()> {
        let [name] = arguments else { return None };
        let file = JUSTFILES.iter().find(|file| self.is_file(&shell.folder, file))?;
        // Building the patterns below takes as long as reading many files.
        self.spend(16 * COST_OF_FILE);
        let text = self.read(&shell.folder, file)?.replace("\\\n", " ");
        let header = format!(
            r"(?m)^(\[.*\]\n)?@?{}( [^:\n]*)?:([^=\n].*)?$((?:\n(?:[ \t].*)?)*)",
            regex::escape(name)
        );
        let recipe = Regex::new(&header).ok()?.captures(&text)?;
        let [attribute, parameters, dependencies, body] =
            [1, 2, 3, 4].map(|group| recipe.get(group).map_or("", |found| found.as_str()));

        let mut variables = BTreeMap::from([("justfile_directory()", values::absolute(&shell.folder))]);
        for found in regex(r"(?m)^(export )?([\w-]+) *:= *(.*)$").captures_iter(&text) {
            let (name, value) = (found.get(2)?.as_str(), just_string(&found[3]));
            if found.get(1).is_some() {
                shell.export(name, value.clone());
            }
            variables.insert(name, value);
        }
        for found in regex(r#"([\w-]+)(?:=("[^"]*"|'[^']*'|\S+))?"#).captures_iter(parameters) {
            variables.insert(
                found.get(1)?.as_str(),
                just_string(found.get(2).map_or("''", |value| value.as_str())),
            );
        }

        let first = self.steps.len();
        for dependency in dependencies.split('#').next()?.split_whitespace().filter(|word| *word != "&&") {
            self.follow_program(&["just".to_owned(), dependency.to_owned()], shell.clone());
        }
        let body = regex(r"\{\{ *(.*?) *\}\}").replace_all(body, |found: &Captures| {
            variables
                .get(&found[1])
                .filter(|value| self.spend(value.len()))
                .cloned()
                .unwrap_or_else(|| UNKNOWN.to_owned())
        });
        if body.trim_start().starts_with("#!") {
            self.follow_line(&body, shell);
        } else {
            for line in body.lines() {
                self.follow_recipe_line(line, shell.clone());
            }
        }
        // These settings change the folder or the variables of recipes.
        if attribute.contains("working-directory")
            || regex(r"(?m)^set (dotenv|export|working)").is_match(&text)
        {
            self.doubt_from(first);
        }
        if is_chore(name) {
            self.mark_chores_from(first);
        }
        Some(())
    }

    /// Follows the commands that all of tox's environments share.
    pub(super) fn follow_tox(&mut self, mut shell: ShellState) -> Option<()> {
        let text = self.read(&shell.folder, "tox.ini")?.replace("\\\n", " ");
        let (_, section) = text.split_once("[testenv]")?;
        let section = section.split("\n[").next()?;
        let folder = values::absolute(&shell.folder);
        let setting = |key: &str| {
            let found = regex(&format!(r"(?m)^{key} *=(.*(?:\n[ \t#].*)*)")).captures(section)?;
            Some(tox_lines(&found[1], &folder))
        };
        for line in setting("set_?env").unwrap_or_default() {
            let (name, value) = line.split_once('=').unwrap_or_default();
            if assignment(&format!("{}=", name.trim())).is_some() {
                shell.export(name.trim(), value.trim().to_owned());
            }
        }
        let first = self.steps.len();
        for line in setting("commands")? {
            self.follow_line(&line, shell.clone());
        }
        if setting("change_?dir").is_some() {
            self.doubt_from(first);
        }
        Some(())
    }
}

fn just_string(written: &str) -> String {
    let found = regex(r#"^(?:"([^"\\]*)"|'([^']*)')\s*(?:#.*)?$"#).captures(written);
    found.and_then(|found| found.get(1).or(found.get(2))).map_or(UNKNOWN, |text| text.as_str()).to_owned()
}

/// The lines of a value, with tox's substitutions made. A line for only some environments keeps its prefix.
fn tox_lines(value: &str, folder: &str) -> Vec<String> {
    let innermost = regex(r"\{([^{}]*)\}");
    let mut text = value.replace("[]", "");
    while innermost.is_match(&text) {
        let replaced =
            innermost.replace_all(&text, |found: &Captures| tox_substitution(&found[1], folder).to_owned());
        text = replaced.into_owned();
    }
    text.lines().map(|line| line.trim().to_owned()).collect()
}

/// What tox puts in place of `{inner}`.
fn tox_substitution<'a>(inner: &'a str, folder: &'a str) -> &'a str {
    match inner {
        "toxinidir" | "tox_root" => folder,
        "envpython" | "env_python" => "python",
        "posargs" => "",
        "/" | ":" => inner,
        _ => match inner.split_once(':') {
            Some(("posargs", default)) => default,
            // A test gets none of the caller's variables, so the default in `{env:NAME:DEFAULT}` holds.
            Some(("env", rest)) => rest.split_once(':').map_or(UNKNOWN, |(_, default)| default),
            Some(("tty", _)) => "",
            _ => UNKNOWN,
        },
    }
}
