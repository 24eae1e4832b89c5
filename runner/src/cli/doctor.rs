//! `tripline doctor`.

use super::{CommandContext, print};
use crate::base::error::{Result, exit};
use crate::diagnose::doctor;

pub fn run(context: &CommandContext) -> Result<u8> {
    let page = doctor::examine(&context.host)?;
    print(page.text)?;
    Ok(if page.has_failed { exit::TRIPPED } else { exit::PASSED })
}
