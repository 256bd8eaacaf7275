use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{Folder, Running, Server, list};

/// A landscape with detail at every scale, wide enough to pan across.
const LANDSCAPE: &str =
    "nullsrc=s=80x20:r=25:d=0.04,geq=random(1)*255:80+random(1)*96:80+random(1)*96,scale=2560:360,loop=-1:1";

/// Each scene is a filter graph and its number of frames.
fn film(folder: &Folder, name: &str, scenes: &[(&str, u32)]) {
    let graphs = scenes.iter().enumerate().map(|(at, (graph, frames))| {
        format!("{graph},trim=end_frame={frames},scale=640:360,setsar=1,format=yuv420p[s{at}];")
    });
    let labels = String::from_iter((0..scenes.len()).map(|at| format!("[s{at}]")));
    let graph = format!("{}{labels}concat=n={},settb=1/25,setpts=N", String::from_iter(graphs), scenes.len());
    folder.sh(&format!(
        "mkdir -p \"$(dirname '{name}')\"; ffmpeg -v error -filter_complex \"{graph}\" -r 25 -preset ultrafast '{name}'"
    ));
}

fn cuts(scenes: &[(&str, u32)]) -> Vec<u64> {
    let folder = Folder::new();
    film(&folder, "film.mp4", scenes);
    cuts_in_film(&folder)
}

fn cuts_in_film(folder: &Folder) -> Vec<u64> {
    folder.run("video film.mp4 -o out").ok();
    folder.json_lines("out/shots.jsonl").iter().skip(1).map(|shot| shot["first_frame"].as_u64().unwrap()).collect()
}

#[test]
fn hard_cuts_are_found_to_the_frame() {
    let left = format!("{LANDSCAPE},crop=640:360:n*12:0");
    let right = format!("{LANDSCAPE},crop=640:360:1900-n*20:0");
    let scenes = [
        ("testsrc2", 37),
        ("testsrc2,hflip", 20),
        ("smptebars", 3),
        ("color=red", 1),
        ("color=0x009900", 11),
        (&left, 30),
        (&right, 30),
        ("color=0x202020", 9),
        ("color=0x202838", 9),
        ("testsrc,noise=alls=40:allf=t", 25),
        ("testsrc,hue=h=120", 2),
    ];
    assert_eq!(cuts(&scenes), [37, 57, 60, 61, 72, 102, 132, 141, 150, 175]);
}

#[test]
fn pans_fades_and_flashes_are_not_cuts() {
    let white = "drawbox=t=fill:c=white:enable='between(n,10,10)+between(n,25,27)'";
    for graph in [
        format!("{LANDSCAPE},crop=640:360:'clip((n-10)*40,0,1200)':0"),
        format!("{LANDSCAPE},crop=640:360:'floor(n/3)*60':0"),
        format!("{LANDSCAPE},crop=640:360:n*16:0,{white}"),
        "testsrc2,fade=in:0:6,fade=out:30:15".into(),
        format!("testsrc2,{white}"),
        "testsrc2,eq=brightness='if(between(n,20,29),(30-n)/16,0)':eval=frame".into(),
        "smptebars=d=2[x];testsrc2=d=2[y];[x][y]xfade=duration=0.4:offset=0.5".into(),
        "mandelbrot=s=320x180".into(),
        "nullsrc=s=200x60:d=0.04,geq=random(1)*255:128:128,scale=1280:360,loop=-1:1,crop=640:360:'floor(n/20)*4':0"
            .into(),
        "testsrc2,drawbox=t=fill:c=black:enable='eq(n,10)',drawbox=t=fill:c=red:enable='between(n,30,31)'".into(),
        "smptebars=d=2:r=5[x];testsrc2=d=2:r=5[y];[x][y]xfade=duration=1:offset=0.4,fps=25".into(),
    ] {
        assert_eq!(cuts(&[(&graph, 50)]), [0; 0], "{graph}");
    }
}

/// Small, and at the graph's own frame rate.
fn cuts_in_graph(graph: &str) -> Vec<u64> {
    let folder = Folder::new();
    folder.sh(&format!("ffmpeg -v error -filter_complex \"{graph}\" -pix_fmt yuv420p -preset ultrafast film.mp4"));
    cuts_in_film(&folder)
}

#[test]
fn bad_frames_on_both_sides_do_not_hide_a_cut() {
    let dim = "eq=brightness=-0.2:contrast=0.5:saturation=0.3";
    let scenes =
        format!("mandelbrot=s=256x64,trim=end_frame=12,{dim}[a];testsrc2=s=256x64:d=0.48,{dim}[b];[a][b]concat");
    for (spoil, frames) in [("c=white", "eq(n,9)+eq(n,14)"), ("y=32:h=24:c=lime", "eq(n,10)+between(n,14,15)")] {
        assert_eq!(cuts_in_graph(&format!("{scenes},drawbox=t=fill:{spoil}:enable='{frames}'")), [12], "{spoil}");
    }
}

