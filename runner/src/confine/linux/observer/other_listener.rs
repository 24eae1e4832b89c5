//! Finds out which calls another seccomp listener takes, since its answer outranks a tracer's.
//!
//! WSL2's mirrored networking has one, which takes only what claims a port. An outer tripline's takes all.

use super::calls::{self, FilterScope, StopCondition};
use super::filter;

/// The observer can do without these calls. It then has to search for a test's own servers.
const DISPENSABLE: [libc::c_long; 2] = [libc::SYS_bind, libc::SYS_listen];

/// Whether a tracer would get every call that a guard relies on. This filters the calling thread, which must then end.
pub fn leaves_enough(scope: FilterScope) -> bool {
    // With no tracer, each call that this filter gets to stop fails with ENOSYS.
    let is_filtered = filter::install(&filter::compile(libc::SECCOMP_RET_TRACE, scope), 0).is_ok();
    let mut needed = calls::observed(scope).into_iter().filter(|(number, _)| !DISPENSABLE.contains(number));
    is_filtered
        && needed.all(|(number, when)| matches!(error_of(number, when), Some(libc::ENOSYS | libc::EPERM)))
}

/// Makes a call that meets the condition, and returns its error.
///
/// The first argument is no descriptor, process, user or address, so the call does nothing if it goes ahead.
fn error_of(number: libc::c_long, when: StopCondition) -> Option<i32> {
    let mut args = [i32::MAX as usize, 0, 0, 0, 0, 0];
    match when {
        StopCondition::HasBit(at, bits) => args[at as usize] = bits as usize,
        StopCondition::IsOneOf(at, values) => args[at as usize] = values[0] as usize,
        StopCondition::IsNotNull(at) => args[at as usize] = args[0],
        StopCondition::Always | StopCondition::HasOtherId(..) => {}
    }
    let [a, b, c, d, e, f] = args;
    // SAFETY: no argument points into this process, so the kernel writes to none of its memory.
    let result = unsafe { libc::syscall(number, a, b, c, d, e, f) };
    if result < 0 { std::io::Error::last_os_error().raw_os_error() } else { None }
}
