//! The program's allocator.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The allocator turns huge pages off, as they cost us half as much memory again. Children inherit that, so a process
/// that starts users' programs calls this first.
pub fn allow_huge_pages() {
    _ = rustix::thread::disable_transparent_huge_pages(false);
}
