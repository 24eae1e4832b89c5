//! For `diagnose`: runs several tests of one binary in one process, as `cargo test` does.

use super::harness::RustHarness;
use crate::model::{Action, OutputFormat, TestCase};

/// The action that runs `test` and `others` one after another, and passes only if all of them do.
pub fn action(test: &TestCase, others: &[&TestCase]) -> Option<Action> {
    let Action::Run(invocation, format @ OutputFormat::OfKind { dialect, .. }) = &test.action else {
        return None;
    };
    if RustHarness::of_dialect(dialect).0 != RustHarness::Standard {
        return None;
    }
    let mut invocation = invocation.clone();
    for other in others {
        invocation.args.push(other.id.name()?.into());
    }
    // libtest refuses a flag that comes twice.
    if !invocation.args.iter().any(|arg| arg.as_encoded_bytes().starts_with(b"--test-threads")) {
        invocation.args.push("--test-threads=1".into());
    }
    Some(Action::Run(invocation, format.clone()))
}
