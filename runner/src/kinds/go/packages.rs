//! The `go` command in one module, and what it says of packages.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::flags::BuildFlags;
use crate::base::digest::Digest;
use crate::base::error::{Context, Error, ErrorClass, Result};
use crate::base::host::{Environment, Host};
use crate::kinds::source_file::start_of;
use crate::sys::tether;

const FIELDS: &str = "-json=ImportPath,Dir,Name,Standard,DepOnly,ForTest,GoFiles,CgoFiles,TestGoFiles,XTestGoFiles,\
    EmbedPatterns,TestEmbedPatterns,XTestEmbedPatterns,Deps,BuildID,DefaultGODEBUG,Incomplete,Error,DepsErrors";
const MOST_SOURCE_BYTES: usize = 64 << 20;

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct GoPackage {
    /// A copy that is compiled for another package's test has ` [THAT.test]` after it.
    pub import_path: String,
    pub dir: PathBuf,
    pub name: String,
    pub standard: bool,
    dep_only: bool,
    pub for_test: String,
    pub go_files: Vec<PathBuf>,
    test_go_files: Vec<PathBuf>,
    x_test_go_files: Vec<PathBuf>,
    cgo_files: Vec<PathBuf>,
    embed_patterns: Vec<String>,
    test_embed_patterns: Vec<String>,
    x_test_embed_patterns: Vec<String>,
    pub deps: Vec<String>,
    #[serde(rename = "BuildID")]
    build_id: String,
    #[serde(rename = "DefaultGODEBUG")]
    default_debug: String,
    incomplete: bool,
    error: Option<IgnoredAny>,
    deps_errors: Vec<IgnoredAny>,
}

impl GoPackage {
    pub fn test_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.test_go_files.iter().chain(&self.x_test_go_files)
    }

    fn has_errors(&self) -> bool {
        self.incomplete || self.error.is_some() || !self.deps_errors.is_empty()
    }

    /// In a listing that compiled.
    pub fn is_broken(&self) -> bool {
        (self.has_errors() || self.build_id.is_empty())
            && !(self.go_files.is_empty() && self.cgo_files.is_empty())
    }

    pub fn embeds(&self) -> bool {
        [&self.embed_patterns, &self.test_embed_patterns, &self.x_test_embed_patterns]
            .iter()
            .any(|it| !it.is_empty())
    }

    /// The file of each function that its tests declare.
    pub fn files_of_functions(&self) -> HashMap<String, PathBuf> {
        static FUNCTION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?m)^[ \t]*func[ \t]+([^\s(\[]+)").expect("the pattern is valid"));
        let mut files = HashMap::new();
        for file in self.test_files().map(|name| self.dir.join(name)) {
            files.extend(FUNCTION.captures_iter(&source(&file)).map(|it| (it[1].to_owned(), file.clone())));
        }
        files
    }
}

pub fn source(file: &Path) -> String {
    String::from_utf8_lossy(&start_of(file, MOST_SOURCE_BYTES)).into_owned()
}

/// The packages that were asked for, with their tests' programs and all that those import.
#[derive(Default)]
pub struct GoListing(pub HashMap<String, GoPackage>);

impl GoListing {
    /// Those that were asked for, in order.
    pub fn packages(&self) -> Vec<&GoPackage> {
        let is_generated = |it: &GoPackage| it.go_files.iter().any(|file| file.is_absolute());
        let mut asked = Vec::from_iter(
            self.0.values().filter(|it| !it.dep_only && it.for_test.is_empty() && !is_generated(it)),
        );
        asked.sort_unstable_by_key(|package| &package.import_path);
        asked
    }

    pub fn test_program(&self, package: &GoPackage) -> Option<&GoPackage> {
        self.0.get(&format!("{}.test", package.import_path))
    }

