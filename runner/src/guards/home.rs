//! The files of the real home that are compared before and after.
//!
//! Only configuration and credentials are listed. Histories and caches change all day without any test.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;

use super::stamps::Stamps;
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::policy::PathRule;
use crate::sys::process;

#[rustfmt::skip]
const IN_HOME: &[&str] = &[
    ".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".inputrc",
    ".zshenv", ".zprofile", ".zshrc", ".zlogin", ".gitconfig", ".git-credentials", ".netrc", ".npmrc",
    ".ssh/config", ".ssh/authorized_keys", ".ssh/id_rsa", ".ssh/id_ecdsa", ".ssh/id_ed25519", ".ssh/rc",
    ".tmux.conf", ".screenrc", ".aider.conf.yml",
    ".cargo/config.toml", ".cargo/config", ".cargo/credentials.toml", ".cargo/credentials", ".cargo/env", ".cargo/bin",
    ".claude/settings.json", ".claude/settings.local.json", ".claude/CLAUDE.md", ".claude/keybindings.json",
    ".claude/hooks", ".claude/agents", ".claude/commands", ".claude/.credentials.json", ".claude.json",
    ".codex/config.toml", ".codex/AGENTS.md", ".codex/hooks.json", ".codex/auth.json",
    ".gemini/settings.json", ".gemini/GEMINI.md",
    ".cursor/mcp.json", ".cursor/hooks.json", ".copilot/config.json", ".pi/agent/settings.json",
];

/// These lie in `~/.config`, or in `XDG_CONFIG_HOME`.
#[rustfmt::skip]
const IN_CONFIG: &[&str] = &[
    "git/config", "git/ignore", "git/attributes", "gh/config.yml", "fish/config.fish", "tmux/tmux.conf",
    "zellij/config.kdl", "herdr/config.toml", "herdr/plugins.json", "opencode/opencode.json",
];

/// Variables that move a tool's folder out of the home, each with the prefix in [`IN_HOME`] that it replaces.
const MOVED_BY: &[(&str, &str)] = &[
    ("CLAUDE_CONFIG_DIR", ".claude/"),
    ("CODEX_HOME", ".codex/"),
    ("CARGO_HOME", ".cargo/"),
    ("ZDOTDIR", ""),
];

/// Files that a program rewrites whenever it runs, each with that program. Renewing credentials rewrites them too.
const REWRITTEN_BY: &[(&str, &str)] =
    &[(".claude.json", "claude"), (".credentials.json", "claude"), ("auth.json", "codex")];

/// The program that is running outside the tests and keeps rewriting this built-in file, if there is one.
///
/// Such a program adds to its state, so it cannot have made a rewrite that drops a key of the `old` content.
pub fn running_rewriter(file: &Path, old: Option<&[u8]>) -> Option<&'static str> {
    let (_, program) = REWRITTEN_BY.iter().find(|(name, _)| file.ends_with(name))?;
    let new_keys = top_level_keys(&std::fs::read(file).ok()?);
    let keeps_keys = !new_keys.is_empty() && old.is_none_or(|old| top_level_keys(old).is_subset(&new_keys));
    if keeps_keys && process::is_running(program) { Some(program) } else { None }
}

/// What is no JSON object has no keys.
fn top_level_keys(json: &[u8]) -> BTreeSet<String> {
    serde_json::from_slice::<BTreeMap<String, IgnoredAny>>(json).unwrap_or_default().into_keys().collect()
}

/// The built-in files, in each home and wherever the caller's variables have moved them.
pub fn compared_files(host: &Host) -> Vec<PathBuf> {
    let folder_named_by = |variable: &str| Some(resolve(&host.cwd.join(host.var(variable)?)));
    let mut paths = Vec::new();
    for home in &host.homes {
        paths.extend(IN_HOME.iter().map(|name| home.join(name)));
        paths.extend(IN_CONFIG.iter().map(|name| home.join(".config").join(name)));
    }
    if let Some(folder) = folder_named_by("XDG_CONFIG_HOME") {
        paths.extend(IN_CONFIG.iter().map(|name| folder.join(name)));
    }
    for (variable, prefix) in MOVED_BY {
        let Some(folder) = folder_named_by(variable) else { continue };
        for name in IN_HOME.iter().filter_map(|name| name.strip_prefix(prefix)) {
            paths.push(folder.join(name));
        }
    }
    if let Some(folder) = folder_named_by("CLAUDE_CONFIG_DIR") {
        paths.push(folder.join(".claude.json"));
    }
    paths.sort();
    paths.dedup();
    paths
}

/// Whether the path is one of Cargo's installed programs. They are too large to copy in every run.
pub fn is_installed_program(path: &Path, files: &[PathBuf]) -> bool {
    files.iter().any(|file| file.ends_with("bin") && path.starts_with(file))
}

/// Stamps the built-in files and the protected paths. A glob is matched anew at each look, so that a new file shows.
pub fn stamps(files: &[PathBuf], protected: &[PathRule]) -> Stamps {
    let mut stamps = Stamps::default();
    for file in files {
        stamps.add_tree(file.clone());
    }
    for path in protected.iter().flat_map(PathRule::present_matches) {
        stamps.add_tree(path);
    }
    stamps
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::FileEvent::{Changed, Created, Removed};

    #[test]
    fn the_manual_lists_every_compared_file() {
        let manual = std::fs::read_to_string(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../docs/reference/built-in-lists.md"
        ))
        .unwrap();
        for name in IN_HOME.iter().chain(IN_CONFIG).chain(MOVED_BY.iter().map(|(name, _)| name)) {
            assert!(manual.contains(&format!("`{name}`")), "{name}");
        }
    }

    #[test]
    fn configuration_is_compared_and_history_is_not() {
        let home = tempfile::tempdir().unwrap();
        let home = home.path().canonicalize().unwrap();
        let write = |name: &str, text: &str| {
            std::fs::create_dir_all(home.join(name).parent().unwrap()).unwrap();
            std::fs::write(home.join(name), text).unwrap();
        };
        ["dotfiles/zshrc", ".gitconfig", ".app/old"].iter().for_each(|name| write(name, ""));
        std::os::unix::fs::symlink("dotfiles/zshrc", home.join(".zshrc")).unwrap();
        let files = compared_files(&Host { homes: vec![home.clone()], ..Host::default() });
        let protected =
            [PathRule::exactly(&home.join(".app")), PathRule::new(home.join("b"), "*.toml").unwrap()];
        let before = stamps(&files, &protected);
        [".zshrc", ".claude/history.jsonl", ".bash_history", ".app/a/new", "b/x.toml", "b/x.log"]
            .iter()
            .for_each(|name| write(name, "x"));
        std::fs::remove_file(home.join(".gitconfig")).unwrap();
        let found = before.changes_until(&stamps(&files, &protected));
        let found: Vec<_> = found
            .iter()
            .map(|change| (change.path.strip_prefix(&home).unwrap().to_str().unwrap(), change.event))
            .collect();
        assert_eq!(
            found,
            [
                (".gitconfig", Removed),
                ("dotfiles/zshrc", Changed),
                (".app/a/new", Created),
                ("b/x.toml", Created)
            ]
        );
    }
}
