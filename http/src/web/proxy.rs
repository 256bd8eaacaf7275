//! Chooses a URL's proxy from the environment, as curl does.

use anyhow::{Context, ensure};
use ureq::{Proxy, ProxyProtocol};
use url::Url;

/// `http_proxy` or `https_proxy`, by the URL's scheme, or else `all_proxy`; but none for a host in `no_proxy`.
pub fn proxy_for(url: &Url) -> anyhow::Result<Option<Proxy>> {
    choose(url, |name| std::env::var(name).ok())
}

fn choose(url: &Url, variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<Option<Proxy>> {
    let setting = |name: &str| {
        let spellings = [name.to_string(), name.to_uppercase()];
        spellings.into_iter().find_map(|name| Some((variable(&name).filter(|value| !value.is_empty())?, name)))
    };
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if setting("no_proxy").is_some_and(|(list, _)| list.split(',').any(|entry| is_exempt(host, entry.trim()))) {
        return Ok(None);
    }
    let Some((address, name)) = setting(&format!("{}_proxy", url.scheme())).or_else(|| setting("all_proxy")) else {
        return Ok(None);
    };
    let proxy = Proxy::new(&address).with_context(|| format!("${name} is not a proxy's URL"))?;
    let is_http = matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
    ensure!(is_http, "${name} is a SOCKS proxy, and only HTTP proxies are supported");
    Ok(Some(proxy))
}

/// A name covers those below it, too.
fn is_exempt(host: &str, entry: &str) -> bool {
    let entry = entry.to_lowercase();
    if let Some(start) = entry.strip_suffix('*') {
        return host.starts_with(start);
    }
    let domain = entry.trim_start_matches(['*', '.', '[']).trim_end_matches(']');
    !domain.is_empty() && host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

#[test]
fn each_scheme_has_its_own_proxy() {
    let chosen = |url: &str, settings: &[(&str, &str)]| {
        let variable = |name: &str| settings.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        choose(&url.parse().unwrap(), variable).unwrap().map(|proxy| proxy.host().to_string())
    };
    assert_eq!(chosen("http://a.test/", &[("https_proxy", "secure:1")]), None);
    assert_eq!(chosen("https://a.test/", &[("http_proxy", "plain:1")]), None);
    assert_eq!(chosen("https://a.test/", &[("HTTPS_PROXY", "secure:1"), ("all_proxy", "all:1")]).unwrap(), "secure");
    assert_eq!(chosen("http://a.test/", &[("https_proxy", "secure:1"), ("all_proxy", "all:1")]).unwrap(), "all");
    let exempting = [("http_proxy", "plain:1"), ("no_proxy", "localhost, a.test")];
    assert_eq!(chosen("http://www.a.test/", &exempting), None);
    assert_eq!(chosen("http://aa.test/", &exempting).unwrap(), "plain");
}
