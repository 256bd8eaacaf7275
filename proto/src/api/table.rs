//! A table of parameters, as a request or a job file gives it.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::{Literal, Params};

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
    /// Reads a path, or rows that are lists or objects. Each cell is read as a `Cell`.
    pub fn deserialize_with_cells<'de, D: Deserializer<'de>, Cell: Deserialize<'de> + AsRef<str>>(
        deserializer: D,
    ) -> Result<Table, D::Error> {
        deserializer.deserialize_any(TableVisitor::<Cell>(PhantomData))
    }
}

impl<'de> Deserialize<'de> for Table {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Table, D::Error> {
        Table::deserialize_with_cells::<D, Literal>(deserializer)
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

struct TableVisitor<Cell>(PhantomData<Cell>);

impl<'de, Cell: Deserialize<'de> + AsRef<str>> Visitor<'de> for TableVisitor<Cell> {
    type Value = Table;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of rows")
    }

    fn visit_str<E: Error>(self, path: &str) -> Result<Table, E> {
        Ok(Table::File(path.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut given: A) -> Result<Table, A::Error> {
        let literal = |cell: &Cell| Literal(cell.as_ref().into());
        let mut rows = Vec::<Vec<Literal>>::new();
        while let Some(row) = given.next_element::<Row<Cell>>()? {
            let object = match row {
                Row::List(cells) => {
                    rows.push(cells.iter().map(literal).collect());
                    continue;
                }
                Row::Object(object) => object,
            };
            if rows.is_empty() {
                rows.push(object.names().map(|name| Literal(name.into())).collect());
            }
            let values: Option<Vec<_>> = rows[0].iter().map(|Literal(name)| object.get(name).map(literal)).collect();
            let Some(values) = values.filter(|values| values.len() == object.len()) else {
                let names = Vec::from_iter(rows[0].iter().map(Literal::as_ref)).join(", ");
                return Err(Error::custom(format!("row {} must have the first row's names: {names}", rows.len())));
            };
            rows.push(values);
        }
        Ok(Table::Rows(rows))
    }
}

/// Serde's untagged enums would not do for this, as they lose how a number was written.
enum Row<Cell> {
    List(Vec<Cell>),
    Object(Params<Cell>),
}

impl<'de, Cell: Deserialize<'de>> Deserialize<'de> for Row<Cell> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Row<Cell>, D::Error> {
        deserializer.deserialize_any(RowVisitor(PhantomData))
    }
}

struct RowVisitor<Cell>(PhantomData<Cell>);

impl<'de, Cell: Deserialize<'de>> Visitor<'de> for RowVisitor<Cell> {
    type Value = Row<Cell>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a row: an object, or a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, cells: A) -> Result<Row<Cell>, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(cells)).map(Row::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, cells: A) -> Result<Row<Cell>, A::Error> {
        Params::deserialize(MapAccessDeserializer::new(cells)).map(Row::Object)
    }
}
