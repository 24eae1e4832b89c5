//! For `init`: turns the `test` script of the top `package.json` into families.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::commands::RunnerCommand;
use super::coverage_tool::CoverageSettings;
use super::discovery::{NOT_INSTALLED, read_listing};
use super::keys::SYNTAX;
use super::package::{NodePackage, test_script};
use super::runner_line::NodeRunner;
use super::script_steps::{ScriptPlan, ScriptStep};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::text::shell_word;
use crate::config::Registry;
use crate::kinds::init::{DraftRequest, FamilyDraft, kind_line, list_line, numbered_name, parallel_hint};
use crate::kinds::init_files::FileSuite;
use crate::kinds::own_command::TestRunner;
use crate::model::{Lister, Listing, template};

const INSTALLED_FIRST: &str = "${PWD}/node_modules/.bin:${PATH}";

/// Where the script stays whole, this gives only a remark. The family is then drafted with the other commands.
pub fn drafts(request: &DraftRequest, lister: &mut dyn Lister) -> Result<Vec<FamilyDraft>> {
    let DraftRequest { root, host, trial, own } = *request;
    if test_script(root).is_none() {
        return Ok(Vec::new());
    }
    let package = NodePackage::read(root);
    let whole =
        |why: String| Ok(vec![FamilyDraft::remark(format!("`npm test` stays whole, as one test: {why}"))]);
    let plan = match ScriptPlan::of(&package) {
        Ok(plan) => plan,
        // A script that starts bats or the like is left to those kinds.
        Err(_) if own.is_npm_test() && own.runs_files() => return Ok(Vec::new()),
        Err(why) => return whole(why),
    };
    if CoverageSettings::read(root, &plan.line.coverage_tool).may_load_code() {
        return whole(format!("{} may load code that the tests need", plan.tests.tool()));
    }
    let mut drafts = ScriptFamilies::new(root, &package, host).drafts(&plan);
    // Until the project is built, its runner may well find nothing.
    if plan.before.is_empty() {
        let answer = try_listing(&plan, trial, host, lister)?;
        match read_listing(plan.line.runner, &answer, root) {
            Ok(listing) => drafts[0].builds_used = builds_named_in(root, listing.files)?,
            Err(_) if answer.exit == NOT_INSTALLED => {}
            Err(error) => return whole(error.message().lines().next().unwrap_or_default().to_owned()),
        }
    }
    Ok(drafts)
}

/// The flags of the Cargo builds whose programs these tests name.
fn builds_named_in(root: &Path, files: Vec<PathBuf>) -> Result<Vec<&'static str>> {
    let files = files.into_iter().map(|file| (file, String::new())).collect();
    FileSuite { files, seldom_runs_programs: true, ..FileSuite::default() }.builds_used(root)
}

fn try_listing(plan: &ScriptPlan, trial: &Registry, host: &Host, lister: &mut dyn Lister) -> Result<Listing> {
    let (id, family) = trial.families_of(&SYNTAX).next().expect("the kind lists with its tools");
    let mut listing = RunnerCommand::new(&trial.root, host, family, &plan.line).listing(&[]);
    let variables = plan.tests.variables.iter().map(|(name, value)| (name.into(), value.into()));
    Arc::make_mut(&mut listing.env).extend(variables);
    Ok(lister.list(vec![(id, listing)])?.remove(0))
}

struct ScriptFamilies {
    /// The words before a program. Under Yarn's Plug'n'Play there is no `node_modules` to find it in.
    starter: &'static str,
}

impl ScriptFamilies {
    fn new(root: &Path, package: &NodePackage, host: &Host) -> Self {
        let is_plug_and_play = root.join(".pnp.cjs").is_file() && package.manager(root, host) == "yarn";
        Self { starter: if is_plug_and_play { "yarn exec " } else { "" } }
    }

    fn drafts(&self, plan: &ScriptPlan) -> Vec<FamilyDraft> {
        let mut drafts = vec![self.of_runner(plan)];
        let mut uses = HashMap::new();
        for step in &plan.after {
            let index = uses.entry(step.tool()).and_modify(|index| *index += 1).or_insert(0);
            drafts.push(self.of_check(&numbered_name(step.tool(), *index), step));
        }
        let steps = Vec::from_iter(plan.before.iter().map(|step| self.shell_command(step))).join(" && ");
        let before = toml::Value::from(format!(r#"PATH="$PWD/node_modules/.bin:$PATH" && {steps}"#));
        for draft in &mut drafts {
            draft.runner = Some(TestRunner::Node);
            if !plan.before.is_empty() {
                draft.add_line(format!("before = {before}  # as the `test` script does"));
                draft.has_before = true;
            }
        }
        drafts
    }

    fn of_runner(&self, plan: &ScriptPlan) -> FamilyDraft {
        let name = plan.line.runner.to_string();
        let script = toml::Value::from(format!("{}{}", self.starter, plan.tests.written()));
        let mut lines = vec![kind_line(&SYNTAX), format!("script = {script}")];
        lines.extend(variables_line(&plan.tests, &[]));
        let limits_itself =
            plan.line.arguments.iter().any(|word| {
                ["--test-concurrency", "-isolation"].iter().any(|option| word.text.contains(option))
            });
        lines.push(if plan.line.runner == NodeRunner::Node && !limits_itself {
            "parallel = true  # as under `node --test`".to_owned()
        } else {
            parallel_hint(&name)
        });
        FamilyDraft::new(
            &name,
            "Each file that the runner finds is a test, with its own tests as cases.",
            lines,
        )
    }

    fn of_check(&self, name: &str, step: &ScriptStep) -> FamilyDraft {
        let line = format!("{}{}", self.starter, step.written());
        let mut lines = vec!["kind = \"command\"".to_owned(), list_line("command", &["sh", "-c", &line])];
        lines.extend(variables_line(step, &[("PATH", INSTALLED_FIRST)]));
        FamilyDraft::new(name, "The `test` script runs this after the tests.", lines)
    }

    fn shell_command(&self, step: &ScriptStep) -> String {
        let variables = step.variables.iter().map(|(name, value)| format!("{name}={} ", shell_word(value)));
        format!("{}{}{}", String::from_iter(variables), self.starter, step.written())
    }
}

fn variables_line(step: &ScriptStep, templates: &[(&str, &str)]) -> Option<String> {
    let mut table = toml::Table::new();
    for (name, value) in templates {
        table.insert(name.to_string(), (*value).into());
    }
    for (name, value) in &step.variables {
        table.insert(name.clone(), template::literal(value).into());
    }
    if table.is_empty() { None } else { Some(format!("env.set = {}", toml::Value::from(table))) }
}
