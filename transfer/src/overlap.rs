//! Work that mostly waits for the file system. Syncs that run at once share the file system's commits.

const THREADS: usize = 8;

/// The results are in the order of the items.
pub fn overlapped<T: Sync, R: Send, E: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let run = |some: &[T]| some.iter().map(&work).collect::<Result<Vec<R>, E>>();
    let mut shares = items.chunks(items.len().div_ceil(THREADS).max(1));
    std::thread::scope(|scope| {
        let own = shares.next().unwrap_or_default();
        let others = Vec::from_iter(
            shares.map(|some| std::thread::Builder::new().spawn_scoped(scope, move || run(some)).map_err(|_| some)),
        );
        let mut results = run(own)?;
        for thread in others {
            results.extend(match thread {
                Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
                // There was no thread to be had.
                Err(some) => run(some)?,
            });
        }
        Ok(results)
    })
}
