//! Sends signed requests to one bucket, and says in plain words why one was refused.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anagrammer_http::web::{self, Error, Payload, Request};
use anyhow::{anyhow, ensure};
use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Bucket, Credentials, S3Action};
use serde::{Deserialize, Serialize};
use ureq::Body;
use ureq::http::{Method, Response};
use url::Url;

use super::settings::{AwsVariables, Settings};
use crate::{IsStopped, map_in_parallel};

/// How long a signature holds. Each attempt has a new one, so this only allows for clocks that differ.
pub const VALIDITY: Duration = Duration::from_secs(15 * 60);
/// In one folder, as in an archive.
const MAX_OBJECTS: usize = 200_000;

/// A line to one bucket.
#[derive(Clone)]
pub struct Client<'a> {
    access: Arc<Access>,
    pub(super) is_stopped: IsStopped<'a>,
}

struct Access {
    settings: Settings,
    bucket: Bucket,
    /// The same in its own region, once the store has said that this is another.
    moved: OnceLock<Bucket>,
}

/// A request, which is signed anew for each attempt.
pub struct Call<S> {
    pub method: Method,
    pub sign: S,
    pub headers: Vec<(&'static str, String)>,
    pub payload: Payload,
}

/// What gives a request's signed URL.
pub trait Sign: Fn(&Bucket, Option<&Credentials>) -> Url + Send + Sync + 'static {}
impl<S: Fn(&Bucket, Option<&Credentials>) -> Url + Send + Sync + 'static> Sign for S {}

impl<S> Call<S> {
    pub fn new(method: Method, sign: S) -> Call<S>
    where
        S: Fn(&Bucket, Option<&Credentials>) -> Url,
    {
        Call { method, sign, headers: Vec::new(), payload: Payload::None }
    }
}

/// An object below a prefix.
#[derive(Serialize, Deserialize)]
pub struct Listed {
    /// Its key without the prefix. It ends in a slash, or is empty, if it only marks a folder.
    pub name: String,
    /// Its size.
    pub bytes: u64,
    /// Its ETag, or its time if the store lists none.
    #[serde(skip)]
    pub(crate) version: String,
}

impl<'a> Client<'a> {
    pub fn new(variables: &AwsVariables, bucket: &str, is_stopped: IsStopped<'a>) -> anyhow::Result<Client<'a>> {
        let settings = variables.settings()?;
        let bucket = settings.bucket(bucket, &settings.region)?;
        Ok(Client { access: Arc::new(Access { settings, bucket, moved: OnceLock::new() }), is_stopped })
    }

    /// The same bucket, with another reason to give up.
    pub(super) fn until<'b>(&self, is_stopped: IsStopped<'b>) -> Client<'b> {
        Client { access: self.access.clone(), is_stopped }
    }

    pub(super) fn bucket(&self) -> &Bucket {
        &self.access.bucket
    }

    /// Sends the request until `read` has taken its reply, or there is no use in trying again.
    pub(super) fn call<T: Send + 'static>(
        &self,
        call: Call<impl Sign>,
        read: impl Fn(Response<Body>) -> Result<T, Error> + Send + Sync + 'static,
    ) -> anyhow::Result<T> {
        let access = self.access.clone();
        web::transfer(self.is_stopped, move |agent| read(access.send(&call, agent)?))
    }

    /// Does the work for a few items at a time. The first failure stops the rest.
    pub(super) fn in_parallel<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&Client, &T) -> anyhow::Result<R> + Sync,
    ) -> anyhow::Result<Vec<R>> {
        let failure = OnceLock::new();
        let is_stopped = || failure.get().is_some() || (self.is_stopped)();
        let client = self.until(&is_stopped);
        let done = map_in_parallel(items, |item| work(&client, item).map_err(|error| _ = failure.set(error)));
        done.map_err(|()| failure.into_inner().unwrap_or_else(|| anyhow!("it was stopped")))
    }

    /// All objects whose keys start with `prefix`, in order.
    pub fn list(&self, prefix: &str) -> anyhow::Result<Vec<Listed>> {
        let mut listed = Vec::new();
        let mut token = None::<String>;
        loop {
            let start = prefix.to_string();
            let call = Call::new(Method::GET, move |bucket, credentials| {
                let mut action = bucket.list_objects_v2(credentials);
                // Some stores say that they have encoded the keys when they have not.
                action.query_mut().remove("encoding-type");
                action.with_prefix(&start);
                token.iter().for_each(|token| action.with_continuation_token(token));
                action.sign(VALIDITY)
            });
            let page = self.call(call, |reply| ListObjectsV2::parse_response(&text_of(reply)?).map_err(not_s3))?;
            listed.extend(page.contents.into_iter().filter_map(|object| {
                let version = object.etag.unwrap_or_else(|| format!("{:?}", object.last_modified));
                Some(Listed { name: object.key.strip_prefix(prefix)?.into(), bytes: object.size.unwrap_or(0), version })
            }));
            ensure!(listed.len() <= MAX_OBJECTS, "it has more than {MAX_OBJECTS} objects");
            token = page.next_continuation_token;
            if token.is_none() {
                return Ok(listed);
            }
        }
    }
}

