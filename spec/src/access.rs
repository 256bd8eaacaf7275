//! Where a client finds a server's address and token, and which variables hold secrets.

/// The file in a server's state folder that has its URL, for clients on its machine.
pub const ADDRESS_FILE: &str = "address";
/// The file in a server's state folder that has its token.
pub const TOKEN_FILE: &str = "token";
/// Gives the token to a server, a worker or a client.
pub const TOKEN_VARIABLE: &str = "ANAGRAMMER_TOKEN";
/// Gives the secret with which to log in to a Mesos master.
pub const SECRET_VARIABLE: &str = "ANAGRAMMER_MESOS_SECRET";
/// Gives the password of an outside queue from which a server takes jobs.
pub const QUEUE_PASSWORD_VARIABLE: &str = "QUEUE_PASSWORD";
/// The variables that are never passed on to a job or a hook.
pub const SECRET_VARIABLES: [&str; 3] = [TOKEN_VARIABLE, SECRET_VARIABLE, QUEUE_PASSWORD_VARIABLE];
