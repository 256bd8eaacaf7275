//! The program's allocator.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The allocator turns huge pages off, as they cost us half as much memory again. Children inherit that, so a process
/// that starts users' programs calls this first.
pub fn allow_huge_pages() {
    _ = rustix::thread::disable_transparent_huge_pages(false);
}

/// Under `ulimit -v`, what the allocators reserve ahead would leave no room for threads. Call it before either is used.
pub fn fit_address_space() {
    const STEP_KIB: std::ffi::c_long = 32 << 10;
    if rustix::process::getrlimit(rustix::process::Resource::As).current.is_some() {
        // SAFETY: both only set an option, and there is no other thread yet.
        unsafe {
            mimalloc::sys::mi_option_set(mimalloc::sys::mi_option_arena_reserve, STEP_KIB);
            // SQLite uses the C library's allocator, which reserves 64 MiB for each thread.
            #[cfg(target_env = "gnu")]
            libc::mallopt(libc::M_ARENA_MAX, 1);
        }
    }
}
