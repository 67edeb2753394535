//! What an installer's output says of why it failed. Installers use one exit status for every cause.

const STALE_LOCKFILE: [&str; 11] = [
    "err_pnpm_outdated_lockfile",
    "err_pnpm_lockfile_config_mismatch",
    "your lockfile needs to be updated",
    "yn0028",
    "lockfile had changes",
    "needs to be updated, but `--locked`",
    "changed significantly since poetry.lock",
    "--locked was passed",
    "missing go.sum entry",
    "updates to go.mod needed",
    "because frozen mode is set",
];
const CACHE_MISS: [&str; 8] = [
    "enotcached",
    "err_pnpm_no_offline",
    "offline mode",
    "yn0080",
    "network was disabled",
    "network connectivity is disabled",
    "--offline was specified",
    "goproxy=off",
];
const NO_NETWORK: [&str; 15] = [
    "eai_again",
    "enotfound",
    "enetunreach",
    "econnrefused",
    "econnreset",
    "etimedout",
    "connectionrefused",
    "connection refused",
    "network is unreachable",
    "could not resolve host",
    "name resolution",
    "dns error",
    "dial tcp",
    "all attempts to connect",
    "could not reach host",
];

pub(super) fn blames_lockfile(output: &str) -> bool {
    says(output, &STALE_LOCKFILE)
}

/// Whether an installer that was told to stay offline needed something that its cache lacks.
pub fn missed_cache(output: &str) -> bool {
    says(output, &CACHE_MISS)
}

/// Whether an installer could not reach its registry.
pub fn lacks_network(output: &str) -> bool {
    says(output, &NO_NETWORK)
}

fn says(output: &str, phrases: &[&str]) -> bool {
    let output = output.to_ascii_lowercase();
    // Python's `ModuleNotFoundError` and `FileNotFoundError` hold the letters of `ENOTFOUND`.
    let begins_word = |at: usize| !output[..at].ends_with(|before: char| before.is_alphabetic());
    phrases
        .iter()
        .any(|phrase| output.match_indices(phrase).any(|(at, _)| begins_word(at)))
}
