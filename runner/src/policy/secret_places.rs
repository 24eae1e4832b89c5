//! Where logins and keys usually lie. `docs/reference/built-in-lists.md` lists them too.

use std::collections::VecDeque;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::base::host::{Host, XDG_FOLDERS};
use crate::base::paths::{entries_of, resolve};

/// The secret files and folders, relative to a home.
#[rustfmt::skip]
const IN_HOME: &[&str] = &[
    // Keys and password stores
    ".ssh", ".gnupg", ".password-store", ".local/share/keyrings", ".config/sops/age", ".config/op", ".vault-token",
    ".local/state/tripline/backups",
    // Clouds and databases
    ".aws", ".azure", ".config/gcloud", ".boto", ".s3cfg", ".oci", ".config/doctl", ".config/hcloud",
    ".fly/config.yml", ".config/rclone", ".terraformrc", ".terraform.d/credentials.tfrc.json",
    ".pulumi/credentials.json", ".databrickscfg", ".pgpass", ".my.cnf",
    // Clusters and containers
    ".kube", ".talos", ".config/argocd", ".config/helm/registry", ".config/helm/repositories.yaml",
    ".docker/config.json", ".config/containers/auth.json",
    // Registries and forges
    ".npmrc", ".yarnrc.yml", ".pypirc", ".config/pypoetry/auth.toml", ".cargo/credentials", ".cargo/credentials.toml",
    ".gem/credentials", ".local/share/gem/credentials", ".composer/auth.json", ".config/composer/auth.json",
    ".cache/huggingface/token", ".cache/huggingface/stored_tokens", ".netrc", ".git-credentials",
    ".config/git/credentials", ".config/gh", ".config/glab-cli", ".config/hub",
    // Agents
    ".claude.json", ".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json", ".gemini/.env",
    ".qwen/oauth_creds.json", ".copilot/config.json", ".config/github-copilot", ".config/cursor/auth.json",
    ".local/share/opencode/auth.json", ".local/share/amp/secrets.json", ".pi/agent/auth.json", ".aider.conf.yml",
    // Browsers
    ".mozilla", ".config/mozilla", ".thunderbird", ".config/google-chrome", ".config/chromium",
    ".config/BraveSoftware", ".config/microsoft-edge", ".config/vivaldi", ".config/opera",
    "snap/firefox/common/.mozilla", "snap/chromium/common/chromium", ".var/app/org.mozilla.firefox",
    ".var/app/com.google.Chrome", ".var/app/org.chromium.Chromium",
    // macOS
    "Library/Keychains", "Library/Cookies", "Library/Application Support/Firefox",
    "Library/Application Support/Google/Chrome", "Library/Application Support/BraveSoftware",
];

/// Files that are no stores of keys, but in which people keep or have typed some. They are relative to a home.
#[rustfmt::skip]
const PERSONAL: &[&str] = &[
    // Start-up files
    ".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_aliases", ".zshenv", ".zprofile", ".zshrc", ".zlogin",
    ".kshrc", ".cshrc", ".tcshrc", ".config/fish/config.fish", ".config/fish/conf.d", ".config/fish/fish_variables",
    // Histories
    ".history", ".bash_history", ".bash_sessions", ".zsh_history", ".zhistory", ".zsh_sessions",
    ".local/share/fish/fish_history", ".local/share/atuin", ".python_history", ".node_repl_history", ".irb_history",
    ".psql_history", ".mysql_history", ".sqlite_history", ".rediscli_history", ".viminfo",
    // Agents' settings and histories
    ".claude/settings.json", ".claude/settings.local.json", ".claude/history.jsonl", ".claude/projects",
    ".claude/shell-snapshots", ".codex/config.toml", ".codex/history.jsonl", ".codex/sessions", ".gemini/settings.json",
    ".cursor/mcp.json", ".config/opencode/opencode.json", ".pi/agent/settings.json",
];

/// How many entries of one secret folder are searched for links. A browser's profile has far more.
const MOST_SEARCHED: usize = 1000;

/// Each variable, and the path in the home that it moves.
#[rustfmt::skip]
const MOVED_BY: &[(&str, &str)] = &[
    ("GNUPGHOME", ".gnupg"), ("AWS_SHARED_CREDENTIALS_FILE", ".aws"), ("AZURE_CONFIG_DIR", ".azure"),
    ("CLOUDSDK_CONFIG", ".config/gcloud"), ("GOOGLE_APPLICATION_CREDENTIALS", ".config/gcloud"),
    ("KUBECONFIG", ".kube"), ("DOCKER_CONFIG", ".docker"),
    ("CARGO_HOME", ".cargo"), ("HF_HOME", ".cache/huggingface"), ("NETRC", ".netrc"), ("GH_CONFIG_DIR", ".config/gh"),
    ("CLAUDE_CONFIG_DIR", ".claude"), ("CODEX_HOME", ".codex"), ("XDG_STATE_HOME", ".local/state"),
];

/// Secret files that lie in the folder that a variable names, and have no such place in [`IN_HOME`].
const UNDER_VARIABLES: &[(&str, &str)] =
    &[("XDG_RUNTIME_DIR", "containers/auth.json"), ("CLAUDE_CONFIG_DIR", ".claude.json")];

/// The logins and keys that exist on this machine. `project` is the top of the checkout.
pub fn keys(host: &Host, project: &Path) -> Vec<PathBuf> {
    let mut places = places_of(IN_HOME, host);
    for (variable, file) in UNDER_VARIABLES {
        if let Some(folder) = host.var(variable) {
            places.push(host.cwd.join(folder).join(file));
        }
    }
    places.extend(dotenv_files_outside(host, project));
    present_among(places, host, project)
}

