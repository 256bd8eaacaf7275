//! What an agent tells its executor through the environment.

use std::time::Duration;

use anagrammer_proto::mesos::{ExecutorId, FrameworkId};
use anyhow::Context;
use hyper::header::AUTHORIZATION;
use hyper::{HeaderMap, Uri};

/// How to reach the agent, and who we are to it.
pub struct Environment {
    pub url: Uri,
    pub headers: HeaderMap,
    pub framework_id: FrameworkId,
    pub executor_id: ExecutorId,
    /// How long the agent may stay away. Zero unless the framework checkpoints.
    pub recovery_timeout: Duration,
}

impl Environment {
    pub fn read() -> anyhow::Result<Environment> {
        let variable = |name: &str| std::env::var(name).with_context(|| format!("{name} is not set"));
        let mut headers = HeaderMap::new();
        if let Ok(token) = variable("MESOS_EXECUTOR_AUTHENTICATION_TOKEN") {
            headers.insert(AUTHORIZATION, format!("Bearer {token}").parse()?);
        }
        let recovery_timeout = match variable("MESOS_RECOVERY_TIMEOUT") {
            Ok(text) => duration(&text).with_context(|| format!("MESOS_RECOVERY_TIMEOUT is not a duration: {text}"))?,
            Err(_) => Duration::ZERO,
        };
        Ok(Environment {
            url: format!("http://{}/api/v1/executor", variable("MESOS_AGENT_ENDPOINT")?).parse()?,
            headers,
            framework_id: FrameworkId { value: variable("MESOS_FRAMEWORK_ID")? },
            executor_id: ExecutorId { value: variable("MESOS_EXECUTOR_ID")? },
            recovery_timeout,
        })
    }
}

/// Mesos writes durations such as `15mins` and `1.5secs`.
fn duration(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic())?);
    let units = ["ns", "us", "ms", "secs", "mins", "hrs", "days", "weeks"];
    let seconds = [1e-9, 1e-6, 1e-3, 1.0, 60.0, 3600.0, 86_400.0, 604_800.0][units.iter().position(|u| *u == unit)?];
    Duration::try_from_secs_f64(number.parse::<f64>().ok()? * seconds).ok()
}

#[test]
fn durations_are_read_as_mesos_writes_them() {
    assert_eq!(duration("15mins"), Some(Duration::from_secs(900)));
    assert_eq!(duration("1.5secs"), Some(Duration::from_millis(1500)));
    assert_eq!(duration("soon"), None);
}
