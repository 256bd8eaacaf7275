//! `anagrammer video`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use anagrammer_kinds::Kind;
use anagrammer_kinds::video::{SHOTS_FILE, SUMMARY_FILE, Video};
use anagrammer_spec::location::Location;
use anagrammer_spec::units::counted;
use anagrammer_unix::{os_text, say, stdio};
use anyhow::{Context, bail, ensure};

use crate::batch::{self, value};
use crate::failure::Failure;

const VIDEO_ENDINGS: [&str; 24] = [
    "h264", "h265", "hevc", "ivf", "m2v", "nut", "mp4", "m4v", "mov", "mkv", "webm", "avi", "mpg", "mpeg", "ts", "mts",
    "m2ts", "wmv", "flv", "ogv", "3gp", "vob", "mxf", "y4m",
];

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
    let videos = match &input {
        Location::Path(folder) if folder.is_dir() => in_folder(folder, &subtitles, &output).map_err(Failure::Input)?,
        _ => vec![(input, subtitles, output)],
    };
    if videos.is_empty() {
        return Ok(());
    }
    let (names, jobs): (Vec<_>, Vec<_>) = videos
        .into_iter()
        .map(|(input, subtitles, output)| {
            let video = Video { stamp: stamp(&input, &subtitles), input, subtitles, tolerate_damage };
            ((video.input.to_string(), output.to_string()), (video.request(), output))
        })
        .unzip();
    batch.run(Video::NAME, move |batch| {
        let details = batch.run(jobs, |at, detail| {
            let ((input, output), progress) = (&names[at], &batch.session.progress);
            match value(detail).and_then(|summary| summary["shots"].as_u64()) {
                Some(shots) => progress.clear_while(|| {
                    writeln!(stdio::stdout(), "{input}: {} in {output}", counted(shots, "shot")).map(|()| true)
                })?,
                None if names.len() > 1 => progress.notice(&format!("{input} failed; carrying on.")),
                None => {}
            }
            Ok(true)
        })?;
        batch.report(&details)
    })
}

/// Changes whenever one of the files does.
fn stamp(input: &Location, subtitles: &[Location]) -> Option<String> {
    let version =
        |file: &Location| file.path()?.metadata().ok().map(|metadata| (metadata.len(), metadata.modified().ok()));
    let versions = std::iter::once(input).chain(subtitles).map(version).collect::<Option<Vec<_>>>()?;
    Some(blake3::hash(&serde_json::to_vec(&versions).ok()?).to_hex()[..16].into())
}

/// Each video that is still to do, with its subtitles and its own folder.
fn in_folder(
    folder: &Path,
    subtitles: &[Location],
    output: &Location,
) -> anyhow::Result<Vec<(Location, Vec<Location>, Location)>> {
    let Location::Path(output) = output else { bail!("a folder of videos needs a folder as its --output") };
    ensure!(
        output.extension().is_none_or(|ending| ending != "zip"),
        "a folder of videos needs a folder as its --output, not an archive"
    );
    let subtitle_folder = match subtitles {
        [] => folder,
        [Location::Path(other)] if other.is_dir() => other,
        _ => bail!("for a folder of videos, --subtitles takes one folder"),
    };
    let (videos, texts) = (by_stem(folder, &VIDEO_ENDINGS)?, by_stem(subtitle_folder, &["srt", "vtt"])?);
    ensure!(
        !videos.is_empty(),
        "there is no video in {}; these endings count: {}",
        folder.display(),
        VIDEO_ENDINGS.join(" ")
    );
    let (mut to_do, mut done) = (Vec::new(), 0);
    for (stem, namesakes) in &videos {
        // `film.srt`, or else one such as `film.en.srt`.
        let in_languages =
            texts.range(format!("{stem}.")..format!("{stem}/")).find(|(other, _)| !videos.contains_key(*other));
        let text = texts
            .get(stem)
            .or(in_languages.map(|(_, files)| files))
            .map(|files| Location::Path(subtitle_folder.join(&files[0])));
        for video in namesakes {
            let own = output.join(if namesakes.len() > 1 { video.clone() } else { video.with_extension("") });
            let (input, subtitles) = (Location::Path(folder.join(video)), Vec::from_iter(text.clone()));
            let summary = std::fs::read(own.join(SUMMARY_FILE))
                .ok()
                .and_then(|json| serde_json::from_slice::<serde_json::Value>(&json).ok());
            match summary.is_some_and(|summary| summary["stamp"].as_str() == stamp(&input, &subtitles).as_deref())
                && own.join(SHOTS_FILE).exists()
            {
                true => done += 1,
                false => to_do.push((input, subtitles, Location::Path(own.join("")))),
            }
        }
    }
    if done > 0 {
        say!("Skipped {done} of {}, as already done.", done + to_do.len());
    }
    Ok(to_do)
}

/// The relative paths of the files with these endings, by what is left of them in lower case without the ending.
fn by_stem(folder: &Path, endings: &[&str]) -> anyhow::Result<BTreeMap<String, Vec<PathBuf>>> {
    let is_hidden =
        |entry: &walkdir::DirEntry| entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(|entry| !is_hidden(entry)) {
        let entry = entry.with_context(|| format!("cannot read {}", folder.display()))?;
        let name = entry.path().strip_prefix(folder)?;
        if entry.path().is_file()
            && name.extension().is_some_and(|ending| endings.iter().any(|known| ending.eq_ignore_ascii_case(known)))
        {
            let stem = os_text::encode(name.with_extension("")).to_lowercase();
            found.entry(stem).or_default().push(name.into());
        }
    }
    Ok(found)
}
