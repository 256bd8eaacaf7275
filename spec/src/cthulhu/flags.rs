//! cthulhu's command line and properties.

use std::collections::HashMap;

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
const ROLES: [&str; 4] = ["-C", "--coordinator", "-W", "--worker"];

/// Whether the program's first argument is one of cthulhu's.
pub fn is_flag(argument: &str) -> bool {
    ROLES.contains(&argument) || FLAGS.iter().any(|(short, long, _)| [*short, *long].contains(&argument))
}

/// Our arguments for cthulhu's. Flags win over `properties`, and those that are not cthulhu's pass through.
pub fn command_line(
    arguments: &[String],
    mut properties: HashMap<String, String>,
    host_address: &str,
) -> Result<Vec<String>, String> {
    let (mut arguments, mut ours, mut is_worker) = (arguments.iter(), Vec::new(), false);
    while let Some(argument) = arguments.next() {
        match FLAGS.iter().find(|(short, long, _)| argument == short || argument == long) {
            Some((.., key)) => {
                _ = properties
                    .insert(key.to_string(), arguments.next().ok_or(format!("{argument} needs a value"))?.clone())
            }
            None if ROLES.contains(&argument.as_str()) => is_worker = ROLES[2..].contains(&argument.as_str()),
            None => ours.push(argument.clone()),
        }
    }
    let mut line = if is_worker {
        let host = value(&properties, "hostAddress").ok_or("a worker needs its coordinator's address: -ha ADDRESS")?;
        // A BashJob takes one cpu, so counting jobs is counting cpus.
        let url = format!("http://{host}:{}", value(&properties, "hostPort").unwrap_or("8082"));
        let mut line =
            vec!["worker".into(), url, format!("--capacity={}", value(&properties, "capacity").unwrap_or("1"))];
        line.extend(value(&properties, "workspace").map(|folder| format!("--work-dir={folder}")));
        line
    } else {
        // A coordinator runs no jobs unless it is given a capacity.
        [vec!["serve".into(), format!("--address={host_address}"), "--capacity=0".into()], serve_flags(&properties)?]
            .concat()
    };
    line.extend(ours);
    Ok(line)
}

/// `serve`'s flags for the properties that still mean something.
pub fn serve_flags(properties: &HashMap<String, String>) -> Result<Vec<String>, String> {
    let flags = [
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
    let mut line: Vec<_> =
        flags.iter().filter_map(|(key, flag)| Some(format!("--{flag}={}", value(properties, key)?))).collect();
    if let Some(path) = value(properties, "restoreFile").map(std::path::Path::new) {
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

fn value<'a>(properties: &'a HashMap<String, String>, key: &str) -> Option<&'a str> {
    let found = properties
        .get(key)
        .or_else(|| properties.iter().find(|(other, _)| other.eq_ignore_ascii_case(key)).map(|(_, value)| value));
    found.map(|value| value.trim()).filter(|value| !value.is_empty())
}
