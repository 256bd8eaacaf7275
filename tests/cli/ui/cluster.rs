//! The pages on hosts, queues and schedules, and jobs that run on other hosts.

use serde_json::json;

use super::{ENTER, visit};
use crate::support::{Broker, Browser, Cluster, Folder, Site, await_that};

fn follow_cancel_and_download(folder: &Folder, browser: &Browser) {
    folder
        .run("submit -- sh -c 'echo first; until [ -e @HERE/go ]; do sleep 0.02; done; echo second; sleep 1000'")
        .ok();
    browser.go("jobs/1");
    browser.await_all("[aria-label=stdout]", &["first"]);
    folder.write("go", "");
    browser.await_all("[aria-label=stdout]", &["first\nsecond"]);
    browser.click("Cancel");
    browser.await_text("killed by SIGTERM");

    folder.run("submit --wait -- sh -c 'mkdir site; seq 100000 >site/numbers'").ok();
    browser.go("jobs/2");
    browser.download_into(folder, "site/numbers", "numbers");
    browser.download_into(folder, "Download its files", "job-2.zip");
    folder.sh("seq 100000 | cmp - got/numbers; unzip -p got/job-2.zip site/numbers | cmp - got/numbers");
}

#[test]
fn a_job_on_mesos_is_followed_cancelled_and_downloaded() {
    let cluster = Cluster::start("");
    let (folder, _server, browser) = visit(&format!("--master {}", cluster.master));
    follow_cancel_and_download(&folder, &browser);
    browser.click("Hosts");
    browser.await_text("Mesos agent");
    browser.assert_no_errors();
}

#[test]
fn so_is_one_on_a_worker_which_is_then_away_and_lost() {
    let (folder, server, browser) = visit("--capacity 0");
    let worker = server.worker(&folder, "--capacity 1");
    follow_cancel_and_download(&folder, &browser);

    folder.run("submit -- sh -c 'if mkdir @HERE/once; then echo one; else echo two; fi 2>/dev/null; sleep 1000'").ok();
    browser.go("jobs/3");
    browser.await_all("[aria-label=stdout]", &["one"]);
    browser.click("Hosts");
    drop(worker);
    browser.await_all("td .state", &["away"]);
    let _worker = server.worker(&folder, "--capacity 1");
    browser.await_all("td .state", &["open", "lost"]);
    browser.click("Drain");
    browser.await_text("draining");
    browser.photograph("hosts");
    browser.click("Undo");
    browser.await_all("td .state", &["open", "lost"]);

    browser.go("jobs/3");
    browser.await_all("[aria-label=stdout]", &["two"]);
    browser.click("Attempt 1");
    browser.await_all("[aria-label=stdout]", &["one"]);
    browser.await_text("This attempt was lost");
    browser.assert_no_errors();
}

#[test]
fn slurms_allocations_are_listed_with_their_reasons() {
    let mut site = Site::slurm("");
    let folder = site.folder();
    let _server = crate::support::Server::start(&folder, "--slurm='-c 2 -t 30' --max-workers 3");
    folder.run("submit --array 1-9 -- sleep 1000").ok();
    let browser = Browser::start();
    browser.open(folder.run("ui").ok().out.trim());
    browser.click("Hosts");
    browser.await_text("slurm:2, 30 min left");
    browser.await_text("pending\tResources");
    browser.photograph("slurm");
    browser.assert_no_errors();
}

#[test]
fn queues_jobs_and_schedules_are_changed() {
    let (folder, _server, browser) = visit("--capacity 1");
    folder.sh("ANAGRAMMER_OWNER=ann anagrammer submit --queue .. --array 1-9 -- sleep 1000");
    browser.click("Queues");
    browser.await_text("ann\t..");
    browser.click("Pause");
    browser.await_all("td .state", &["paused", "open"]);
    browser.click("Change");
    browser.fill("weight", &format!("3{ENTER}"));
    await_that("the weight is set", || folder.ask("queue")[0]["weight"] == 3.0);
    browser.photograph("queues");

    browser.go("jobs/1");
    browser.await_text("Attempts of 1");
    browser.click("Change");
    browser.fill("mem", &format!("lots{ENTER}"));
    browser.await_text("\"lots\"");
    browser.fill("mem", &format!("1G{ENTER}"));
    browser.await_text("1 cpu, 1 GiB");
    browser.click("Queues");
    browser.eval("window.confirm = () => true");
    browser.click("Cancel all");
    folder.run("wait 1").exits(1, "cancelled");

    browser.click("New job");
    browser.fill("run", "date");
    browser.click("More options");
    browser.fill("cron", &format!("0 3 * * *{ENTER}"));
    browser.await_text("0 3 * * *");
    browser.click("Pause");
    browser.await_text("paused");
    browser.photograph("schedules");
    browser.click("Remove");
    browser.await_text("There are none.");
    assert_eq!(folder.ask("schedules"), json!([]));
    browser.assert_no_errors();
}

#[test]
fn a_pipeline_has_its_figures_and_says_when_its_broker_hangs() {
    check_figures_on(&["Kafka", "Redis"]);
}

#[test]
#[ignore = "long"]
fn it_has_them_on_the_brokers_that_are_slow_to_start() {
    check_figures_on(&["RabbitMQ", "ActiveMQ"]);
}

fn check_figures_on(brokers: &[&'static str]) {
    let (folder, _server, browser) = visit("--capacity 4");
    browser.click("Pipelines");
    folder.write_documents(0..30);
    for &name in brokers {
        let broker = Broker::start(name);
        folder.write_pipelines(name, &broker.keys(), "annotators: [regex.Email]\nconsumers: [EntityCount]");
        folder.run("pipeline reader.yml --until-idle").exits(0, "30 documents");
        folder.run("pipeline processor.yml --submit").ok();
        browser.await_text("Documents\n30\nQueue depth\n0\nSkipped\n0\nDead letters\n0");
        if name == "Redis" {
            broker.freeze();
            browser.await_text("Its broker has not answered");
        }
        drop(broker);
        folder.run("cancel last").ok();
        browser.await_text("No pipeline runs");
    }
}
