//! Words a diagnosis: each cause, and the change to the registry that would mend it.

use std::path::PathBuf;

use super::search::{Cause, Diagnosis};
use crate::base::glob;
use crate::base::text::{listed, one_line, shell_word};
use crate::config::Family;
use crate::kinds::kind_of;
use crate::model::{InPane, Status, Tool, variables};
use crate::report::Wording;

/// The lines that tell the user of a diagnosis of a test in `family`.
pub fn describe(diagnosis: &Diagnosis, family: &Family, wording: &Wording) -> Vec<String> {
    let mut advice = AdviceLines { family, wording, lines: Vec::new() };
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
    if diagnosis.causes.is_empty() {
        advice.say(match diagnosis.clean {
            Some(Status::Pass) => "It does the same with your variables restored.",
            Some(Status::Tripped) => "No variable changes that; its findings say what it tried.",
            _ => "Nothing that was tried changes that.",
        });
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
            Cause::EmptyHome => {
                self.say("It passes with your real HOME, so it needs a file that its empty one lacks.");
                self.fix(&format!(
                    "make that file with `setup = '...'` in [family.{family}], or in the test"
                ));
            }
        }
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
