//! Finds a server and its token.

use std::path::{Path, PathBuf};

use anagrammer_http::rest::Rest;
use anagrammer_http::tls::split_token;
use anagrammer_spec::access::{ADDRESS_FILE, TOKEN_FILE, TOKEN_VARIABLE};
use anagrammer_transfer::Scratch;
use anyhow::Context;

use crate::Error;

/// What is known of where the server is. The environment fills in the rest.
#[derive(Clone, Debug, Default)]
pub struct Locator {
    /// By default `$ANAGRAMMER_STATE`, or else `server` under [`state_home`].
    pub state: Option<PathBuf>,
    /// By default `$ANAGRAMMER_URL`, unless `state` is set, or else the address in the state folder.
    pub url: Option<String>,
    /// By default `$ANAGRAMMER_TOKEN`, or else the token in the state folder.
    pub token: Option<String>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_string()).filter(|value| !value.is_empty())
}

fn path_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// `~/.local/state/anagrammer`, or wherever `$XDG_STATE_HOME` puts it.
pub fn state_home() -> PathBuf {
    let home = || std::env::home_dir().unwrap_or_default().join(".local/state");
    path_variable("XDG_STATE_HOME").unwrap_or_else(home).join("anagrammer")
}

/// A private folder under [`state_home`], which is removed when it is dropped.
pub fn scratch_folder() -> anyhow::Result<Scratch> {
    let made = std::fs::create_dir_all(state_home()).and_then(|()| Scratch::new(&state_home()));
    made.with_context(|| format!("cannot keep the command's state in {}; set XDG_STATE_HOME", state_home().display()))
}

fn read_line(folder: &Path, name: &str) -> Option<String> {
    std::fs::read_to_string(folder.join(name)).ok().map(|line| line.trim_start_matches('\u{feff}').trim().into())
}

/// The URL with a scheme, and without the API's path. A login in it is of no use to us, and must not be printed. Nor must
/// the token in a link to the web UI.
fn base_url(url: &str) -> Result<String, Error> {
    let url = url.split_once("/#").map_or(url, |(start, _)| start);
    let url = url.trim_end_matches('/').trim_end_matches("/api/v1");
    let (scheme, address) = url.split_once("://").unwrap_or(("http", url));
    let authority = address.split('/').next().unwrap_or_default();
    let host_start = authority.rfind('@').map_or(0, |at| at + 1);
    let url = format!("{scheme}://{}", &address[host_start..]);
    let port = url.rsplit_once(':').map(|(_, port)| port).filter(|port| !port.contains(['/', ']']));
    if port.is_some_and(|port| port.parse::<u16>().is_err()) {
        return Err(Error::Invalid(format!("the port in {url} is not a number")));
    }
    Ok(url)
}

impl Locator {
    fn named_state(&self) -> Option<PathBuf> {
        self.state.clone().or_else(|| path_variable("ANAGRAMMER_STATE"))
    }

    /// The server's state folder, whether or not it exists.
    pub fn state_folder(&self) -> PathBuf {
        self.named_state().unwrap_or_else(|| state_home().join("server"))
    }

    /// The URL and the token, as they are now. A restarted server may have moved.
    pub fn resolve(&self) -> Result<(String, String), Error> {
        let folder = self.state_folder();
        let stored = read_line(&folder, ADDRESS_FILE);
        let given = self.url.clone().or_else(|| variable("ANAGRAMMER_URL").filter(|_| self.state.is_none()));
        let is_private = folder.read_dir().is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied);
        if given.is_none() && is_private {
            let hint = format!("For another user's server, set ANAGRAMMER_URL and {TOKEN_VARIABLE}");
            return Err(Error::NoServer(format!("you may not read {}. {hint}", folder.display())));
        }
        let url = given.clone().or(stored.clone()).ok_or_else(|| {
            Error::NoServer(format!(
                "no server has used {}. Start one with `anagrammer serve`, or name another with --state or ANAGRAMMER_URL",
                folder.display()
            ))
        })?;
        let url = base_url(&url)?;
        // The default folder's token must not go to another server.
        let may_use_stored = self.named_state().is_some() || stored.as_ref() == Some(&url);
        let from_folder = read_line(&folder, TOKEN_FILE).filter(|_| may_use_stored);
        let from_variable = variable(TOKEN_VARIABLE);
        // The token from the same place as the URL comes first. But whoever names a lesser one must not get the server's own.
        let is_lesser = from_variable.as_deref().and_then(split_token).is_some();
        let found =
            if given.is_some() || is_lesser { from_variable.or(from_folder) } else { from_folder.or(from_variable) };
        let token = self.token.clone().or(found).ok_or_else(|| {
            Error::NoServer(format!(
                "there is no token for {url}. \
                 Set {TOKEN_VARIABLE} to what the file `{TOKEN_FILE}` in the server's state folder holds"
            ))
        })?;
        Ok((url, token))
    }

    /// The state folder, if the server is on this machine. From another, a shared folder could show a file that grows
    /// with holes in it.
    pub(crate) fn local_state(&self) -> Option<PathBuf> {
        let (url, _) = self.resolve().ok()?;
        url.starts_with("http://127.0.0.1:").then(|| self.state_folder())
    }

    pub(crate) fn rest(&self) -> Result<Rest, Error> {
        self.resolve().map(|(url, token)| Rest::new(&format!("{url}/api/v1"), &token))
    }
}