#[test]
fn motion_between_few_pictures_a_second_is_no_cut() {
    let ground = "nullsrc=s=24x12:r=2:d=0.5,geq=random(1)*255:128:128,scale=320:160,loop=9:1";
    let scenes = format!("{ground},rotate=n*0.15,crop=256:64,setsar=1[a];testsrc2=s=256x64:r=2:d=2[b];[a][b]concat");
    assert_eq!(cuts_in_graph(&format!("{scenes},fps=2")), [10]);
    assert_eq!(cuts_in_graph(&format!("{scenes},fps=10")), [50]);
}

/// Debian's ffmpeg has both names of the option, so a script in front of it refuses one, as 4.4 and 9 do.
#[test]
fn old_and_new_ffmpegs_are_told_to_keep_every_frame() {
    let folder = Folder::new();
    film(&folder, "film.mp4", &[("testsrc2", 2)]);
    for unknown in ["fps_mode", "vsync"] {
        let refusal = format!("echo \"[error] Unrecognized option '{unknown}'.\" >&2; exit 1");
        folder.write(
            "bin/ffmpeg",
            format!("#!/bin/sh\ncase $* in *-{unknown}*) {refusal};; esac\nPATH=${{PATH#*:}} exec ffmpeg \"$@\"\n"),
        );
        folder.sh("chmod +x bin/ffmpeg; PATH=$PWD/bin:$PATH anagrammer video film.mp4 -o out");
        assert_eq!(folder.json("out/video.json")["frames"], 2);
    }
}

#[test]
fn descriptors_describe_the_picture() {
    let folder = Folder::new();
    film(&folder, "film.mp4", &[("color=red:s=640x360,drawbox=x=300:w=340:t=fill:c=white", 5)]);
    folder.run("video film.mp4 -o out").ok();
    let features = &folder.json_lines("out/shots.jsonl")[0]["features"];
    let numbers = |name: &str| Vec::from_iter(list(&features[name]).iter().map(|number| number.as_f64().unwrap()));
    let names = ["AverageColor", "AverageColorGrid8", "AverageColorARP44", "CLD", "EHD", "EdgeGrid16"];
    assert_eq!(names.map(|name| numbers(name).len()), [3, 192, 96, 12, 80, 256]);
    let grid = numbers("AverageColorGrid8");
    let red_then_white = [53.2, 80.1, 67.2, 100.0, 0.0, 0.0];
    assert!(
        [&grid[..3], &grid[21..24]].concat().iter().zip(red_then_white).all(|(ours, lab)| (ours - lab).abs() < 1.5),
        "{grid:?}"
    );
    assert!(numbers("EHD").iter().enumerate().all(|(at, part)| (*part > 0.0) == (at % 20 == 5)));
    assert!(numbers("EdgeGrid16").iter().enumerate().all(|(at, part)| (*part > 0.0) == (at % 16 == 7)));
    assert!(numbers("CLD")[1] < -100.0 && numbers("CLD")[2].abs() < 1.0);
}

#[test]
fn a_folder_pairs_subtitles_skips_what_is_done_and_passes_what_is_corrupt() {
    let folder = Folder::new();
    film(&folder, "in/Été 1.MP4", &[("testsrc2", 25)]);
    film(&folder, "in/more/b.mkv", &[("testsrc2", 100)]);
    folder.write(
        "in/été 1.fr.SRT",
        b"1\r\n00:00:00,100 --> 00:00:00,900\r\nC'est l'\xe9t\xe9 \xe0 c\xf4t\xe9 <font color=red>\r\n",
    );
    folder.write("in/bad.mp4", "no video");
    folder.sh("head -c $(($(stat -c %s in/more/b.mkv) / 2)) in/more/b.mkv >in/cut.mkv");
    let ran = folder.run("video in -o out").exits(1, "2 succeeded, 2 failed");
    assert!(ran.err.contains("bad.mp4: ffmpeg says") && ran.err.contains("cut.mkv: it is damaged"), "{}", ran.err);
    assert_eq!(folder.sh("ls -A out"), "more\nÉté 1\n");
    assert_eq!(folder.json_lines("out/Été 1/shots.jsonl")[0]["subtitles"], "C'est l'été à côté");
    folder.sh("rm in/bad.mp4; echo WEBVTT >in/more/b.vtt");
    assert!(!folder.run("video in -o out --tolerate-damage").exits(0, "Skipped 1 of 3").out.contains("Été"));
    folder.run("video in -o out").exits(0, "Skipped 3 of 3");
}

