"""The whole video analysis beside ffmpeg's bare decoding of the same file."""

import subprocess
import tempfile

from measure import ANAGRAMMER, report, side_by_side

SCENE = "size=1280x720:rate=25:duration=5"
SCENES = [f"testsrc2={SCENE}", f"smptehdbars={SCENE}", f"testsrc={SCENE}", f"testsrc2={SCENE},hflip,hue=h=90"]


def film(path: str, seconds: int, grain: int) -> str:
    graph = "".join(f"{scene},format=yuv420p[s{at}];" for at, scene in enumerate(SCENES))
    graph += "".join(f"[s{at}]" for at in range(len(SCENES))) + f"concat=n={len(SCENES)},noise=alls={grain}:allf=t"
    ffmpeg = ["ffmpeg", "-v", "error", "-y"]
    subprocess.run([*ffmpeg, "-filter_complex", graph, "-preset", "veryfast", f"{path}.part.mp4"], check=True)
    loops = str(seconds // (5 * len(SCENES)) - 1)
    subprocess.run([*ffmpeg, "-stream_loop", loops, "-i", f"{path}.part.mp4", "-c", "copy", path], check=True)
    return path


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for seconds, grain, runs in [(20, 0, 7), (60, 0, 5), (600, 0, 1), (60, 8, 3)]:
            video = film(f"{folder}/film.mp4", seconds, grain)
            decode = ["ffmpeg", "-v", "error", "-i", video, "-f", "null", "-"]
            ours, bare = side_by_side([ANAGRAMMER, "video", video, "--output", "shots"], decode, runs=runs)
            ratio = ours.seconds / bare.seconds
            measured = f"{ours.seconds:.2f} s, {ratio:.2f} times ffmpeg's, {ours.megabytes:.0f} MB"
            report(f"video, 720p, {seconds} s, {'grainy' if grain else 'clean'}", measured, "1.3", ratio <= 1.3)


if __name__ == "__main__":
    main()
