//! Writes each shot as it ends: a line of JSON, a thumbnail, and a card on the contact sheet.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anagrammer_spec::units::counted;
use html_escape::encode_text;
use jpeg_encoder::{ColorType, Encoder};
use serde::Serialize;
use serde_json::{Value, json};

use super::descriptors::Descriptors;
use super::frame::Frame;
use super::shot::Shot;
use super::subtitles::Subtitles;

/// The output with a line of JSON for each shot.
pub const SHOTS_FILE: &str = "shots.jsonl";
/// The output with the totals. By its name it is delivered last, so it marks a folder as done.
pub const SUMMARY_FILE: &str = "video.json";
const JPEG_QUALITY: u8 = 85;

#[derive(Serialize)]
struct Line<'a> {
    shot: u64,
    start: f64,
    end: f64,
    first_frame: u64,
    frames: u64,
    subtitles: &'a str,
    thumbnail: &'a str,
    features: Descriptors,
    comparable_with_cineast: bool,
}

pub struct Report {
    folder: PathBuf,
    title: String,
    subtitles: Subtitles,
    lines: BufWriter<File>,
    sheet: BufWriter<File>,
    shots: u64,
    frames: u64,
    end: f64,
}

impl Report {
    pub fn create(folder: &Path, title: &str, subtitles: Subtitles) -> anyhow::Result<Report> {
        fs::create_dir(folder.join("thumbnails"))?;
        let create = |name| File::create(folder.join(name)).map(BufWriter::new);
        let lines = create(SHOTS_FILE)?;
        let mut sheet = create("index.html")?;
        sheet.write_all(include_str!("sheet.html").replace("TITLE", &encode_text(title)).as_bytes())?;
        Ok(Report {
            folder: folder.into(),
            title: title.into(),
            subtitles,
            lines,
            sheet,
            shots: 0,
            frames: 0,
            end: 0.0,
        })
    }

    pub fn add(&mut self, shot: Shot, end: f64) -> anyhow::Result<()> {
        let number = self.shots + 1;
        let start = shot.start;
        let mean = shot.mean();
        let keyframe = shot.keyframe(&mean);
        let Frame { width, height, .. } = *keyframe;
        let text = self.subtitles.text(start, end);
        let thumbnail = format!("thumbnails/shot-{number:05}.jpg");
        let mut jpeg = Vec::new();
        Encoder::new(&mut jpeg, JPEG_QUALITY).encode(&keyframe.rgb(), width as u16, height as u16, ColorType::Rgb)?;
        fs::write(self.folder.join(&thumbnail), jpeg)?;
        let line = Line {
            shot: number,
            start: to_the_microsecond(start),
            end: to_the_microsecond(end),
            first_frame: self.frames,
            frames: shot.frames,
            subtitles: &text,
            thumbnail: &thumbnail,
            features: Descriptors::of(&mean, keyframe),
            comparable_with_cineast: false,
        };
        writeln!(self.lines, "{}", serde_json::to_string(&line)?)?;
        writeln!(
            self.sheet,
            "<figure><img src=\"{thumbnail}\" width={width} height={height} loading=lazy alt=\"Keyframe of shot {number}\">\
             <figcaption><b>{number}</b> <span>{} – {}</span><p>{}</p></figcaption></figure>",
            clock(start),
            clock(end),
            encode_text(&text)
        )?;
        self.shots = number;
        self.frames += shot.frames;
        self.end = line.end;
        Ok(())
    }

    pub fn finish(mut self, stamp: Option<&str>) -> anyhow::Result<Value> {
        writeln!(self.sheet, "</main><footer>{} in {}</footer>", counted(self.shots, "shot"), clock(self.end))?;
        self.sheet.flush()?;
        self.lines.flush()?;
        let summary = json!({
            "video": self.title, "shots": self.shots, "frames": self.frames, "seconds": self.end, "stamp": stamp,
            "comparable_with_cineast": false,
        });
        fs::write(self.folder.join(SUMMARY_FILE), format!("{summary}\n"))?;
        Ok(summary)
    }
}

fn to_the_microsecond(seconds: f64) -> f64 {
    (seconds * 1e6).round() / 1e6
}

fn clock(seconds: f64) -> String {
    let hundredths = (seconds * 100.0).round() as u64;
    format!("{}:{:05.2}", hundredths / 6000, (hundredths % 6000) as f64 / 100.0)
}