impl Access {
    fn send(&self, call: &Call<impl Sign>, agent: &ureq::Agent) -> Result<Response<Body>, Error> {
        let bucket = self.moved.get().unwrap_or(&self.bucket);
        let url = (call.sign)(bucket, self.settings.credentials.as_ref());
        let origin = url.origin().ascii_serialization();
        let request =
            Request { method: call.method.clone(), url, headers: call.headers.clone(), payload: call.payload.clone() };
        let reply = request.send(agent).map_err(|error| error.context(format!("no answer from {origin}")))?;
        // The last two are answers to a download's conditions.
        if reply.status().is_success() || (call.method == Method::GET && matches!(reply.status().as_u16(), 304 | 416)) {
            return Ok(reply);
        }
        let region = header(&reply, "x-amz-bucket-region").filter(|region| region != bucket.region());
        if let Some(region) = region.filter(|_| std::ptr::eq(bucket, &self.bucket)) {
            _ = self.moved.set(self.settings.bucket(bucket.name(), &region).map_err(Error::permanent)?);
            return self.send(call, agent);
        }
        Err(self.explain(reply))
    }

    /// The reply also quotes the request with its credentials, so only its code is taken from it.
    fn explain(&self, reply: Response<Body>) -> Error {
        let status = reply.status().as_u16();
        let error = Error::refused(&reply);
        let text = text_of(reply).unwrap_or_default();
        let code = error_code(&text).unwrap_or_default();
        let reason = match code {
            "NoSuchBucket" => "there is no such bucket",
            "NoSuchKey" => "there is no such object",
            _ if matches!(status, 401 | 403) && self.settings.credentials.is_none() => {
                "it needs credentials, and neither the job nor this host has any; \
                 give AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY with --env"
            }
            "InvalidAccessKeyId" | "NotSignedUp" => "the store does not know the credentials' AWS_ACCESS_KEY_ID",
            "SignatureDoesNotMatch" => "the credentials' AWS_SECRET_ACCESS_KEY is wrong",
            "ExpiredToken" | "InvalidToken" | "InvalidTokenId" => {
                "the credentials' AWS_SESSION_TOKEN is wrong or has expired"
            }
            "AuthorizationQueryParametersError" | "PermanentRedirect" => {
                "the bucket may be in another region; set AWS_REGION"
            }
            "AccessDenied" => "the credentials do not allow it, or this host's clock is wrong",
            "PreconditionFailed" => "the object changed while it was being read",
            "RequestTimeout" | "BadDigest" => return Error::transient(anyhow!("the upload was damaged ({code})")),
            _ => "the store refused it",
        };
        error.context(if code.is_empty() { reason.into() } else { format!("{reason} ({code})") })
    }
}

/// The code in an error's XML, such as `NoSuchKey`.
pub fn error_code(xml: &str) -> Option<&str> {
    let (code, _) = xml.split_once("<Code>")?.1.split_once("</Code>")?;
    code.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'.').then_some(code)
}

pub fn header(reply: &Response<Body>, name: &str) -> Option<String> {
    reply.headers().get(name)?.to_str().ok().map(String::from)
}

pub fn text_of(reply: Response<Body>) -> Result<String, Error> {
    reply.into_body().read_to_string().map_err(Error::transient)
}

/// The parser's error may quote the reply, so it is left out.
pub fn not_s3<E>(_: E) -> Error {
    Error::permanent(anyhow!("the reply is not one of S3's; check AWS_ENDPOINT_URL"))
}
