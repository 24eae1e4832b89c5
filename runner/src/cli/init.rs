//! `tripline init`.

use super::{CommandContext, print};
use crate::base::error::{Result, exit};
use crate::base::text::listed;
use crate::init::NewRegistry;

pub fn run(context: &CommandContext) -> Result<u8> {
    let registry = NewRegistry::draft(&context.host, context.registry.as_deref())?;
    let remarks: String = registry.remarks().iter().map(|line| format!("{line}\n")).collect();
    let families = registry.family_names();
    if families.is_empty() {
        print(remarks)?;
        return Err(registry.no_tests_error());
    }
    registry.write()?;
    let families = listed(families);
    let next = "next: tripline test\nto guard tests that are started by hand too: tripline enter --install";
    print(format!("wrote {}, with: {families}\n{remarks}{next}\n", registry.shown_path))?;
    registry.guards?;
    Ok(exit::PASSED)
}
