//! Finds the videos in a folder that are still to do, and the subtitles of each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anagrammer_spec::location::Location;
use anagrammer_unix::os_text;
use anyhow::{Context, bail, ensure};
use serde_json::Value;

use super::{SHOTS_FILE, SUMMARY_FILE, Video};

const VIDEO_ENDINGS: [&str; 24] = [
    "h264", "h265", "hevc", "ivf", "m2v", "nut", "mp4", "m4v", "mov", "mkv", "webm", "avi", "mpg", "mpeg", "ts", "mts",
    "m2ts", "wmv", "flv", "ogv", "3gp", "vob", "mxf", "y4m",
];

/// The work that a folder of videos calls for.
#[derive(Default)]
pub struct Plan {
    /// Each video that is still to do, with the folder for its results.
    pub to_do: Vec<(Video, Location)>,
    /// How many videos have results that are up to date.
    pub done: usize,
}

impl Video {
    /// A job for these files, with a stamp that changes whenever one of them does.
    pub fn stamped(input: Location, subtitles: Vec<Location>) -> Video {
        let stamp = stamp(std::iter::once(&input).chain(&subtitles));
        Video { input, subtitles, stamp, tolerate_damage: false }
    }

    fn is_done_in(&self, output: &Path) -> bool {
        let json = std::fs::read(output.join(SUMMARY_FILE)).unwrap_or_default();
        let Ok(summary) = serde_json::from_slice::<Value>(&json) else { return false };
        summary["stamp"].as_str() == self.stamp.as_deref() && output.join(SHOTS_FILE).exists()
    }
}

fn stamp<'a>(files: impl Iterator<Item = &'a Location>) -> Option<String> {
    let mut versions = Vec::new();
    for file in files {
        let metadata = file.path()?.metadata().ok()?;
        versions.push((metadata.len(), metadata.modified().ok()));
    }
    Some(blake3::hash(&serde_json::to_vec(&versions).ok()?).to_hex()[..16].into())
}

impl Plan {
    /// Looks below `folder`. `subtitles` may name one other folder, in which to look for those.
    pub fn for_folder(folder: &Path, subtitles: &[Location], output: &Location) -> anyhow::Result<Plan> {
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
        let videos = by_stem(folder, &VIDEO_ENDINGS)?;
        let texts = by_stem(subtitle_folder, &["srt", "vtt"])?;
        ensure!(
            !videos.is_empty(),
            "there is no video in {}; these endings count: {}",
            folder.display(),
            VIDEO_ENDINGS.join(" ")
        );
        let mut plan = Plan::default();
        for (stem, files) in &videos {
            // `film.srt`, or else one such as `film.en.srt`.
            let mut in_languages = texts.range(format!("{stem}.")..format!("{stem}/"));
            let in_language = in_languages.find(|(other, _)| !videos.contains_key(*other)).map(|(_, texts)| texts);
            let text = texts.get(stem).or(in_language).map(|texts| Location::Path(subtitle_folder.join(&texts[0])));
            for file in files {
                let own_output = output.join(if files.len() > 1 { file.clone() } else { file.with_extension("") });
                let video = Video::stamped(Location::Path(folder.join(file)), Vec::from_iter(text.clone()));
                if video.is_done_in(&own_output) {
                    plan.done += 1;
                } else {
                    plan.to_do.push((video, Location::Path(own_output.join(""))));
                }
            }
        }
        Ok(plan)
    }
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
