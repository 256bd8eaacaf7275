//! Ctrl-C: the first asks a command to wind down, and the second ends it at once.

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::failure::INTERRUPTED;

/// Completes at the first SIGINT or SIGTERM.
pub fn first() -> std::io::Result<oneshot::Receiver<()>> {
    // A thread of its own, so that the second signal is heard however busy the command is.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let entered = runtime.enter();
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    drop(entered);
    let (tell, told) = oneshot::channel();
    std::thread::spawn(move || {
        let mut wait = || {
            runtime.block_on(async {
                tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            })
        };
        wait();
        _ = tell.send(());
        wait();
        std::process::exit(INTERRUPTED.into());
    });
    Ok(told)
}
