//! The pre-push hook.

mod push;
pub mod run;
mod script;
