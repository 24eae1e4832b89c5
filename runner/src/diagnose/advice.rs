//! Words a diagnosis: each cause, and the change to the registry that would mend it.

use std::path::{Path, PathBuf};

use super::neighbours::NeighbourEffect;
use super::search::{Cause, Diagnosis};
use crate::base::glob;
use crate::base::text::{counted, listed, one_line, shell_word, some_of};
use crate::config::Family;
use crate::kinds::kind_of;
use crate::model::{InPane, Resource, Status, TestCase, Tool, variables};
use crate::report::Wording;

const MOST_NAMED: usize = 3;

/// The lines that tell the user of a diagnosis of a test in `family`.
pub fn describe(diagnosis: &Diagnosis, test: &TestCase, family: &Family, wording: &Wording) -> Vec<String> {
    let mut advice = AdviceLines { test, family, wording, lines: Vec::new() };
    if let Some(clean) = diagnosis.clean {
        advice.say(format!("It {} in the clean environment.", verb(clean)));
    }
    for cause in &diagnosis.causes {
        advice.cause(cause);
        // Nothing else that was seen of a flaky test means anything.
        if matches!(cause, Cause::Flaky(..)) {
            return advice.lines;
        }
    }
    let needs_neighbours = matches!(diagnosis.neighbours, Some(NeighbourEffect::Needs(_)));
    let is_unexplained = diagnosis.causes.is_empty() && !needs_neighbours;
    if is_unexplained {
        advice.say(match diagnosis.clean {
            Some(Status::Pass) => "It does the same with your variables restored.",
            Some(Status::Tripped) => "No variable changes that; its findings say what it tried.",
            _ => "Nothing that was tried changes that.",
        });
    }
    if let Some(effect) = &diagnosis.neighbours {
        advice.neighbours(effect);
    }
    if is_unexplained && family.kind.has_own_key("cwd") && !diagnosis.untried_folders.is_empty() {
        advice.untried_folders(&diagnosis.untried_folders);
    }
    if !diagnosis.untried.is_empty() {
        advice.say(format!("Untried: {}", one_line(&listed(&diagnosis.untried))));
        advice.say(
            "  These lead to something live or to your real home, \
             and the guards in force would not make that harmless.",
        );
    }
    advice.lines
}

struct AdviceLines<'a> {
    test: &'a TestCase,
    family: &'a Family,
    wording: &'a Wording<'a>,
    lines: Vec<String>,
}

