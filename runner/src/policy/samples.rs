//! Policies for unit tests.

use std::path::Path;

use super::{Access, Checkout, Grant, Origin, PathRule, Policy, built_in_grants};
use crate::base::host::Host;

/// A home with the checkout `app` in it, which builds in `target`. The run's folder is `/tmp/run`.
pub fn policy(home: &str) -> Policy {
    let root = Path::new(home).join("app");
    let checkout = Checkout {
        git_directories: vec![root.join(".git").into()],
        root: root.clone().into(),
        other_work_trees: vec![root.join(".trees/other").into()],
        list_file: Default::default(),
    };
    let policy = Policy {
        grants: built_in_grants("/tmp/run".as_ref(), Some(&checkout)),
        homes: vec![home.into()],
        run_directory: "/tmp/run".into(),
        checkout: Some(checkout),
        ..Policy::default()
    };
    let policy = with_grant(policy, PathRule::exactly("/tmp".as_ref()), Origin::TempFolder);
    with_grant(policy, PathRule::exactly(&root.join("target")), Origin::BuildFolder)
}

pub fn with_grant(mut policy: Policy, rule: PathRule, origin: Origin) -> Policy {
    let access = if origin == Origin::TempFolder { Access::WriteScratch } else { Access::Write };
    policy.grants.insert(0, Grant::on_path(access, rule, origin));
    policy
}

/// With this absolute path or glob in `allow.write`.
pub fn allowing(policy: Policy, written: &str) -> Policy {
    let rule = PathRule::parse_unresolved(written, &Host::default(), "/".as_ref()).unwrap();
    with_grant(policy, rule, Origin::Registry(written.to_owned()))
}
