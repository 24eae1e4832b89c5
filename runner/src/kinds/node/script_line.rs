//! Takes a `test` script apart. One that is more than a chain of plain commands around one runner is left whole.

use super::package::NodePackage;

#[rustfmt::skip]
const TAKE_A_VALUE: &[&str] = &[
    "--config", "-c", "--root", "-r", "--dir", "--rootDir", "--project", "--workspace", "--import", "--require",
    "--loader", "--experimental-loader", "--env-file", "--env-file-if-exists", "--tsconfig", "--conditions", "--exclude",
    "--outputFile", "--reporter", "--test-reporter", "--test-reporter-destination", "--env", "--environment", "--pool",
    "--mode", "--maxWorkers", "--testTimeout", "--test-concurrency", "--retry",
];
/// What may run beside the tests. `before` is not guarded, so nothing that could run tests may go there.
#[rustfmt::skip]
const BUILD_TOOLS: &[&str] = &["tsc", "vue-tsc", "tsup", "tsdown", "esbuild", "rollup", "webpack", "babel", "swc", "rimraf"];
const LINTERS: &[&str] = &["tsc --noEmit", "tsd", "eslint", "prettier", "biome", "oxlint", "xo", "standard"];
/// Without `--test`, Node 20 ends before its reporter has written under the first, and ignores the second.
const NEED_NODES_RUNNER: [&str; 2] = ["--test-force-exit", "--test-timeout"];
const SHELL_SIGNS: [char; 9] = ['|', ';', '&', '$', '`', '<', '>', '(', '\n'];
const DEEPEST_SCRIPT: usize = 3;
/// Starts of the flags that watch, report or measure coverage. Tripline gives its own.
const DROPPED: &[&str] = &[
    "--watch",
    "--reporter",
    "--test-reporter",
    "--outputFile",
    "--json",
    "--coverage",
    "--collectCoverage",
    "--experimental-test-coverage",
    "--test-coverage",
    "--passWithNoTests",
    "--ui",
];
#[rustfmt::skip]
const SWITCHES: &[&str] = &[
    "--test", "--run", "--coverage", "--runInBand", "-i", "--ci", "--verbose", "--silent", "--globals", "--forceExit",
    "--passWithNoTests", "--detectOpenHandles", "--enable-source-maps",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeRunner {
    Node,
    Vitest,
    Jest,
}

#[derive(Debug, PartialEq)]
pub struct RunnerCall {
    pub runner: NodeRunner,
    pub program: String,
    pub variables: Vec<(String, String)>,
    pub flags: Vec<String>,
    /// The files, folders, globs or filters that the script names.
    pub places: Vec<String>,
    pub measures_coverage: bool,
    /// A command before the runner may write files.
    pub builds: bool,
    /// The script's other commands. `pretest` stands for that script.
    pub before: Vec<String>,
    pub after: Vec<String>,
}

impl RunnerCall {
    pub fn of(package: &NodePackage) -> Option<Self> {
        let steps = package.script("test")?.split("&&").map(str::trim);
        let steps = Vec::from_iter(steps.flat_map(|step| match script_named_by(step) {
            Some(name) if name.contains("test") && hooks_of(package, name).next().is_none() => {
                package.script(name).unwrap_or(step).split("&&").map(str::trim).collect()
            }
            _ => vec![step],
        }));
        let (at, call) = steps.iter().enumerate().find_map(|(at, step)| Some((at, Self::parse(step)?)))?;
        let mut others = steps[..at].iter().chain(&steps[at + 1..]).copied().chain(hooks_of(package, "test"));
        if !others.all(|line| only_runs(&[BUILD_TOOLS, LINTERS].concat(), package, line, DEEPEST_SCRIPT)) {
            return None;
        }
        let mut earlier = steps[..at].iter().copied().chain(package.script("pretest"));
        let builds = !earlier.all(|line| only_runs(LINTERS, package, line, DEEPEST_SCRIPT));
        let pretest = package.script("pretest").map(|_| "pretest");
        let before = pretest.into_iter().chain(steps[..at].iter().copied()).map(Into::into).collect();
        let after =
            steps[at + 1..].iter().copied().chain(package.script("posttest")).map(Into::into).collect();
        Some(Self { builds, before, after, ..call })
    }

    fn parse(line: &str) -> Option<Self> {
        if line.contains(SHELL_SIGNS) {
            return None;
        }
        let mut words = shlex::split(line)?.into_iter().peekable();
        let mut variables = Vec::new();
        while let Some(word) =
            words.next_if(|word| word.contains('=') || ["cross-env", "env", "npx"].contains(&&**word))
        {
            variables.extend(word.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())));
        }
        let (mut program, mut words) = (words.next()?, Vec::from_iter(words));
        // jest's way with ES modules.
        let is_jest =
            |word: &String| program == "node" && word.contains("node_modules/") && word.contains("jest");
        if let Some(at) = words.iter().position(is_jest) {
            variables.push(("NODE_OPTIONS".to_owned(), words[..at].join(" ")));
            (program, words) = ("jest".to_owned(), words.split_off(at + 1));
        }
        let runner = match &*program {
            "node" | "tsx" if words.iter().any(|word| word == "--test") => NodeRunner::Node,
            "vitest" => NodeRunner::Vitest,
            "jest" => NodeRunner::Jest,
            _ => return None,
        };
        let mut words = words.into_iter().peekable();
        words.next_if(|word| runner == NodeRunner::Vitest && ["run", "watch", "dev"].contains(&&**word));
        let (mut flags, mut places, mut measures_coverage) = (Vec::new(), Vec::new(), false);
        while let Some(word) = words.next() {
            if !word.starts_with('-') {
                places.push(word);
                continue;
            }
            let is_switch = SWITCHES.contains(&&*word)
                || ["--no-", "--experimental-"].iter().any(|prefix| word.starts_with(prefix));
            let value = if TAKE_A_VALUE.contains(&&*word) { words.next() } else { None };
            let is_in_doubt = value.is_none()
                && !is_switch
                && !word.contains('=')
                && words.peek().is_some_and(|next| !next.starts_with('-'));
            // Node takes `_` for `-`.
            let name = word.split('=').next().unwrap_or_default().replace('_', "-");
            if is_in_doubt || NEED_NODES_RUNNER.contains(&&*name) {
                return None;
            }
            measures_coverage |= name.to_lowercase().contains("coverage") && !name.starts_with("--no-");
            if !["--test", "--run"].contains(&&*word) && !DROPPED.iter().any(|start| word.starts_with(start))
            {
                flags.extend([word].into_iter().chain(value));
            }
        }
        Some(Self {
            runner,
            program,
            variables,
            flags,
            places,
            measures_coverage,
            builds: false,
            before: Vec::new(),
            after: Vec::new(),
        })
    }
}

