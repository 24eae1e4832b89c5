//! The files that coverage tools write where a variable tells them to. A grant opens only such names.

use std::ffi::OsStr;
use std::path::Path;

use super::{Access, Grant, Origin, PathRule};
use crate::base::host::Environment;
use crate::base::paths::resolve;

/// What a variable's value names.
#[derive(Clone, Copy)]
enum CoverageValue {
    /// A path with LLVM's placeholders.
    LlvmPattern,
    /// coverage.py's data file, to whose name each process adds its id, and SQLite its endings.
    DataFile,
    /// A folder, for files that match this expression.
    Folder(&'static str),
}

const VARIABLES: &[(&str, CoverageValue)] = &[
    ("LLVM_PROFILE_FILE", CoverageValue::LlvmPattern),
    ("COVERAGE_FILE", CoverageValue::DataFile),
    ("COV_CORE_DATAFILE", CoverageValue::DataFile),
    ("GOCOVERDIR", CoverageValue::Folder(r"(tmp\.)?cov(meta|counters)\.[^/]+")),
    ("NODE_V8_COVERAGE", CoverageValue::Folder(r"coverage-[^/]+\.json")),
    ("GCOV_PREFIX", CoverageValue::Folder(r"([^/]+/)*[^/]+\.gcda")),
];

/// One grant for each coverage variable that the tests have.
pub fn grants(env: &Environment) -> Vec<Grant> {
    let mut grants = Vec::new();
    for (name, meaning) in VARIABLES {
        if let Some(value) = env.get(OsStr::new(name))
            && let Some(rule) = rule(Path::new(value), *meaning)
        {
            grants.push(Grant::on_path(Access::Write, rule, Origin::Coverage((*name).to_owned())));
        }
    }
    grants
}

/// A relative path needs no grant of its own: it lies wherever the test works.
fn rule(value: &Path, meaning: CoverageValue) -> Option<PathRule> {
    if !value.is_absolute() {
        return None;
    }
    match meaning {
        CoverageValue::Folder(files) => Some(PathRule::files(&resolve(value), files)),
        CoverageValue::DataFile => {
            let name = regex::escape(value.file_name()?.to_str()?);
            let files = format!(r"{name}(\.[^/]*[0-9][^/]*)?(-journal|-wal|-shm)?");
            Some(PathRule::files(&resolve(value.parent()?), &files))
        }
        CoverageValue::LlvmPattern => {
            let has_placeholder = |path: &Path| path.as_os_str().as_encoded_bytes().contains(&b'%');
            let folder = value.ancestors().skip(1).find(|folder| !has_placeholder(folder))?;
            let pattern = value.strip_prefix(folder).ok()?.to_str()?;
            Some(PathRule::files(&resolve(folder), &llvm_expression(pattern)))
        }
    }
}

/// A regular expression for the paths that a relative pattern, such as `%p-%4m.profraw`, can stand for.
fn llvm_expression(pattern: &str) -> String {
    // Programs that are not LLVM's fill the placeholders in as they like, which is harmless before this ending.
    if pattern.ends_with(".profraw")
        && !pattern.contains('/')
        && let Some((start, _)) = pattern.split_once('%')
    {
        return format!(r"{}[^/]*\.profraw", regex::escape(start));
    }
    let mut parts = pattern.split('%');
    let mut expression = regex::escape(parts.next().unwrap_or_default());
    // Each later part starts with a placeholder: any digits, and then a letter.
    for part in parts {
        let mut characters = part.trim_start_matches(|character: char| character.is_ascii_digit()).chars();
        match characters.next() {
            Some('p') => expression += "[0-9]+",
            Some('m') => expression += "[0-9]+_[0-9]+",
            Some('b') => expression += "[0-9a-f]*",
            Some('h') => expression += &regex::escape(&rustix::system::uname().nodename().to_string_lossy()),
            _ => {}
        }
        expression += &regex::escape(characters.as_str());
    }
    expression
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_opens_only_the_files_of_its_tool() {
        for (name, value, own, others) in [
            (
                "LLVM_PROFILE_FILE",
                "/no/%p-%m.profraw",
                "/no/12-34.profraw",
                ["/no/.zshrc", "/no/1.profraw/x"],
            ),
            ("LLVM_PROFILE_FILE", "/no/%p", "/no/12", ["/no/1-intro.md", "/no/12/x"]),
            ("LLVM_PROFILE_FILE", "/no/%p/é%4m%c.raw", "/no/7/é1_2.raw", ["/no/.git/é1_2.raw", "/no/7/x"]),
            ("LLVM_PROFILE_FILE", "/no/out", "/no/out", ["/no/output", "/no/out/x"]),
            (
                "COVERAGE_FILE",
                "/no/.coverage",
                "/no/.coverage.host.1.Xa-journal",
                ["/no/.coveragerc", "/no/x"],
            ),
            ("GOCOVERDIR", "/no", "/no/covcounters.ab.1.2", ["/no/go.mod", "/no/a/covmeta.1"]),
            ("NODE_V8_COVERAGE", "/no", "/no/coverage-1-2-0.json", ["/no/package.json", "/no"]),
            ("GCOV_PREFIX", "/", "/no/a/b.gcda", ["/no/a/b.c", "/no/b.gcda/x"]),
        ] {
            let env = Environment::from([(name.into(), value.into())]);
            let grant = grants(&env).remove(0);
            let opens = |path: &str| grant.path_rule().unwrap().matches(Path::new(path));
            assert!(opens(own) && !others.into_iter().any(opens), "{name}={value}");
        }
    }
}