#[test]
fn a_name_that_is_not_utf8_finds_its_subtitles() {
    let folder = Folder::new();
    film(&folder, "film.mp4", &[("testsrc2", 2)]);
    folder.write("film.srt", "00:00:00,000 --> 00:00:01,000\nHi\n");
    folder.sh(r"n=$(printf 'caf\351'); mkdir in; mv film.mp4 in/$n.mp4; mv film.srt in/$n.srt
        anagrammer video in -o out; cp out/$n/shots.jsonl .");
    assert_eq!(folder.json_lines("shots.jsonl")[0]["subtitles"], "Hi");
}

#[test]
fn what_is_missing_is_named() {
    let folder = Folder::new();
    film(&folder, "film.mp4", &[("testsrc2", 2)]);
    Running::start(folder.command("video film.mp4 -o out").env("PATH", "/nowhere"))
        .finish()
        .exits(1, "no program ffmpeg");
    folder.run("video film.mp4 --subtitles absent.srt -o out").exits(2, "absent.srt");
    folder.run("video film.mp4 --subtitles film.mp4 -o out").exits(1, "neither SRT nor WebVTT");
    folder.write("wide.srt", b"\xff\xfe\0\x001\0\0\0");
    folder.run("video film.mp4 --subtitles wide.srt -o out").exits(1, "in UTF-32");
    folder.run("video film.mp4 -o /proc/out").exits(2, "cannot write /proc/out");
    assert!(!folder.path("out").exists());
}

fn extraction(config: Value) -> String {
    let mut job = json!({"type": "FeatureExtractionJob", "name": "one", "return_zipfile": true, "immediate_cleanup": false, "config": {
        "input": {"file": "film.mp4", "name": "A film", "id": "v1", "subtitles": ["film.srt"]},
        "features": [{"name": "CLD"}], "exporters": [{"name": "ShotThumbNails"}], "database": {"writer": "PROTO", "port": "1"},
    }});
    job["config"].as_object_mut().unwrap().extend(config.as_object().unwrap().clone());
    job.to_string()
}

#[test]
fn cthulhus_job_runs_on_our_analysis_or_is_refused_by_name() {
    let folder = Folder::new();
    let server = Server::start(&folder, "");
    film(&folder, "workspace/film.mp4", &[("testsrc2", 25)]);
    let form = "--b\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\n00:00:00,0 --> 00:00:01,0\nHi\r\n--b--\r\n";
    let headers =
        format!("Authorization: Bearer {}\r\nContent-Type: multipart/form-data; boundary=b\r\n", server.token);
    let upload = || crate::support::http(&server.address, "POST /cthulhu/data/film.srt", &headers, form).unwrap().0;
    assert_eq!([upload(), upload()], [200, 400]);
    folder.write("job.json", extraction(json!({})));
    folder.run("submit --wait --file job.json").ok();
    let shot = &folder.json_lines("workspace/one/shots.jsonl")[0];
    assert!(shot["subtitles"] == "Hi" && shot["comparable_with_cineast"] == false);
    assert_eq!(server.text("GET /cthulhu/data/film_result.zip", "").0, 200);
    assert_eq!(server.call("GET /cthulhu/jobs/one", "").1["type"], "FeatureExtractionJob");
    for (config, saying) in [
        (json!({"features": [{"name": "SURF"}]}), "features: SURF"),
        (json!({"database": {"writer": "ADAMPRO"}}), "database.writer"),
        (json!({"decoder": {"maxFrameWidth": 3}}), "config.decoder"),
        (json!({"input": {"file": "../film.mp4"}}), "not a relative path"),
    ] {
        let (status, reply) = server.text("POST /cthulhu/jobs", &extraction(config));
        assert!(status == 400 && reply.contains(saying), "{reply}");
    }
}

/// cineast is not packaged, so a script stands in for Java and notes how it was called.
#[test]
fn a_configured_cineast_is_run_as_cthulhu_runs_it() {
    let folder = Folder::new();
    folder.write(
        "bin/java",
        "#!/bin/sh\necho \"$@\"; cat \"$5\" \"$(dirname \"$5\")/film.mp4\"; [ -z \"$7\" ] || echo oops >&2\n",
    );
    std::fs::set_permissions(folder.path("bin/java"), PermissionsExt::from_mode(0o755)).unwrap();
    ["workspace/film.mp4", "workspace/film.srt", "cineast.jar"].iter().for_each(|name| folder.write(name, "content"));
    folder.write("c.properties", "cineast_dir=cineast.jar\ncineast_java_flags=-Xmx1G\ncineast_config_dir=cineast.json");
    let mut serve = folder.command("serve --port 0 --config c.properties");
    let mut server = Running::start(serve.env("PATH", format!("{}:/usr/bin:/bin", folder.path("bin").display())));
    server.await_line("Listening");
    folder.write("job.json", extraction(json!({"features": [{"name": "SURF"}]})));
    folder.run("submit --wait --file job.json").ok();
    let log = folder.run("logs last").out;
    assert!(log.starts_with("-Xmx1G -jar /") && log.contains("one_config.json\n") && log.ends_with("content"), "{log}");
    let config = folder.json("workspace/one/one_config.json");
    assert!(
        config["input"]["folder"].is_string() && config["extractor"]["outputLocation"] == config["input"]["folder"]
    );
    folder.write("job.json", r#"{"type": "CineastJob", "name": "two", "config": {"type": "VIDEO"}}"#);
    folder.run("submit --wait --file job.json").exits(1, "wrote to stderr");
}
