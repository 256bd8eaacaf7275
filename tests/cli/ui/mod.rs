//! The web UI, in a real browser.

mod cluster;
mod trust;
mod views;

use serde_json::json;

use crate::support::{Browser, Folder, Server, await_that, list, web};

const TAB: &str = "\u{e004}";
const ENTER: &str = "\u{e007}";

/// Logs in by the link that `anagrammer ui` prints.
fn visit(options: &str) -> (Folder, Server, Browser) {
    let folder = Folder::new();
    let browser = Browser::start();
    let server = Server::start(&folder, options);
    browser.open(folder.run("ui").ok().out.trim());
    browser.await_text("No jobs yet");
    (folder, server, browser)
}

impl Browser {
    /// Goes to another view, as by a link.
    fn go(&self, view: &str) {
        self.eval(&format!("location.hash = '#/{view}'"));
    }

    /// Waits until the elements that the selector finds have these texts.
    #[track_caller]
    fn await_all(&self, selector: &str, texts: &[&str]) {
        self.await_value(
            &format!("[...document.querySelectorAll({selector:?})].map(one => one.textContent)"),
            json!(texts),
        );
    }
}

#[test]
fn only_the_token_opens_it_and_a_lost_server_is_shown() {
    let folder = Folder::new();
    let browser = Browser::start();
    let server = Server::start(&folder, "");
    let port = server.port().to_string();
    let token = server.token.clone();
    browser.open(&format!("http://{}/#/jobs", server.address));
    browser.await_text("Log in");
    browser.press(&format!("wrong{ENTER}"));
    await_that("it is refused", || browser.eval("document.querySelector('.error').textContent") != "");
    browser.photograph("login");
    browser.fill("token", &format!("{token}{ENTER}"));
    browser.await_text("No jobs yet");
    browser.press(&format!("{}{ENTER}", TAB.repeat(5)));
    browser.await_text("More options");

    browser.open(&format!("http://{}/#/jobs/7", server.address));
    browser.await_text("Not found");
    browser.click("Overview");
    browser.await_text("this machine");
    browser.photograph("overview-empty");
    drop(server);
    browser.await_text("cannot be reached");
    browser.photograph("unreachable");
    let _server = Server::start(&folder, &format!("--port {port}"));
    await_that("it is back", || !browser.text().contains("cannot be reached"));
    browser.assert_no_errors();
}

#[test]
fn a_page_from_another_origin_can_do_nothing() {
    let (folder, server, browser) = visit("");
    assert_eq!(browser.eval("location.hash"), "#/", "the token stays in the address");
    browser.open(&web::serve(|_| web::reply(200, "Content-Type: text/html\r\n", "<p>Elsewhere")));
    let call = |options: &str| {
        let url = format!("http://{}/api/v1/jobs", server.address);
        browser
            .eval(&format!("fetch('{url}', {{credentials: 'include', {options}}}).then(r => r.type, () => 'blocked')"))
    };
    assert_eq!(call("method: 'POST', mode: 'no-cors', body: '{\"script\": \"true\"}'"), "opaque");
    assert_eq!(call(""), "blocked");
    assert_eq!(folder.ask("jobs"), json!([]));
}

#[test]
fn a_job_is_created_followed_cancelled_and_retried_and_its_text_stays_text() {
    let (folder, _server, browser) = visit("");
    let markup = "<img src=x onerror=document.title=1>";
    browser.click("New job");
    browser.click("Submit");
    await_that("an empty job is refused", || browser.eval("document.querySelector('.error').textContent") != "");
    let go = folder.path("go");
    let script = format!("echo '{markup}' | tee page.html\nuntil [ -e {} ]; do sleep 0.02; done", go.display());
    browser.click("More options");
    browser.fill("script", &format!("{script}\necho It is $((6 * FACTOR))"));
    browser.fill("name", markup);
    browser.fill("out", "page.html");
    browser.fill("mem", "64M");
    browser.fill("env", "FACTOR=7");
    browser.photograph("new-job");
    browser.click("Submit");
    await_that("the log is live", || browser.eval("document.querySelector('pre[aria-label]')?.textContent") == markup);
    browser.click("Cancel");
    browser.click("Retry");
    folder.write("go", "");
    browser.await_text("It is 42");
    browser.await_text("succeeded");
    browser.await_text("1 cpu, 64 MiB");
    browser.download_into(&folder, "page.html", "page.html");
    browser.photograph("job");
    assert_eq!(
        browser.eval("[document.title, document.querySelectorAll('main img').length]"),
        json!([format!("{markup} · Anagrammer"), 0])
    );
    browser.assert_no_errors();
}

