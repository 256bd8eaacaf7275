//! Takes a member's value apart into its fields.

use std::fmt;

use anagrammer_proto::command::Channel;
use anagrammer_proto::job::Member;
use compact_str::CompactString;
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::server::ApiError;
use crate::store::{BriefResult, Error, StateFolder};

/// The one field of a value that is not an object.
const WHOLE: &str = "value";

/// A member's value, as JSON on one line.
pub struct Value {
    member: Member,
    json: Vec<u8>,
}

/// One field of a value.
pub struct Field<'a> {
    pub name: CompactString,
    pub json: &'a RawValue,
}

impl Value {
    /// From the result itself, or from its file if it is large. It has no fields if the member gave none.
    pub fn read(folder: &StateFolder, member: Member, result: &BriefResult) -> Result<Value, Error> {
        let from_file = || std::fs::read(folder.log(member, result.started, Channel::Value));
        let mut json = result.value.inline().map_or_else(from_file, Ok).map_err(|error| unreadable(member, error))?;
        // In valid JSON, a line break is never inside a string.
        json.iter_mut().filter(|byte| matches!(byte, b'\r' | b'\n')).for_each(|byte| *byte = b' ');
        Ok(Value { member, json })
    }

    /// In the order written.
    pub fn fields(&self) -> Result<Vec<Field<'_>>, Error> {
        if matches!(&self.json[..], b"" | b"null") {
            return Ok(Vec::new());
        }
        if self.json.starts_with(b"{")
            && let Ok(fields) = serde_json::Deserializer::from_slice(&self.json).deserialize_map(FieldsVisitor)
        {
            return Ok(fields);
        }
        let json = serde_json::from_slice(&self.json).map_err(|error| unreadable(self.member, error.into()))?;
        Ok(vec![Field { name: WHOLE.into(), json }])
    }
}

fn unreadable(member: Member, cause: std::io::Error) -> Error {
    Error::Unreadable(ApiError::unreadable(member, Channel::Value, cause).message)
}

/// Reads an object's fields without looking inside them.
struct FieldsVisitor;

impl<'a> Visitor<'a> for FieldsVisitor {
    type Value = Vec<Field<'a>>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut fields = Vec::new();
        while let Some((name, json)) = map.next_entry()? {
            fields.push(Field { name, json });
        }
        Ok(fields)
    }
}
