//! `anagrammer job-kinds`.

use std::io::{BufWriter, Write};

use anagrammer_unix::stdio;
use serde_json::Value;

use crate::failure::Failure;

/// List the built-in kinds of job and the fields of their specs, in Markdown
#[derive(clap::Args)]
pub struct Arguments {}

pub fn run(_: Arguments) -> Result<(), Failure> {
    let mut out = BufWriter::new(stdio::stdout());
    let description = |schema: &Value| schema["description"].as_str().unwrap_or_default().replace('\n', " ");
    writeln!(out, "# The kinds' fields\n\n`anagrammer job-kinds` prints this page. A field in bold is required.")?;
    for kind in crate::kinds::infos() {
        let schema = Value::from((kind.schema)());
        writeln!(
            out,
            "\n## {}\n\n{} By default it takes {} cpu and {} MiB.\n",
            kind.name,
            description(&schema),
            kind.cpus,
            kind.mebibytes
        )?;
        writeln!(out, "| Field | Type | Meaning |\n|---|---|---|")?;
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&name.as_str().into()));
            let bold = if is_required { "**" } else { "" };
            writeln!(out, "| {bold}`{name}`{bold} | {} | {} |", type_of(field), description(field))?;
        }
    }
    Ok(out.flush()?)
}

fn type_of(schema: &Value) -> String {
    match schema["type"].as_str().or(schema["type"][0].as_str()).unwrap_or("any") {
        _ if schema["format"] == "location" => "path or URI".into(),
        _ if schema["oneOf"].is_array() => "string".into(),
        "array" => format!("list of {}", type_of(&schema["items"])),
        "object" if schema["additionalProperties"].is_object() => {
            format!("map of {}", type_of(&schema["additionalProperties"]))
        }
        other => other.into(),
    }
}
