//! Runs one command, and says what it took.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::Instant;

use super::Result;

#[derive(Debug, Clone, PartialEq)]
pub struct Line {
    pub folder: PathBuf,
    pub words: Vec<OsString>,
    /// The whole environment.
    pub env: Vec<(OsString, OsString)>,
    pub is_tripline: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Metric {
    Time,
    /// Of all its processes.
    ProcessorTime,
    PeakMemory,
}

impl Line {
    pub fn with(&self, name: &str, value: impl Into<OsString>) -> Self {
        let mut line = self.clone();
        line.env.push((name.into(), value.into()));
        line
    }

    pub fn without_namespaces(&self) -> Self {
        let mut line = self.clone();
        line.words.extend(self.is_tripline.then(|| "--without-layers=namespaces".into()));
        line
    }

    /// A command that fails has not done the work, so that is an error.
    pub fn measure(&self, metric: Metric) -> Result<f64> {
        match metric {
            Metric::Time => {
                let began = Instant::now();
                self.run(&[], Stdio::null).map(|_| began.elapsed().as_secs_f64())
            }
            Metric::ProcessorTime => {
                let before = processor_seconds(&usage_of_children()?);
                self.run(&[], Stdio::null)?;
                Ok(processor_seconds(&usage_of_children()?) - before)
            }
            // In a process of its own, since the kernel keeps only the peak of all children so far.
            Metric::PeakMemory => {
                let this = std::env::current_exe()?;
                Ok(self
                    .run(&[this.as_os_str(), "bench".as_ref(), "--peak-of".as_ref()], Stdio::piped)?
                    .trim()
                    .parse()?)
            }
        }
    }

    pub fn output(&self) -> Result<String> {
        self.run(&[], Stdio::piped)
    }

    fn run(&self, front: &[&OsStr], streams: fn() -> Stdio) -> Result<String> {
        let words: Vec<&OsStr> =
            front.iter().copied().chain(self.words.iter().map(OsString::as_os_str)).collect();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(&self.folder).env_clear().envs(self.env.iter().cloned());
        let done = command.stdin(Stdio::null()).stdout(streams()).stderr(streams()).output();
        match done.map_err(|cause| format!("cannot run {}: {cause}", words[0].display()))? {
            done if done.status.success() => Ok(String::from_utf8_lossy(&done.stdout).into_owned()),
            done => {
                Err(format!("{words:?} failed ({}) {}", done.status, String::from_utf8_lossy(&done.stderr))
                    .into())
            }
        }
    }
}

impl Metric {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Time | Self::ProcessorTime => format!("{:.0} ms", value * 1e3),
            Self::PeakMemory => format!("{:.0} MB", value / 1e6),
        }
    }
}

pub struct Spread {
    pub median: f64,
    least: f64,
    most: f64,
}

impl Spread {
    /// There must be a value.
    pub fn of(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        Self {
            median: values[last / 2].midpoint(values[last.div_ceil(2)]),
            least: values[0],
            most: values[last],
        }
    }
}

impl std::fmt::Display for Spread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.2} ({:.2}–{:.2})", self.median, self.least, self.most)
    }
}

/// The least that a runner with a process for each test can do.
pub fn spawn_each(program: &Path, tests: impl Iterator<Item = Vec<String>> + Send) -> Result<()> {
    let tests = Mutex::new(tests);
    let passes = |args: Vec<String>| Command::new(program).args(args).status().is_ok_and(|it| it.success());
    let slot = || std::iter::from_fn(|| tests.lock().ok()?.next()).all(passes);
    let all_passed = std::thread::scope(|scope| {
        let other = scope.spawn(slot);
        slot() & other.join().unwrap_or(false)
    });
    if all_passed { Ok(()) } else { Err("a test failed".into()) }
}

/// In bytes.
pub fn print_peak_memory(program: &str, words: &[String]) -> Result<()> {
    if !Command::new(program).args(words).stdout(Stdio::null()).status()?.success() {
        return Err(format!("{program} failed").into());
    }
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    println!("{}", usage_of_children()?.ru_maxrss * unit);
    Ok(())
}

/// What the children that have ended so far have used.
///
/// nix wraps this call, but behind a feature that tripline does not use. Asking for that here would make Cargo build
/// tripline once more for each command that leaves this package out.
#[allow(unsafe_code)]
fn usage_of_children() -> std::io::Result<libc::rusage> {
    // SAFETY: `rusage` holds only numbers, for which zero is a valid value.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: The pointer leads to a `rusage` that outlives the call.
    if unsafe { libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage) } != 0 {
        return Err(std::io::Error::last_os_error());
    }
    Ok(usage)
}

fn processor_seconds(usage: &libc::rusage) -> f64 {
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    seconds(usage.ru_utime) + seconds(usage.ru_stime)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_lies_in_the_middle() {
        assert_eq!(Spread::of(vec![9.0, 1.0, 2.0]).to_string(), "2.00 (1.00–9.00)");
        assert_eq!(Spread::of(vec![4.0, 1.0, 2.0, 9.0]).to_string(), "3.00 (1.00–9.00)");
    }
}
