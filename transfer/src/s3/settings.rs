//! Finds the store's address and the credentials, from the variables and files that AWS's own tools read.
//!
//! No metadata service is ever asked, and no program is run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anagrammer_unix::os_text;
use anyhow::{Context, bail, ensure};
use rusty_s3::{Bucket, Credentials, UrlStyle};
use serde::{Deserialize, Serialize};
use url::Url;

use super::profile::Profile;

const KEY_ID: &str = "AWS_ACCESS_KEY_ID";
const SECRET_KEY: &str = "AWS_SECRET_ACCESS_KEY";
const SESSION_TOKEN: &str = "AWS_SESSION_TOKEN";
const PROFILE: &str = "AWS_PROFILE";
const DEFAULT_REGION: &str = "us-east-1";

type Variables = BTreeMap<String, String>;

/// The variables that say how to reach S3. They hold secrets, so this has no `Debug`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct AwsVariables {
    /// The job's, and then the host's.
    layers: [Variables; 2],
}

/// Where a store is, and who we are to it.
pub struct Settings {
    /// `None` for AWS itself.
    pub endpoint: Option<Url>,
    pub region: String,
    /// Without them, requests are anonymous.
    pub credentials: Option<Credentials>,
}

impl AwsVariables {
    /// Those among a job's variables, and beneath them this process's own.
    pub fn of(job: &Variables) -> AwsVariables {
        let is_wanted =
            |(name, value): &(String, String)| (name.starts_with("AWS_") || name == "HOME") && !value.is_empty();
        let own = std::env::vars_os().map(|(name, value)| (os_text::encode(name), os_text::encode(value)));
        AwsVariables { layers: [job.clone().into_iter().filter(is_wanted).collect(), own.filter(is_wanted).collect()] }
    }

    pub(super) fn settings(&self) -> anyhow::Result<Settings> {
        // Keys and their token count only together, so all come from one place.
        let layer =
            self.layers.iter().find(|layer| [KEY_ID, SECRET_KEY, PROFILE].iter().any(|name| layer.contains_key(*name)));
        let has_keys = |layer: &&Variables| layer.contains_key(KEY_ID) || layer.contains_key(SECRET_KEY);
        let name = layer.and_then(|layer| layer.get(PROFILE));
        let files = [self.file("AWS_CONFIG_FILE", "config"), self.file("AWS_SHARED_CREDENTIALS_FILE", "credentials")];
        let profile = Profile::read(name.map_or("default", String::as_str), files.iter().flatten());
        let credentials = match layer.filter(has_keys) {
            Some(layer) => Some(keys(layer.get(KEY_ID), layer.get(SECRET_KEY), layer.get(SESSION_TOKEN))?),
            None => keys_of(&profile, name)?,
        };
        let endpoint = self.first(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]).or(profile.get("endpoint_url"));
        let region = self.first(&["AWS_REGION", "AWS_DEFAULT_REGION"]).or(profile.get("region"));
        Ok(Settings {
            endpoint: endpoint.map(|text| parse_endpoint(text)).transpose()?,
            region: region.map_or(DEFAULT_REGION, String::as_str).into(),
            credentials,
        })
    }

    /// The job's value for any of these names, or else the host's.
    fn first(&self, names: &[&str]) -> Option<&String> {
        self.layers.iter().find_map(|layer| names.iter().find_map(|name| layer.get(*name)))
    }

    fn file(&self, variable: &str, name: &str) -> Option<PathBuf> {
        let usual = || Some(os_text::path(self.first(&["HOME"])?).join(".aws").join(name));
        self.first(&[variable]).map(|path| os_text::path(path)).or_else(usual)
    }
}

fn keys(id: Option<&String>, secret: Option<&String>, token: Option<&String>) -> anyhow::Result<Credentials> {
    let (Some(id), Some(secret)) = (id, secret) else { bail!("{KEY_ID} and {SECRET_KEY} must be set together") };
    Ok(match token {
        Some(token) => Credentials::new_with_token(id.trim(), secret.trim(), token.trim()),
        None => Credentials::new(id.trim(), secret.trim()),
    })
}

