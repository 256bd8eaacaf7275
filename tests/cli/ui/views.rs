//! What people come to find out: results, failures, time and memory, and a workflow's progress.

use serde_json::json;

use super::visit;

#[test]
fn a_sweep_has_a_table_a_plot_a_timeline_and_its_failures_by_cause() {
    let (folder, server, browser) = visit("--capacity 4");
    folder.write(
        "train",
        r#"lr=$ANAGRAMMER_PARAM_lr depth=$ANAGRAMMER_PARAM_depth
        sleep 0.0$depth
        case $lr/$depth in
          1/*) echo "Traceback:" >&2; echo "ValueError: loss is NaN at depth $depth" >&2; exit 1;;
          0.1/8) echo "no space left" >&2; exit 1;;
        esac
        awk "BEGIN { print \"{\\\"loss\\\":\" (log($lr) + 5) ^ 2 / $depth \",\\\"id\\\":900719925474099$depth}\" }" >$ANAGRAMMER_RESULT"#,
    );
    folder.run("submit --wait --param lr=0.0001,0.001,0.01,0.1,1 --param depth=2,3,8 --script train").exits(1, "");
    browser.go("jobs/1");
    browser.click("Failures (4)");
    browser.await_all("main h2", &["3 members: exit code 1", "1 member: exit code 1"]);
    browser.await_text("Traceback:\nValueError: loss is NaN at depth 2");
    browser.photograph("failures");

    browser.click("Results");
    browser.await_value("document.querySelectorAll('circle').length", json!(11));
    browser.await_text("The scale of lr is logarithmic");
    browser.photograph("results");
    browser.fill("filter", "los<1");
    browser.await_text("No row has a column \"los\"");
    browser.fill("filter", "succ lr < 0.001");
    browser.await_value("document.querySelectorAll('circle').length", json!(3));
    let sort_by_id = "document.querySelector('.grid th:last-child a').click()";
    browser.eval(sort_by_id);
    browser.await_value("!!document.querySelector('[aria-sort]')", json!(true));
    browser.eval(sort_by_id);
    browser.await_all(".grid td:last-child", &["9007199254740998", "9007199254740993", "9007199254740992"]);
    browser.download_into(&folder, "All as CSV", "job-1.csv");
    assert_eq!(folder.read("got/job-1.csv"), folder.run("results 1 --csv").out);

    browser.click("Time and memory");
    browser.await_value(
        "['.succeeded', '.failed'].map(how => document.querySelectorAll('.lanes ' + how).length)",
        json!([11, 4]),
    );
    browser.await_text("The most used");
    browser.photograph("usage");

    browser.click("Members");
    browser.fill("item", "depth=8");
    browser.await_value("document.querySelector('table')?.tBodies[0].rows.length", json!(5));
    browser.click("lr=0.1 depth=8");
    browser.click("Retry this one");
    browser.await_text("Attempt 2");
    folder.run("wait 1").exits(1, "4 failed");
    assert_eq!(server.call("GET /api/v1/jobs/1/usage", "").1["attempts"], 16);

    folder.run("submit --wait --array 1-1200 -- true").ok();
    browser.go("jobs/2?tab=usage");
    browser.await_text("Each column is how many members ran at once");
    browser.photograph("usage-large");
    folder.run("submit --array 1-100000 -j 1 -- sh -c 'test {} -lt 3 || sleep 1000'").ok();
    browser.go("jobs/3?state=queued");
    browser.await_value("document.querySelector('td a')?.textContent", json!("4"));
    browser.assert_no_errors();
}

#[test]
fn a_workflow_is_a_graph_and_a_failure_leads_to_what_it_held_up() {
    let (folder, _server, browser) = visit("");
    folder.sh("mkdir raw; for name in a b c; do echo $name >raw/$name; done");
    folder.write(
        "flow.yml",
        r#"
- {name: clean, each: raw/*, in: ["{}"], out: ["clean/{/}"], command: [sh, -c, "grep -v b {} >clean/{/}"]}
- {name: count, each: clean/*, in: ["{}"], out: ["count/{/}"], command: [sh, -c, "wc <{} >count/{/}"]}
- {name: sizes, each: raw/*, in: ["{}"], out: ["sizes/{/}"], command: [sh, -c, "wc -c <{} >sizes/{/}"]}
- {name: total, in: [count/*, sizes/*, clean/*], out: [total], command: [sh, -c, "cat {in} >total"]}
"#,
    );
    folder.run("submit --wait --file flow.yml").exits(1, "");
    browser.go("jobs/3");
    browser.await_all(".step b", &["clean", "count", "sizes", "total"]);
    browser.await_all(".step small", &["2 / 3, 1 failed", "2 / 3, 1 skipped", "3 / 3", "0 / 1, 1 skipped"]);
    assert_eq!(browser.eval("document.querySelectorAll('.flow path').length"), 4);
    browser.download_into(&folder, "Download its files", "job-3.zip");
    assert_eq!(folder.sh("unzip -Z1 got/job-3.zip | grep -v /$ | xargs"), "sizes/a sizes/b sizes/c\n");

    browser.eval("document.querySelector('.step').click()");
    browser.await_text("Attempts of raw/b");
    browser.photograph("workflow");
    browser.await_text("Its failure has held up 1 member of count, 1 member of total.");
    browser.click("1 member of count");
    browser.await_text("It was skipped, because job 1 (clean) [raw/b] did not succeed.");

    folder.run("submit --wait --fresh --array 1-2 -- sh -c 'echo {} >same'").ok();
    browser.go("jobs/5");
    browser.await_text("Attempts of 1");
    browser.download_into(&folder, "Download its files", "job-5.zip");
    assert_eq!(folder.sh("unzip -p got/job-5.zip member-1/same"), "2\n");
    browser.assert_no_errors();
}
