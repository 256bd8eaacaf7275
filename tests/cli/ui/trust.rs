//! What a page shows is what the server has, an action happens once, and the user's place is kept.

use serde_json::json;

use super::{ENTER, visit};
use crate::support::{await_that, list};

const LOG: &str = "document.querySelector('.terminal')?.textContent";

#[test]
fn values_and_logs_are_shown_as_they_are() {
    let (folder, _server, browser) = visit("--output-limit 4M");
    let long = format!("{{\"id\":9007199254740993,\"text\":\"{}the end\"}}", "a, [b] ".repeat(700));
    for (job, value, shown) in [(1, "null", "value\n4 B"), (2, &long, "\"id\": 9007199254740993,")] {
        folder.write("value", value);
        folder.run("submit --wait -- sh -c 'cat value >$ANAGRAMMER_RESULT'").ok();
        browser.go(&format!("jobs/{job}"));
        browser.await_text(shown);
    }
    browser.await_text("a, [b] the end");

    folder.write(
        "print",
        r"printf '10%%\r99%%\rdone\n\033[1;31mred\033[m <b>\n'; seq -f 'é line %.0f' 600000
        for tick in 1 2; do until [ -e go$tick ]; do sleep 0.02; done; echo tick $tick; done; sleep 1000",
    );
    folder.run("submit --script print").ok();
    browser.go("jobs/3");
    browser.await_text("line 600000");
    browser.await_text("from the middle were not kept · live");
    folder.write("go1", "");
    browser.await_text("line 600000\ntick 1");
    browser.eval("getSelection().selectAllChildren(document.querySelector('.terminal'))");
    folder.write("go2", "");
    browser.await_text("paused while text is selected");
    assert_eq!(browser.eval("getSelection().toString().endsWith('tick 1')"), true);
    browser.eval("getSelection().empty()");
    browser.await_text("tick 1\ntick 2");

    browser.click("Earlier");
    browser.await_value(&format!("{LOG}.endsWith('é line 599002')"), json!(true));
    browser.fill("find", "É LINE 123456");
    browser.await_value(&format!("{LOG}.split('\\n')[0]"), json!("é line 123456"));
    browser.fill("find", "red <b>");
    browser.await_value(LOG, json!("red <b>"));
    browser.go("jobs/3?stdout=40");
    browser.await_value(LOG, json!("done\nred <b>\né line 1"));
    browser.await_all(".terminal .bold", &["red"]);
    browser.photograph("log");
    browser.assert_no_errors();
}

#[test]
fn many_tabs_work_and_a_hung_server_is_not_called_live() {
    let (folder, server, browser) = visit("--capacity 8");
    for job in 1..=8 {
        folder.run("submit -- sh -c 'echo up; echo too >&2; trap \"\" TERM; sleep 1000'").ok();
        browser.new_tab(&format!("http://{}/#/jobs/{job}", server.address));
        browser.await_text("· live");
    }
    browser.click("Cancel");
    browser.await_text("cancelling");
    browser.await_text("killed by SIGKILL");

    browser.go("jobs/1");
    browser.await_text("· live");
    folder.sh(&format!("kill -STOP {}", server.process.id()));
    browser.await_text("The server does not answer. This page is as it was at");
    assert!(!browser.text().contains("· live"));
    browser.photograph("hung");
    folder.sh(&format!("kill -CONT {}", server.process.id()));
    browser.await_text("· live");
}

#[test]
fn an_action_happens_once_whatever_the_clicks_and_the_network_do() {
    let (folder, _server, browser) = visit("");
    // The server gets every action, and the first reply to each is lost.
    let lose_replies = "(real => window.fetch = async (url, options) => {
        const reply = await real(url, options);
        if (!options.method) return reply;
        window.sent = (window.sent ?? 0) + 1;
        if (sent % 2 == 0) return reply;
        await new Promise(resolve => setTimeout(resolve, 300));
        throw new TypeError('lost');
    })(fetch)";
    browser.eval(lose_replies);
    browser.click("New job");
    browser.fill("run", &format!("cd {}; echo >>runs; test -e long && sleep 1000", folder.path("").display()));
    browser.double_click("Submit");
    browser.await_text("exit code 1");
    browser.double_click("Retry");
    browser.await_text("Attempt 2");
    assert_eq!((list(&folder.ask("jobs")).len(), folder.read("runs").len(), browser.eval("sent")), (1, 2, json!(4)));

    folder.write("long", "");
    browser.click("Retry");
    await_that("it runs again", || folder.read("runs").len() == 3);
    browser.double_click("Hold");
    browser.await_text("held");
    browser.double_click("Cancel");
    browser.await_text("cancelled");
    assert_eq!((folder.read("runs").len(), browser.eval("sent")), (3, json!(10)));

    browser.eval("window.confirm = () => true");
    browser.click("Remove");
    browser.await_text("No jobs yet");
    browser.assert_no_errors();
}

