//! The signs of seatbelt's side effects. Seatbelt reports nothing, so a failed test's output is all there is to go by.

use super::{NOT_PERMITTED, Sign, shows};
use crate::base::paths::AnyPath;
use crate::model::SideEffect;

/// Foundation's words for a refused write.
const NO_PERMISSION: &str = "t have permission to";
/// The folders of a home in which Apple's tools keep their state.
const APPLE_FOLDERS: [&str; 3] = ["Library/Caches", "Library/Logs", "Library/Developer"];

const SIGNS: &[(Sign, SideEffect)] = &[
    (&["sandbox_apply|sandbox_init|sandbox initialization failed"], SideEffect::SeatbeltNoNesting),
    (
        &["sudo|/bin/ps|/bin/top|/bin/su:|/bin/login|/bin/crontab", NOT_PERMITTED],
        SideEffect::SeatbeltNoSetuid,
    ),
    // The window could not start, and the session has ended with it.
    (&["no screen session found"], SideEffect::SeatbeltNoSetuid),
    (&["kill:|kill(|kill eperm", NOT_PERMITTED], SideEffect::SeatbeltNoSignals),
    (&["seckeychain|secitem|errsec"], SideEffect::SeatbeltNoKeychain),
    (&["keychain", "could not|cannot|failed|not available|error"], SideEffect::SeatbeltNoKeychain),
    (&["could not write domain|lsopenurls|bootstrap failed: "], SideEffect::SeatbeltNoServices),
    (&["send apple events|a privilege violation occurred"], SideEffect::SeatbeltNoServices),
];

/// The side effects whose signs the output shows. A refusal that has none of them gets the general one.
pub fn side_effects(output: &str, homes: &[AnyPath]) -> Vec<SideEffect> {
    let mut effects = Vec::new();
    for (sign, effect) in SIGNS {
        if shows(output, sign) && !effects.contains(effect) {
            effects.push(effect.clone());
        }
    }
    let refusals: Vec<&str> = output
        .lines()
        .filter(|line| shows(line, &[NOT_PERMITTED]) || shows(line, &[NO_PERMISSION]))
        .collect();
    for folder in homes.iter().flat_map(|home| APPLE_FOLDERS.map(|folder| home.join(folder))) {
        if refusals.iter().any(|line| line.contains(&*folder.to_string_lossy())) {
            effects.push(SideEffect::SeatbeltClosesFolder(folder.into()));
        }
    }
    if effects.is_empty() && !refusals.is_empty() {
        effects.push(SideEffect::SeatbeltRefusal);
    }
    effects
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SideEffect::*;

    #[test]
    fn each_sign_names_its_side_effect() {
        for (output, expected) in [
            ("sandbox-exec: sandbox_apply: Operation not permitted", Some(SeatbeltNoNesting)),
            ("a.sh: line 2: /usr/bin/top: Operation not permitted", Some(SeatbeltNoSetuid)),
            ("zsh:1: operation not permitted: sudo", Some(SeatbeltNoSetuid)),
            ("a.sh: line 2: kill: (412) - Operation not permitted", Some(SeatbeltNoSignals)),
            (
                "security: SecKeychainCopyDefault: A default keychain could not be found.",
                Some(SeatbeltNoKeychain),
            ),
            ("Could not write domain org.example; exiting", Some(SeatbeltNoServices)),
            ("Bootstrap failed: 5: Input/output error", Some(SeatbeltNoServices)),
            (
                "mkdir: /Users/dev/Library/Caches/app: Operation not permitted",
                Some(SeatbeltClosesFolder("/Users/dev/Library/Caches".into())),
            ),
            ("java.net.SocketException: Operation not permitted", Some(SeatbeltRefusal)),
            ("You don’t have permission to save the file", Some(SeatbeltRefusal)),
            ("read /Users/dev/Library/Caches/app\nsudo: expected 2, got 3", None),
        ] {
            assert_eq!(side_effects(output, &["/Users/dev".into()]), Vec::from_iter(expected), "{output}");
        }
    }
}
