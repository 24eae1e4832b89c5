//! Runs the `go` command in one module, and reads what it says of packages.
//!
//! [`GoCommand::list`] gives a [`GoListing`]. Beside each package with tests, a listing has a package `PATH.test` for
//! the test program, whose `main` Go generates.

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
    CFiles,CXXFiles,MFiles,CgoCPPFLAGS,CgoCFLAGS,CgoCXXFLAGS,\
    EmbedPatterns,TestEmbedPatterns,XTestEmbedPatterns,Deps,BuildID,DefaultGODEBUG,Incomplete,Error,DepsErrors";
const MAX_SOURCE_BYTES: usize = 64 << 20;

/// One entry of `go list -json`. `go help list` describes the fields.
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
    c_files: Vec<PathBuf>,
    #[serde(rename = "CXXFiles")]
    cxx_files: Vec<PathBuf>,
    m_files: Vec<PathBuf>,
    #[serde(rename = "CgoCPPFLAGS")]
    cpp_flags: Vec<String>,
    #[serde(rename = "CgoCFLAGS")]
    c_flags: Vec<String>,
    #[serde(rename = "CgoCXXFLAGS")]
    cxx_flags: Vec<String>,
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

    pub fn uses_c(&self) -> bool {
        !self.cgo_files.is_empty()
    }

    pub fn files_with_c(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.cgo_files, &self.c_files, &self.cxx_files, &self.m_files].into_iter().flatten()
    }

    pub fn c_flags(&self) -> impl Iterator<Item = &String> {
        [&self.cpp_flags, &self.c_flags, &self.cxx_flags].into_iter().flatten()
    }

    fn has_errors(&self) -> bool {
        self.incomplete || self.error.is_some() || !self.deps_errors.is_empty()
    }

    /// Whether the package has sources and does not compile. This needs a listing that was made with
    /// `compile`.
    pub fn is_broken(&self) -> bool {
        let has_sources = !self.go_files.is_empty() || !self.cgo_files.is_empty();
        has_sources && (self.has_errors() || self.build_id.is_empty())
    }

    /// Whether the package or its tests embed files with `//go:embed`.
    pub fn embeds(&self) -> bool {
        !self.embed_patterns.is_empty()
            || !self.test_embed_patterns.is_empty()
            || !self.x_test_embed_patterns.is_empty()
    }

    /// Whether a pattern matched this package, which is then no mere dependency, copy for a test, or test program.
    fn was_asked_for(&self) -> bool {
        let is_generated = self.go_files.iter().any(|file| file.is_absolute());
        !self.dep_only && self.for_test.is_empty() && !is_generated
    }

    /// The file of each function that the package's test files declare.
    pub fn file_by_function(&self) -> HashMap<String, PathBuf> {
        static FUNCTION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?m)^[ \t]*func[ \t]+([^\s(\[]+)").expect("the pattern is valid"));
        let mut files = HashMap::new();
        for file in self.test_files().map(|name| self.dir.join(name)) {
            for function in FUNCTION.captures_iter(&read_source(&file)) {
                files.insert(function[1].to_owned(), file.clone());
            }
        }
        files
    }
}

pub fn read_source(file: &Path) -> String {
    String::from_utf8_lossy(&start_of(file, MAX_SOURCE_BYTES)).into_owned()
}

/// The packages that were asked for, with their tests' programs and all that those import.
#[derive(Default)]
pub struct GoListing {
    pub by_import_path: HashMap<String, GoPackage>,
}

impl GoListing {
    /// The packages that were asked for, in the order of their import paths.
    pub fn packages(&self) -> Vec<&GoPackage> {
        let mut asked: Vec<&GoPackage> =
            self.by_import_path.values().filter(|package| package.was_asked_for()).collect();
        asked.sort_unstable_by_key(|package| &package.import_path);
        asked
    }

    pub fn test_program(&self, package: &GoPackage) -> Option<&GoPackage> {
        self.by_import_path.get(&format!("{}.test", package.import_path))
    }

