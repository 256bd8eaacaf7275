//! Counts the words of each file named on the command line, one task a file, on a running server.

#![allow(clippy::print_stdout, reason = "an example is kept short")]

use std::path::PathBuf;

use anagrammer_client::{Client, Task, TaskError, serve_task};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct CountWords {
    file: PathBuf,
}

impl Task for CountWords {
    type Output = usize;

    fn includes(&self) -> Vec<PathBuf> {
        vec![self.file.clone()]
    }

    fn process(self) -> Result<usize, TaskError> {
        Ok(std::fs::read_to_string(self.file)?.split_whitespace().count())
    }
}

fn main() -> Result<(), anagrammer_client::Error> {
    serve_task::<CountWords>();

    let client = Client::from_env()?;
    let files: Vec<String> = std::env::args().skip(1).collect();
    let pending: Result<Vec<_>, _> =
        files.iter().map(|file| client.submit_task(&CountWords { file: file.into() })).collect();
    for (file, count) in files.iter().zip(pending?) {
        println!("{} {file}", count.wait()?);
    }
    Ok(())
}
