//! For `--changed`: the files that change along with another, since they lead to it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::base::error::Result;
use crate::base::git;
use crate::base::paths::{relative, resolve};
use crate::config::Registry;
use crate::kinds::kind_of;

/// Tracked files, each with a file or folder that it leads to. All paths are relative to the registry.
pub struct Referrers {
    links: Vec<(PathBuf, PathBuf)>,
    /// Sources that name a path with `../`, as one that includes another package's file does.
    sources: Vec<(PathBuf, PathBuf)>,
}

impl Referrers {
    pub fn find(registry: &Registry) -> Result<Self> {
        let root = &registry.root;
        let mut links = Vec::new();
        for entry in git::entries(&git::output(root, &["ls-files", "-z", "--stage"])?) {
            // An entry is `MODE OBJECT STAGE\tPATH`.
            if let Some((fields, link)) = entry.to_str().and_then(|entry| entry.split_once('\t'))
                && fields.starts_with("120000")
                && let Ok(target) = root.join(link).read_link()
            {
                let target = resolve(&root.join(link).with_file_name(target));
                links.push((link.into(), relative(&target, root)));
            }
        }
        Ok(Self { links, sources: sources_that_leave_their_folder(registry) })
    }

    /// Adds to `changed` all that leads to one of its files. A source does not count for a file that `is_ignored`.
    pub fn extend(&self, changed: &[PathBuf], is_ignored: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        let mut all = BTreeSet::from_iter(changed.iter().cloned());
        let mut pending = changed.to_vec();
        while let Some(file) = pending.pop() {
            let mut found = Vec::new();
            for (link, target) in &self.links {
                // A link to a folder above itself would give paths without end.
                if let Ok(inside) = file.strip_prefix(target)
                    && !file.starts_with(link)
                    && !link.starts_with(target)
                {
                    found.push(link.iter().chain(inside).collect::<PathBuf>());
                }
            }
            for (source, target) in &self.sources {
                if file.starts_with(target) && !is_ignored(&file) {
                    found.push(source.clone());
                }
            }
            for referrer in found {
                if referrer.iter().count() <= DEEPEST && all.insert(referrer.clone()) {
                    pending.push(referrer);
                }
            }
        }
        all.into_iter().collect()
    }
}

/// Links that lead into each other's folders would give ever longer paths.
const DEEPEST: usize = 16;

fn sources_that_leave_their_folder(registry: &Registry) -> Vec<(PathBuf, PathBuf)> {
    let extensions = registry.families.iter().flat_map(|family| kind_of(family).source_extensions());
    let globs: BTreeSet<String> = extensions.map(|extension| format!("*.{extension}")).collect();
    if globs.is_empty() {
        return Vec::new();
    }
    let mut args = vec![
        "grep",
        "-z",
        "-H",
        "-o",
        "--no-color",
        "--no-line-number",
        "--no-column",
        "--no-full-name",
        "-E",
        r#""[^"]*\.\./[^"]*""#,
        "--",
    ];
    args.extend(globs.iter().map(String::as_str));
    let mut sources = Vec::new();
    // Git fails if nothing matches.
    for line in git::line(&registry.root, &args).unwrap_or_default().lines() {
        let Some((source, quoted)) = line.split_once('\0') else { continue };
        let source = Path::new(source);
        let named = quoted.trim_matches('"').trim_start_matches('/');
        // A module brings the files beside it along.
        let named = named.strip_suffix("mod.rs").unwrap_or(named);
        // The path may start from the source's folder, or from its package's.
        for folder in source.ancestors().skip(1) {
            let target = relative(&resolve(&registry.root.join(folder).join(named)), &registry.root);
            if !source.starts_with(&target) && target.file_name().is_some() {
                sources.push((source.to_owned(), target));
            }
        }
    }
    sources
}
