//! Decides whether the project's own command can be taken apart into families, or must stay whole.

use std::path::Path;

use super::OwnCommand;
use super::file_runs::FileRun;
use super::steps::{StepKind, TestRunner, TestStep};
use super::values::{as_word, variables_line};
use crate::kinds::init::list_line;

/// With more ways to start than this, the files are likely to be the steps of one test.
const MOST_FAMILIES: usize = 8;

/// What becomes of the tests that no runner finds by itself.
#[derive(Default)]
pub struct ShellPlan {
    /// If the command stays whole, why. Nothing else is then filled in.
    pub whole_because: Option<String>,
    /// The `lines` of each hold every key that says how its files start.
    pub runs: Vec<FileRun>,
    /// The keys of a command family, for each step whose tests cannot be told apart.
    pub suites: Vec<Vec<String>>,
}

impl ShellPlan {
    /// `drafted` are the runners that have got a family.
    pub fn of(own: &OwnCommand, drafted: &[TestRunner]) -> Self {
        Self::taken_apart(own, drafted)
            .unwrap_or_else(|why| Self { whole_because: Some(why), ..Self::default() })
    }

    fn taken_apart(own: &OwnCommand, drafted: &[TestRunner]) -> Result<Self, String> {
        if own.is_over_budget {
            return Err("it is too much for tripline to read".to_owned());
        }
        if let Some(step) = own.steps.iter().find(|step| step.has_secret && step.runs_tests()) {
            return Err(format!("`{}` gets a variable that looks like a secret", step.shown()));
        }
        for step in &own.steps {
            let StepKind::Runner(runner) = step.kind else { continue };
            // Only the top package.json gets families.
            if !drafted.contains(&runner) || (runner == TestRunner::Node && step.folder != Path::new("")) {
                return Err(format!("no family can stand in for `{}`", step.shown()));
            }
        }
        let is_of_shell = |step: &&TestStep| matches!(step.kind, StepKind::Files(_) | StepKind::Suite);
        let tests = Vec::from_iter(own.steps.iter().filter(is_of_shell));
        // Beside a runner's tests, a script such as `test.sh` that nothing calls may be anything.
        let is_stray = own.script.is_some() && own.steps.iter().all(|step| step.kind == StepKind::Suite);
        if !drafted.is_empty() && (tests.is_empty() || is_stray) {
            return Ok(Self::default());
        }
        if let Some(why) = own.unread_reason() {
            return Err(why);
        }
        if let Some(step) = own.steps.iter().find(|step| step.kind == StepKind::Other) {
            return Err(format!("tripline cannot tell what `{}` does for the tests", step.shown()));
        }
        if let Some(first) = tests.first()
            && own.steps.iter().all(|step| step.kind == StepKind::Suite)
        {
            return Err(format!("tripline cannot tell the tests of `{}` apart", first.shown()));
        }

        let mut plan = Self::default();
        for step in tests {
            let unclear = || format!("tripline cannot tell just how `{}` starts", step.shown());
            let lines = starting_lines(step).ok_or_else(unclear)?;
            if let StepKind::Files(run) = &step.kind {
                plan.add_run(FileRun { lines, ..run.clone() })?;
            } else {
                plan.suites.push(lines);
            }
        }
        if plan.runs.len() + plan.suites.len() > MOST_FAMILIES {
            return Err("its tests start in too many different ways".to_owned());
        }
        Ok(plan)
    }

    fn add_run(&mut self, run: FileRun) -> Result<(), String> {
        for (file, _) in &run.files {
            if self.runs.iter().any(|earlier| earlier.has(file)) {
                return Err(format!("it runs {} more than once", file.display()));
            }
        }
        match self
            .runs
            .iter_mut()
            .find(|earlier| earlier.is_bats == run.is_bats && earlier.lines == run.lines)
        {
            Some(earlier) => {
                earlier.is_parallel &= run.is_parallel;
                earlier.files.extend(run.files);
            }
            None => self.runs.push(run),
        }
        Ok(())
    }
}

/// The keys with which a family starts its tests as the step does. `None` if no keys can say that.
fn starting_lines(step: &TestStep) -> Option<Vec<String>> {
    let mut lines = Vec::from_iter(cwd_line(&step.folder));
    if let StepKind::Files(run) = &step.kind {
        for (key, words) in [("command", &run.command), ("args", &run.args)] {
            if !words.is_empty() {
                lines.push(list_line(key, words));
            }
        }
        lines.extend_from_slice(&run.lines);
    } else {
        let words: Option<Vec<String>> = step.words.iter().map(|word| as_word(&step.folder, word)).collect();
        lines.push(list_line("command", &words?));
    }
    let (variables, lost) = variables_line(&step.variables, &step.folder, |_| true);
    lines.extend(variables);
    (step.is_certain && lost.is_empty()).then_some(lines)
}

/// The line `cwd = ...`, or `None` for the project's own folder.
pub fn cwd_line(folder: &Path) -> Option<String> {
    folder.file_name()?;
    Some(format!("cwd = {}", toml::Value::from(folder.to_string_lossy().as_ref())))
}
