//! Which module, packages and tests a Go family takes.

use std::path::{Path, PathBuf};

use regex::Regex;

use super::flags::GoFlags;
use super::keys::{GoSettings, SYNTAX};
use super::packages::GoPackage;
use crate::base::error::{Error, Result};
use crate::base::paths::{relative, resolve};
use crate::config::{Family, Pattern, Registry};
use crate::kinds::glob_choice::GlobChoice;
use crate::model::FamilyId;

pub const WHOLE_MODULE: &str = "./...";

/// One Go family's keys, with their patterns compiled.
pub struct GoSelection<'a> {
    pub id: FamilyId,
    pub family: &'a Family,
    /// The absolute path of the module's folder.
    pub folder: PathBuf,
    pub flags: GoFlags,
    /// Each item of `packages`, as written and as compiled. One that starts with `!` leaves packages out.
    pub packages: Vec<(&'a Pattern, PackagePattern)>,
    pub tests: GlobChoice<'a>,
}

impl<'a> GoSelection<'a> {
    pub fn all_of(registry: &'a Registry) -> Result<Vec<Self>> {
        registry.families_of(&SYNTAX).map(|(id, family)| Self::new(registry, id, family)).collect()
    }

    fn new(registry: &Registry, id: FamilyId, family: &'a Family) -> Result<Self> {
        let settings = family.settings.get::<GoSettings>();
        let named = registry.root.join(settings.manifest.as_deref().unwrap_or("."));
        let folder = if named.ends_with("go.mod") { named.parent().unwrap_or(&named) } else { &named };
        let folder = resolve(folder);
        if !folder.is_dir() {
            let at = registry.at(family.line);
            return Err(Error::setup(format!(
                "{at}: family `{}` needs {}, which is not there",
                family.name,
                named.display()
            )));
        }
        let flags = GoFlags::of(family)?;
        let mut packages = Vec::new();
        for written in &settings.packages {
            packages.push((written, PackagePattern::new(written.text.trim_start_matches('!'))?));
        }
        Ok(Self {
            id,
            family,
            folder,
            flags,
            packages,
            tests: GlobChoice::new(registry, &family.tests, &family.exclude)?,
        })
    }

    /// The patterns to give to `go list`.
    pub fn patterns(&self) -> Vec<String> {
        let taken = Vec::from_iter(self.inclusions().map(|(written, _)| written.text.clone()));
        if taken.is_empty() { vec![WHOLE_MODULE.to_owned()] } else { taken }
    }

    pub fn takes(&self, package: &GoPackage) -> bool {
        let is_included = if self.inclusions().next().is_none() {
            resolve(&package.dir).starts_with(&self.folder)
        } else {
            self.inclusions().any(|(_, pattern)| pattern.matches(package, &self.folder))
        };
        is_included && !self.leaves_out(package)
    }

    /// Whether a pattern with a `!` matches the package.
    pub fn leaves_out(&self, package: &GoPackage) -> bool {
        let mut exceptions = self.packages.iter().filter(|(written, _)| written.text.starts_with('!'));
        exceptions.any(|(_, pattern)| pattern.matches(package, &self.folder))
    }

    /// The patterns without a `!`.
    fn inclusions(&self) -> impl Iterator<Item = &(&'a Pattern, PackagePattern)> {
        self.packages.iter().filter(|(written, _)| !written.text.starts_with('!'))
    }
}

/// A pattern as `go help packages` describes it. It is over folders if it starts with a dot, and otherwise
/// over import paths.
pub struct PackagePattern {
    is_folder: bool,
    regex: Regex,
}

impl PackagePattern {
    pub fn new(text: &str) -> Result<Self> {
        let text = text.trim_end_matches('/');
        // `a/...` matches `a` itself too.
        let (start, rest) = match text.strip_suffix("/...") {
            Some(start) => (start, "(/.*)?"),
            None => (text, ""),
        };
        let start = Vec::from_iter(start.split("...").map(regex::escape)).join(".*");
        let regex =
            Regex::new(&format!("^{start}{rest}$")).map_err(|cause| Error::usage(cause.to_string()))?;
        Ok(Self { is_folder: text.starts_with('.') && !text.starts_with("..."), regex })
    }

    /// Whether the pattern matches the package. A pattern over folders starts from `base`.
    pub fn matches(&self, package: &GoPackage, base: &Path) -> bool {
        if !self.is_folder {
            return self.regex.is_match(&package.import_path);
        }
        let folder = relative(&resolve(&package.dir), base);
        let dotted = if folder.starts_with("..") {
            folder
        } else {
            Path::new(".").join(folder).components().collect()
        };
        self.regex.is_match(&dotted.to_string_lossy())
    }
}
