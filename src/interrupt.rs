//! Ctrl-C: it asks a command to wind down, and pressed often enough it ends the command at once.

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::failure::INTERRUPTED;

/// How many times SIGINT or SIGTERM has come.
#[derive(Clone)]
pub struct Interrupts(watch::Receiver<u8>);

impl Interrupts {
    /// The process exits at the signal with the number `fatal`.
    pub fn listen(fatal: u8) -> std::io::Result<Interrupts> {
        // A thread of its own, so that signals are heard however busy the command is.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let entered = runtime.enter();
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        drop(entered);
        let (tell, told) = watch::channel(0);
        std::thread::spawn(move || {
            for count in 1..=fatal {
                runtime.block_on(async {
                    tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
                });
                _ = tell.send(count);
            }
            std::process::exit(INTERRUPTED.into());
        });
        Ok(Interrupts(told))
    }

    pub fn count(&self) -> u8 {
        *self.0.borrow()
    }

    pub async fn first(&mut self) {
        _ = self.0.wait_for(|count| *count > 0).await;
    }
}