fn script_named_by(step: &str) -> Option<&str> {
    match step.split_whitespace().collect::<Vec<_>>()[..] {
        ["npm" | "pnpm" | "yarn" | "bun", "run", name] | ["pnpm" | "yarn", name] => Some(name),
        _ => None,
    }
}

fn hooks_of<'a>(package: &'a NodePackage, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    ["pre", "post"].map(|when| package.script(&format!("{when}{name}"))).into_iter().flatten()
}

fn only_runs(tools: &[&str], package: &NodePackage, line: &str, depth: usize) -> bool {
    line.split("&&").all(|step| match script_named_by(step) {
        Some(name) => {
            depth > 0
                && package.script(name).is_some_and(|own| {
                    hooks_of(package, name)
                        .chain([own])
                        .all(|line| only_runs(tools, package, line, depth - 1))
                })
        }
        None => {
            !step.contains(SHELL_SIGNS)
                && tools.iter().any(|tool| format!("{} ", step.trim()).starts_with(&format!("{tool} ")))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(scripts: serde_json::Value) -> Option<String> {
        let call =
            RunnerCall::of(&serde_json::from_value(serde_json::json!({ "scripts": scripts })).unwrap())?;
        let variables = Vec::from_iter(call.variables.iter().map(|(name, value)| format!("{name}={value}")));
        let parts = [call.before, variables, vec![call.program], call.flags, call.places, call.after];
        Some(parts.map(|words| words.join(" ")).join("|"))
    }

    #[test]
    fn a_script_keeps_what_its_tests_need() {
        for (script, expected) in [
            ("vitest --run", Some("||vitest|||")),
            (
                "tsc && TZ=UTC vitest run -c a/v.ts --reporter dot --coverage src && tsd",
                Some("tsc|TZ=UTC|vitest|-c a/v.ts|src|tsd"),
            ),
            ("node --import tsx --test 'test/**/*.ts'", Some("||node|--import tsx|test/**/*.ts|")),
            (
                "node --experimental-vm-modules node_modules/jest/bin/jest.js -i",
                Some("|NODE_OPTIONS=--experimental-vm-modules|jest|-i||"),
            ),
            ("npm run test:unit", Some("||jest|--maxWorkers 2||")),
            ("mocha && jest", None),
            ("npm run build && vitest --globals unit", Some("npm run build||vitest|--globals|unit|")),
            ("npm run e2e && jest", None),
            ("jest --testPathIgnorePatterns slow/", None),
            ("jest && npm run test:unit", None),
            ("cd web && jest", None),
            ("jest | tee log", None),
            ("node a.js", None),
            ("node --test --test-timeout=500", None),
            ("node --test --test_timeout=500", None),
            ("eslint . && node --test", Some("eslint .||node|||")),
        ] {
            let found = parsed(
                serde_json::json!({ "test": script, "test:unit": "jest --maxWorkers 2", "build": "tsc", "e2e": "node e.js" }),
            );
            assert_eq!(found.as_deref(), expected, "{script}");
        }
    }
}
