//! Lets a signal end consort while nobody reads its output.
//!
//! A signal only asks the work to stop, and a front end that is stuck in a write never gets to close it. So once a
//! signal has come, a stream that stays full is pointed at `/dev/null`, and consort ends in the usual orderly way.

use std::{
    fs::File,
    io,
    os::fd::BorrowedFd,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Signal, getpid, kill_process},
    stdio,
};
use tokio::signal::unix::{SignalKind, signal};

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// A reader that is only slow has this many looks in a row to make room.
const MOST_LOOKS: u32 = 20;
/// Has no other use here. Its handler does nothing but have a blocked write start again.
const NUDGE: Signal = Signal::URG;

static WAS_ABANDONED: AtomicBool = AtomicBool::new(false);

/// Whether some output was thrown away.
pub fn was_abandoned() -> bool {
    WAS_ABANDONED.load(Ordering::SeqCst)
}

/// For a front end that writes on the main thread and handles `signals` itself. They no longer kill the process.
pub fn abandon_after(signals: &[SignalKind]) -> io::Result<()> {
    for kind in signals {
        let mut stream = signal(*kind)?;
        tokio::spawn(async move {
            stream.recv().await;
            let _ = tokio::join!(
                abandon_when_stalled(stdio::stdout(), stdio::dup2_stdout),
                abandon_when_stalled(stdio::stderr(), stdio::dup2_stderr),
            );
        });
    }
    Ok(())
}

async fn abandon_when_stalled(
    stream: BorrowedFd<'static>,
    replace: fn(File) -> rustix::io::Result<()>,
) -> io::Result<()> {
    let mut looks = 0;
    while looks < MOST_LOOKS {
        tokio::time::sleep(LOOK_EVERY).await;
        let mut watched = [PollFd::new(&stream, PollFlags::OUT)];
        let is_full = poll(&mut watched, Some(&Timespec::default())) == Ok(0);
        looks = if is_full { looks + 1 } else { 0 };
    }
    WAS_ABANDONED.store(true, Ordering::SeqCst);
    replace(File::options().write(true).open("/dev/null")?)?;
    // A write that is under way still waits for the old stream. The kernel gives a signal to the main thread first.
    let _handler = signal(SignalKind::from_raw(NUDGE.as_raw()))?;
    Ok(kill_process(getpid(), NUDGE)?)
}
