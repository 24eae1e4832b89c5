//! For `init`: takes a `test` script apart into one runner and the known tools around it, or says why it cannot.

use super::package::NodePackage;
use super::runner_line::{
    RunnerLine, installed_program, is_node, length_of_coverage_tool, needs_the_whole_run,
};
use super::shell_line::{self, ShellWord};

/// What may run beside the tests. `before` is not guarded, so nothing that could run tests may go there.
#[rustfmt::skip]
const BUILD_AND_LINT_TOOLS: &[&str] = &[
    "tsc", "vue-tsc", "tsgo", "tsup", "tsdown", "unbuild", "esbuild", "rollup", "webpack", "babel", "swc", "rimraf",
    "tsd", "eslint", "prettier", "biome", "oxlint", "xo", "standard", "semistandard", "ts-standard", "jshint",
];
/// Scripts may call each other in a circle.
const MOST_SCRIPTS: usize = 50;

/// One command that the script runs in the end.
#[derive(Debug, Clone)]
pub struct ScriptStep {
    pub variables: Vec<(String, String)>,
    pub words: Vec<ShellWord>,
}

#[derive(Debug)]
pub struct ScriptPlan {
    pub before: Vec<ScriptStep>,
    pub tests: ScriptStep,
    pub line: RunnerLine,
    pub after: Vec<ScriptStep>,
}

impl ScriptStep {
    /// It is empty for a program of the project's own.
    pub fn tool(&self) -> &str {
        self.words.first().and_then(|word| installed_program(&word.text)).unwrap_or_default()
    }

    pub fn written(&self) -> String {
        shell_line::written(&self.words)
    }
}

impl ScriptPlan {
    /// An error says why the script must stay whole.
    pub fn of(package: &NodePackage) -> Result<Self, String> {
        let mut before = ScriptFollower { package, scripts_read: 0 }.steps_of("test", &[])?;
        let runner = before.iter().enumerate().find_map(|(at, step)| Some((at, runner_of(step)?)));
        let Some((at, line)) = runner else {
            return Err("it starts none of vitest, jest, mocha and `node --test` by itself".to_owned());
        };
        let after = before.split_off(at + 1);
        let tests = before.remove(at);
        for step in before.iter().chain(&after) {
            if runner_of(step).is_some() {
                return Err(format!("it starts a second runner, with `{}`", step.written()));
            }
            if !BUILD_AND_LINT_TOOLS.contains(&step.tool()) {
                return Err(format!("`{}` is no build or lint tool that tripline knows", step.written()));
            }
        }
        if let Some(step) = after.iter().find(|step| step.tool() == "rimraf") {
            return Err(format!("`{}` must follow the tests", step.written()));
        }
        if let Some(option) = line.arguments.iter().find(|word| needs_the_whole_run(&word.text)) {
            return Err(format!("`{}` works only for the run as a whole", option.text));
        }
        Ok(Self { before, tests, line, after })
    }
}

/// After any other program, such as `run-s`, a runner's name may mean something else.
fn runner_of(step: &ScriptStep) -> Option<RunnerLine> {
    RunnerLine::of(&step.words).filter(|line| line.program.len() == 1 || is_node(&line.program[0].text))
}

struct ScriptFollower<'a> {
    package: &'a NodePackage,
    scripts_read: usize,
}

impl ScriptFollower<'_> {
    /// The steps of `npm run NAME -- ARGUMENTS`, with those of its `pre` and `post` scripts.
    fn steps_of(&mut self, name: &str, arguments: &[ShellWord]) -> Result<Vec<ScriptStep>, String> {
        let mut steps = Vec::new();
        for (when, arguments) in [("pre", &[][..]), ("", arguments), ("post", &[])] {
            let name = format!("{when}{name}");
            let Some(script) = self.package.script(&name) else { continue };
            self.scripts_read += 1;
            if self.scripts_read > MOST_SCRIPTS {
                return Err(format!("it runs more than {MOST_SCRIPTS} scripts"));
            }
            let mut commands = shell_line::commands(script).map_err(|sign| {
                format!("the script `{name}` has `{}`, which needs a shell", sign.escape_debug())
            })?;
            commands.last_mut().expect("there is always one").extend_from_slice(arguments);
            for words in commands.iter().filter(|words| !words.is_empty()) {
                steps.extend(self.steps_of_command(words)?);
            }
        }
        Ok(steps)
    }

    fn steps_of_command(&mut self, words: &[ShellWord]) -> Result<Vec<ScriptStep>, String> {
        let texts = Vec::from_iter(words.iter().map(|word| &*word.text));
        let tool_length = length_of_coverage_tool(words);
        let is_plain = |word: &str| !word.starts_with('-');
        if let [first, _, ..] = texts[..]
            && let Some((name, value)) = assignment(first)
        {
            let mut steps = self.steps_of_command(&words[1..])?;
            for step in &mut steps {
                step.variables.insert(0, (name.to_owned(), value.to_owned()));
            }
            return Ok(steps);
        }
        match texts[..] {
            ["cross-env" | "env" | "npx", next, ..] if is_plain(next) => self.steps_of_command(&words[1..]),
            ["pnpm" | "yarn", "exec", next, ..] if is_plain(next) => self.steps_of_command(&words[2..]),
            _ if tool_length > 0 => {
                let mut steps = self.steps_of_command(&words[tool_length..])?;
                for step in steps.iter_mut().filter(|step| !BUILD_AND_LINT_TOOLS.contains(&step.tool())) {
                    step.words.splice(..0, words[..tool_length].iter().cloned());
                }
                Ok(steps)
            }
            _ => match script_called_by(words) {
                Some((name, arguments)) if self.package.script(&name).is_some() => {
                    self.steps_of(&name, &arguments)
                }
                _ => Ok(vec![ScriptStep { variables: Vec::new(), words: words.into() }]),
            },
        }
    }
}