/// `name` is set if the user has chosen the profile, which must then have keys.
fn keys_of(profile: &Profile, name: Option<&String>) -> anyhow::Result<Option<Credentials>> {
    let id = profile.get("aws_access_key_id");
    if id.is_some() && profile.get("role_arn").is_none() {
        return keys(id, profile.get("aws_secret_access_key"), profile.get("aws_session_token")).map(Some);
    }
    let Some(name) = name else { return Ok(None) };
    ensure!(!profile.is_empty(), "{PROFILE} names the profile \"{name}\", which this host does not have");
    bail!(
        "the profile \"{name}\" has no keys of its own; for a role or single sign-on, \
         set the variables that `aws configure export-credentials --format env` prints"
    )
}

/// The text is not quoted in the error, as it may hold a password.
fn parse_endpoint(text: &str) -> anyhow::Result<Url> {
    let url = text.trim().parse::<Url>().ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.context("the S3 endpoint (AWS_ENDPOINT_URL) must be a URL that starts with http:// or https://")
}

impl Settings {
    /// How to address a bucket in this region. Only AWS is known to have a host name for each.
    pub fn bucket(&self, name: &str, region: &str) -> anyhow::Result<Bucket> {
        let is_plain = |text: &str| text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        let endpoint = match &self.endpoint {
            Some(endpoint) => endpoint.clone(),
            None if !is_plain(region) => bail!("\"{region}\" is not the name of an AWS region"),
            None if region.starts_with("cn-") => format!("https://s3.{region}.amazonaws.com.cn").parse()?,
            None => format!("https://s3.{region}.amazonaws.com").parse()?,
        };
        let style = if self.endpoint.is_none() && is_plain(name) { UrlStyle::VirtualHost } else { UrlStyle::Path };
        Ok(Bucket::new(endpoint, style, name.to_string(), region.to_string())?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(job: &str, host: &str) -> anyhow::Result<Settings> {
        let parse = |text: &str| {
            let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
            pairs.map(|(name, value)| (name.into(), value.into())).collect()
        };
        AwsVariables { layers: [parse(job), parse(host)] }.settings()
    }

    fn address(settings: &Settings, bucket: &str) -> String {
        settings.bucket(bucket, &settings.region).unwrap().object_url("a b+c").into()
    }

    #[test]
    fn a_jobs_keys_are_never_mixed_with_the_hosts() {
        let host = "AWS_ACCESS_KEY_ID=h AWS_SECRET_ACCESS_KEY=hs AWS_SESSION_TOKEN=ht AWS_ENDPOINT_URL_S3=http://host";
        let own = settings("AWS_ACCESS_KEY_ID=j AWS_SECRET_ACCESS_KEY=js", host).unwrap();
        assert_eq!(own.credentials, Some(Credentials::new("j", "js")));
        assert_eq!(address(&own, "b"), "http://host/b/a%20b%2Bc");
        let lent = settings("AWS_ENDPOINT_URL=http://job:9000/s3", host).unwrap();
        assert_eq!(lent.credentials, Some(Credentials::new_with_token("h", "hs", "ht")));
        assert_eq!(address(&lent, "b"), "http://job:9000/s3/b/a%20b%2Bc");
        assert!(settings("AWS_ACCESS_KEY_ID=j", host).is_err());
    }

    #[test]
    fn a_profile_gives_keys_and_a_region() {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir(home.path().join(".aws")).unwrap();
        let config = "[profile eu]\r\nregion = eu-west-1\r\ns3 =\r\n  region = no\r\n[profile sso]\nsso_session = x\n";
        std::fs::write(home.path().join(".aws/config"), config).unwrap();
        let keys = "# Mine\n[default]\naws_access_key_id=d\naws_secret_access_key=ds\n\
                    [eu]\naws_access_key_id = e\naws_secret_access_key = e/s=\n";
        std::fs::write(home.path().join(".aws/credentials"), keys).unwrap();
        let host = format!("HOME={}", home.path().display());

        assert_eq!(settings("", &host).unwrap().credentials, Some(Credentials::new("d", "ds")));
        let eu = settings("AWS_PROFILE=eu", &host).unwrap();
        assert_eq!(eu.credentials, Some(Credentials::new("e", "e/s=")));
        assert_eq!(address(&eu, "b"), "https://b.s3.eu-west-1.amazonaws.com/a%20b%2Bc");
        assert_eq!(address(&eu, "b.c"), "https://s3.eu-west-1.amazonaws.com/b.c/a%20b%2Bc");
        let refusal = |job| settings(job, &host).err().unwrap().to_string();
        assert!(refusal("AWS_PROFILE=sso").contains("export-credentials"));
        assert!(refusal("AWS_PROFILE=other").contains("does not have"));
    }
}