    /// Reads the tables in the `main` that Go has generated. So no `TestMain` runs, and none can hide a test. `None` if
    /// the package has test files that Go cannot load.
    pub fn tests_of(&self, package: &GoPackage) -> Option<Vec<String>> {
        static ENTRY: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?m)^\s*\{"([^"]+)", _x?test\."#).expect("the pattern is valid"));
        if package.test_files().next().is_none() {
            return Some(Vec::new());
        }
        let program = self.test_program(package).filter(|it| !it.incomplete && !package.incomplete)?;
        let main =
            Some(source(program.go_files.first()?)).filter(|it| it.contains("[]testing.InternalTest{"))?;
        let names = ENTRY.captures_iter(&main).map(|it| it[1].to_owned());
        let mut names = Vec::from_iter(names.filter(|name| !name.starts_with("Benchmark")));
        // The package and its `_test` twin may share a name, and then run together.
        names.sort_unstable();
        names.dedup();
        Some(names)
    }

    /// Changes with all that is compiled into the package's test program. `None` if some of that does not compile, or
    /// may link a C library, which Go does not track.
    pub fn build_stamp(&self, package: &GoPackage, settings: Digest) -> Option<String> {
        let program = self.test_program(package)?;
        let mut parts =
            program.deps.iter().filter(|it| !matches!(&***it, "unsafe" | "C")).chain([&program.import_path]);
        let stamp = parts.try_fold(settings.text(&program.default_debug), |digest, part| {
            Some(
                digest.text(
                    &self
                        .0
                        .get(part)
                        .filter(|it| !it.build_id.is_empty() && (it.standard || it.cgo_files.is_empty()))?
                        .build_id,
                ),
            )
        });
        stamp.map(Digest::finish)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub struct GoEnvironment {
    pub gocache: PathBuf,
    pub gomodcache: PathBuf,
    pub goroot: PathBuf,
    pub goflags: String,
}

pub struct GoCommand<'a> {
    program: PathBuf,
    env: &'a Environment,
    pub folder: &'a Path,
    pub flags: &'a BuildFlags,
}

impl<'a> GoCommand<'a> {
    pub fn new(host: &'a Host, folder: &'a Path, flags: &'a BuildFlags) -> Result<Self> {
        let program = host.which("go").ok_or_else(|| {
            Error::setup("cannot build Go tests: there is no `go` on PATH")
                .help("install Go, or give the family requires = [\"go\"] to skip it here")
        })?;
        Ok(Self { program, env: &host.env, folder, flags })
    }

    pub fn with(&self, args: impl IntoIterator<Item = String>) -> duct::Expression {
        let command = tether::command(&self.program, args.into_iter().map(Into::into));
        command.dir(self.folder).full_env(self.env).env("PWD", self.folder).stdout_capture().unchecked()
    }

    pub fn environment(&self) -> Result<GoEnvironment> {
        let json =
            self.ask(["env", "-json", "GOCACHE", "GOMODCACHE", "GOROOT", "GOFLAGS"].map(Into::into).into())?;
        serde_json::from_slice(&json).context(|| "cannot read what `go env` printed")
    }

    /// With `compile`, the packages have their build ids.
    pub fn list(&self, patterns: &[String], compile: bool) -> Result<GoListing> {
        let own = ["list", "-e", "-test", "-deps", FIELDS].into_iter().chain(compile.then_some("-export"));
        let json = self.ask(
            [own.map(Into::into).collect(), self.flags.for_list(), vec!["--".into()], patterns.into()]
                .concat(),
        )?;
        let packages = serde_json::Deserializer::from_slice(&json).into_iter::<GoPackage>();
        let mut packages: Vec<_> =
            packages.collect::<Result<_, _>>().context(|| "cannot read what `go list` printed")?;
        // An import that is not allowed lists its package once more, as a broken dependency. The real one goes last.
        packages.sort_by_key(|it| (!it.dep_only, !it.has_errors()));
        Ok(GoListing(packages.into_iter().map(|it| (it.import_path.clone(), it)).collect()))
    }

    /// A package that does not compile fails the command, which still answers. Building its test then says why.
    fn ask(&self, args: Vec<String>) -> Result<Vec<u8>> {
        let shown = format!("`go {}`", args[0]);
        let done = self.with(args).stderr_capture().run().context(|| format!("cannot run {shown}"))?;
        if done.status.success() || (done.status.code().is_some() && !done.stdout.is_empty()) {
            return Ok(done.stdout);
        }
        let said = String::from_utf8_lossy(&done.stderr);
        Err(Error::new(ErrorClass::Build, format!("{shown} failed:\n{}", said.trim_end())))
    }
}
