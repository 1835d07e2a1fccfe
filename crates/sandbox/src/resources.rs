//! What a long-lived process takes of the machine. It is here since some of the calls are unsafe.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Its hard limit is infinite, which it refuses as a soft one.
const MOST_FILES_ON_MACOS: u64 = 10_240;

/// glibc would give each of many threads a heap of its own, and each would keep its gaps. It comes before any thread.
pub fn share_heaps() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and only sets a number.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 2);
    }
}

/// Without this, glibc keeps what a burst of threads has freed.
pub fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and locks each arena itself.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Raises this process's limit on open files towards `wanted`. Services often start with few.
pub fn claim_open_files(wanted: u64) {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raised = wanted.min(maximum.unwrap_or(MOST_FILES_ON_MACOS));
    let _ = setrlimit(Resource::Nofile, Rlimit { current: current.map(|own| own.max(raised)), maximum });
}
