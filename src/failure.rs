//! The ways in which a command can end badly, and the exit status of each.

use std::io::ErrorKind;
use std::process::ExitCode;

use anagrammer_unix::say;

/// What a shell shows for death by SIGINT. `main` dies by the signal itself.
const INTERRUPTED: u8 = 130;

/// Why a command did not succeed.
pub enum Failure {
    /// Something went wrong along the way: status 1.
    Run(anyhow::Error),
    /// The command line or a file that it names is at fault: status 2.
    Input(anyhow::Error),
    /// Jobs did not succeed, and have been reported: status 1.
    Jobs,
    /// The command has exit statuses of its own, and has said what there is to say.
    Status(u8),
    /// A signal has stopped the command.
    Interrupted,
}

impl Failure {
    /// Prints the error, if there is one to print, and gives the exit status.
    pub fn report(self) -> ExitCode {
        let (error, status) = match self {
            Failure::Run(error) => (error, 1),
            Failure::Input(error) => (error, 2),
            Failure::Jobs => return 1.into(),
            Failure::Status(status) => return status.into(),
            Failure::Interrupted => return INTERRUPTED.into(),
        };
        if is_closed_pipe(&error) {
            return status.into();
        }
        if crate::logging::is_json() {
            tracing::error!(cause = format!("{error:#}"), "cannot go on");
        } else {
            say!("error: {error:#}");
        }
        status.into()
    }
}

/// As after `| head`, which needs no explaining.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let cause = match error.downcast_ref() {
        Some(anagrammer_client::Error::Io(cause)) => Some(cause),
        _ => error.downcast_ref::<std::io::Error>(),
    };
    cause.is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe)
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Failure {
        let error = error.into();
        if error.downcast_ref().is_some_and(anagrammer_client::Error::is_bad_input) {
            Failure::Input(error)
        } else {
            Failure::Run(error)
        }
    }
}
