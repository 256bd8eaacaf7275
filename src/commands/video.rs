//! `anagrammer video`.

use std::io::Write;

use anagrammer_kinds::Kind;
use anagrammer_kinds::video::{Plan, Video};
use anagrammer_spec::location::Location;
use anagrammer_spec::units::counted;
use anagrammer_unix::{say, stdio};

use crate::batch::{self, value};
use crate::failure::Failure;

/// Find a video's shots, with their subtitles, keyframes and descriptors
#[derive(clap::Args)]
pub struct Arguments {
    /// A video, as a path or a URI, or a folder of videos
    #[arg(value_name = "FILE")]
    input: Location,
    /// SRT or WebVTT; for a folder, where to look for each video's [default: beside it]
    #[arg(long, value_name = "FILE")]
    subtitles: Vec<Location>,
    /// The folder to write, or a URI
    #[arg(short, long, value_name = "DIR")]
    output: Location,
    /// Carry on past frames that cannot be decoded
    #[arg(long)]
    tolerate_damage: bool,
    #[command(flatten)]
    batch: batch::Options,
}

pub fn run(Arguments { input, subtitles, output, tolerate_damage, batch }: Arguments) -> Result<(), Failure> {
    let output = batch::target(output)?;
    let Plan { mut to_do, done } = match &input {
        Location::Path(folder) if folder.is_dir() => {
            Plan::for_folder(folder, &subtitles, &output).map_err(Failure::Input)?
        }
        _ => Plan { to_do: vec![(Video::stamped(input, subtitles), output)], done: 0 },
    };
    if done > 0 {
        say!("Skipped {done} of {}, as already done.", done + to_do.len());
    }
    if to_do.is_empty() {
        return Ok(());
    }
    for (video, _) in &mut to_do {
        video.tolerate_damage = tolerate_damage;
    }
    let jobs = to_do.iter().map(|(video, output)| (video.request(), output.clone())).collect();
    batch.run(Video::NAME, move |batch| {
        let progress = &batch.session.progress;
        let details = batch.run(jobs, |at, detail| {
            let (Video { input, .. }, output) = &to_do[at];
            match value(detail).and_then(|summary| summary["shots"].as_u64()) {
                Some(shots) => progress.clear_while(|| {
                    writeln!(stdio::stdout(), "{input}: {} in {output}", counted(shots, "shot")).map(|()| true)
                })?,
                None if to_do.len() > 1 => progress.notice(&format!("{input} failed; carrying on.")),
                None => {}
            }
            Ok(true)
        })?;
        batch.report(&details)
    })
}