#[test]
fn jobs_are_searched_filtered_and_paged_and_say_why_they_wait() {
    let (folder, server, browser) = visit("--capacity 2");
    let jobs = Vec::from_iter((1..=60).map(|n| json!({"name": format!("Photo {n}"), "command": ["true"]})));
    assert_eq!(server.call("POST /api/v1/jobs", &json!(jobs).to_string()).0, 200);
    folder.run("submit --wait --name checks --array 1-300 -- sh -c 'echo no {} >&2; test {} != 7'").exits(1, "");
    folder.run("submit --name training --gpus 2 --queue models -- true").ok();
    browser.await_text("models");
    browser.photograph("overview");
    browser.click("Jobs");
    browser.await_text("Photo 13");
    browser.photograph("jobs");
    browser.click("Older →");
    let shows = |names: &[&str]| {
        await_that(&format!("only {names:?} are listed"), || {
            list(&browser.eval("[...document.querySelectorAll('td a')].map(a => a.textContent)")) == names
        })
    };
    browser.await_text("Photo 12");
    browser.fill("name", "photo 6");
    shows(&["Photo 60", "Photo 6"]);
    browser.fill("name", "nothing");
    browser.await_text("No job matches");
    browser.fill("name", "t\u{e003}");
    browser.click("failed");
    shows(&["checks"]);
    browser.click("checks");
    browser.await_text("Attempts of 7");
    browser.click("failed");
    browser.click("7");
    browser.await_text("no 7");
    browser.photograph("array");
    browser.click("Jobs");
    browser.click("training");
    browser.await_text("It is waiting");
    browser.photograph("waiting");
    browser.assert_no_errors();
}

#[test]
fn a_crawl_is_drawn_explored_and_downloaded() {
    let (folder, _server, browser) = visit("");
    browser.click("Crawl");
    browser.fill("limit", "1");
    browser.click("Start");
    browser.await_text("1 word, 0 links");
    assert!(!browser.text().contains("no such relatives"));
    let meaning = || browser.eval("document.querySelector('.meaning').textContent").as_str().unwrap().to_string();
    await_that("a click finds the word", || {
        browser.drag(0);
        meaning().contains("hear with intention")
    });
    browser.drag(200);
    browser.drag(0);
    assert_eq!(meaning(), "", "the word has not moved");

    browser.fill("limit", "2000");
    browser.click("Start");
    browser.await_text("2,000 words");
    browser.download_into(&folder, "Download result.dot", "result.dot");
    folder.run("listen 2000 --find step").ok();
    assert!(folder.read("got/result.dot") == folder.read("result.dot"));
    browser.eval("document.querySelector('canvas').focus()");
    await_that("the keys go from word to word", || {
        browser.press("+n");
        meaning().contains("1 step from the seed")
    });
    browser.photograph("crawl");
    browser.assert_no_errors();
}

#[test]
fn a_workload_lists_its_steps_and_each_links_back() {
    let (folder, server, browser) = visit("");
    folder.run("listen 50 --find step --submit").ok();
    assert_eq!(server.call("GET /api/v1/jobs/last", "").1["id"], 1);
    browser.click("Jobs");
    browser.await_text("anagrams step of job 1");
    browser.photograph("jobs-with-steps");
    browser.click("job 1");
    browser.await_text("Steps");
    browser.photograph("parent");
    browser.click("meanings");
    browser.await_text("Step of");
    browser.await_text("Attempts of listen");
    browser.photograph("step");
    browser.click("job 1");
    browser.await_text("See its graph");
    browser.assert_no_errors();
}

