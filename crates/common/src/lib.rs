//! What several of consort's crates must do in the same way. It knows none of them.

pub mod address;
pub mod claim;
pub mod clock;
pub mod credentials;
pub mod decode;
mod log;
pub mod paths;
pub mod placeholder;
pub mod text;
pub mod wildcard;
mod wsl;

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{SystemTime, UNIX_EPOCH},
};

pub use log::LogError;

/// Locks even after a panic elsewhere, which has been reported and must not take the other agents down.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Milliseconds since 1970.
pub fn now_ms() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_millis() as u64
}
