//! What `tripline test` does differently when the pre-push hook has started it.

use super::Args;
use crate::base::error::Result;
use crate::checkout;
use crate::cli::CommandContext;
use crate::config::Registry;
use crate::engine::{RunInputs, RunOptions};
use crate::model::Layer;
use crate::project::Project;
use crate::select::{AffectedFamilies, pushed};

/// The tests that the push can affect. `None` means all.
pub fn reach(context: &CommandContext, registry: &Registry, args: &Args) -> Result<Option<AffectedFamilies>> {
    let Some(remote_commit) = context.push.as_ref().and_then(|push| push.remote_commit.as_ref()) else {
        return Ok(None);
    };
    let ask_host = |project: &mut Project| {
        project.engine.has_layer(Layer::Observer).map_err(|failure| project.wording.error(failure))
    };
    let has_observer = !args.without_layers.contains(&Layer::Observer)
        && Project::consult(&context.host, registry, ask_host)?;
    pushed::reach(registry, &context.host, remote_commit, has_observer)
}

pub fn adjust_options(context: &CommandContext, options: &mut RunOptions) {
    let Some(push) = &context.push else { return };
    options.record_every_family = true;
    options.record_inputs = true;
    options.other_trees = push.other_trees.clone();
}

/// Tells the hook what the tests have read in the developer's work trees.
pub fn save_reads(context: &CommandContext, inputs: &RunInputs) -> Result<()> {
    let Some(push) = &context.push else { return Ok(()) };
    checkout::save_reads(&push.reads_file, inputs)
}

pub fn writes_markdown(context: &CommandContext) -> bool {
    context.push.as_ref().is_some_and(|push| push.writes_markdown)
}
