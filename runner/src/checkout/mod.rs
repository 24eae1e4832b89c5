//! A checkout of another commit.

pub mod cargo;
pub mod commit_checkout;
pub mod installed;
pub mod left_out;
pub mod mirror;
pub mod module_path;
pub mod node;
pub mod python;
pub mod relocation;
pub mod tools;
pub mod work_tree;
