//! Which git commands leave a repository's refs, settings and work trees alone. Any other counts as a write.

/// The commands for which that holds whatever their arguments.
#[rustfmt::skip]
const READING: &[&str] = &[
    // `git --version` and the like
    "_query_",
    "annotate", "archive", "blame", "cat-file", "check-attr", "check-ignore", "check-mailmap", "check-ref-format",
    "cherry", "count-objects", "describe", "diff", "diff-files", "diff-index", "diff-tree", "for-each-ref",
    "format-patch", "fsck", "fsmonitor--daemon", "grep", "help", "interpret-trailers", "log", "ls-files", "ls-remote",
    "ls-tree", "merge-base", "name-rev", "patch-id", "range-diff", "rev-list", "rev-parse", "shortlog", "show",
    "show-branch", "show-ref", "status", "stripspace", "upload-archive", "upload-pack", "var", "verify-commit",
    "verify-tag", "version", "whatchanged",
    // These write at most objects, a password, or a new repository.
    "clone", "commit-tree", "credential", "credential-store", "hash-object", "init", "merge-tree", "pack-objects",
    "write-tree",
    // These leave the writing to other git processes, which report themselves.
    "_run_git_alias_", "remote-http", "remote-https", "submodule",
];

/// The commands that change the files of a work tree, or what is staged there.
#[rustfmt::skip]
pub const CHANGING_FILES: &[&str] = &[
    "add", "am", "apply", "checkout", "checkout-index", "cherry-pick", "clean", "merge", "merge-file", "mv", "pull",
    "read-tree", "rebase", "reset", "restore", "revert", "rm", "sparse-checkout", "stash", "switch", "update-index",
];

/// With one of these, `git branch` and `git tag` take their other arguments as patterns or commits.
const LISTING_OPTIONS: &[&str] =
    &["-l", "--list", "--contains", "--no-contains", "--merged", "--no-merged", "--points-at"];
/// The other options with which those two commands list, as long as no name follows.
#[rustfmt::skip]
const DISPLAY_OPTIONS: &[&str] = &[
    "--show-current", "-a", "--all", "-r", "--remotes", "-v", "-vv", "--verbose", "-n", "--format", "--sort",
    "--color", "--no-color", "--column", "--no-column",
];

/// `arguments` follow the command's name. They are `None` if an alias hides them.
pub fn only_reads(command: &str, arguments: Option<&[String]>) -> bool {
    if READING.contains(&command) {
        return true;
    }
    let Some(arguments) = arguments else { return false };
    let mut options = Vec::new();
    let mut operands = Vec::new();
    for word in arguments {
        if word.starts_with('-') {
            options.push(word.split('=').next().unwrap_or(word));
        } else {
            operands.push(word.as_str());
        }
    }
    let has_any = |wanted: &[&str]| options.iter().any(|option| wanted.contains(option));
    match (command, &operands[..]) {
        ("branch" | "tag", _) if has_any(LISTING_OPTIONS) => true,
        ("branch" | "tag", []) => options.iter().all(|option| DISPLAY_OPTIONS.contains(option)),
        ("add" | "clean" | "mv" | "rm", _) => has_any(&["-n", "--dry-run"]),
        ("update-index", []) => has_any(&["--refresh", "--really-refresh"]),
        ("merge-file", _) => has_any(&["-p", "--stdout"]),
        ("apply", _) => has_any(&["--check", "--stat", "--numstat"]) && !has_any(&["--apply"]),
        ("config", _) if has_any(&["--global", "--system"]) => true,
        ("config", []) if has_any(&["-l", "--list"]) => true,
        ("config", _) if options.iter().any(|option| option.starts_with("--get")) => true,
        ("config", ["get" | "list", ..]) => true,
        // A word after the key is its value, whatever it looks like.
        ("config", [key]) if arguments.last().is_some_and(|last| last == key) => {
            key.contains('.') && !has_any(&["--unset", "--unset-all", "--remove-section"])
        }
        // Git tidies up so after a command that writes, and that one is named in its place.
        ("maintenance", _) => has_any(&["--auto"]),
        ("symbolic-ref", [_]) => !has_any(&["-d", "--delete"]),
        // After an option, the word is the message or a path of a new stash.
        ("stash", ["list" | "show", ..]) => !arguments[0].starts_with('-'),
        ("remote", [] | ["get-url" | "show", ..])
        | ("reflog" | "notes", [] | ["list" | "show", ..])
        | ("worktree", ["list", ..])
        | ("submodule--helper", ["status" | "foreach" | "summary", ..])
        | ("lfs", ["version" | "env" | "ls-files" | "filter-process", ..]) => true,
        _ => false,
    }
}

/// The file that `git config` is told to use in place of the repository's.
pub fn file_of_config(arguments: &[String]) -> Option<&str> {
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        if word == "-f" || word == "--file" {
            return words.next().map(String::as_str);
        }
        if let Some(file) = word.strip_prefix("--file=") {
            return Some(file);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reads(line: &str) -> bool {
        let words: Vec<String> = line.split(' ').map(String::from).collect();
        only_reads(&words[0], Some(&words[1..]))
    }

    #[test]
    fn only_the_forms_that_are_known_to_read_do() {
        let reading = "status -s, branch, branch --show-current, branch -r --contains x, tag -l v*, tag --sort=x, \
            config a.b, config --bool a.b, config --get-regexp a b, config get a.b, config --global a.b c, \
            symbolic-ref -q HEAD, remote -v, remote get-url origin, stash list, worktree list, reflog, \
            config -l, update-index --refresh, apply --check x, clean -n";
        for line in reading.split(", ") {
            assert!(reads(line), "{line}");
        }
        let writing = "commit, push, fetch, gc, unheard-of, branch x, branch -D x, branch --unset-upstream, tag x, \
            tag -a x, config a.b c, config --unset a.b, config --remove-section branch.x, config edit, \
            config unset a.b, symbolic-ref HEAD x, symbolic-ref -d x, remote prune origin, stash, stash -m list x, \
            worktree prune, reflog expire, config a.b -l, apply x, clean -fd, update-index x";
        for line in writing.split(", ") {
            assert!(!reads(line), "{line}");
        }
        assert!(only_reads("log", None) && !only_reads("branch", None));
    }
}
