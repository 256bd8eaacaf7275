//! What all the members of a job are given, apart from their items and the content of their files.
//!
//! Its name, resources and limits, the hosts that it may use, and the jobs that it waits for are no part of that.

use anagrammer_proto::command::CommandSpec;
use anagrammer_spec::location::is_uri;
use anagrammer_spec::pattern::plain;
use anagrammer_spec::placeholders::ITEM_PLACEHOLDER;

use super::JobSpec;
use super::sql::to_json;

/// One part of a job's identity.
#[derive(PartialEq)]
struct Aspect {
    /// What a user calls it.
    name: &'static str,
    value: String,
}

const ENV: &str = "env";
const FOLDER: &str = "the folder";
const OWNER: &str = "the owner";

impl JobSpec {
    /// A hash that jobs of the same work share. Only a job whose results can be reused has one.
    pub(super) fn work_hash(&self) -> Option<String> {
        let mut hasher = blake3::Hasher::new();
        for aspect in self.aspects()? {
            hasher.update(aspect.value.as_bytes()).update(b"\n");
        }
        Some(hasher.finalize().to_hex()[..32].into())
    }

    /// Names the first thing in which the work of the two differs.
    pub fn difference_from(&self, earlier: &JobSpec) -> Option<&'static str> {
        self.differences(earlier).first().copied()
    }

    /// Whether the two came from the same folder and owner.
    pub fn has_origin_of(&self, earlier: &JobSpec) -> bool {
        !self.differences(earlier).iter().any(|name| [FOLDER, OWNER].contains(name))
    }

    /// For a job in a run's own state that has no hash. Formats 1 and 2 kept no origin, and all variables in `env`.
    pub fn is_work_of_unhashed(&self, earlier: &JobSpec) -> bool {
        let Some((own, other)) = self.command().zip(earlier.command()) else { return false };
        let has_variables = || own.env.iter().all(|(name, value)| other.env.get(name) == Some(value));
        self.differences(earlier).into_iter().all(|name| match name {
            OWNER => true,
            FOLDER => earlier.folder().is_none(),
            ENV => earlier.origin.is_none() && has_variables(),
            _ => false,
        })
    }

    /// The folder from which its paths start.
    pub fn folder(&self) -> Option<&str> {
        self.command()?.cwd.as_deref().or(self.origin.as_ref().map(|origin| origin.folder.as_str()))
    }

    fn differences(&self, other: &JobSpec) -> Vec<&'static str> {
        let Some((own, other)) = self.aspects().zip(other.aspects()) else { return vec!["the kind"] };
        own.into_iter().zip(other).filter(|(own, other)| own != other).map(|(own, _)| own.name).collect()
    }

    /// The hash of these is stored, so a new one must add nothing to it for a job that does not use it.
    fn aspects(&self) -> Option<[Aspect; 10]> {
        let command = self.command().filter(|command| command.is_reusable())?;
        let CommandSpec { arguments, shell, has_items, race, pipe, .. } = command;
        let placeholder = command.placeholder.as_deref().filter(|text| *text != ITEM_PLACEHOLDER);
        let aspect = |name, value| Aspect { name, value };
        Some([
            aspect("the command", to_json(&(arguments, shell, placeholder, has_items, race, pipe))),
            aspect("the script", to_json(&command.script)),
            match &command.kind {
                Some(kind) => aspect("the spec", to_json(&(&kind.name, &command.input))),
                None => aspect("the JSON input", to_json(&command.input)),
            },
            aspect(ENV, to_json(&(&command.env, &command.member_env))),
            aspect("the image", to_json(&self.image)),
            aspect("the set-up", to_json(&command.setup.as_ref().map(|setup| &setup.command))),
            aspect("the list of inputs", names(&self.inputs)),
            aspect("the list of outputs", names(&command.outputs)),
            aspect(FOLDER, to_json(&self.folder())),
            aspect(OWNER, to_json(&self.origin.as_ref().map(|origin| &origin.account))),
        ])
    }
}

/// The same text, however the paths are written.
fn names(locations: &[String]) -> String {
    to_json(&Vec::from_iter(locations.iter().map(|name| if is_uri(name) { name.clone() } else { plain(name) })))
}
