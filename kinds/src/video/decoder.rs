//! Small frames from ffmpeg, with their times.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};

use anyhow::{Context, bail, ensure};

use super::colour::Matrix;
use super::frame::Frame;
use crate::job::program;

/// The longer side gets 256 pixels, and the other a multiple of 16 or 8 that keeps the shape.
const FILTERS: &str = "settb=AVTB,\
    scale=w='clip(8*round(32*dar),64,256)':h='clip(8*round(32/dar),64,256)':flags=fast_bilinear:out_range=tv,\
    format=yuv420p,showinfo=checksum=0";
const PIPE_BYTES: usize = 1 << 20;

/// A running ffmpeg.
pub struct Decoder {
    ffmpeg: Child,
    pixels: BufReader<ChildStdout>,
    /// ffmpeg logs a frame before it writes it. A file, unlike a pipe, wakes nobody for each line.
    log: BufReader<File>,
    size: Option<(usize, usize)>,
    matrix: Matrix,
    tolerates_damage: bool,
    /// ffmpeg's first error.
    complaint: Option<String>,
    frames: u64,
    /// The time of the last frame.
    seconds: f64,
    /// How long a frame shows.
    frame_seconds: f64,
}

impl Decoder {
    pub fn start(video: &Path, scratch: &Path, tolerates_damage: bool) -> anyhow::Result<Decoder> {
        let log = scratch.join("ffmpeg.log");
        // ffmpeg 5.1 renamed this option, and 9 dropped the old name. Trying is quicker than asking for the version.
        let mut decoder = Decoder::spawn(video, &log, "-fps_mode", tolerates_damage)?;
        let is_unknown = |log: Vec<u8>| String::from_utf8_lossy(&log).contains("Unrecognized option 'fps_mode'");
        if decoder.pixels.fill_buf()?.is_empty() && !decoder.ffmpeg.wait()?.success() && is_unknown(fs::read(&log)?) {
            return Decoder::spawn(video, &log, "-vsync", tolerates_damage);
        }
        Ok(decoder)
    }

    fn spawn(video: &Path, log: &Path, sync_option: &str, tolerates_damage: bool) -> anyhow::Result<Decoder> {
        let mut command = program("ffmpeg", "ffmpeg")?;
        command.args(["-nostdin", "-hide_banner", "-nostats", "-loglevel", "repeat+level+info"]);
        command.env("AV_LOG_FORCE_NOCOLOR", "1");
        // Deblocking is a fifth of the work, and does not show at this size.
        command.args(["-filter_threads", "1", "-skip_loop_filter", "all"]);
        command.args(["-protocol_whitelist", "file", "-i"]).arg(video);
        command.args(["-map", "0:V:0", sync_option, "passthrough", "-vf", FILTERS]);
        command.args(["-f", "rawvideo", "-flush_packets", "0", "-"]);
        let mut ffmpeg = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(File::create(log)?).spawn()?;
        let pixels = ffmpeg.stdout.take().context("ffmpeg's output is not a pipe")?;
        _ = rustix::pipe::fcntl_setpipe_size(&pixels, PIPE_BYTES);
        Ok(Decoder {
            ffmpeg,
            pixels: BufReader::with_capacity(PIPE_BYTES / 4, pixels),
            log: BufReader::new(File::open(log)?),
            size: None,
            matrix: Matrix::BT601,
            tolerates_damage,
            complaint: None,
            frames: 0,
            seconds: 0.0,
            frame_seconds: 0.0,
        })
    }

    pub fn next(&mut self) -> anyhow::Result<Option<Frame>> {
        if self.pixels.fill_buf()?.is_empty() {
            return self.finish().map(|()| None);
        }
        let line = self.next_frame_line()?.context("ffmpeg gave a frame without saying so")?;
        let field = |name| line.split_once(name).and_then(|(_, rest)| rest.split_whitespace().next());
        let parse_size = |(width, height): (&str, &str)| Some((width.parse().ok()?, height.parse().ok()?));
        let size = field(" s:").and_then(|size| size.split_once('x')).and_then(parse_size);
        // ffmpeg scales later frames to the first one's size.
        self.size = self.size.or(size);
        let (width, height) = self.size.context("ffmpeg did not say the frame's size")?;
        let stated = field(" pts:").and_then(|micros| micros.parse::<f64>().ok()).map(|micros| micros / 1e6);
        let seconds =
            stated.filter(|at| self.frames == 0 || *at > self.seconds).unwrap_or(self.seconds + self.frame_seconds);
        if self.frames > 0 {
            self.frame_seconds = seconds - self.seconds;
        }
        let mut pixels = vec![0; width * height * 3 / 2];
        self.pixels.read_exact(&mut pixels).or_else(|error| self.finish().and(Err(error.into())))?;
        self.frames += 1;
        self.seconds = seconds;
        Ok(Some(Frame::new(pixels, width, height, self.matrix, seconds)))
    }

    /// When the last frame stops showing.
    pub fn end(&self) -> f64 {
        self.seconds + self.frame_seconds
    }

    fn next_frame_line(&mut self) -> anyhow::Result<Option<String>> {
        let mut bytes = Vec::new();
        while self.log.read_until(b'\n', &mut bytes)? > 0 {
            let line = String::from_utf8_lossy(&bytes);
            if line.starts_with("[Parsed_showinfo") {
                if line.contains("] n:") {
                    return Ok(Some(line.into()));
                }
                self.note_rate(&line);
            } else {
                self.note(&line)?;
            }
            bytes.clear();
        }
        Ok(None)
    }

    fn note_rate(&mut self, line: &str) {
        let rate = line
            .split_once("config in")
            .and_then(|(_, rest)| rest.split_once("frame_rate: ")?.1.trim().split_once('/'));
        let seconds = rate.and_then(|(frames, per)| Some(per.parse::<f64>().ok()? / frames.parse::<f64>().ok()?));
        self.frame_seconds = seconds.filter(|seconds| seconds.is_finite()).unwrap_or(self.frame_seconds);
    }

    /// Takes a line of the log that is not about one frame.
    fn note(&mut self, line: &str) -> anyhow::Result<()> {
        let is_video_stream = line.contains("Stream #0") && line.contains("Video:");
        if self.frames == 0 && is_video_stream && (line.contains(", bt709") || line.contains("(bt709")) {
            self.matrix = Matrix::BT709;
        }
        let complaint = ["[error] ", "[fatal] "].iter().find_map(|level| line.split_once(level));
        if let Some((_, complaint)) =
            complaint.filter(|(from, _)| !from.contains("rawvideo") && !from.contains("[info]"))
        {
            // A recording that starts between two keyframes draws complaints before its first frame.
            ensure!(
                self.frames == 0 || self.tolerates_damage,
                "it is damaged near {:.1} s ({}). To use what can be read, pass --tolerate-damage",
                self.seconds,
                complaint.trim()
            );
            self.complaint.get_or_insert(complaint.trim().into());
        }
        Ok(())
    }

    fn finish(&mut self) -> anyhow::Result<()> {
        let status = self.ffmpeg.wait()?;
        while self.next_frame_line()?.is_some() {}
        match self.complaint.take() {
            _ if self.frames > 0 && (status.success() || (self.tolerates_damage && status.code().is_some())) => Ok(()),
            Some(complaint) if complaint.contains("matches no streams") => bail!("it has no video"),
            Some(complaint) => bail!("ffmpeg says: {complaint}"),
            None if status.success() => bail!("it has no frames"),
            None => bail!("ffmpeg failed ({status})"),
        }
    }
}
