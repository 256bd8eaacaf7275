//! A job's parameters, as a request gives them and as a member has them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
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
            Some(b'[' | b'{' | b'n') => Err(Error::custom(format!("expected text or a number, not {json}"))),
            _ => Ok(Literal(json.get().into())),
        }
    }
}

/// A table of parameters, with one row for each member.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Table {
    /// The path of a CSV or TSV file. Only a job file may have this, and the client reads it.
    File(String),
    /// The parameters' names, and then each member's values.
    Rows(Vec<Vec<Literal>>),
}

impl Table {
    /// Puts the values of rows that name them into the order of the first row. An error names the row.
    pub fn from_objects<V: AsRef<str>>(objects: &[Params<V>]) -> Result<Table, String> {
        let names = Vec::from_iter(objects.first().into_iter().flat_map(Params::names));
        let mut rows = vec![Vec::from_iter(names.iter().map(|name| Literal(name.to_string())))];
        for (number, object) in (1..).zip(objects) {
            let values = names.iter().map(|name| Some(Literal(object.get(name)?.as_ref().into())));
            let row = values.collect::<Option<Vec<_>>>().filter(|row| row.len() == object.0.len());
            rows.push(
                row.ok_or_else(|| format!("row {number} must have the first row's names: {}", names.join(", ")))?,
            );
        }
        Ok(Table::Rows(rows))
    }
}

impl<'de> Deserialize<'de> for Table {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Table, D::Error> {
        deserializer.deserialize_any(TableVisitor)
    }
}

struct TableVisitor;

impl<'de> Visitor<'de> for TableVisitor {
    type Value = Table;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of rows")
    }

    fn visit_str<E: Error>(self, path: &str) -> Result<Table, E> {
        Ok(Table::File(path.into()))
    }

    /// The first row says whether the rows are objects or lists.
    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<Table, A::Error> {
        fn all<'de, A: SeqAccess<'de>, Row: serde::de::DeserializeOwned>(
            first: &str,
            mut rest: A,
        ) -> Result<Vec<Row>, A::Error> {
            let first = serde_json::from_str(first).map_err(Error::custom);
            std::iter::once(first).chain(std::iter::from_fn(|| rest.next_element().transpose())).collect()
        }
        match rows.next_element::<Box<RawValue>>()? {
            None => Ok(Table::Rows(Vec::new())),
            Some(first) if first.get().starts_with('{') => {
                Table::from_objects::<Literal>(&all(first.get(), rows)?).map_err(Error::custom)
            }
            Some(first) => all(first.get(), rows).map(Table::Rows),
        }
    }
}

impl JsonSchema for Table {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Table".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({ "type": "array", "items": { "type": ["object", "array"] } })
    }
}
