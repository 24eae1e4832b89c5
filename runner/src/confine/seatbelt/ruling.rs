//! What the profile rules out. It asks the profile's own rules, which are coarser than the policy.
//!
//! An answer holds only in a run whose control has shown that seatbelt stops that guard's violation.

use std::path::Path;

use super::profile::{SeatbeltFilter, SeatbeltOperation, SeatbeltRule, rules};
use crate::base::paths::{AnyPath, lies_in, resolve};
use crate::model::FileChange;
use crate::policy::Policy;

/// Whether no call under the profile can have changed the file.
pub fn rules_out_change(change: &FileChange, policy: &Policy) -> bool {
    // The rules go by paths, and another name of the file may lie where tests can write.
    !change.has_other_names && is_fixed(&rules(policy), &change.path)
}

/// Whether no call under the profile can have reached a server at these sockets, or put another in its place.
pub fn rules_out_contact(sockets: &[AnyPath], policy: &Policy) -> bool {
    let rules = rules(policy);
    let is_closed =
        |socket: &AnyPath| denies(&rules, SeatbeltOperation::Socket, socket) && is_fixed(&rules, socket);
    !sockets.is_empty() && sockets.iter().all(is_closed)
}

/// Whether the path cannot be written, and no folder above it can be moved or replaced.
fn is_fixed(rules: &[SeatbeltRule], path: &Path) -> bool {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return false };
    let stays = |above: &Path| {
        denies(rules, SeatbeltOperation::Write, above) || denies(rules, SeatbeltOperation::Remove, above)
    };
    // The kernel goes by the resolved path, but a link on the way could be replaced too.
    [path, &resolve(folder).join(name)]
        .iter()
        .all(|path| denies(rules, SeatbeltOperation::Write, path) && path.ancestors().skip(1).all(stays))
}

/// The last of an operation's rules that matches decides.
fn denies(rules: &[SeatbeltRule], operation: SeatbeltOperation, path: &Path) -> bool {
    for rule in rules.iter().rev().filter(|rule| rule.operation == operation) {
        let matches = match &rule.filter {
            SeatbeltFilter::Any => true,
            SeatbeltFilter::Under(folder) => lies_in(path, folder),
            SeatbeltFilter::Exactly(exact) => path == exact,
            SeatbeltFilter::Matching(expression) => match regex::Regex::new(expression) {
                Ok(expression) => expression.is_match(&path.to_string_lossy()),
                Err(_) => rule.allows,
            },
            SeatbeltFilter::Address(_) => false,
        };
        if matches {
            return !rule.allows;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::FileEvent;
    use crate::policy::samples::{allowing, policy};
    use crate::sessions::LiveSocket;

    #[test]
    fn only_what_the_profile_denies_is_ruled_out() {
        let mut policy = allowing(policy("/no/home"), "/no/home/logs/*.log");
        policy.folders_to_make.push("/no/home/logs".into());
        for (path, has_other_names, expected) in [
            ("/no/home/.zshrc", false, true),
            ("/no/home/.zshrc", true, false),
            ("/no/home/app/.git/refs/heads/main", false, true),
            ("/no/home/app/.trees/other/draft", false, true),
            ("/no/home/app/tracked", false, false),
            ("/no/home/logs/a.log", false, false),
            ("/no/home/logs/a.txt", false, false),
        ] {
            let event = FileEvent::Changed;
            let change =
                FileChange { path: path.into(), event, was_written: true, identity: None, has_other_names };
            assert_eq!(rules_out_change(&change, &policy), expected, "{path}");
        }
    }

    #[test]
    fn a_socket_where_tests_may_write_is_closed_only_if_it_was_known_at_the_start() {
        let mut policy = policy("/no/home");
        let (known, new) =
            (AnyPath::from("/no/home/app/tmux/default"), AnyPath::from("/no/home/app/tmux/new"));
        policy.live_sockets.push(LiveSocket { tool: "tmux".into(), path: known.clone() });
        assert!(rules_out_contact(std::slice::from_ref(&known), &policy));
        assert!(!rules_out_contact(&[known, new], &policy));
        assert!(!rules_out_contact(&[], &policy));
    }
}
