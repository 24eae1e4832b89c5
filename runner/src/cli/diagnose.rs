//! `tripline diagnose`.

use super::runner_args::OneTestArgs;
use super::{CommandContext, print};
use crate::base::error::Result;
use crate::checkout::with_own_programs;
use crate::diagnose::{self, DiagnosisPage};
use crate::project::BeforeAndAfter;

pub fn run(context: &CommandContext, args: OneTestArgs) -> Result<u8> {
    let registry = context.load_registry()?.with_flags(&args.runner.family_flags());
    args.check(&registry, &context.host)?;
    let host = &with_own_programs(&context.host, &registry);
    let mut steps = BeforeAndAfter::new(host, &registry);
    match diagnose::run(host, &registry, &args.test, &args.build, &mut steps)? {
        DiagnosisPage::Skipped(page) => print(page),
        DiagnosisPage::Diagnosed(page) => {
            let code = print(page)?;
            Ok(steps.finish_with(code))
        }
    }
}