#[test]
fn each_kind_has_a_form_and_videos_and_pipelines_have_their_own_views() {
    let (folder, server, browser) = visit("--workspace .");
    browser.click("New job");
    for kind in list(&server.call("GET /api/v1/kinds", "").1) {
        browser.click(kind["name"].as_str().unwrap());
        for field in kind["schema"]["properties"].as_object().unwrap().keys() {
            browser.await_value(&format!("document.getElementsByName('{field}').length > 0"), json!(true));
        }
    }
    folder.sh("ffmpeg -v error -filter_complex 'testsrc2=d=1[a];smptebars=d=1[b];[a][b]concat' film.mp4");
    browser.click("video");
    browser.upload("uploads", &folder.path("film.mp4"));
    browser.photograph("new-video");
    browser.click("Submit");
    await_that("both shots have their pictures", || {
        browser.eval("[...document.querySelectorAll('.shots img')].filter(shot => shot.naturalWidth).length") == 2
    });
    browser.await_text("2: 0:01.0 to 0:02.0");
    browser.photograph("video");
    browser.download_into(&folder, "Download its files", "job-1.zip");
    folder.sh("cd got; unzip -q job-1.zip; test -s index.html; test -s thumbnails/shot-*2.jpg");

    folder.sh("cp -rp $EXAMPLES/pipeline/. .");
    folder.run("queue default --pause").ok();
    folder.run("pipeline config.yml --submit").ok();
    browser.click("Pipelines");
    browser.await_text("waiting for the paused queue");
    folder.run("queue default --resume").ok();
    browser.await_text("Documents\n2");
    browser.click("More");
    browser.await_text("2 of 2 copies");
    browser.photograph("pipelines");
    browser.assert_no_errors();
}

#[test]
fn a_member_shows_its_parameters_as_text_and_its_signal_by_name() {
    let (folder, server, browser) = visit("");
    folder.write("lines", "a.txt\n");
    folder.run("submit --wait --each-line lines --param 'tag=<b>x</b>,y' -- sh -c 'kill -TERM $$'").exits(1, "");
    folder.run("submit --wait --after 1 -- true").exits(1, "");
    browser.open(&format!("http://{}/#/jobs/1", server.address));
    browser.await_text("Attempts of a.txt tag=<b>x</b>");
    browser.await_text("killed by SIGTERM");
    browser.photograph("sweep");
    browser.open(&format!("http://{}/#/jobs/2", server.address));
    browser.await_text("It was skipped, because job 1 did not succeed.");
    browser.assert_no_errors();
}

#[test]
fn a_skipped_member_leads_to_the_one_that_failed() {
    let (folder, server, browser) = visit("");
    folder.run("submit --name check --array 1-2 -- test {} = 1").ok();
    folder.run("submit --array 1-2 --after-each check -- true").ok();
    browser.open(&format!("http://{}/#/jobs/2", server.address));
    browser.await_text("It was skipped in part");
    browser.await_text("1 / 2, 1 skipped");
    browser.click("job 1 (check) [2]");
    browser.await_text("Attempts of 2");
    browser.assert_no_errors();
}

#[test]
fn a_read_only_token_opens_it_also_under_a_name_that_is_not_loopbacks() {
    let folder = Folder::new();
    let browser = Browser::start();
    let server = Server::start(&folder, "");
    folder.run("submit --wait --name watched -- false").exits(1, "");
    let token = folder.run("token create viewer --read-only").ok().out;
    // Here the page first asks whether it may send the token.
    browser.open(&format!("http://remote.test:{}/#token={}", server.port(), token.trim()));
    browser.await_text("watched");
    browser.click("watched");
    browser.await_text("exit code 1");
    assert!(["Retry", "Remove", "New job"].iter().all(|action| !browser.text().contains(action)));
    browser.click("Time and memory");
    browser.await_text("Timeline");
}
