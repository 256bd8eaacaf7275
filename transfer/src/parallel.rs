//! Work that mostly waits for the file system. Syncs that run at once share the file system's commits.

const THREADS: usize = 8;

/// Applies `work` to the items on a few threads. Returns the results in the items' order, or the first error.
pub fn map_in_parallel<T: Sync, R: Send, E: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let run = |share: &[T]| share.iter().map(&work).collect::<Result<Vec<R>, E>>();
    let mut shares = items.chunks(items.len().div_ceil(THREADS).max(1));
    std::thread::scope(|scope| {
        let own = shares.next().unwrap_or_default();
        let spawn = |share| std::thread::Builder::new().spawn_scoped(scope, move || run(share));
        let others = Vec::from_iter(shares.map(|share| (share, spawn(share))));
        let mut results = run(own)?;
        for (share, thread) in others {
            results.extend(match thread {
                Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
                // There was no thread to be had.
                Err(_) => run(share)?,
            });
        }
        Ok(results)
    })
}
