//! Decides whether a job is `here` or `fresh`. That depends on the job, on who submits it and on how the server was
//! started, and never on who is connected.

use anagrammer_proto::api::{Account, Placement, PlacementQuery};

/// What the decision takes from the server.
pub struct Setup {
    /// The server's own user and machine.
    pub account: Account,
    /// It runs jobs itself, has no master, and listens on loopback only.
    pub is_for_this_machine: bool,
    /// It starts workers that have its folders, as Slurm's nodes do.
    pub shares_folders: bool,
}

/// A flag wins. Without one, only the server's own user's jobs can be `here`.
pub fn decide(query: &PlacementQuery, server: &Setup) -> Result<Placement, String> {
    let is_same_machine = query.account.as_ref().is_some_and(|account| account.is_on_machine_of(&server.account));
    let is_same_account = query.account.as_ref() == Some(&server.account);
    let here = match (query.here, query.fresh) {
        (true, true) => return Err("a job is here or fresh, not both".into()),
        (true, false) => true,
        (false, true) => false,
        (false, false) => is_same_account && (server.is_for_this_machine || server.shares_folders || query.local),
    };
    Ok(Placement { here, is_same_machine, is_same_account })
}

#[test]
fn a_flag_wins_then_another_user_or_machine_then_the_servers_setup() {
    let own = Account { host: "a".into(), machine: "1".into(), uid: 1000 };
    let other_user = Account { uid: 1001, ..own.clone() };
    let namesake = Account { machine: "2".into(), ..own.clone() };
    for (is_for_this_machine, shares_folders) in [(true, false), (false, true), (false, false)] {
        let server = Setup { account: own.clone(), is_for_this_machine, shares_folders };
        for account in [Some(&own), Some(&other_user), Some(&namesake), None] {
            let is_here = |here, fresh| {
                decide(&PlacementQuery { here, fresh, local: false, account: account.cloned() }, &server)
                    .map(|placement| placement.here)
            };
            assert_eq!(is_here(false, false), Ok((is_for_this_machine || shares_folders) && account == Some(&own)));
            assert_eq!(is_here(true, false), Ok(true));
            assert_eq!(is_here(false, true), Ok(false));
            assert!(is_here(true, true).is_err());
        }
    }
}
