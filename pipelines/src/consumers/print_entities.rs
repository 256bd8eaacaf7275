use super::{Consumer, Destination, on_one_line};
use crate::config::Class;
use crate::document::{Annotation, Document};

pub const CLASS: Class<Box<dyn Consumer>> =
    Class { name: "print.Entities", keys: &[], build: |_| Ok(Box::new(PrintEntities)) };

struct PrintEntities;

impl Consumer for PrintEntities {
    fn destination(&self) -> Destination {
        Destination::Stdout
    }

    fn render(&self, document: &Document) -> String {
        let lines = |Annotation { value, class, begin, end, .. }: &Annotation| {
            let value = value.as_deref().map(|value| format!("\tValue: {}\n", on_one_line(value))).unwrap_or_default();
            format!("{value}\tType: {}\n\tSpan: {begin} -> {end}\n\n", on_one_line(class))
        };
        document.entities().into_iter().map(lines).collect()
    }
}
