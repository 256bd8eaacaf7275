//! Every kind of job that this program has.

use std::sync::LazyLock;

use anagrammer_kinds::Registered;
use anagrammer_spec::kind::KindInfo;

/// For those who run them.
pub fn all() -> impl Iterator<Item = &'static Registered> {
    anagrammer_workloads::KINDS.iter().chain(anagrammer_kinds::KINDS)
}

/// For those who pass jobs on and do not run them.
pub fn infos() -> &'static [KindInfo] {
    static INFOS: LazyLock<Vec<KindInfo>> = LazyLock::new(|| all().map(|kind| kind.info).collect());
    &INFOS
}
