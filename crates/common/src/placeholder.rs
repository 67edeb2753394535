//! The marks of what the sandbox puts at a protected path that is missing, while its processes run.

/// The mode that tells a placeholder folder from one of the user's: sticky, yet not shared.
pub const MODE: u32 = 0o1755;

/// Where a placeholder link points: to nothing on the host, and to an empty read-only folder in the sandbox.
pub const TARGET: &str = "/dev/.consort-placeholder";

/// Whether this is a placeholder's mode. It looks only at the bits that a umask leaves alone.
pub fn is_its_mode(mode: u32) -> bool {
    mode & 0o1022 == MODE & 0o1022
}
