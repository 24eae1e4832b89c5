//! `tripline explain`.

use super::runner_args::OneTestArgs;
use super::{CommandContext, print};
use crate::base::error::Result;
use crate::checkout::with_own_programs;
use crate::diagnose::explain;

pub fn run(context: &CommandContext, args: OneTestArgs) -> Result<u8> {
    let registry = context.load_registry()?.with_flags(&args.runner.family_flags());
    args.check(&registry, &context.host)?;
    let host = &with_own_programs(&context.host, &registry);
    print(explain::page(host, &registry, &args.test, &args.build)?)
}