/// The start-up files, histories and settings that exist on this machine.
pub fn personal_files(host: &Host, project: &Path) -> Vec<PathBuf> {
    let mut places = places_of(PERSONAL, host);
    if let Some(folder) = host.var("ZDOTDIR") {
        let of_zsh = PERSONAL.iter().filter(|name| name.starts_with(".z"));
        places.extend(of_zsh.map(|name| host.cwd.join(folder).join(name)));
    }
    places.extend(host.var("HISTFILE").map(|file| host.cwd.join(file)).filter(|file| file.is_file()));
    // In a project that is the home, these files are what its tests are about.
    places.retain(|place| !resolve(place).starts_with(project));
    present_among(places, host, project)
}

fn present_among(mut places: Vec<PathBuf>, host: &Host, project: &Path) -> Vec<PathBuf> {
    places.retain(|place| place.exists() && may_be_hidden(&resolve(place), host, project));
    places
}

/// Where the paths of a list lie: in each home, and wherever a variable has moved them.
fn places_of(list: &[&str], host: &Host) -> Vec<PathBuf> {
    let mut places = Vec::new();
    for home in &host.homes {
        places.extend(places_under(list, home, ""));
    }
    for (variable, usual) in MOVED_BY.iter().chain(&XDG_FOLDERS) {
        let Some(value) = host.var(variable) else { continue };
        // Some variables, such as KUBECONFIG, hold a list.
        for moved in std::env::split_paths(value) {
            if moved.is_absolute() {
                places.extend(places_under(list, &moved, usual));
            }
        }
    }
    places
}

/// Where those of the list lie that are usually at or under `usual` in the home, if `actual` takes its place.
fn places_under(list: &[&str], actual: &Path, usual: &str) -> Vec<PathBuf> {
    let mut places = Vec::new();
    for in_home in list {
        if let Ok(rest) = Path::new(in_home).strip_prefix(usual) {
            // `join` would end the path with a slash if `rest` is empty, and a file's path must not end so.
            places.push(actual.iter().chain(rest).collect());
        }
    }
    places
}

/// The `.env` files in the homes and in the folders above the project, where dotenv libraries look for them.
fn dotenv_files_outside(host: &Host, project: &Path) -> Vec<PathBuf> {
    let mut folders: Vec<&Path> = project.ancestors().skip(1).collect();
    if let Some(work_tree) = &host.developers_tree {
        folders.extend(work_tree.ancestors().skip(1));
    }
    folders.extend(host.homes.iter().map(PathBuf::as_path));
    folders.sort();
    folders.dedup();
    folders.into_iter().flat_map(entries_of).filter(|entry| is_dotenv(entry) && entry.is_file()).collect()
}

/// The links by which a dotfiles manager has put files and folders into a secret folder. The nearest come first.
pub fn links_in(folder: &Path, host: &Host, project: &Path) -> Vec<PathBuf> {
    let mut links = Vec::new();
    let mut unvisited = VecDeque::from([folder.to_owned()]);
    let mut entries_left = MOST_SEARCHED;
    while entries_left > 0
        && let Some(folder) = unvisited.pop_front()
    {
        let Ok(entries) = folder.read_dir() else { continue };
        for entry in entries.flatten().take(entries_left) {
            entries_left -= 1;
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => unvisited.push_back(entry.path()),
                Ok(kind) if kind.is_symlink() => links.push(entry.path()),
                _ => {}
            }
        }
    }
    links.retain(|link| leads_to_a_secret(link, host, project));
    links
}

fn leads_to_a_secret(link: &Path, host: &Host, project: &Path) -> bool {
    let real = resolve(link);
    real.exists()
        && !is_public(&real, host)
        && !real.starts_with(project)
        && may_be_hidden(&real, host, project)
}

/// Whether the path lies outside the homes and every user may read it, as with the system's certificates.
fn is_public(real: &Path, host: &Host) -> bool {
    const READABLE_BY_OTHERS: u32 = 0o004;
    let is_world_readable =
        |path: &Path| path.metadata().is_ok_and(|metadata| metadata.mode() & READABLE_BY_OTHERS != 0);
    !host.homes.iter().any(|home| real.starts_with(home)) && real.ancestors().all(is_world_readable)
}

/// Whether tests can do without this path, whose symlinks are resolved.
fn may_be_hidden(real: &Path, host: &Host, project: &Path) -> bool {
    // A dotfiles project holds what the home links to, and its tests must read that.
    let project_holds_a_home = host.homes.iter().any(|home| home.starts_with(project));
    if real.starts_with(project) && !project_holds_a_home {
        return false;
    }
    // A variable may name a folder so wide that it holds the project or a home.
    let holds_needed_folder = project.starts_with(real)
        || host.homes.iter().chain(&host.developers_tree).any(|folder| folder.starts_with(real));
    !holds_needed_folder
}

/// Whether the file is named like `.env`, `.env.local`, `.env-test`, `.env_old`, `.envrc` or `.envrc.local`.
pub fn is_dotenv(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().as_encoded_bytes();
    let Some(ending) = name.strip_prefix(b".env") else { return false };
    matches!(ending, b"" | b"rc" | [b'.' | b'-' | b'_', ..]) || ending.starts_with(b"rc.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_place() {
        let page = include_str!("../../../docs/reference/built-in-lists.md");
        for name in IN_HOME.iter().chain(PERSONAL).chain(MOVED_BY.iter().map(|(name, _)| name)) {
            assert!(page.contains(&format!("`{name}`")), "{name}");
        }
    }
}
