//! Where a layer cannot avoid a side effect, a failure that shows its signs points at the line that turns it off.

use std::path::Path;

use super::Means;
use crate::confine::Evidence;
use crate::model::Layer::{
    Landlock, Namespaces, Observer, {self},
};
use crate::model::{Mechanism, Network};
use crate::policy::Policy;

/// What the output says, the layers that can be the cause, and how.
const SIGNS: &[(&[&str], &[Layer], &str)] = &[
    (
        &[
            "no new privileges",
            "effective uid is not 0",
            "must be setuid",
            "must be owned by uid 0",
            "must be suid",
        ],
        &[Namespaces, Landlock, Observer],
        "setuid programs do not work under a layer",
    ),
    (
        &["mount: ", "unshare: ", "bwrap: ", "fusermount", "pivot_root", "Failed to mount"],
        &[Landlock],
        "Landlock forbids mounts",
    ),
    (
        &[
            "Bad owner or permissions",
            "bad ownership",
            "must be owned by root",
            "65534",
            "nogroup",
            "changing group",
            "changing ownership",
        ],
        &[Namespaces],
        "in a user namespace, other users' files seem to be nobody's",
    ),
    (
        &["Invalid cross-device link", "EXDEV"],
        &[Namespaces, Landlock],
        "a link or rename cannot leave a writable folder",
    ),
    (
        &["Device or resource busy", "SECCOMP_FILTER_FLAG_NEW_LISTENER"],
        &[Observer],
        "there can be only one seccomp listener",
    ),
];

/// Signs that the observer explains itself, by a finding.
const UNNAMED_SIGNS: &[(&[&str], &[Layer], &str)] = &[
    (&["Read-only file system"], &[Namespaces], "the real home is mounted read-only"),
    (
        &["Permission denied", "Operation not permitted"],
        &[Landlock],
        "Landlock refuses what leaves the sandbox",
    ),
];

pub fn for_failure(output: &str, evidence: &Evidence, means: Means, policy: &Policy) -> Vec<String> {
    let switch = |layers: &[Layer]| {
        let on = layers.iter().filter(|layer| means.layers.contains(**layer));
        let keys: Vec<String> = on.map(|layer| format!("{layer} = false")).collect();
        (!keys.is_empty()).then(|| format!("`layers = {{ {} }}` switches that off", keys.join(", ")))
    };
    let says = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
    let signs = SIGNS.iter().chain(UNNAMED_SIGNS.iter().filter(|_| !means.observes()));
    let mut causes: Vec<(String, &[Layer])> = signs
        .filter(|(signs, ..)| says(signs))
        .map(|(_, layers, effect)| (effect.to_string(), *layers))
        .collect();
    causes.extend(
        evidence.refused.iter().map(|what| (format!("the observer refused {what}"), &[Observer][..])),
    );
    if let Some(hidden) = hidden_in_tmp(output, policy) {
        causes.push((format!("the test's private /tmp hides {hidden}"), &[Namespaces]));
    }
    // The output of `exec` is not captured.
    if evidence.interrupted && (says(INTERRUPTED) || output.is_empty()) {
        causes
            .push(("a signal interrupted a call that was waiting for the observer".to_owned(), &[Observer]));
    }
    if means.mechanism == Mechanism::Ptrace && says(&["ptrace", "PTRACE", "LeakSanitizer"]) {
        causes.push(("a test that is observed by ptrace cannot use a debugger".to_owned(), &[Observer]));
    }
    let mut hints: Vec<String> = causes
        .into_iter()
        .filter_map(|(effect, layers)| Some(format!("{effect}; {}", switch(layers)?)))
        .collect();
    if means.network == Network::Private
        && says(&["Network is unreachable", "Temporary failure in name resolution"])
    {
        hints.push(
            "a private network has only its own loopback; `network = \"guarded\"` reaches remote hosts"
                .to_owned(),
        );
    }
    hints
}

/// How programs spell EINTR.
pub const INTERRUPTED: &[&str] =
    &["Interrupted system call", "InterruptedError", "EINTR", "interrupted system call"];

/// An entry of the real `/tmp` that the output names, and that the test could not see.
fn hidden_in_tmp<'a>(output: &'a str, policy: &Policy) -> Option<&'a str> {
    let shown = policy.needed_in_tmp.as_ref()?;
    let mentioned = output.match_indices("/tmp/").map(|(at, prefix)| {
        let name =
            output[at + prefix.len()..].split(|c: char| !c.is_alphanumeric() && !"._-".contains(c)).next();
        &output[at..at + prefix.len() + name.unwrap_or_default().len()]
    });
    let is_hidden =
        |path: &Path| path != "/tmp/" && path.exists() && !shown.iter().any(|entry| **entry == *path);
    mentioned.take(100).find(|path| is_hidden(Path::new(path)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Layers;

    #[test]
    fn a_hint_names_only_layers_that_were_in_force() {
        let hints = |layers| {
            let means = Means { layers, network: Network::Guarded, mechanism: Mechanism::Notify };
            for_failure(
                "sudo: The \"no new privileges\" flag is set",
                &Evidence::default(),
                means,
                &Policy::default(),
            )
        };
        assert!(
            hints(!Layers::from(Namespaces))[0].contains("`layers = { landlock = false, observer = false }`")
        );
        assert!(hints(Layers::EMPTY).is_empty());
    }
}
