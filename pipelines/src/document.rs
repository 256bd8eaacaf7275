//! A document as Baleen's JSON. What we do not know is kept as it was written.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use crate::types;

pub struct Document {
    pub text: String,
    pub source: String,
    pub annotations: Vec<Annotation>,
    /// All but the annotations.
    fields: BTreeMap<String, Box<RawValue>>,
    next_id: u64,
    /// Matches come in order, so it seldom moves far.
    cursor: Cursor,
}

/// One place in the text, counted in two ways.
#[derive(Default)]
struct Cursor {
    bytes: usize,
    utf16_units: usize,
}

/// `begin` and `end` count UTF-16 units, as Java does.
pub struct Annotation {
    pub class: String,
    pub begin: usize,
    pub end: usize,
    pub value: Option<String>,
    id: u64,
    pub json: Box<RawValue>,
}

/// What an annotator has found. Its span counts bytes.
pub struct Entity<'a> {
    pub class: &'a str,
    pub sub_type: Option<&'a str>,
    pub span: Range<usize>,
    /// By default, the text of the span.
    pub value: Option<String>,
    pub confidence: f64,
    pub more: Map<String, Value>,
}

impl<'a> Entity<'a> {
    pub fn new(class: &'a str, sub_type: Option<&'a str>, span: Range<usize>) -> Entity<'a> {
        Entity { class, sub_type, span, value: None, confidence: 1.0, more: Map::new() }
    }
}

#[expect(clippy::expect_used, reason = "plain data is always JSON")]
fn raw(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("it is plain data")
}

/// Java allows half a pair. It becomes one replacement character, so offsets hold.
fn without_lone_surrogates(mut bytes: Vec<u8>) -> String {
    for at in 0..bytes.len().saturating_sub(2) {
        if bytes[at] == 0xed && bytes[at + 1] >= 0xa0 {
            bytes[at..at + 3].copy_from_slice("\u{fffd}".as_bytes());
        }
    }
    String::from_utf8_lossy(&bytes).into()
}

