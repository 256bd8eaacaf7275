//! Where a job's input comes from or its output goes: a path, or a `file:`, `http(s):`, `s3:` or `jar:` URI.

mod s3;

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use anagrammer_unix::os_text;
use percent_encoding::percent_decode;
use serde::{Deserialize, Serialize};
use url::Url;

pub use self::s3::S3Path;

/// A file or a folder, on the submitter's machine, on the web, in S3 or in a zip file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, description = "A path, or a file:, http(s):, s3: or jar: URI.", extend("format" = "location"))]
pub enum Location {
    /// On the machine from which the job was submitted.
    Path(PathBuf),
    /// An `http:` or `https:` URL.
    Web(Url),
    /// An object in S3, or a folder of them.
    S3(S3Path),
    /// A zip file, and a path inside it. An empty path means all of it.
    Jar(Box<Location>, String),
}

/// The URI's scheme, in lower case. `a:b.txt` is a file's name, so any but `jar:` needs a slash after it.
fn scheme(text: &str) -> Option<String> {
    let (scheme, rest) = text.split_once(':')?;
    let is_name = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    let scheme = scheme.to_ascii_lowercase();
    (is_name && (rest.starts_with('/') || scheme == "jar")).then_some(scheme)
}

/// Whether the text is a URI and not a path, even if its scheme is not supported.
pub fn is_uri(text: &str) -> bool {
    scheme(text).is_some()
}

/// Undoes percent-encoding. The result is text as [`os_text::encode`] writes it.
pub fn decoded(text: &str) -> String {
    let bytes = os_text::decode(text);
    os_text::encode_bytes(&Vec::from_iter(percent_decode(bytes.as_encoded_bytes())))
}

/// The path without `.` and `..`, resolved as in a URL and not by following links. A final slash stays.
pub fn normalized(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir { _ = plain.pop() } else { plain.push(part) }
    }
    if path.as_os_str().as_encoded_bytes().ends_with(b"/") { plain.join("") } else { plain }
}

/// The path without `.` parts, provided that it cannot lead out of a folder.
///
/// Both are text as [`os_text::encode`] makes it, which leaves slashes and dots as they are.
pub fn inside(path: &str) -> Result<String, String> {
    let decoded = os_text::path(path);
    let parts = decoded.components().filter(|part| *part != Component::CurDir).map(|part| match part {
        Component::Normal(name) => Ok(os_text::encode(name)),
        _ => Err(format!("\"{path}\" is not a relative path inside the job's folder")),
    });
    Ok(parts.collect::<Result<Vec<_>, _>>()?.join("/"))
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Location, String> {
        match scheme(text).as_deref() {
            None if text.is_empty() => Err("the path is empty".into()),
            None => Ok(Location::Path(os_text::path(text))),
            Some("file") => {
                let rest = &text["file:".len()..];
                let path = rest.strip_prefix("//localhost").or(rest.strip_prefix("//")).unwrap_or(rest);
                let elsewhere = || format!("{text} names another host; for this one, write file:/PATH");
                path.starts_with('/').then(|| Location::Path(os_text::path(&decoded(path)))).ok_or_else(elsewhere)
            }
            Some("http" | "https") => text.parse().map(Location::Web).map_err(|error| format!("{text}: {error}")),
            Some("s3") => text.parse().map(Location::S3),
            Some("jar") => {
                let rest = &text["jar:".len()..];
                let (archive, entry) = rest.split_once("!/").ok_or(format!("{text} needs !/ after the archive"))?;
                Ok(Location::Jar(Box::new(archive.parse()?), inside(&decoded(entry))?))
            }
            Some(other) => Err(format!(
                "the scheme {other}: in {text} is not supported; paths, file:, http:, https:, s3: and jar: are"
            )),
        }
    }
}

impl Location {
    /// The file on the submitter's machine that this is, or is inside of.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Location::Path(path) => Some(path),
            Location::Web(_) | Location::S3(_) => None,
            Location::Jar(archive, _) => archive.path(),
        }
    }

    /// The archive, or else the location itself.
    pub fn container(&self) -> &Location {
        if let Location::Jar(archive, _) = self { archive } else { self }
    }

    /// Makes a relative path start from `here`.
    pub fn anchor(&mut self, here: &Path) {
        match self {
            Location::Path(path) => {
                let whole = here.join(&*path);
                // What `..` means depends on the links before it, which exist only on this machine.
                let last_up = whole.ancestors().find(|part| part.ends_with(".."));
                let real = last_up.and_then(|up| Some(up.canonicalize().ok()?.join(whole.strip_prefix(up).ok()?)));
                *path = normalized(&real.unwrap_or(whole));
            }
            Location::Web(_) | Location::S3(_) => {}
            Location::Jar(archive, _) => archive.anchor(here),
        }
    }

    /// What follows the last slash.
    pub fn name(&self) -> String {
        let whole = match self {
            Location::Path(path) => os_text::encode(path),
            Location::Web(url) => decoded(url.path()),
            Location::S3(object) => os_text::encode(&object.key),
            Location::Jar(_, entry) => entry.clone(),
        };
        whole.rsplit('/').next().filter(|name| !matches!(*name, "." | "..")).unwrap_or_default().into()
    }

    /// The location as text that parses back to it, with a `file:` URI for an absolute path.
    pub fn uri(&self) -> String {
        match self {
            Location::Path(path) if path.is_absolute() => format!("file:{}", escaped(&os_text::encode(path))),
            Location::Path(path) => os_text::encode(path),
            Location::Web(url) => url.to_string(),
            Location::S3(object) => object.to_string(),
            Location::Jar(archive, entry) => format!("jar:{}!/{}", archive.uri(), escaped(entry)),
        }
    }
}

fn escaped(path: &str) -> String {
    const KEPT: percent_encoding::AsciiSet =
        percent_encoding::NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
    percent_encoding::percent_encode(os_text::decode(path).as_encoded_bytes(), &KEPT).to_string()
}

/// For people: without the password that a URL may have.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Location::Path(path) => path.display().fmt(f),
            Location::Web(url) => write!(f, "{}{}", url.origin().ascii_serialization(), url.path()),
            Location::S3(object) => object.fmt(f),
            Location::Jar(archive, entry) => write!(f, "{archive}!/{entry}"),
        }
    }
}

impl TryFrom<String> for Location {
    type Error = String;

    fn try_from(text: String) -> Result<Location, String> {
        text.parse()
    }
}

impl From<Location> for String {
    fn from(location: Location) -> String {
        match location {
            Location::Path(path) => os_text::encode(path),
            other => other.uri(),
        }
    }
}
