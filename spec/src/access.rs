//! Where programs on a server's machine find its address, its token and its logs, and which variables hold secrets.

use anagrammer_proto::command::Channel;
use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::time::Time;

/// The file in a server's state folder that has its URL, for clients on its machine.
pub const ADDRESS_FILE: &str = "address";
/// The file in a server's state folder that has its token.
pub const TOKEN_FILE: &str = "token";
/// The folder in a server's state folder that has one for each job's files.
pub const JOBS_FOLDER: &str = "jobs";
/// In the state folder: the content store's files, each named by its hash.
pub const BLOBS_FOLDER: &str = "blobs";
/// Gives the token to a server, a worker or a client.
pub const TOKEN_VARIABLE: &str = "ANAGRAMMER_TOKEN";
/// Gives the secret with which to log in to a Mesos master.
pub const SECRET_VARIABLE: &str = "ANAGRAMMER_MESOS_SECRET";
/// Gives the password of an outside queue from which a server takes jobs.
pub const QUEUE_PASSWORD_VARIABLE: &str = "QUEUE_PASSWORD";
/// The credentials for S3. A hook does not get the server's.
pub const S3_SECRET_VARIABLES: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
/// The variables that are never passed on to a job or a hook.
pub const SECRET_VARIABLES: [&str; 3] = [TOKEN_VARIABLE, SECRET_VARIABLE, QUEUE_PASSWORD_VARIABLE];

/// The folder, inside a server's state folder, that has a member's logs.
pub fn log_folder(Member { job, index }: Member) -> String {
    format!("{JOBS_FOLDER}/{job}/{index}")
}

/// The file, inside a server's state folder, that has one channel of the attempt that began at `started`.
pub fn log_file(member: Member, started: Time, channel: Channel) -> String {
    format!("{}/{}.{channel}", log_folder(member), started.0)
}

/// Where in a state folder a job's members have their stdin, in files that are named by their indexes.
pub fn stdin_folder(job: JobId) -> String {
    format!("{JOBS_FOLDER}/{job}/stdin")
}
