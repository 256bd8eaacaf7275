//! Splits a video into shots, and describes each.
//!
//! Frames stream from `decoder` through `cuts` into a `shot`, which `report` writes once it is over.

mod change;
mod colour;
mod cuts;
mod decoder;
mod descriptors;
mod folder;
mod frame;
mod report;
mod shot;
mod subtitles;

use anagrammer_spec::location::Location;
use anyhow::{Context, ensure};
use serde_json::Value;

use self::cuts::Cuts;
use self::decoder::Decoder;
pub use self::folder::Plan;
use self::report::Report;
pub use self::report::{SHOTS_FILE, SUMMARY_FILE};
use self::shot::Shot;
use self::subtitles::Subtitles;
use crate::{Job, Kind};

/// Finds a video's shots, with their subtitles, keyframes and colour and edge descriptors.
#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Video {
    /// The video, in any format that ffmpeg reads.
    pub input: Location,
    /// SRT or WebVTT files.
    #[serde(default)]
    pub subtitles: Vec<Location>,
    /// Carry on past frames that cannot be decoded.
    #[serde(default)]
    pub tolerate_damage: bool,
    /// Copied into `video.json`, to tell later which version of the files this was.
    pub stamp: Option<String>,
}

impl Kind for Video {
    const NAME: &str = "video";
    const MEBIBYTES: f64 = 512.0;
    const REPLACES: &[&str] = &[SUMMARY_FILE, "thumbnails/shot-*.jpg"];
    const PREVIEWS: Option<&str> = Some("shots.jsonl thumbnails/*");

    fn inputs(&mut self) -> Vec<&mut Location> {
        std::iter::once(&mut self.input).chain(&mut self.subtitles).collect()
    }

    fn run(&self, job: &Job) -> anyhow::Result<Value> {
        let mut subtitles = Subtitles::default();
        for file in &self.subtitles {
            subtitles.read(&job.fetch(file)?).with_context(|| format!("cannot read the subtitles {file}"))?;
        }
        let undecodable = || format!("cannot decode {}", self.input);
        let video = job.fetch(&self.input)?;
        ensure!(!video.is_dir(), "{} is a folder; name one video in it", self.input);
        let mut decoder = Decoder::start(&video, &job.work, self.tolerate_damage)?;
        let mut report = Report::create(&job.output, &self.input.name(), subtitles)?;
        let mut cuts = Cuts::default();
        let mut shot = Shot::default();
        loop {
            let frame = decoder.next().with_context(undecodable)?;
            let is_over = frame.is_none();
            cuts.push(frame);
            while let Some((frame, begins_shot)) = cuts.pop() {
                if begins_shot {
                    report.add(std::mem::take(&mut shot), frame.seconds)?;
                }
                shot.add(frame);
            }
            if is_over {
                report.add(shot, decoder.end())?;
                return report.finish(self.stamp.as_deref());
            }
        }
    }
}
