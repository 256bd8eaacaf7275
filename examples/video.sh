#!/usr/bin/env bash
# Makes film.mp4 of three scenes, with subtitles, and finds its shots. Arguments go to `anagrammer video`.
set -euo pipefail

scene=size=640x360:rate=25
ffmpeg -v error -y -filter_complex "testsrc2=$scene:duration=2[a]; smptehdbars=$scene:duration=1[b];
  mandelbrot=$scene,trim=duration=3[c]; [a][b][c]concat=n=3,format=yuv420p" film.mp4
cat >film.srt <<'SRT'
1
00:00:00,500 --> 00:00:01,800
Colours & <i>shapes</i>

2
00:00:03,200 --> 00:00:05,000
Down we go
SRT
anagrammer video film.mp4 --subtitles film.srt --output shots "$@"