impl AdviceLines<'_> {
    fn cause(&mut self, cause: &Cause) {
        let family = &self.family.name;
        match cause {
            Cause::Flaky(first, second) => {
                self.lines.clear();
                self.say(format!(
                    "It is flaky: under the same conditions it {}, and then it {}.",
                    verb(*first),
                    verb(*second)
                ));
            }
            Cause::Restored(names, status) => self.restored(names, *status),
            Cause::Inherited(names) => self.inherited(names),
            Cause::Files { read, share, status } => self.files(read, share, *status),
            Cause::Labs { tools, in_pane, status } => self.labs(tools, *in_pane, *status),
            Cause::Layers(layers) => {
                self.say(format!("It passes without the layer {}.", listed(layers.iter())));
                let switches = listed(layers.iter().map(|layer| format!("{layer} = false")));
                self.fix_by_adding(&format!("layers = {{ {switches} }}"));
            }
            Cause::ObserveBy(mechanism) => {
                self.say(format!("It passes when the observer works by {mechanism}."));
                self.fix_by_adding(&format!("observe-by = \"{mechanism}\""));
            }
            Cause::Shims => {
                self.say("It passes without the shims that tripline puts first on its PATH.");
                self.fix_by_adding("shims = false");
            }
            Cause::Forked => {
                self.say(
                    "It passes in a new process, so something that its imports keep does not suit a fork.",
                );
                self.fix_by_adding("fork = false");
            }
            Cause::OtherTests(names, status) => self.other_tests(names, *status),
            Cause::Folder(folder) => self.folder(folder),
            Cause::OwnCargoHome => {
                self.say("It passes with a CARGO_HOME of its own, to which it may write.");
                self.fix_by_adding(r#"env = { pass = ["!CARGO_HOME"] }"#);
            }
            Cause::EmptyHome => {
                self.say("It passes with your real HOME, so it needs a file that its empty one lacks.");
                self.fix(&format!(
                    "make that file with `setup = '...'` in [family.{family}], or in the test"
                ));
            }
        }
    }

    fn folder(&mut self, folder: &Path) {
        let folder = toml::Value::from(&*folder.to_string_lossy());
        self.say(one_line(&format!("It passes when it starts in the folder {folder}.")));
        if self.family.kind.has_own_key("cwd") {
            self.fix_by_adding(&one_line(&format!("cwd = {folder}")));
        } else {
            self.fix(&format!(
                "have it change to that folder, or find its files from its own path; a {} family has no `cwd`",
                self.family.kind.name
            ));
        }
    }

    fn untried_folders(&mut self, folders: &[PathBuf]) {
        let names = listed(folders.iter().map(|folder| toml::Value::from(&*folder.to_string_lossy())));
        self.say(one_line(&format!("Untried: starting it in {names}")));
        self.say(format!(
            "  Only the observer makes that harmless. If your own command starts it there, set `cwd` in [family.{}].",
            self.family.name
        ));
    }

    fn neighbours(&mut self, effect: &NeighbourEffect) {
        let family = self.family;
        match effect {
            NeighbourEffect::Beside(tests, status, shared) => {
                let both_use = self.both_use(shared);
                self.say(format!("It {} while {} runs beside it{both_use}.", verb(*status), names(tests)));
                self.keep_apart(tests);
            }
            NeighbourEffect::OnlyShares(test, shared) => {
                let tests = std::slice::from_ref(test);
                let both_use = self.both_use(shared);
                self.say(format!(
                    "It was not seen to fail beside {}, but they may collide{both_use}.",
                    names(tests)
                ));
                self.keep_apart(tests);
            }
            NeighbourEffect::PollutedProcess(tests, status) => {
                self.say(format!(
                    "It {} after {} in one process, and passes in its own.",
                    verb(*status),
                    names(tests)
                ));
                let setting = kind_of(family).setting_that_parts_tests(family);
                self.fix(&format!(
                    "have {} clean up, or set `{setting}` in [family.{}]",
                    names(tests),
                    family.name
                ));
            }
            NeighbourEffect::After(tests, status, shared) => {
                let both_use = self.both_use(shared);
                self.say(format!("It {} right after {}{both_use}.", verb(*status), names(tests)));
                self.fix("have the tests keep their files in $TMPDIR, which is each one's own");
            }
            NeighbourEffect::EverSince(tests, status, shared) => {
                let both_use = self.both_use(shared);
                self.say(format!("Since {} ran, it {} even alone{both_use}.", names(tests), verb(*status)));
                self.fix("remove what was left, and have the tests keep their files in $TMPDIR");
            }
            NeighbourEffect::Needs(tests) => {
                self.say(format!(
                    "It depends on another test: it passes after {}, in one process.",
                    names(tests)
                ));
                // A serial family runs in its runner's order, and so in one process where its kind reuses one.
                if self.test.order.is_some() && family.parallel {
                    self.fix(&format!(
                        "have it set up what it needs, or set `parallel = false` in [family.{}]",
                        family.name
                    ));
                } else {
                    self.fix("have it set up what it needs itself");
                }
            }
            NeighbourEffect::Passes { tried, all } => {
                let others = counted(*all, "other test", "other tests");
                self.say(format!("It also passes with {tried} of its family's {others}."));
                if family.parallel {
                    self.suggest_prove("if it fails only in a whole run");
                }
            }
            NeighbourEffect::Escaped(findings) => {
                self.say(
                    "Its neighbours were tried no further, as a guard tripped with no observer to block it:",
                );
                for finding in findings {
                    self.say(format!("  {}", one_line(finding)));
                }
            }
            NeighbourEffect::Unlisted => {
                self.say("Untried: its neighbours, as its family cannot be listed whole")
            }
        }
    }

    /// The end of a sentence that names what tests share.
    fn both_use(&self, shared: &[Resource]) -> String {
        if shared.is_empty() {
            return String::new();
        }
        let resources = some_of(shared.iter().map(|resource| self.wording.resource(resource)), MOST_NAMED);
        format!(": they share {}", one_line(&resources))
    }

    fn keep_apart(&mut self, others: &[String]) {
        self.fix(&format!(
            "give each its own files and ports, or set `parallel = false` in [family.{}]",
            self.family.name
        ));
        let ids = others.iter().map(String::as_str).chain([self.test.id.as_str()]);
        let expression = toml::Value::from(Vec::from_iter(ids.map(expression_for)).join(" or "));
        self.say(one_line(&format!(
            "  or keep only these apart: add an [[override]] with `match = {expression}` and `lock = \"shared\"`"
        )));
        self.suggest_prove("for others that collide");
    }

    fn suggest_prove(&mut self, when: &str) {
        self.say(format!("  {when}, run `tripline prove --family {}`", shell_word(&self.family.name)));
    }

    fn other_tests(&mut self, names: &[String], status: Status) {
        let names = one_line(&listed(names)).into_owned();
        self.say(format!(
            "It depends on an earlier test: it {} after {names}, in one process and sandbox.",
            verb(status)
        ));
        let family = &self.family.name;
        if status == Status::Pass {
            let setting = kind_of(self.family).setting_that_joins_tests();
            self.fix(&format!("have it set up what it needs, or set `{setting}` in [family.{family}]"));
        } else {
            let remedy = kind_of(self.family).setting_that_parts_tests(self.family);
            self.fix(&format!("have {names} clean up, or set `{remedy}` in [family.{family}]"));
        }
    }

    fn restored(&mut self, names: &[String], status: Status) {
        let together = if names.len() > 1 { " together" } else { "" };
        self.say(format!("It {} with your {}{together}.", verb(status), one_line(&listed(names))));
        if status == Status::Pass {
            self.fix_by_adding(&format!("env = {{ pass = {} }}", toml_list(names)));
        } else {
            self.fix(&format!(
                "none in the registry, if `env.pass` stays without it; outside tripline, use `env -u {}`",
                shell_word(&names[0])
            ));
        }
    }

    fn inherited(&mut self, names: &[String]) {
        self.say(format!("It passes without your {}, which it is given.", one_line(&listed(names))));
        // `env.pass` cannot take away a variable that every test keeps.
        if names.iter().any(|name| variables::is_kept(name.as_ref())) {
            let emptied = listed(names.iter().map(|name| format!("{name} = \"\"")));
            self.fix_by_adding(&format!("env = {{ set = {{ {emptied} }} }}"));
        } else {
            let negated: Vec<String> = names.iter().map(|name| format!("!{name}")).collect();
            self.fix_by_adding(&format!("env = {{ pass = {} }}", toml_list(&negated)));
        }
    }

    fn files(&mut self, read: &[PathBuf], share: &[PathBuf], status: Status) {
        let read: Vec<String> = read.iter().map(|path| self.wording.path(path)).collect();
        let share: Vec<String> = share.iter().map(|path| format!("~/{}", path.display())).collect();
        self.say(format!("It {} with your {}.", verb(status), one_line(&listed(share.iter().chain(&read)))));
        if !share.is_empty() {
            self.fix_by_adding(&format!("share = {}", toml_list(&share)));
        }
        if !read.is_empty() {
            let globs: Vec<String> = read.iter().map(|path| glob::escape(path).to_string()).collect();
            self.fix_by_adding(&format!("allow = {{ read = {} }}", toml_list(&globs)));
        }
    }

    fn labs(&mut self, tools: &[Tool], in_pane: InPane, status: Status) {
        let place = match in_pane {
            InPane::No => "outside the stand-in's pane",
            InPane::Default => "in a pane of the stand-in",
            InPane::Named => "in a pane of a named stand-in",
        };
        let mut keys = format!("`in-pane = {}`", in_pane.as_toml());
        if tools.is_empty() {
            self.say(format!("It {} {place}.", verb(status)));
        } else {
            self.say(format!("It {} with labs of {}, {place}.", verb(status), listed(tools)));
            let all: Vec<String> = self.family.labs.iter().chain(tools).map(Tool::to_string).collect();
            keys = format!("`labs = {}` and {keys}", toml_list(&all));
        }
        let change = format!("set {keys} in [family.{}]", self.family.name);
        if status == Status::Pass {
            self.fix(&change);
        } else {
            self.say(format!("  to see the call that would reach your live session, {change}"));
        }
    }

    fn say(&mut self, line: impl Into<String>) {
        self.lines.push(line.into());
    }

    fn fix(&mut self, change: &str) {
        self.say(format!("  fix: {change}"));
    }

    fn fix_by_adding(&mut self, toml: &str) {
        self.fix(&format!("add `{toml}` to [family.{}]", self.family.name));
    }
}

fn names(tests: &[String]) -> String {
    one_line(&some_of(tests, MOST_NAMED)).into_owned()
}

/// An expression as for `-k` that takes this test. Such an expression cannot quote, so it asks for each word of the id.
fn expression_for(id: &str) -> String {
    let mut words = Vec::from_iter(id.split(|c: char| c.is_whitespace() || c == '(' || c == ')'));
    words.retain(|word| !["", "and", "or", "not"].contains(&&*word.to_lowercase()));
    words.join(" and ")
}

fn toml_list(items: &[String]) -> String {
    format!("[{}]", listed(items.iter().map(|item| toml::Value::from(item.as_str()))))
}

/// What follows "It" for a test that ends with this status.
fn verb(status: Status) -> &'static str {
    match status {
        Status::Pass => "passes",
        Status::Fail => "fails",
        Status::Skip => "skips",
        Status::Timeout => "times out",
        Status::Tripped => "trips a guard",
        Status::Cancelled => "is cancelled",
        Status::Cached => "is cached",
    }
}
