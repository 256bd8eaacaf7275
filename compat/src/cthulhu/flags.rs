//! cthulhu's flags and properties, as our flags.

use std::collections::HashMap;
use std::path::Path;

/// Each flag's two names, and the property that it overrides.
const FLAGS: [(&str, &str, &str); 7] = [
    ("-p", "--port", "port"),
    ("-a", "--address", "address"),
    ("-ha", "--hostAddress", "hostAddress"),
    ("-hp", "--hostPort", "hostPort"),
    ("-c", "--capacity", "capacity"),
    ("-sf", "--staticFiles", "staticfiles"),
    ("-r", "--restore", "restoreFile"),
];
const COORDINATOR: [&str; 2] = ["-C", "--coordinator"];
const WORKER: [&str; 2] = ["-W", "--worker"];
/// Each property that still means something to a coordinator, and the flag of `serve` that it becomes.
const SERVE_FLAGS: [(&str, &str); 9] = [
    ("port", "port"),
    ("address", "address"),
    ("capacity", "capacity"),
    ("workspace", "work-dir"),
    ("workspace", "workspace"),
    ("cineast_dir", "cineast-jar"),
    ("cineast_config_dir", "cineast-config"),
    ("cineast_java_flags", "cineast-java-flags"),
    ("staticfiles", "static-files"),
];

type Properties = HashMap<String, String>;

/// Whether the argument is one of cthulhu's flags.
pub fn is_flag(argument: &str) -> bool {
    COORDINATOR.contains(&argument) || WORKER.contains(&argument) || property_of(argument).is_some()
}

fn property_of(flag: &str) -> Option<&'static str> {
    FLAGS.into_iter().find_map(|(short, long, property)| (flag == short || flag == long).then_some(property))
}

/// Our arguments for cthulhu's. Flags win over `properties`, and those that are not cthulhu's pass through.
pub fn command_line(
    arguments: &[String],
    mut properties: Properties,
    host_address: &str,
) -> Result<Vec<String>, String> {
    let mut arguments = arguments.iter();
    let mut passed_through = Vec::new();
    let mut is_worker = false;
    while let Some(argument) = arguments.next() {
        if let Some(property) = property_of(argument) {
            let value = arguments.next().ok_or(format!("{argument} needs a value"))?;
            properties.insert(property.into(), value.clone());
        } else if is_flag(argument) {
            is_worker = WORKER.contains(&argument.as_str());
        } else {
            passed_through.push(argument.clone());
        }
    }
    let mut line = if is_worker { worker_line(&properties)? } else { coordinator_line(&properties, host_address)? };
    line.extend(passed_through);
    Ok(line)
}

fn worker_line(properties: &Properties) -> Result<Vec<String>, String> {
    let host = value(properties, "hostAddress").ok_or("a worker needs its coordinator's address: -ha ADDRESS")?;
    let port = value(properties, "hostPort").unwrap_or("8082");
    // cthulhu's capacity counts jobs and ours counts cpus, but a BashJob takes one cpu.
    let capacity = value(properties, "capacity").unwrap_or("1");
    let mut line = vec!["worker".into(), format!("http://{host}:{port}"), format!("--capacity={capacity}")];
    line.extend(value(properties, "workspace").map(|folder| format!("--work-dir={folder}")));
    Ok(line)
}

/// A coordinator runs no jobs unless it is given a capacity.
fn coordinator_line(properties: &Properties, host_address: &str) -> Result<Vec<String>, String> {
    let mut line = vec!["serve".into(), format!("--address={host_address}"), "--capacity=0".into()];
    line.extend(serve_flags(properties)?);
    Ok(line)
}

/// The flags of `serve` for these properties.
pub fn serve_flags(properties: &Properties) -> Result<Vec<String>, String> {
    let flag = |(property, flag)| Some(format!("--{flag}={}", value(properties, property)?));
    let mut line: Vec<_> = SERVE_FLAGS.into_iter().filter_map(flag).collect();
    if let Some(path) = value(properties, "restoreFile").map(Path::new) {
        let folder = if path.ends_with("state.db") { path.parent().unwrap_or(path) } else { path };
        if !folder.join("state.db").exists() {
            return Err(format!(
                "cannot restore {}: it is not an Anagrammer state folder, and cthulhu's status files cannot be imported. \
                 Leave -r out, as the state is always resumed, and submit unfinished jobs with `anagrammer submit --file`",
                path.display()
            ));
        }
        line.push(format!("--state={}", folder.join(".").display()));
    }
    Ok(line)
}

/// A property that is not blank. Its key may differ in case.
fn value<'a>(properties: &'a Properties, key: &str) -> Option<&'a str> {
    let in_other_case = || properties.iter().find(|(other, _)| other.eq_ignore_ascii_case(key));
    let (_, value) = properties.get_key_value(key).or_else(in_other_case)?;
    Some(value.trim()).filter(|value| !value.is_empty())
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn any_command_line_is_refused_or_starts_a_server_or_a_worker(
        line in "(-C |-W |-p |-ha |-hp |-c |-r |-sf |--port |1 |é |.){0,8}"
    ) {
        let arguments: Vec<String> = line.split(' ').map(String::from).collect();
        if let Ok(ours) = command_line(&arguments, Properties::new(), "host") {
            proptest::prop_assert!(["serve", "worker"].contains(&ours[0].as_str()));
        }
    }
}