    /// The sorted names of a package's tests, or `None` if Go cannot load its test files. The names come from
    /// the tables in the `main` that Go has generated, so no `TestMain` runs, and none can hide a test.
    pub fn tests_of(&self, package: &GoPackage) -> Option<Vec<String>> {
        static ENTRY: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?m)^\s*\{"([^"]+)", _x?test\."#).expect("the pattern is valid"));
        if package.test_files().next().is_none() {
            return Some(Vec::new());
        }
        let program = self.test_program(package)?;
        if program.incomplete || package.incomplete {
            return None;
        }
        let main = read_source(program.go_files.first()?);
        if !main.contains("[]testing.InternalTest{") {
            return None;
        }
        let mut names: Vec<String> = ENTRY.captures_iter(&main).map(|entry| entry[1].to_owned()).collect();
        names.retain(|name| !name.starts_with("Benchmark"));
        // The package and its external `_test` package may each have a test of one name. The two then run together.
        names.sort_unstable();
        names.dedup();
        Some(names)
    }

    /// A digest that changes with anything that is compiled into the package's test program. It is `None` if
    /// a part does not compile, or may link a C library, which Go does not track.
    pub fn build_stamp(&self, package: &GoPackage, settings: Digest) -> Option<String> {
        let program = self.test_program(package)?;
        let mut stamp = settings.text(&program.default_debug);
        // `unsafe` and `C` are no real packages, and have no build id.
        let imports = program.deps.iter().filter(|import| *import != "unsafe" && *import != "C");
        for import_path in imports.chain([&program.import_path]) {
            let part = self.by_import_path.get(import_path)?;
            let may_link_c = !part.standard && part.uses_c();
            if part.build_id.is_empty() || may_link_c {
                return None;
            }
            stamp = stamp.text(&part.build_id);
        }
        Some(stamp.finish())
    }
}

/// The values that `go env` gives.
#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub struct GoEnvironment {
    pub gocache: PathBuf,

    pub goroot: PathBuf,
    pub goflags: String,
    pub cgo_cppflags: String,
    pub cgo_cflags: String,
}

/// Runs `go` in one module's folder, with the caller's environment.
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

    /// A `go` command with these further variables, its standard output captured and its status unchecked.
    pub fn command(&self, args: Vec<String>, variables: &[(&str, &str)]) -> duct::Expression {
        let mut env = self.env.clone();
        env.extend(variables.iter().map(|(name, value)| (name.into(), value.into())));
        let command = tether::command(&self.program, args.into_iter().map(Into::into));
        command.dir(self.folder).full_env(env).env("PWD", self.folder).stdout_capture().unchecked()
    }

    pub fn environment(&self) -> Result<GoEnvironment> {
        let json = self.ask(
            ["env", "-json", "GOCACHE", "GOROOT", "GOFLAGS", "CGO_CPPFLAGS", "CGO_CFLAGS"]
                .map(Into::into)
                .into(),
        )?;
        serde_json::from_slice(&json).context(|| "cannot read what `go env` printed")
    }

    pub fn help(&self, topic: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.ask(vec!["help".to_owned(), topic.to_owned()])?).into_owned())
    }

    /// Lists the packages that match `patterns`. With `compile`, Go also compiles them, which gives them
    /// their build ids.
    pub fn list(&self, patterns: &[String], compile: bool) -> Result<GoListing> {
        let mut args = Vec::from(["list", "-e", "-test", "-deps", FIELDS].map(String::from));
        if compile {
            args.push("-export".to_owned());
        }
        args.extend(self.flags.for_list());
        args.push("--".to_owned());
        args.extend_from_slice(patterns);
        let json = self.ask(args)?;
        let packages = serde_json::Deserializer::from_slice(&json).into_iter::<GoPackage>();
        let mut packages: Vec<_> =
            packages.collect::<Result<_, _>>().context(|| "cannot read what `go list` printed")?;
        // An import that is not allowed lists its package once more, as a broken dependency. The real entry is sorted
        // last, so that it is the one that the map keeps.
        packages.sort_by_key(|package| (!package.dep_only, !package.has_errors()));
        let by_import_path =
            packages.into_iter().map(|package| (package.import_path.clone(), package)).collect();
        Ok(GoListing { by_import_path })
    }

    /// Runs `go`, and returns its standard output. If a package does not compile, the command fails and still
    /// answers. That answer is used, since building the package's tests will say what is wrong.
    fn ask(&self, args: Vec<String>) -> Result<Vec<u8>> {
        let shown = format!("`go {}`", args[0]);
        let done =
            self.command(args, &[]).stderr_capture().run().context(|| format!("cannot run {shown}"))?;
        if done.status.success() || (done.status.code().is_some() && !done.stdout.is_empty()) {
            return Ok(done.stdout);
        }
        let said = String::from_utf8_lossy(&done.stderr);
        Err(Error::new(ErrorClass::Build, format!("{shown} failed:\n{}", said.trim_end())))
    }
}
