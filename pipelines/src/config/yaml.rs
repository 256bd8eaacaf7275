//! YAML in which every scalar stays the text that it is: a password `007`, a term `no`, a version `1.10`.

use std::path::Path;

use anyhow::Context;
use serde::de::{Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

pub fn read(file: &Path) -> anyhow::Result<Value> {
    parse(&anagrammer_transfer::text_file::read(file)?).with_context(|| file.display().to_string())
}

/// A first reading gives the shape. The second, guided by it, can ask for each scalar as text.
pub fn parse(text: &str) -> anyhow::Result<Value> {
    let text = String::from_iter(text.split_inclusive('\n').map(indented_with_spaces));
    let shape: Value = serde_saphyr::from_str(&text)?;
    Ok(serde_saphyr::with_deserializer_from_str(&text, |yaml| Shape(&shape).deserialize(yaml))?)
}

/// YAML forbids tabs in indentation, and Baleen reads each as four spaces.
fn indented_with_spaces(line: &str) -> String {
    let content = line.trim_start_matches([' ', '\t']);
    line[..line.len() - content.len()].replace('\t', "    ") + content
}

/// Reads a value of this shape, with text for each of its scalars.
struct Shape<'a>(&'a Value);

impl<'de> DeserializeSeed<'de> for Shape<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, yaml: D) -> Result<Value, D::Error> {
        match self.0 {
            Value::Null => Value::deserialize(yaml),
            Value::Array(_) => yaml.deserialize_seq(self),
            Value::Object(_) => yaml.deserialize_map(self),
            _ => String::deserialize(yaml).map(Value::String),
        }
    }
}

impl<'de> Visitor<'de> for Shape<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("what was there at the first reading")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        (0..).map_while(|at| list.next_element_seed(Shape(&self.0[at])).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut read = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            let value = map.next_value_seed(Shape(&self.0[&key]))?;
            read.insert(key, value);
        }
        Ok(read.into())
    }
}
