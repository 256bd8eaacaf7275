//! What an `s3:` URI names.

use std::fmt;
use std::str::FromStr;

use anagrammer_unix::os_text;

/// An object, or a folder of them if the key is empty or ends in a slash.
///
/// The key is written as it is, as for the `aws` command: `%`, `+`, `?` and `#` stand for themselves.
#[derive(Clone, Debug, PartialEq)]
pub struct S3Path {
    /// The bucket's name.
    pub bucket: String,
    /// The object's key, or the folder's prefix.
    pub key: String,
}

impl S3Path {
    /// Whether it is a prefix.
    pub fn is_folder(&self) -> bool {
        self.key.is_empty() || self.key.ends_with('/')
    }

    /// What the keys start with, if this is taken as a folder.
    pub fn prefix(&self) -> String {
        if self.is_folder() { self.key.clone() } else { format!("{}/", self.key) }
    }

    /// What is at `name` in this folder.
    pub fn join(&self, name: &str) -> S3Path {
        S3Path { bucket: self.bucket.clone(), key: self.prefix() + name }
    }

    /// Whether this is in the folder `root`, or below it.
    pub fn is_below(&self, root: &S3Path) -> bool {
        self.bucket == root.bucket && self.key.starts_with(&root.prefix())
    }

    /// The name under which it arrives in a job's folder: its last part, or else the bucket's.
    pub fn local_name(&self) -> &str {
        self.key.rsplit('/').find(|part| !part.is_empty()).unwrap_or(&self.bucket)
    }
}

impl FromStr for S3Path {
    type Err = String;

    /// `text` is the whole URI, as [`os_text::encode`] writes it.
    fn from_str(text: &str) -> Result<S3Path, String> {
        let decoded = os_text::decode(text);
        let uri = decoded.to_str().ok_or_else(|| format!("{text} is not UTF-8, as S3's keys must be"))?;
        let rest = uri.split_once("://").filter(|(scheme, _)| scheme.len() == 2).map_or("", |(_, rest)| rest);
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        // The text may hold a secret, so this error does not quote it.
        if bucket.contains([':', '@']) {
            return Err("an s3: URI takes no login or port; set AWS_ACCESS_KEY_ID, AWS_ENDPOINT_URL and so on".into());
        }
        if matches!(bucket, "" | "." | "..") {
            return Err(format!("{text} needs a bucket, as in s3://BUCKET/KEY"));
        }
        if key.split('/').any(|part| part == "..") {
            return Err(format!("{text} has .. in its key, which no request can name"));
        }
        // A list of items often has paths such as `./a.txt`.
        let mut parts = Vec::from_iter(key.split('/').filter(|part| *part != "."));
        parts.extend(key.ends_with("/.").then_some(""));
        Ok(S3Path { bucket: bucket.into(), key: parts.join("/") })
    }
}

impl fmt::Display for S3Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "s3://{}/{}", os_text::encode(&self.bucket), os_text::encode(&self.key))
    }
}

#[test]
fn a_key_is_taken_as_it_is_written() {
    let key = |text: &str| text.parse::<S3Path>().map(|path| path.key);
    assert_eq!(key("S3://b/a b+%41#?é//x").unwrap(), "a b+%41#?é//x");
    assert_eq!(["s3://b", "s3://b/./a", "s3://b/a/."].map(|text| key(text).unwrap()), ["", "a", "a/"]);
    for bad in ["s3://", "s3:/b/a", "s3:///a", "s3://b/a/../c", "s3://../a", "s3://id:hunter2@b/a"] {
        assert!(!key(bad).unwrap_err().contains("hunter2"));
    }
}
