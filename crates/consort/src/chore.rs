//! Background work that a client's conversations share, so that a thousand of them do not start a thousand threads.

use std::sync::{Arc, Mutex};

use consort_engine::lock;

/// One kind of work. At most one thread does it, and takes all waiting requests at once, so one look at the project
/// answers them all. That look always begins after the requests were made.
pub(crate) struct Chore<R> {
    /// `None` while no thread runs.
    waiting: Arc<Mutex<Option<Vec<R>>>>,
}

impl<R> Default for Chore<R> {
    fn default() -> Self {
        Self {
            waiting: Arc::default(),
        }
    }
}

impl<R: Send + 'static> Chore<R> {
    /// Every caller must give the same `serve`.
    pub fn request(&self, request: R, serve: fn(Vec<R>)) {
        let mut waiting = lock(&self.waiting);
        if let Some(requests) = &mut *waiting {
            return requests.push(request);
        }
        let queue = self.waiting.clone();
        let take = move || {
            let mut waiting = lock(&queue);
            waiting
                .take()
                .filter(|requests| !requests.is_empty())
                .inspect(|_| *waiting = Some(Vec::new()))
        };
        // A plain thread, because exit waits for the runtime's blocking tasks.
        let thread = std::thread::Builder::new().spawn(move || {
            while let Some(requests) = take() {
                let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| serve(requests)));
            }
        });
        *waiting = thread.ok().map(|_| vec![request]);
    }
}
