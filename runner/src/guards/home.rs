//! The files of the real home that are compared before and after. Histories and caches change all day.

use std::path::{Path, PathBuf};

use super::stamp::Stamps;
use crate::base::host::Host;
use crate::base::paths::resolve;

#[rustfmt::skip]
const IN_HOME: &[&str] = &[
    ".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".inputrc",
    ".zshenv", ".zprofile", ".zshrc", ".zlogin", ".gitconfig", ".git-credentials", ".netrc", ".npmrc",
    ".ssh/config", ".ssh/authorized_keys", ".ssh/id_rsa", ".ssh/id_ecdsa", ".ssh/id_ed25519", ".ssh/rc",
    ".tmux.conf", ".screenrc", ".cargo/config.toml", ".aider.conf.yml",
    ".claude/settings.json", ".claude/settings.local.json", ".claude/CLAUDE.md", ".claude/keybindings.json",
    ".claude/hooks", ".claude/agents", ".claude/commands",
    ".codex/config.toml", ".codex/AGENTS.md", ".codex/hooks.json", ".gemini/settings.json", ".gemini/GEMINI.md",
    ".cursor/mcp.json", ".cursor/hooks.json", ".copilot/config.json", ".pi/agent/settings.json",
];

#[rustfmt::skip]
const IN_CONFIG: &[&str] = &[
    "git/config", "git/ignore", "git/attributes", "gh/config.yml", "fish/config.fish", "tmux/tmux.conf",
    "zellij/config.kdl", "herdr/config.toml", "herdr/plugins.json", "opencode/opencode.json",
];

/// Variables that move a tool's folder out of its place in the home.
const MOVED_BY: &[(&str, &str)] =
    &[("CLAUDE_CONFIG_DIR", ".claude/"), ("CODEX_HOME", ".codex/"), ("ZDOTDIR", "")];

/// The built-in files, and `protect.paths` as the registry at `root` spells them.
pub fn watched(host: &Host, protected: &[String], root: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = protected.iter().map(|path| resolve(&host.expand(path, root))).collect();
    let config = host.homes.iter().map(|home| home.join(".config"));
    for folder in config.chain(host.var("XDG_CONFIG_HOME").map(|folder| resolve(&host.cwd.join(folder)))) {
        paths.extend(IN_CONFIG.iter().map(|name| folder.join(name)));
    }
    let homes = host.homes.iter().map(|home| (home.clone(), ""));
    let moved =
        MOVED_BY.iter().filter_map(|(name, from)| Some((resolve(&host.cwd.join(host.var(name)?)), *from)));
    for (folder, prefix) in homes.chain(moved) {
        paths.extend(IN_HOME.iter().filter_map(|name| Some(folder.join(name.strip_prefix(prefix)?))));
    }
    paths.sort();
    paths.dedup();
    paths
}

pub fn stamps(watched: &[PathBuf]) -> Stamps {
    let mut stamps = Stamps::default();
    watched.iter().for_each(|path| stamps.add_tree(path.clone()));
    stamps
}

#[cfg(test)]
mod tests {
    use super::*;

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
        let paths =
            watched(&Host { homes: vec![home.clone()], ..Host::default() }, &["~/.app".into()], &home);

        let before = stamps(&paths);
        [".zshrc", ".claude/history.jsonl", ".bash_history", ".app/a/new"]
            .iter()
            .for_each(|name| write(name, "x"));
        std::fs::remove_file(home.join(".gitconfig")).unwrap();
        let found = before.differences(&stamps(&paths));
        let found: Vec<_> = found
            .iter()
            .map(|it| (it.path.strip_prefix(&home).unwrap().to_str().unwrap(), it.what))
            .collect();
        assert_eq!(
            found,
            [(".gitconfig", "was removed"), ("dotfiles/zshrc", "was changed"), (".app/a/new", "was created")]
        );
    }
}