impl Annotation {
    fn read(json: Box<RawValue>) -> Annotation {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Known {
            class: Value,
            r#type: Value,
            begin: Value,
            end: Value,
            value: Value,
            internal_id: Value,
        }
        let known: Known = serde_json::from_str(json.get()).unwrap_or_default();
        Annotation {
            class: known.class.as_str().or(known.r#type.as_str()).unwrap_or_default().into(),
            begin: known.begin.as_u64().unwrap_or(0) as usize,
            end: known.end.as_u64().unwrap_or(0) as usize,
            value: known.value.as_str().map(String::from),
            id: known.internal_id.as_u64().unwrap_or(0),
            json,
        }
    }

    pub fn is_entity(&self) -> bool {
        types::is_entity(&self.class, self.value.is_some())
    }
}

impl Document {
    /// The JSON of a new document.
    #[expect(clippy::expect_used, reason = "text is always JSON, and memory takes every write")]
    pub fn json_of(text: &str, source: &str) -> Vec<u8> {
        let mut json = Vec::with_capacity(text.len() + 512);
        let about = json!({
            "docType": null, "lang": "x-unspecified", "sourceUri": source,
            "classification": null, "caveats": [], "releasability": [],
        });
        json.extend(b"{\"text\":");
        serde_json::to_writer(&mut json, text).expect("it is plain data");
        json.extend(format!(r#","lang":"x-unspecified","da":{about},"annotations":[]}}"#).as_bytes());
        json
    }

    pub fn parse(json: &[u8]) -> anyhow::Result<Document> {
        #[derive(Deserialize)]
        struct About {
            #[serde(rename = "sourceUri")]
            source: Option<String>,
        }
        let mut fields: BTreeMap<String, Box<RawValue>> =
            serde_json::from_slice(json).context("it is not a JSON object")?;
        let text = fields.get("text").filter(|text| text.get().starts_with('"')).context("it has no text")?;
        let text = serde_json::from_str::<ByteBuf>(text.get())?.into_vec();
        let text = String::from_utf8(text).unwrap_or_else(|error| without_lone_surrogates(error.into_bytes()));
        let listed: Option<Vec<Box<RawValue>>> = match fields.remove("annotations") {
            Some(list) => serde_json::from_str(list.get()).context("its annotations are not a list")?,
            None => None,
        };
        let annotations = Vec::from_iter(listed.into_iter().flatten().map(Annotation::read));
        // `da` describes the document as a whole, and Baleen's reader needs it.
        fields.retain(|name, value| name != "da" || value.get() != "null");
        let about = fields.entry("da".into()).or_insert_with(|| raw(&json!({"caveats": [], "releasability": []})));
        let source = serde_json::from_str(about.get()).ok().and_then(|about: About| about.source).unwrap_or_default();
        let next_id = annotations.iter().map(|annotation| annotation.id).max().unwrap_or(0).saturating_add(1);
        Ok(Document { text, source, annotations, fields, next_id, cursor: Cursor::default() })
    }

    /// With only the annotations that are `wanted`.
    #[expect(clippy::expect_used, reason = "the parts are JSON already, and memory takes every write")]
    pub fn to_json(&self, wanted: impl Fn(&Annotation) -> bool) -> Vec<u8> {
        #[derive(Serialize)]
        struct Wire<'a> {
            #[serde(flatten)]
            fields: &'a BTreeMap<String, Box<RawValue>>,
            annotations: Vec<&'a RawValue>,
        }
        let annotations = self.annotations.iter().filter(|one| wanted(one)).map(|one| &*one.json).collect();
        let mut json = Vec::with_capacity(self.text.len() + 1024);
        serde_json::to_writer(&mut json, &Wire { fields: &self.fields, annotations }).expect("it is plain data");
        json
    }

    pub fn set(&mut self, field: &str, value: &Value) {
        self.fields.insert(field.into(), raw(value));
    }

    pub fn take(&mut self, field: &str) -> Option<Value> {
        serde_json::from_str(self.fields.remove(field)?.get()).ok()
    }

    pub fn entities(&self) -> Vec<&Annotation> {
        let mut entities = Vec::from_iter(self.annotations.iter().filter(|annotation| annotation.is_entity()));
        entities.sort_by_key(|entity| (entity.begin, std::cmp::Reverse(entity.end)));
        entities
    }

    /// The spans, in bytes, that are marked as text. `None` if there are no such marks.
    pub fn text_blocks(&self) -> Option<Vec<Range<usize>>> {
        let mut marks = self.annotations.iter().filter(|annotation| annotation.class == types::TEXT).peekable();
        marks.peek()?;
        let bytes_of_units =
            self.text.char_indices().flat_map(|(at, letter)| std::iter::repeat_n(at, letter.len_utf16()));
        let bytes_of_units = Vec::from_iter(bytes_of_units);
        let byte = |unit: usize| bytes_of_units.get(unit).copied().unwrap_or(self.text.len());
        let mut blocks = Vec::from_iter(marks.map(|mark| byte(mark.begin)..byte(mark.end.max(mark.begin))));
        blocks.sort_by_key(|block| block.start);
        Some(blocks)
    }

    pub fn add(&mut self, Entity { class, sub_type, span, value, confidence, more }: Entity) {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Wire<'a> {
            r#type: &'a str,
            class: &'a str,
            begin: usize,
            end: usize,
            internal_id: u64,
            confidence: f64,
            value: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            sub_type: Option<&'a str>,
            is_normalised: bool,
            #[serde(flatten)]
            more: Map<String, Value>,
        }
        let begin = self.units_before(span.start);
        let end = self.units_before(span.end);
        let id = self.next_id;
        let value = value.unwrap_or_else(|| self.text[span].into());
        let json = raw(&Wire {
            r#type: class,
            class,
            begin,
            end,
            internal_id: id,
            confidence,
            value: &value,
            sub_type,
            is_normalised: false,
            more,
        });
        self.annotations.push(Annotation { class: class.into(), begin, end, value: Some(value), id, json });
        self.next_id = id.saturating_add(1);
    }

    fn units_before(&mut self, byte: usize) -> usize {
        let Cursor { bytes: from, utf16_units } = self.cursor;
        let between = &self.text.as_bytes()[from.min(byte)..from.max(byte)];
        // Each character's first byte counts once, and twice if it starts four bytes.
        let distance: usize =
            between.iter().map(|byte| usize::from(byte & 0xc0 != 0x80) + usize::from(*byte >= 0xf0)).sum();
        let utf16_units = if byte >= from { utf16_units + distance } else { utf16_units - distance };
        self.cursor = Cursor { bytes: byte, utf16_units };
        utf16_units
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(6), ..Default::default() })]
    #[test]
    fn offsets_count_utf16_units(text in "[aé€😀\"\n]{1,20}", picks in proptest::collection::vec(0..20usize, 1..6)) {
        let mut document = Document::parse(&Document::json_of(&text, "")).unwrap();
        for (at, letter) in picks.into_iter().filter_map(|pick| text.char_indices().nth(pick)) {
            document.add(Entity::new("x.y.Z", None, at..at + letter.len_utf8()));
        }
        let units = Vec::from_iter(text.encode_utf16());
        for entity in Document::parse(&document.to_json(|_| true)).unwrap().annotations {
            assert_eq!(String::from_utf16(&units[entity.begin..entity.end]).ok(), entity.value);
        }
    }
}
