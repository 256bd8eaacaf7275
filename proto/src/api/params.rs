//! A job's parameters, as a request gives them and as a member has them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

/// Something for each parameter, by name. In JSON it is an object, whose order and repeated names are kept.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Params<V = String>(Vec<(String, V)>);

impl<V> Params<V> {
    /// Whether there is no parameter.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many parameters there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// What the first parameter of this name has.
    pub fn get(&self, name: &str) -> Option<&V> {
        self.iter().find(|(own, _)| *own == name).map(|(_, value)| value)
    }

    /// Each name with what it has, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &V)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// The names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|(name, _)| name)
    }

    /// What they have, in order.
    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }
}

impl<V> FromIterator<(String, V)> for Params<V> {
    fn from_iter<I: IntoIterator<Item = (String, V)>>(pairs: I) -> Params<V> {
        Params(pairs.into_iter().collect())
    }
}

impl<V: Serialize> Serialize for Params<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Params<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Params<V>, D::Error> {
        deserializer.deserialize_map(ParamsVisitor(PhantomData))
    }
}

struct ParamsVisitor<V>(PhantomData<V>);

impl<'de, V: Deserialize<'de>> Visitor<'de> for ParamsVisitor<V> {
    type Value = Params<V>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object that has the parameters by name")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Params<V>, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect()
    }
}

impl<V: JsonSchema> JsonSchema for Params<V> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        BTreeMap::<String, V>::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        BTreeMap::<String, V>::json_schema(generator)
    }
}

/// A parameter's value. A number or a boolean is read exactly as it is written, so `0.10` and `1e-3` stay as they are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Literal(pub String);

impl AsRef<str> for Literal {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Literal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Literal, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        match json.get().as_bytes().first() {
            Some(b'"') => serde_json::from_str(json.get()).map(Literal).map_err(Error::custom),
            Some(b'[' | b'{' | b'n') => {
                Err(Error::custom(format!("expected text or a number, not {json}; put quotes around it to pass it on")))
            }
            _ => Ok(Literal(json.get().into())),
        }
    }
}
