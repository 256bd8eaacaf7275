//! The ways in which a command can end badly, and the exit status of each.

use std::process::ExitCode;

pub const INTERRUPTED: u8 = 130;

pub enum Failure {
    Run(anyhow::Error),
    Input(anyhow::Error),
    Interrupted,
}

impl Failure {
    pub fn input(error: impl Into<anyhow::Error>) -> Failure {
        Failure::Input(error.into())
    }

    pub fn report(self) -> ExitCode {
        let (error, status) = match self {
            Failure::Run(error) => (error, 1),
            Failure::Input(error) => (error, 2),
            Failure::Interrupted => return INTERRUPTED.into(),
        };
        eprintln!("error: {error:#}");
        status.into()
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Failure {
        Failure::Run(error.into())
    }
}
