//! The keys of a Node family.

use schemars::JsonSchema;
use serde::Deserialize;

use super::runner_line::{NodeRunner, RunnerLine, needs_the_whole_run};
use super::shell_line;
use crate::base::error::Result;
use crate::config::{
    KeySet, KindKeys, KindSettings, KindSyntax, Located, TestGlobs, WrittenFamily, value_or,
};

pub static SYNTAX: KindSyntax = KindSyntax {
    name: "node",
    description: "The files that vitest, jest, mocha or `node --test` runs.",
    test_globs: TestGlobs::OverRunnersFiles,
    is_parallel_by_default: false,
    builds_with_cargo: false,
    alternatives: &[("command", r#"write the runner's line as in package.json: script = "vitest run""#)],
    own_keys: KeySet::of::<NodeKeys>(),
};

#[derive(Debug)]
pub struct NodeSettings {
    pub line: RunnerLine,
    /// The words of `line`, without their quotes.
    pub words: Vec<String>,
    pub reuses_process: bool,
}

#[derive(Deserialize, JsonSchema)]
struct NodeKeys {
    /// Node: the line that starts the runner, as in package.json. Default: `node --test`.
    script: Option<Located<String>>,
    /// vitest, jest and mocha: one start serves all files. Default: true.
    #[serde(rename = "reuse-process")]
    reuse_process: Option<Located<bool>>,
}

impl KindKeys for NodeKeys {
    fn validate(self, written: &WrittenFamily) -> Result<KindSettings> {
        let source = written.source;
        let script = source.optional_text(&self.script)?.unwrap_or_else(|| "node --test".to_owned());
        let refuse = |why: String, help: &str| match &self.script {
            Some(key) => source.error(&key.span, why).help(help),
            None => unreachable!("the default is valid"),
        };
        let for_a_shell = |sign: &str| {
            let help = "put other steps in `before` and variables in `env.set`, or use kind = \"command\"";
            refuse(format!("`script` is one plain command, and cannot have `{sign}`"), help)
        };
        let commands =
            shell_line::commands(&script).map_err(|sign| for_a_shell(&sign.escape_debug().to_string()))?;
        let [words] = &commands[..] else { return Err(for_a_shell("&&")) };
        if let Some(assignment) = words.first().filter(|word| word.text.contains('=')) {
            return Err(for_a_shell(&assignment.text));
        }
        let Some(line) = RunnerLine::of(words) else {
            let why = "`script` starts none of vitest, jest, mocha and `node --test`";
            return Err(refuse(why.to_owned(), "name the runner itself, as in script = \"vitest run\""));
        };
        if let Some(option) = line.arguments.iter().find(|word| needs_the_whole_run(&word.text)) {
            let help = "use `shards` in a lane, tripline's `--junit`, or kind = \"command\"";
            return Err(refuse(format!("`{}` works only for the run as a whole", option.text), help));
        }
        written.check_may_reuse_process(&self.reuse_process)?;
        let limits_overlap = written.family.jobs.is_some() || !written.family.locks.is_empty();
        if let Some(key) = self.reuse_process.as_ref().filter(|key| key.value)
            && (limits_overlap || line.runner == NodeRunner::Node)
        {
            let why = "files share no start under `node --test`, `jobs` or `lock`";
            return Err(source.error(&key.span, why).help("remove `reuse-process`"));
        }
        Ok(KindSettings::new(NodeSettings {
            line,
            words: words.iter().map(|word| word.text.clone()).collect(),
            reuses_process: value_or(&self.reuse_process, true),
        }))
    }
}
