//! Looks at a project, and drafts its first registry.

mod cargo;
mod files;
mod python;
mod shell;

use std::fmt::Write;
use std::path::Path;

use crate::base::error::Result;
use crate::base::host::Host;

/// One `[family.NAME]` table.
pub struct Draft {
    pub name: String,
    comment: String,
    lines: Vec<String>,
    /// Offered, not used.
    pub commented_out: bool,
}

impl Draft {
    fn new(name: &str, comment: &str, lines: impl IntoIterator<Item = String>) -> Self {
        Self {
            name: name.to_owned(),
            comment: comment.to_owned(),
            lines: lines.into_iter().collect(),
            commented_out: false,
        }
    }
}

pub fn look(root: &Path, host: &Host) -> Result<Vec<Draft>> {
    let mut drafts = cargo::drafts(root, host)?;
    drafts.extend(files::drafts(root, python::tests(root)?)?);
    drafts.extend(files::drafts(root, shell::bats_tests(root)?)?);
    drafts.extend(files::drafts(root, shell::tests(root)?)?);

    let text = |file: &str| files::text(&root.join(file));
    let has_test_rule = |file: &str| {
        let rules = text(file);
        let mut rules = rules
            .lines()
            .filter(|line| !line.starts_with(['\t', '#']))
            .filter_map(|line| line.split_once(':'));
        rules.any(|(targets, rest)| {
            !rest.starts_with('=')
                && !targets.contains('=')
                && targets.split(' ').any(|target| target == "test")
        })
    };
    let package: serde_json::Value = serde_json::from_str(&text("package.json")).unwrap_or_default();
    let npm_test = package["scripts"]["test"].as_str().filter(|script| !script.contains("no test specified"));

    if root.join("go.mod").is_file() {
        drafts.push(command("go", &["go", "test", "./..."], false));
    }
    if let Some(script) = npm_test {
        let repeats = ["bats", "pytest", "cargo ", ".sh"].iter().any(|word| script.contains(word));
        drafts.push(command("npm", &["npm", "test"], repeats && !drafts.is_empty()));
    }
    if ["GNUmakefile", "makefile", "Makefile"].into_iter().any(has_test_rule) {
        drafts.push(command("make", &["make", "test"], !drafts.is_empty()));
    }
    Ok(drafts)
}

fn command(name: &str, words: &[&str], may_repeat: bool) -> Draft {
    let comment = if may_repeat {
        "This may run the tests above again. If it runs others, take it in."
    } else {
        "The whole command is one test, in one sandbox."
    };
    let lines = ["kind = \"command\"".to_owned(), list("command", words)];
    Draft { commented_out: may_repeat, ..Draft::new(name, comment, lines) }
}

pub fn render(drafts: &[Draft]) -> String {
    let mut text = String::from(
        "# Tripline's registry. `tripline test` runs each of these tests in a sandbox of its own.\n\
         version = 1\n\n\
         # Tests start from a clean environment. To let more of your variables through:\n\
         # [env]\n\
         # pass = [\"RUST_LOG\", \"MYAPP_*\"]\n",
    );
    for draft in drafts {
        let mark = if draft.commented_out { "# " } else { "" };
        let _ = writeln!(text, "\n# {}\n{mark}[family.{}]", draft.comment, draft.name);
        for line in &draft.lines {
            let _ = writeln!(text, "{mark}{line}");
        }
    }
    text
}

/// `key = [...]`, on several lines if it is long.
fn list(key: &str, items: &[impl AsRef<str>]) -> String {
    let items: Vec<String> = items.iter().map(|item| toml::Value::from(item.as_ref()).to_string()).collect();
    let line = format!("{key} = [{}]", items.join(", "));
    if line.len() <= 100 { line } else { format!("{key} = [\n    {},\n]", items.join(",\n    ")) }
}
