//! One family for a command whose tests belong to several, or to none.
//!
//! All its tests share one sandbox. So the command gets each lab, variable and step that any family sets up, but only
//! the permissions that all of them have: no test gains what the registry gives only to another.

use std::collections::BTreeSet;

use crate::config::{Allow, Family, Registry};
use crate::kinds;
use crate::model::{BeforeOutput, FamilyId, NO_FAMILY};

/// Returns the family, and the keys of which it has less than one of `families`.
pub fn combine(registry: &Registry, families: &[FamilyId]) -> (Family, BTreeSet<&'static str>) {
    let plain = Family { env: registry.env.clone(), ..kinds::command_family(NO_FAMILY) };
    let families: Vec<&Family> = families.iter().map(|id| &registry.families[*id]).collect();
    if families.is_empty() {
        return (plain, BTreeSet::new());
    }
    let mut parts = FamilyParts { families: &families, lacking: BTreeSet::new() };

    let mut env = registry.env.clone();
    env.pass = parts.in_all("env.pass", |family| &family.env.pass);
    env.pass.extend(parts.in_any(|family| &family.env.pass).into_iter().filter(|glob| glob.starts_with('!')));
    for (name, value) in families.iter().flat_map(|family| &family.env.set) {
        if families.iter().all(|other| other.env.set.get(name).is_none_or(|theirs| theirs == value)) {
            env.set.insert(name.clone(), value.clone());
        } else {
            parts.lacking.insert("env.set");
        }
    }
    let family = Family {
        env,
        allow: Allow {
            ports: parts.in_all("allow", |family| &family.allow.ports),
            hosts: parts.in_all("allow", |family| &family.allow.hosts),
            read: parts.in_all("allow", |family| &family.allow.read),
            sockets: parts.in_all("allow", |family| &family.allow.sockets),
            write: parts.in_all("allow", |family| &family.allow.write),
        },
        share: parts.in_all("share", |family| &family.share),
        forbid_in_daemons: parts.agreed("forbid-in-daemons", |family| &family.forbid_in_daemons, &plain),
        network: parts.agreed("network", |family| &family.network, &plain),
        in_pane: parts.agreed("in-pane", |family| &family.in_pane, &plain),
        leaks: parts.agreed("leaks", |family| &family.leaks, &plain),
        layers: parts.agreed("layers", |family| &family.layers, &plain),
        shims: parts.agreed("shims", |family| &family.shims, &plain),
        observe_by: parts.agreed("observe-by", |family| &family.observe_by, &plain),
        labs: parts.in_any(|family| &family.labs),
        locks: families.iter().flat_map(|family| family.locks.iter().cloned()).collect(),
        requires: parts.in_any(|family| &family.requires),
        setup: joined(parts.in_any(|family| family.setup.as_slice()), "exit"),
        teardown: joined(parts.in_any(|family| family.teardown.as_slice()), "failed=$?"),
        ..plain
    };
    (family, parts.lacking)
}

struct FamilyParts<'a> {
    /// There is at least one.
    families: &'a [&'a Family],
    lacking: BTreeSet<&'static str>,
}

impl FamilyParts<'_> {
    fn in_any<T: Clone + PartialEq>(&self, list: impl Fn(&Family) -> &[T]) -> Vec<T> {
        let mut all = Vec::new();
        for item in self.families.iter().flat_map(|family| list(family)) {
            if !all.contains(item) {
                all.push(item.clone());
            }
        }
        all
    }

    fn in_all<T: Clone + PartialEq>(&mut self, key: &'static str, list: impl Fn(&Family) -> &[T]) -> Vec<T> {
        let is_shared = |item: &T| self.families.iter().all(|family| list(family).contains(item));
        let (shared, others): (Vec<T>, Vec<T>) = self.in_any(&list).into_iter().partition(is_shared);
        if !others.is_empty() {
            self.lacking.insert(key);
        }
        shared
    }

    /// The value that all families have, or else that of `plain`.
    fn agreed<T: Clone + PartialEq>(
        &mut self,
        key: &'static str,
        value: impl Fn(&Family) -> &T,
        plain: &Family,
    ) -> T {
        let first = value(self.families[0]);
        if self.families.iter().all(|family| value(family) == first) {
            return first.clone();
        }
        self.lacking.insert(key);
        value(plain).clone()
    }
}

/// One shell line that runs each of these in a shell of its own.
fn joined(lines: Vec<String>, on_failure: &str) -> Option<String> {
    if lines.len() < 2 {
        return lines.into_iter().next();
    }
    let steps: String = lines.iter().map(|line| format!("(\n{line}\n) || {on_failure}\n")).collect();
    Some(format!("failed=0\n{steps}exit $failed"))
}

/// Gives the combined family the variables and servers that the `before` of each of its families has left.
pub fn share_before_outputs(registry: &Registry, families: &[FamilyId], combined: FamilyId) {
    let mut all = BeforeOutput::default();
    for output in families.iter().filter_map(|id| registry.families[*id].before_output.get()) {
        all.variables.extend_from_slice(&output.variables);
        all.servers.ports.extend_from_slice(&output.servers.ports);
        all.servers.port_inodes.extend_from_slice(&output.servers.port_inodes);
        all.servers.sockets.extend_from_slice(&output.servers.sockets);
    }
    registry.families[combined].before_output.get_or_init(|| all);
}
