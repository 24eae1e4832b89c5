//! Which tests the pre-push hook selects.
//!
//! With the observer it selects all, and `--cached` leaves out those whose inputs are unchanged. That rests on what
//! each test was seen to read, and not on a guess. The exception is a push of only `changed-ignore` files, which must
//! not wait for the tests that can never be cached. Without the observer, the hook uses the rules of `--changed`, at
//! their most cautious.

use super::affected::AffectedFamilies;
use super::cache::Cache;
use super::changed::{Caution, affected_since, are_all_ignored};
use super::changed_files;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::config::Registry;

/// The tests to run for a push of `HEAD` over `remote_commit`. `None` means all of them.
pub fn reach(
    registry: &Registry,
    host: &Host,
    remote_commit: &str,
    has_observer: bool,
) -> Result<Option<AffectedFamilies>> {
    // The merge base would hide what a forced push takes away.
    let files = changed_files::between(&registry.root, remote_commit, false)?;
    if has_observer && !are_all_ignored(registry, &files)? {
        return Ok(None);
    }
    let mut affected =
        affected_since(registry, host, &format!("{remote_commit:.10}"), &files, Caution::TrustRegistry)?;
    if has_observer && let Ok(cache) = Cache::open(host, registry) {
        let added_or_removed = changed_files::between(&registry.root, remote_commit, true)?;
        affected.readers = cache.readers_of(&files, &added_or_removed);
    }
    if affected.readers.is_some() {
        affected
            .notices
            .push((None, "`changed-ignore` covers all, but some tests were seen to read there".to_owned()));
        // Only a listing shows which families those tests are in.
        for id in 0..registry.families.len() {
            affected.parts.entry(id).or_default();
        }
    }
    Ok(Some(affected))
}