fn assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=')
        .filter(|(name, _)| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'))
}

/// The script that a command such as `npm run unit -- -i` runs, and the arguments for it.
fn script_called_by(words: &[ShellWord]) -> Option<(String, Vec<ShellWord>)> {
    let dashes = words.iter().position(|word| word.text == "--");
    let mut own = Vec::from_iter(words[..dashes.unwrap_or(words.len())].iter().map(|word| &*word.text));
    own.retain(|word| !["-s", "--silent"].contains(word));
    match own[..] {
        // pnpm hands the dashes on.
        ["pnpm", ..] if dashes.is_some() => None,
        ["npm" | "pnpm" | "yarn" | "bun", "run" | "run-script", name]
        | ["pnpm" | "yarn", name]
        | ["npm", name @ "test"] => {
            Some((name.to_owned(), dashes.map_or(&[][..], |at| &words[at + 1..]).into()))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn planned(script: &str) -> String {
        let scripts = serde_json::json!({
            "test": script, "unit": "jest -i", "build": "rimraf dist && tsc", "e2e": "node e.js",
            "loop": "npm run loop", "hooked": "mocha", "prehooked": "npm run build", "posthooked": "eslint .",
        });
        let spell = |steps: &[ScriptStep]| {
            let spell_one = |step: &ScriptStep| {
                String::from_iter(step.variables.iter().map(|(name, value)| format!("{name}={value} ")))
                    + &step.written()
            };
            Vec::from_iter(steps.iter().map(spell_one)).join(", ")
        };
        match ScriptPlan::of(&NodePackage(serde_json::json!({ "scripts": scripts }))) {
            Ok(plan) => [spell(&plan.before), spell(&[plan.tests]), spell(&plan.after)].join(" | "),
            Err(why) => why,
        }
    }

    #[test]
    fn a_script_keeps_all_its_steps_or_stays_whole() {
        for (script, expected) in [
            ("tsc && TZ=UTC vitest run -c a/v.ts src && tsd", "tsc | TZ=UTC vitest run -c a/v.ts src | tsd"),
            ("node --import tsx --test 'test/**/*.ts'", " | node --import tsx --test 'test/**/*.ts' | "),
            (
                "node --experimental-vm-modules node_modules/jest/bin/jest.js",
                " | node --experimental-vm-modules",
            ),
            ("cross-env A=1 npm run -s unit -- --ci", " | A=1 jest -i --ci | "),
            ("c8 -r lcov npm run hooked", "rimraf dist, tsc | c8 -r lcov mocha | eslint ."),
            ("nyc cross-env A=1 npx mocha", " | A=1 nyc mocha | "),
            ("yarn build && pnpm exec jest", "rimraf dist, tsc | jest | "),
            ("npm run e2e && jest", "`node e.js` is no build or lint tool"),
            ("nyc mocha && nyc check-coverage", "`nyc check-coverage` is no build or lint tool"),
            ("cd web && jest", "`cd web` is no build"),
            ("mocha && npm run unit", "it starts a second runner, with `jest -i`"),
            ("jest | tee log", "the script `test` has `|`"),
            ("jest --shard=1/2", "`--shard=1/2` works only"),
            ("run-s build mocha", "it starts none"),
            ("npm run unit --workspaces", "it starts none"),
            ("node a.js", "it starts none"),
            ("node scripts/run.js --test", "it starts none"),
            ("tsc && node scripts/check.js mocha", "it starts none"),
            ("./scripts/standard && jest", "`./scripts/standard` is no build"),
            ("mocha && rimraf tmp", "`rimraf tmp` must follow"),
            ("A=~/a jest", "the script `test` has `~`"),
            (
                "node --experimental-default-config-file --test",
                "`--experimental-default-config-file` works only",
            ),
            ("npm run loop", "it runs more than"),
        ] {
            assert!(planned(script).starts_with(expected), "{script}: {}", planned(script));
        }
    }
}
