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

pub struct GoSelection<'a> {
    pub id: FamilyId,
    pub family: &'a Family,
    /// The module's, absolute.
    pub folder: PathBuf,
    pub flags: GoFlags,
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
        let folder =
            resolve(if named.ends_with("go.mod") { named.parent().unwrap_or(&named) } else { &named });
        if !folder.is_dir() {
            let at = registry.at(family.line);
            return Err(Error::setup(format!(
                "{at}: family `{}` needs {}, which is not there",
                family.name,
                named.display()
            )));
        }
        let packages = settings
            .packages
            .iter()
            .map(|it| Ok((it, PackagePattern::new(it.text.trim_start_matches('!'))?)));
        Ok(Self {
            id,
            family,
            folder,
            flags: GoFlags::of(family)?,
            packages: packages.collect::<Result<_>>()?,
            tests: GlobChoice::new(registry, &family.tests, &family.exclude)?,
        })
    }

    /// For `go list`.
    pub fn patterns(&self) -> Vec<String> {
        let taken = Vec::from_iter(self.with_sign(false).map(|(written, _)| written.text.clone()));
        if taken.is_empty() { vec![WHOLE_MODULE.to_owned()] } else { taken }
    }

    pub fn takes(&self, package: &GoPackage) -> bool {
        let mut taken = self.with_sign(false).peekable();
        let is_taken = match taken.peek() {
            None => resolve(&package.dir).starts_with(&self.folder),
            Some(_) => taken.any(|(_, it)| it.matches(package, &self.folder)),
        };
        is_taken && !self.leaves_out(package)
    }

    pub fn leaves_out(&self, package: &GoPackage) -> bool {
        self.with_sign(true).any(|(_, it)| it.matches(package, &self.folder))
    }

    fn with_sign(&self, is_exception: bool) -> impl Iterator<Item = &(&'a Pattern, PackagePattern)> {
        self.packages.iter().filter(move |(written, _)| written.text.starts_with('!') == is_exception)
    }
}

/// As `go help packages` has it: over folders if it starts with a dot, and else over import paths.
pub struct PackagePattern {
    is_folder: bool,
    regex: Regex,
}

impl PackagePattern {
    pub fn new(text: &str) -> Result<Self> {
        let text = text.trim_end_matches('/');
        let (start, rest) = text.strip_suffix("/...").map_or((text, ""), |start| (start, "(/.*)?"));
        let start = Vec::from_iter(start.split("...").map(regex::escape)).join(".*");
        let regex =
            Regex::new(&format!("^{start}{rest}$")).map_err(|cause| Error::usage(cause.to_string()))?;
        Ok(Self { is_folder: text.starts_with('.') && !text.starts_with("..."), regex })
    }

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
