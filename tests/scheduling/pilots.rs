//! The scaler alone, in chosen cases. The simulation has it with the core and a model of Slurm.

use std::time::Duration;

use anagrammer_proto::job::JobId;
use anagrammer_proto::resources::Resources;
use anagrammer_proto::time::Time;
use anagrammer_scheduler::core::{AgentId, Need, PilotHost, Source};
use anagrammer_scheduler::pilots::{News, Order, Output, Policy, Refusal, Scaler};

fn scaler(max_workers: usize) -> Scaler {
    let mut scaler = Scaler::new(Policy { name: "Slurm".into(), max_workers, idle_limit: Some(Duration::MAX) });
    scaler.hear(News::Ready, at(0));
    scaler
}

fn at(seconds: u64) -> Time {
    Time::default() + Duration::from_secs(seconds)
}

fn cpus(count: u32) -> Resources {
    Resources::new(count.into(), 128.0 * f64::from(count), 0.0)
}

fn need(job: u64, each: u32, members: u64, has_host: bool) -> Need {
    Need { job: JobId(job), each: cpus(each), members, lifetime: Duration::ZERO, is_constrained: false, has_host }
}

fn decide(scaler: &mut Scaler, needs: &[Need], hosts: &[PilotHost], seconds: u64) -> Vec<Output> {
    scaler.observe(needs, hosts, at(seconds));
    std::iter::from_fn(|| scaler.poll()).collect()
}

#[test]
fn a_refused_size_is_halved() {
    let mut scaler = scaler(10);
    for size in [16, 8, 4, 2, 1] {
        assert_eq!(decide(&mut scaler, &[need(1, 1, 1000, false)], &[], 0), [Output::Order(Order::Start(cpus(size)))]);
        scaler.hear(News::Refused(Refusal::AtThisSize("too large".into())), at(0));
    }
    assert_eq!(decide(&mut scaler, &[need(1, 1, 1000, false)], &[], 599), []);
}

#[test]
fn small_members_do_not_starve_a_large_one() {
    let mut scaler = scaler(1);
    scaler.hear(News::Running("small".into()), at(0));
    let agent = AgentId { source: Source::Hosts, name: "small".into() };
    let busy = PilotHost {
        pilot: "small".into(),
        agent: agent.clone(),
        size: Some(cpus(2)),
        lifetime: None,
        is_busy: true,
        is_leaving: false,
    };
    let needs = [need(1, 1, 1_000_000, true), need(2, 32, 1, false)];
    let mut decide = |host: Option<&PilotHost>, seconds| decide(&mut scaler, &needs, host.cloned().as_slice(), seconds);
    assert_eq!([decide(Some(&busy), 1), decide(Some(&busy), 60)], [[], []]);
    assert_eq!(decide(Some(&busy), 61), [Output::Retire(agent)]);

    let leaving = PilotHost { is_leaving: true, ..busy };
    assert_eq!(decide(Some(&leaving), 200), []);
    let outputs = decide(Some(&PilotHost { is_busy: false, ..leaving }), 201);
    assert_eq!(outputs, [Order::Stop(vec!["small".into()]), Order::Start(cpus(32))].map(Output::Order));
}

/// It has asked for one pilot, named `first`, for a thousand members.
fn scaler_with_request() -> Scaler {
    let mut scaler = scaler(10);
    decide(&mut scaler, &[need(1, 1, 1000, false)], &[], 0);
    scaler.hear(News::Asked("first".into()), at(0));
    scaler
}

#[test]
fn a_request_that_is_over_a_quota_by_itself_is_halved() {
    let mut scaler = scaler_with_request();
    scaler.hear(News::OverQuota("first".into(), "QOSMaxCpuPerUserLimit".into()), at(2));
    let orders = [Order::Stop(vec!["first".into()]), Order::Start(cpus(8))];
    assert_eq!(decide(&mut scaler, &[need(1, 1, 1000, false)], &[], 2), orders.map(Output::Order));
}

#[test]
fn a_limit_on_the_number_of_jobs_is_waited_out() {
    let mut scaler = scaler_with_request();
    let needs = [need(1, 1, 1000, false)];
    decide(&mut scaler, &needs, &[], 0);
    scaler.hear(News::Refused(Refusal::AtThisSize("one job each".into())), at(0));
    assert_eq!(decide(&mut scaler, &needs, &[], 9), [Output::Warn("one job each".into())]);
    assert_eq!(decide(&mut scaler, &needs, &[], 10), [Output::Order(Order::Start(cpus(16)))]);
}

#[test]
fn late_news_does_not_bring_a_cancelled_pilot_back() {
    let mut scaler = scaler_with_request();
    assert_eq!(decide(&mut scaler, &[], &[], 5), [Output::Order(Order::Stop(vec!["first".into()]))]);
    scaler.hear(News::Pending("first".into(), None), at(5));
    assert_eq!(decide(&mut scaler, &[need(2, 1, 1, false)], &[], 6), [Output::Order(Order::Start(cpus(1)))]);
}
