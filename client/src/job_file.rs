//! Reads one job or a list of jobs from JSON or YAML.

use std::collections::BTreeMap;
use std::path::Path;

use anagrammer_proto::api::{JobRequest, Literal, Params, Table, Text};
use anagrammer_spec::parse::parse_jobs;
use anagrammer_spec::placeholders::is_built_in;
use anagrammer_unix::os_text;
use anyhow::{Context, anyhow};
use serde::Deserialize;
use serde_json::Value;

use crate::table::read_table;

/// The fields whose YAML scalars reach a process. Read as text, `1.10`, `007` and `no` stay as they are.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Verbatim {
    command: Vec<String>,
    array: Option<String>,
    items: Option<Vec<String>>,
    env: BTreeMap<String, String>,
    params: Params<Vec<String>>,
    table: Option<VerbatimTable>,
}

#[derive(Deserialize)]
#[serde(transparent)]
struct VerbatimTable {
    #[serde(deserialize_with = "Table::deserialize_with_cells::<_, String>")]
    table: Table,
}

/// Reads the jobs in a JSON or YAML file. The name `-` stands for stdin. A table that a job names is read too.
pub fn read_job_file(path: &Path) -> anyhow::Result<Vec<JobRequest>> {
    let text = anagrammer_transfer::text_file::read(path)?;
    let is_json = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"))
        || serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
    let jobs = if is_json {
        parse_jobs(text.as_bytes()).map_err(anyhow::Error::msg)
    } else {
        from_yaml(&text).map_err(|error| with_hint(error, &text))
    };
    let mut jobs = jobs.with_context(|| path.display().to_string())?;
    for job in &mut jobs {
        if let Some(Table::File(name)) = &job.table {
            job.table = Some(read_table(&os_text::path(name), job)?);
        }
    }
    Ok(jobs)
}

/// To YAML, a placeholder without quotes is a map, or a mistake if it is a part of a word in a list.
fn with_hint(error: anyhow::Error, text: &str) -> anyhow::Error {
    let message = error.to_string();
    let is_about_braces = ["invalid type: map", "not {", "while parsing"].iter().any(|sign| message.contains(sign));
    let first_bare = |line: &str| {
        let (before, rest) = line.match_indices('{').map(|(at, _)| line.split_at(at)).find(|(before, rest)| {
            let is_quoted = ['"', '\''].iter().any(|quote| before.matches(*quote).count() % 2 == 1);
            !is_quoted && rest.split_inclusive('}').next().is_some_and(|word| is_built_in(word) || word == "{in}")
        })?;
        let is_in_yamls_way = before.contains('[') || before.trim_end().ends_with([':', '-']);
        rest.split_inclusive('}').next().filter(|_| is_in_yamls_way).map(String::from)
    };
    match (1..).zip(text.lines()).find_map(|(number, line)| Some((number, first_bare(line)?))) {
        Some((number, bare)) if is_about_braces => {
            anyhow!(
                "{}\nhint: in line {number}, put quotes around the word with {bare}, as in [\"{bare}\"]",
                message.trim_end()
            )
        }
        _ => error,
    }
}

fn from_yaml(text: &str) -> anyhow::Result<Vec<JobRequest>> {
    let document: Value = serde_saphyr::from_str(text)?;
    let mut jobs = parse_jobs(&serde_json::to_vec(&document)?).map_err(anyhow::Error::msg)?;
    let verbatim: Vec<Verbatim> =
        if document.is_array() { serde_saphyr::from_str(text)? } else { vec![serde_saphyr::from_str(text)?] };
    for (job, Verbatim { command, array, items, env, params, table }) in jobs.iter_mut().zip(verbatim) {
        job.command = command.into_iter().map(Text).collect();
        job.array = array.map(Text);
        job.items = items.map(|items| items.into_iter().map(Text).collect());
        job.env = env.into_iter().map(|(name, value)| (name, Text(value))).collect();
        job.params =
            params.iter().map(|(name, values)| (name.into(), values.iter().cloned().map(Literal).collect())).collect();
        job.table = table.map(|verbatim| verbatim.table);
    }
    Ok(jobs)
}
