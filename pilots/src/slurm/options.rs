//! The user's options for `sbatch`, and those that we add.

use std::str::FromStr;

use anagrammer_proto::api::DEFAULT_MEBIBYTES;
use anagrammer_proto::resources::Resources;

/// If the user gives any option of a group, that resource is theirs to ask for.
const CPU_OPTIONS: &str = "-c --cpus-per-task -n --ntasks --ntasks-per-node --tasks-per-node --ntasks-per-gpu \
    --cpus-per-gpu --mincpus";
const MEMORY_OPTIONS: &str = "--mem --mem-per-cpu --mem-per-gpu";
const GPU_OPTIONS: &str = "-G --gpus --gpus-per-node --gpus-per-task --gpus-per-socket --gres --tres-per-task";

/// The options that would not give one worker that we can follow, and what to do instead.
const REFUSED: [(&str, &str); 5] = [
    ("--time-min", "all allocations must have one time limit, by which it is known what can ever finish"),
    ("-a --array", "give --array to anagrammer, which runs the members inside its allocations"),
    ("-o --output -e --error -D --chdir", "that would be the worker's; a job has --cwd, and its own logs"),
    ("-M --clusters", "run anagrammer on that cluster"),
    ("--wrap -W --wait --test-only", "anagrammer submits a script of its own, and follows it"),
];

/// What the user has given to `--slurm`.
#[derive(Clone, Debug)]
pub struct SbatchOptions(Vec<String>);

impl FromStr for SbatchOptions {
    type Err = String;

    fn from_str(text: &str) -> Result<SbatchOptions, String> {
        let options = SbatchOptions(shlex::split(text).ok_or("a quote is not closed")?);
        if options.0.first().is_some_and(|first| !first.starts_with('-')) {
            return Err("it takes options for sbatch, as in --slurm='--partition short --time 2:00:00'".into());
        }
        for (names, advice) in REFUSED {
            if let Some((name, _)) = options.find(names) {
                return Err(format!("sbatch's {name} cannot be used: {advice}"));
            }
        }
        if options.find("-N --nodes").is_some_and(|(_, count)| !["1", "1-1"].contains(&count)) {
            return Err("each allocation is on one node; --max-workers says how many there may be".into());
        }
        Ok(options)
    }
}

impl SbatchOptions {
    /// The first that has one of these names, with what would be its value.
    fn find(&self, names: &'static str) -> Option<(&'static str, &str)> {
        self.0.iter().enumerate().find_map(|(at, word)| {
            let next = self.0.get(at + 1).map_or("", String::as_str);
            names.split(' ').find_map(|name| match word.strip_prefix(name)? {
                "" => Some((name, next)),
                attached if name.starts_with("--") => Some((name, attached.strip_prefix('=')?)),
                attached => Some((name, attached)),
            })
        })
    }

    /// The options for an allocation of this size: ours, and then the user's.
    pub fn for_size(&self, size: Resources) -> Vec<String> {
        let [cpus, mebibytes, gpus] = size.amounts();
        let cpus = cpus.ceil().max(1.0);
        let mebibytes_per_cpu = (mebibytes / cpus).ceil();
        let mut options = vec!["--job-name=anagrammer".to_string()];
        // With a value, as in `--exclusive=user`, it only says who may share the node.
        let is_whole_node = self.0.iter().any(|word| word == "--exclusive");
        if self.find(CPU_OPTIONS).is_none() && !is_whole_node {
            options.extend(["--ntasks=1".into(), format!("--cpus-per-task={cpus}")]);
        }
        // Members that do not say what they need get the cluster's default, which is far more than ours.
        if self.find(MEMORY_OPTIONS).is_none() && mebibytes_per_cpu > DEFAULT_MEBIBYTES {
            options.push(if is_whole_node { "--mem=0".into() } else { format!("--mem-per-cpu={mebibytes_per_cpu}M") });
        }
        if self.find(GPU_OPTIONS).is_none() && gpus > 0.0 {
            options.push(format!("--gres=gpu:{}", gpus.ceil()));
        }
        options.extend(self.0.iter().cloned());
        options
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(text: &str, cpus: f64, mebibytes: f64, gpus: f64) -> String {
        let parsed: SbatchOptions = text.parse().unwrap();
        parsed.for_size(Resources::new(cpus, mebibytes, gpus))[1..].join(" ")
    }

    #[test]
    fn we_ask_only_for_what_the_user_has_left_open() {
        assert_eq!(options("", 4.0, 512.0, 0.0), "--ntasks=1 --cpus-per-task=4");
        assert_eq!(
            options("-p a", 1.5, 4096.0, 2.0),
            "--ntasks=1 --cpus-per-task=2 --mem-per-cpu=2048M --gres=gpu:2 -p a"
        );
        assert_eq!(options("-c8 --mem=3G --gres gpu:a100:1", 2.0, 4096.0, 1.0), "-c8 --mem=3G --gres gpu:a100:1");
        assert_eq!(options("--exclusive", 2.0, 4096.0, 0.0), "--mem=0 --exclusive");
        assert_eq!(options("--exclusive=user", 2.0, 256.0, 0.0), "--ntasks=1 --cpus-per-task=2 --exclusive=user");
        assert_eq!(options("--mem-bind=local -c 1", 1.0, 200.0, 0.0), "--mem-per-cpu=200M --mem-bind=local -c 1");
    }

    #[test]
    fn options_that_would_not_give_one_worker_are_refused() {
        for text in ["short", "--array=1-5", "-N 2", "--nodes=1-4", "-o log", "--wrap true", "-p 'a"] {
            assert!(text.parse::<SbatchOptions>().is_err(), "{text}");
        }
        for text in ["-N1", "--nodes 1", "--wait-all-nodes=1", "-A lab -J 'my sweep'"] {
            assert!(text.parse::<SbatchOptions>().is_ok(), "{text}");
        }
    }
}
