//! `--lib`, `--test NAME` and the like: which targets they mean, and the error for one that cannot be tested.

use super::discovery::SharedBuild;
use crate::base::error::{Error, ErrorClass, Result};
use crate::base::glob;
use crate::base::text::suggest;
use crate::kinds::options::TargetFlags;

/// Whether the flags let a target through. It is spelled as in the `targets` key.
pub fn is_chosen(flags: &TargetFlags, target: &str) -> bool {
    let named = flags.named();
    named.is_empty() || named.iter().any(|pattern| matches(pattern, target))
}

/// As in Cargo, a name may be a glob.
fn matches(pattern: &str, target: &str) -> bool {
    pattern == target
        || (pattern.contains(['*', '?', '['])
            && glob::over_names(pattern).is_ok_and(|glob| glob.compile_matcher().is_match(target)))
}

/// Fails if a flag names none of the `known` targets.
pub fn refuse_unknown(flags: &TargetFlags, known: &[String]) -> Result<()> {
    for pattern in flags.named() {
        if known.iter().any(|target| matches(&pattern, target)) {
            continue;
        }
        let Some((kind, name)) = pattern.split_once(':') else {
            return Err(Error::usage(format!("--{pattern} finds no library in the selected packages")));
        };
        let of_kind = known.iter().filter_map(|target| target.strip_prefix(kind)?.strip_prefix(':'));
        let help = suggest(name, of_kind, &format!("{kind} targets"));
        return Err(Error::usage(format!("there is no {kind} target `{name}`")).help(help));
    }
    Ok(())
}

/// Fails if a flag names only targets that were not built, since their tests would be missing without a word.
pub fn refuse_unbuilt(flags: &TargetFlags, builds: &[SharedBuild]) -> Result<()> {
    for pattern in flags.named() {
        let mut suites = builds.iter().flat_map(|build| &build.suites);
        if !suites.any(|suite| matches(&pattern, &suite.identity.target)) {
            return Err(Error::new(ErrorClass::NoTests, format!("no family builds the target `{pattern}`"))
                .help("name it in a family's `targets`, or turn on the features that it requires"));
        }
    }
    Ok(())
}
