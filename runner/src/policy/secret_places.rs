//! Where logins and keys usually lie. `docs/reference/built-in-lists.md` lists them too.

use std::collections::VecDeque;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::base::host::{Host, XDG_FOLDERS};
use crate::base::paths::{entries_of, resolve};

#[rustfmt::skip]
const IN_HOME: &[&str] = &[
    // Keys and password stores
    ".ssh", ".gnupg", ".password-store", ".local/share/keyrings", ".config/sops/age", ".config/op", ".vault-token",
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

/// Of one folder's entries. A browser's profile has far more.
const MOST_SEARCHED: usize = 1000;

/// Each variable, and the path in the home that it moves.
#[rustfmt::skip]
const MOVED_BY: &[(&str, &str)] = &[
    ("GNUPGHOME", ".gnupg"), ("AWS_SHARED_CREDENTIALS_FILE", ".aws"), ("AZURE_CONFIG_DIR", ".azure"),
    ("CLOUDSDK_CONFIG", ".config/gcloud"), ("GOOGLE_APPLICATION_CREDENTIALS", ".config/gcloud"),
    ("KUBECONFIG", ".kube"), ("DOCKER_CONFIG", ".docker"),
    ("CARGO_HOME", ".cargo"), ("HF_HOME", ".cache/huggingface"), ("NETRC", ".netrc"), ("GH_CONFIG_DIR", ".config/gh"),
    ("CLAUDE_CONFIG_DIR", ".claude"), ("CODEX_HOME", ".codex"),
];

/// The places that hold something. `project` is the top of the checkout.
pub fn present(host: &Host, project: &Path) -> Vec<PathBuf> {
    let moved =
        MOVED_BY.iter().chain(&XDG_FOLDERS).filter_map(|(name, usual)| Some((host.var(name)?, *usual)));
    let moved = moved.flat_map(|(list, usual)| std::env::split_paths(list).map(move |path| (path, usual)));
    let homes = host.homes.iter().map(|home| (home.clone(), ""));
    let mut places = Vec::new();
    for (folder, usual) in homes.chain(moved.filter(|(path, _)| path.is_absolute())) {
        let below = IN_HOME.iter().filter_map(|path| Path::new(path).strip_prefix(usual).ok());
        places.extend(below.map(|rest| PathBuf::from_iter(folder.iter().chain(rest))));
    }
    let beside = [("XDG_RUNTIME_DIR", "containers/auth.json"), ("CLAUDE_CONFIG_DIR", ".claude.json")];
    places.extend(beside.iter().filter_map(|(name, file)| Some(host.cwd.join(host.var(name)?).join(file))));
    let tops = host.pushed_from.as_deref().into_iter().chain([project]);
    let mut above: Vec<&Path> =
        tops.flat_map(|top| top.ancestors().skip(1)).chain(host.homes.iter().map(|it| &**it)).collect();
    above.sort();
    above.dedup();
    places.extend(above.into_iter().flat_map(entries_of).filter(|it| is_dotenv(it) && it.is_file()));
    places.retain(|place| place.exists() && may_be_hidden(&resolve(place), host, project));
    places
}

/// The links by which a dotfiles manager has put files and folders into a secret folder. The nearest come first.
pub fn links_in(folder: &Path, host: &Host, project: &Path) -> Vec<PathBuf> {
    let (mut ahead, mut links, mut room) = (VecDeque::from([folder.to_owned()]), Vec::new(), MOST_SEARCHED);
    while room > 0
        && let Some(folder) = ahead.pop_front()
    {
        for entry in folder.read_dir().into_iter().flatten().flatten().take(room) {
            room -= 1;
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => ahead.push_back(entry.path()),
                Ok(kind) if kind.is_symlink() => links.push(entry.path()),
                _ => {}
            }
        }
    }
    let leads_to_a_secret = |link: &PathBuf| {
        let real = resolve(link);
        // Such as the system's certificates.
        let is_public = !host.homes.iter().any(|home| real.starts_with(home))
            && real.ancestors().all(|it| it.metadata().is_ok_and(|it| it.mode() & 0o004 != 0));
        real.exists() && !is_public && !real.starts_with(project) && may_be_hidden(&real, host, project)
    };
    links.into_iter().filter(leads_to_a_secret).collect()
}

/// A dotfiles project holds what the home links to, and a variable may name a folder as wide as the home.
fn may_be_hidden(real: &Path, host: &Host, project: &Path) -> bool {
    let is_the_projects = real.starts_with(project) && !host.homes.iter().any(|it| it.starts_with(project));
    let mut needed = host.homes.iter().chain(&host.pushed_from).map(|it| &**it).chain([project]);
    !is_the_projects && !needed.any(|folder| folder.starts_with(real))
}

pub fn is_dotenv(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().as_encoded_bytes();
    matches!(
        name.strip_prefix(b".env"),
        Some(b"" | b"rc" | [b'.' | b'-' | b'_', ..] | [b'r', b'c', b'.', ..])
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_place() {
        let page = include_str!("../../../docs/reference/built-in-lists.md");
        for name in IN_HOME.iter().chain(MOVED_BY.iter().map(|(name, _)| name)) {
            assert!(page.contains(&format!("`{name}`")), "{name}");
        }
    }
}
