//! The ways to name a cluster's masters.

use std::fmt;
use std::str::FromStr;

use hyper::Uri;

const API_PATH: &str = "/api/v1/scheduler";

/// One `host:port` or `http://` URL, or several with commas between.
#[derive(Clone, Debug)]
pub struct Masters {
    as_given: String,
    pub(super) endpoints: Vec<Uri>,
}

impl FromStr for Masters {
    type Err = String;

    fn from_str(text: &str) -> Result<Masters, String> {
        let endpoints = text.split(',').map(|master| endpoint(master.trim())).collect::<Result<_, _>>()?;
        Ok(Masters { as_given: text.into(), endpoints })
    }
}

fn endpoint(master: &str) -> Result<Uri, String> {
    let url = match master.split_once("://") {
        Some(("http", _)) => master.trim_end_matches('/').into(),
        Some((scheme, _)) => {
            return Err(format!("{scheme}:// masters are not supported; name the master as host:port"));
        }
        None if master.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok()) => {
            format!("http://{master}")
        }
        None => return Err(format!("\"{master}\" is not a master: expected local, host:port or a URL")),
    };
    let parsed =
        format!("{url}{API_PATH}").parse::<Uri>().ok().filter(|url| url.host().is_some_and(|host| !host.is_empty()));
    parsed.ok_or_else(|| format!("\"{master}\" is not a master's address"))
}

impl fmt::Display for Masters {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.as_given)
    }
}
