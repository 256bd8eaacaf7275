//! Decides from `-v` and `RUST_LOG` which events are logged.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

/// The name of each of our crates starts with this. Other crates' events are never logged, as some hold passwords.
const OURS: &str = "anagrammer";

/// `RUST_LOG` may be meant for a job's program. So what does not parse or names other crates is ignored, and a bare
/// level does not hide warnings. `-v` wins over any level that shows less.
pub fn choose(usual_level: LevelFilter, verbosity: u8, rust_log: &str) -> Targets {
    let least = match verbosity {
        0 => LevelFilter::OFF,
        1 => LevelFilter::DEBUG,
        _ => LevelFilter::TRACE,
    };
    let mut general = usual_level;
    let mut named = Vec::new();
    let directives = rust_log.split(',').map(str::trim).filter(|directive| !directive.is_empty());
    for parsed in directives.filter_map(|directive| directive.parse::<Targets>().ok()) {
        if let Some(level) = parsed.default_level() {
            general = level.max(LevelFilter::WARN);
        }
        named.extend(parsed.into_iter().filter(|(target, _)| is_ours(target)));
    }
    let levels = std::iter::once((OURS.to_string(), general)).chain(named);
    levels.map(|(target, level)| (target, level.max(least))).collect()
}

fn is_ours(target: &str) -> bool {
    target.starts_with(OURS) && target.chars().all(|letter| letter.is_ascii_alphanumeric() || "_:".contains(letter))
}

#[test]
fn rust_log_changes_only_what_it_names() {
    use tracing::Level;

    let finest = |verbosity, rust_log, target| {
        let filter = choose(LevelFilter::INFO, verbosity, rust_log);
        // As an executor gets it.
        let filter: Targets = filter.to_string().parse().unwrap();
        [Level::TRACE, Level::DEBUG, Level::INFO, Level::WARN]
            .into_iter()
            .find(|level| filter.would_enable(target, level))
    };
    for foreign in ["", ",", "myapp=debug", "myapp", "=[{,==", "anagrammer=loud", "anagrammer[span{a=1}]=off"] {
        assert_eq!(finest(0, foreign, "anagrammer_scheduler::core"), Some(Level::INFO), "{foreign}");
    }
    assert_eq!(finest(0, "off", "anagrammer"), Some(Level::WARN));
    assert_eq!(finest(0, "anagrammer=off,trace", "anagrammer"), None);
    assert_eq!(finest(0, "==,debug", "anagrammer"), Some(Level::DEBUG));
    assert_eq!(finest(0, "anagrammer_http=trace", "anagrammer_http::retry"), Some(Level::TRACE));
    assert_eq!(finest(0, "anagrammer_http=trace", "anagrammer_client"), Some(Level::INFO));
    assert_eq!(finest(1, "anagrammer=off", "anagrammer"), Some(Level::DEBUG));
    assert_eq!(finest(2, "trace,lapin=trace", "lapin::connection"), None);
}
