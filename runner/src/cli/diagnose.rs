//! `tripline diagnose`.

use super::runner_args::OneTestArgs;
use super::{CommandContext, print};
use crate::base::error::Result;
use crate::diagnose::{self, DiagnosisPage};
use crate::project::BeforeAndAfter;

pub fn run(context: &CommandContext, args: OneTestArgs) -> Result<u8> {
    let registry = context.load_registry()?.with_flags(&args.runner.family_flags());
    let mut steps = BeforeAndAfter::new(&context.host, &registry);
    match diagnose::run(&context.host, &registry, &args.test, &args.build, &mut steps)? {
        DiagnosisPage::Skipped(page) => print(page),
        DiagnosisPage::Diagnosed(page) => {
            let code = print(page)?;
            Ok(steps.finish_with(code))
        }
    }
}
