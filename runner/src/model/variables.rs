//! The allow-list: which of the caller's variables a test keeps, and which the sandbox sets.

use std::ffi::OsStr;
use std::path::Path;

use crate::base::glob::{self, GlobError, GlobSet};

/// The variables that a test keeps as the caller has them. A `*` matches any text.
#[rustfmt::skip]
pub const KEPT: &[&str] = &[
    // Identity and programs
    "PATH", "USER", "LOGNAME", "TZ", "TZDIR", "CI", "NO_COLOR", "TERMINFO", "TERMINFO_DIRS",
    "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH", "GIT_EXEC_PATH",
    // Rust
    "CARGO", "CARGO_HOME", "CARGO_TARGET_*", "CARGO_BUILD_*", "CARGO_PROFILE_*", "CARGO_INCREMENTAL",
    "CARGO_NET_OFFLINE", "CARGO_ENCODED_RUSTFLAGS", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "RUSTC", "RUSTDOC",
    "RUSTFLAGS", "RUSTDOCFLAGS", "RUST_BACKTRACE", "RUST_LIB_BACKTRACE", "RUST_MIN_STACK",
    // C
    "CC", "CXX", "AR", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CPATH", "LIBRARY_PATH", "PKG_CONFIG_PATH",
    "SDKROOT", "DEVELOPER_DIR", "MACOSX_DEPLOYMENT_TARGET",
    // Python, Node, Ruby, Java
    "PYENV_ROOT", "PYENV_VERSION", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE",
    "PYTHONDONTWRITEBYTECODE", "NVM_DIR", "NVM_BIN", "NVM_INC", "NODE_PATH", "VOLTA_HOME", "RBENV_ROOT",
    "RBENV_VERSION", "GEM_HOME", "GEM_PATH", "JAVA_HOME", "BATS_LIB_PATH",
    // Version managers
    "ASDF_DIR", "ASDF_DATA_DIR", "ASDF_CONFIG_FILE", "ASDF_*_VERSION", "MISE_DATA_DIR", "MISE_CONFIG_DIR",
    "MISE_GLOBAL_CONFIG_FILE", "MISE_TRUSTED_CONFIG_PATHS", "MISE_ENV", "MISE_*_VERSION",
    // Go
    "GOROOT", "GOPATH", "GOMODCACHE", "GOENV", "GOFLAGS", "GOPROXY", "GOPRIVATE", "GONOSUMDB", "GOSUMDB",
    "GOTOOLCHAIN", "CGO_ENABLED",
    // Nix
    "NIX_PATH", "NIX_PROFILES", "NIX_STORE", "NIX_CC*", "NIX_BINTOOLS*", "NIX_CFLAGS_*", "NIX_LDFLAGS*",
    "NIX_HARDENING_ENABLE", "NIX_LD", "NIX_LD_LIBRARY_PATH", "IN_NIX_SHELL", "LOCALE_ARCHIVE*",
    // Coverage and sanitizers
    "LLVM_PROFILE_FILE", "CARGO_LLVM_COV*", "COVERAGE_FILE", "COVERAGE_PROCESS_START", "COVERAGE_RCFILE",
    "COV_CORE_*", "GOCOVERDIR", "NODE_V8_COVERAGE", "GCOV_PREFIX", "GCOV_PREFIX_STRIP", "ASAN_OPTIONS",
    "LSAN_OPTIONS", "MSAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS",
    // Snapshots
    "INSTA_*",
    // Proxies and certificates
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT",
    "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",
];

/// The variables that lead to the sandbox's own folders, each with its path relative to the sandbox.
///
/// `h` is the home, `t` the temp folder and `r` the runtime folder. Short names leave room in a socket's path.
pub const DIRECTORIES: &[(&str, &str)] = &[
    ("HOME", "h"),
    // Native programs take the home from this, and not from HOME.
    #[cfg(target_os = "macos")]
    ("CFFIXED_USER_HOME", "h"),
    ("TMPDIR", "t"),
    ("XDG_CONFIG_HOME", "h/.config"),
    ("XDG_CACHE_HOME", "h/.cache"),
    ("XDG_DATA_HOME", "h/.local/share"),
    ("XDG_STATE_HOME", "h/.local/state"),
    ("XDG_RUNTIME_DIR", "r"),
    ("TMUX_TMPDIR", "r"),
    ("SCREENDIR", "r/screen"),
    ("TRIPLINE_ARTIFACTS", ARTIFACTS_FOLDER),
];

/// Where a test puts the files that `--artifacts` keeps.
pub const ARTIFACTS_FOLDER: &str = "a";

/// The folders that are made for [`DIRECTORIES`], each after its parent. screen makes its own.
pub const FOLDERS: &[&str] = &[
    "h",
    "t",
    "r",
    ARTIFACTS_FOLDER,
    "h/.config",
    "h/.cache",
    "h/.local",
    "h/.local/share",
    "h/.local/state",
];

/// Whether a path in the real home may appear at its place in a sandbox's.
pub fn may_be_shared(in_home: &Path) -> bool {
    let in_sandbox = Path::new("h").join(in_home);
    let belongs_to_sandbox =
        FOLDERS.iter().any(|folder| in_sandbox == Path::new(folder)) || in_home == ".gitconfig";
    // With herdr's folder would come its live session.
    let holds_live_session = in_home == ".config/herdr" || in_home.starts_with(".config/herdr/sessions");
    let is_socket = in_home.extension().is_some_and(|extension| extension == "sock");
    !belongs_to_sandbox && !holds_live_session && !is_socket
}

/// The variables that have the same value for every test, so that none behaves differently inside a pane. Only a
/// caller whose SHELL is bash keeps that.
pub const FIXED: &[(&str, &str)] = &[
    ("SHELL", "/bin/sh"),
    ("TERM", "xterm-256color"),
    ("LANG", if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" }),
];

/// Whether the built-in allow-list keeps the caller's variable of this name.
pub fn is_kept(name: &OsStr) -> bool {
    let Some(name) = name.to_str() else { return false };
    KEPT.iter().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => name == *pattern,
    })
}

/// Globs over variable names, where a leading `!` makes an exception.
#[derive(Debug, Clone, Default)]
pub struct NameSet {
    included: GlobSet,
    excepted: GlobSet,
}

impl NameSet {
    pub fn new(patterns: &[String]) -> Result<Self, GlobError> {
        let mut included = Vec::new();
        let mut excepted = Vec::new();
        for pattern in patterns {
            match pattern.strip_prefix('!') {
                Some(exception) => excepted.push(exception),
                None => included.push(pattern.as_str()),
            }
        }
        Ok(Self { included: compile_globs(&included)?, excepted: compile_globs(&excepted)? })
    }

    pub fn is_empty(&self) -> bool {
        self.included.is_empty()
    }

    pub fn contains(&self, name: &OsStr) -> bool {
        self.included.is_match(name) && !self.excepted.is_match(name)
    }
}

fn compile_globs(patterns: &[&str]) -> Result<GlobSet, GlobError> {
    let mut globs = Vec::new();
    for pattern in patterns {
        globs.push(glob::over_names(pattern)?);
    }
    GlobSet::new(globs)
}
