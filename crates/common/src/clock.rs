//! Waiting that does not hold a pause of this process against whatever is waited for.
//!
//! While a machine sleeps, or the process is stopped, nobody could have been heard. On waking, a timer would fire before
//! the answer that arrived meanwhile is read.

use std::{pin::pin, time::Duration};

use tokio::time::{Instant, error::Elapsed};

/// A timer that is this late shows a pause, rather than a busy machine.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

/// Whether a wait of `length` that `began` then has run so far over that the process must have been paused.
pub fn overslept(began: Instant, length: Duration) -> bool {
    began.elapsed() > length.saturating_add(SHORTEST_PAUSE)
}

/// As [`tokio::time::timeout`], but the time starts again if it ran out during a pause.
pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, Elapsed> {
    let mut work = pin!(work);
    loop {
        let began = Instant::now();
        match tokio::time::timeout(limit, &mut work).await {
            Err(_) if overslept(began, limit) => {}
            outcome => return outcome,
        }
    }
}
