//! How many runs of a check go on at once.
//!
//! A suite that keeps every core busy gains nothing from company, while one that mostly waits can have a lot. So the
//! width follows from what the last run cost, and from how idle the machine was meanwhile.

use std::time::{Duration, Instant};

use tokio::sync::watch;

/// Two runs are always allowed: a baseline and a change, or a change's new tests and its old ones.
const MIN_WIDTH: usize = 2;
const MAX_WIDTH: usize = 64;
/// What one run is taken to need.
const MEMORY_FOR_A_RUN: u64 = 512 << 20;

pub(super) struct Slots(watch::Sender<State>);

struct State {
    running: usize,
    width: usize,
    /// Runs that have the machine to themselves, or wait to.
    exclusive: usize,
    /// Runs would get in each other's way.
    is_serial: bool,
}

/// The right to run. It ends when dropped.
pub(super) struct Slot<'a> {
    slots: &'a Slots,
    is_running: bool,
    is_exclusive: bool,
}

impl Default for Slots {
    fn default() -> Self {
        Self(watch::Sender::new(State {
            running: 0,
            width: MIN_WIDTH,
            exclusive: 0,
            is_serial: false,
        }))
    }
}

impl State {
    fn width(&self) -> usize {
        if self.is_serial { 1 } else { self.width }
    }
}

impl Slots {
    pub fn width(&self) -> usize {
        self.0.borrow().width()
    }

    pub fn has_room(&self) -> bool {
        let state = self.0.borrow();
        state.running < state.width()
    }

    /// Waits for room. An exclusive run waits until no other is running, and keeps later ones out.
    pub async fn take(&self, is_exclusive: bool) -> Slot<'_> {
        let mut slot = Slot {
            slots: self,
            is_running: false,
            is_exclusive,
        };
        self.0
            .send_modify(|state| state.exclusive += usize::from(is_exclusive));
        let mut changes = self.0.subscribe();
        loop {
            slot.is_running = self.0.send_if_modified(|state| {
                let has_room = if is_exclusive {
                    state.running == 0
                } else {
                    state.exclusive == 0 && state.running < state.width()
                };
                state.running += usize::from(has_room);
                has_room
            });
            if slot.is_running {
                return slot;
            }
            // The sender is `self`, so the channel stays open.
            changes.changed().await.ok();
        }
    }

    /// For runs on a runner, where this machine's cores say nothing.
    pub fn set_width(&self, width: usize) {
        self.0
            .send_modify(|state| state.width = width.min(MAX_WIDTH));
    }

    /// From now on, one run at a time.
    pub fn serialise(&self) {
        self.0.send_modify(|state| state.is_serial = true);
    }

    /// Sets the width from a whole run, which took `cost` of processor time.
    pub fn learn(&self, meter: &Meter, cost: Duration) {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut spare = (meter.elapsed() * cores as u32).saturating_sub(cost);
        if let Some(then) = meter.idle
            && let Some(now) = idle_time()
        {
            spare = spare.min(now.saturating_sub(then));
        }
        let most = usize::try_from(memory() / MEMORY_FOR_A_RUN).unwrap_or(MAX_WIDTH);
        let width = width_for(cost, spare, most);
        tracing::debug!(?cost, ?spare, width, "measured a run of the check");
        self.0.send_modify(|state| {
            // Runs that share the machine leave less of it idle, which is no reason to have fewer.
            if state.running <= MIN_WIDTH || width > state.width {
                state.width = width;
            }
        });
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.slots.0.send_modify(|state| {
            state.running -= usize::from(self.is_running);
            state.exclusive -= usize::from(self.is_exclusive);
        });
    }
}

/// The state of the machine as a run began.
pub(super) struct Meter {
    began: Instant,
    idle: Option<Duration>,
}

impl Meter {
    pub fn start() -> Self {
        Self {
            began: Instant::now(),
            idle: idle_time(),
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }
}

/// As many runs as would have fitted into the processor time that one of them left `spare`.
fn width_for(cost: Duration, spare: Duration, most: usize) -> usize {
    let more = spare.as_millis() / cost.as_millis().max(1);
    let width = usize::try_from(more + 1).unwrap_or(MAX_WIDTH);
    width.min(most).clamp(MIN_WIDTH, MAX_WIDTH)
}

/// How long the cores have been idle, all added up. Only Linux says.
fn idle_time() -> Option<Duration> {
    let text = std::fs::read_to_string("/proc/uptime").ok()?;
    let seconds = text.split_whitespace().nth(1)?.parse().ok()?;
    Duration::try_from_secs_f64(seconds).ok()
}

fn memory() -> u64 {
    // SAFETY: `sysconf` only reads values of the system.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    // SAFETY: as above.
    let size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
    u64::try_from(pages).unwrap_or(0) * u64::try_from(size).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn an_idle_suite_gets_company_and_a_busy_one_does_not() {
        let seconds = Duration::from_secs;
        assert_eq!(width_for(seconds(20), seconds(0), 64), 2);
        assert_eq!(width_for(seconds(10), seconds(70), 64), 8);
        assert_eq!(width_for(Duration::ZERO, seconds(20), 16), 16);
    }

    #[test]
    fn an_exclusive_run_waits_for_the_others_and_keeps_later_ones_out() {
        let slots = Slots::default();
        let first = slots.take(false).now_or_never().unwrap();
        let mut exclusive = Box::pin(slots.take(true));
        assert!((&mut exclusive).now_or_never().is_none());
        assert!(slots.take(false).now_or_never().is_none());

        drop(first);
        drop(exclusive.now_or_never().unwrap());

        assert!(slots.take(false).now_or_never().is_some());
    }
}