#[test]
fn the_form_says_why_not_keeps_its_input_and_runs_a_job_again() {
    let (folder, _server, browser) = visit("");
    folder.write("greeting.txt", "hello\n");
    browser.click("New job");
    browser.fill("array", "2");
    browser.fill("params", "mark = !, ?");
    browser.click("More options");
    browser.fill("script", "echo {}");
    browser.fill("retries", "-1");
    browser.click("More options");
    browser.click("Submit");
    browser.await_value("document.activeElement.name", json!("retries"));
    browser.fill("retries", &format!("1{ENTER}"));
    browser.await_text("for 2 members write 1-2");
    browser.fill("array", &format!("1-2{ENTER}"));
    browser.await_text("{} is not filled in there");
    browser.fill("script", " \u{e003}");
    browser.fill("run", "echo $(cat greeting.txt) {}{mark}");

    browser.upload("uploads", &folder.path("greeting.txt"));
    browser.await_text("The server has greeting.txt");

    browser.navigate("refresh");
    browser.click("Submit");
    browser.await_text("4 / 4");
    assert_eq!(folder.run("logs 1").ok().out, "hello 1!\nhello 1?\nhello 2!\nhello 2?\n");
    browser.navigate("back");
    browser.await_value("document.querySelector('[name=array]')?.value", json!("1-2"));

    browser.go("jobs/1");
    browser.click("Edit and run again");
    browser.fill("array", "7-7");
    browser.photograph("again");
    browser.click("Submit");
    browser.await_text("2 / 2");
    assert_eq!(folder.run("logs 2").ok().out, "hello 7!\nhello 7?\n");

    // Neither the line break, nor the comma, nor the number would survive a plain field.
    let input = r#"{"n":9007199254740993,"f":1.10}"#;
    folder
        .run(&format!("submit --wait --fresh --input '{input}' --param 'w=c\\,d' -- sh -c 'echo one {{w}}\ncat'"))
        .ok();
    browser.go("new/from-3");
    browser.await_text("Run job 3 again");
    for (name, from, to) in [("command", "one", "two"), ("params", "]", r#","e"]"#)] {
        let text = browser.eval(&format!("document.getElementsByName('{name}')[0].value"));
        browser.fill(name, &text.as_str().unwrap().replace(from, to));
    }
    browser.click("Submit");
    browser.await_text("2 / 2");
    assert_eq!(folder.run("logs 4").ok().out, format!("two c,d\n{input}two e\n{input}"));
    browser.assert_no_errors();
}

#[test]
fn searches_find_only_matches_and_the_address_keeps_the_place() {
    let (folder, server, browser) = visit("--capacity 2");
    folder.run("submit --wait --name Überweisung --array 1-60 -- echo {}").ok();
    folder.run(&format!("submit --wait --name {}1 -- false", "long".repeat(40))).exits(1, "");
    browser.go("jobs?name=überweisung");
    browser.await_all("td a", &["Überweisung"]);
    browser.go("jobs?name=1&state=failed");
    browser.await_all("tbody td:first-child", &["2"]);
    browser.photograph("long-name");

    browser.go("jobs/1");
    browser.click("Next →");
    browser.click("23");
    let is_in_view = "[...document.querySelectorAll('h2')].some(title => title.textContent == 'Attempts of 23'
        && title.getBoundingClientRect().bottom < innerHeight && scrollY > 0)";
    browser.await_value(is_in_view, json!(true));
    browser.await_value("history.state?.scrollY > 0", json!(true));
    browser.navigate("refresh");
    browser.await_value(is_in_view, json!(true));
    browser.await_value(LOG, json!("23"));

    browser.open(&format!("http://{}/#token=old", server.address));
    browser.await_text("The link's token is wrong");
    browser.await_text("Recent jobs");
    browser.eval("localStorage.clear()");
    browser.fill("token", &format!("{}{ENTER}", folder.run("ui").ok().out.trim()));
    browser.await_text("Recent jobs");

    folder.run("submit --wait --race --array 1-4 -- sh -c 'test {} = 3 && echo won'").ok();
    browser.go("jobs/3");
    browser.await_text("Winner\n3");
    browser.await_value(LOG, json!("won"));

    let jobs = json!(vec![json!({"command": ["true"]}); 3000]);
    server.call("POST /api/v1/jobs", &jobs.to_string());
    await_that("many are done", || {
        assert!(list(&server.call("GET /api/v1/jobs?state=running", "").1["jobs"]).len() <= 2);
        folder.ask("show 1000")["state"] == "succeeded"
    });
    browser.assert_no_errors();
}
