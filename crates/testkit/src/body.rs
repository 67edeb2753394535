//! A response body that is written one event at a time and can end badly.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use hyper::body::{Bytes, Frame};

use crate::state::Flight;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    /// The body is a whole reply.
    Delivered,
    /// The body ends cleanly and is no whole reply.
    Closed,
    Hang,
    Cut,
}

pub(crate) struct Body {
    frames: VecDeque<String>,
    ending: Ending,
    flight: Option<Flight>,
    flush: bool,
}

impl Body {
    pub fn new(frames: Vec<String>, ending: Ending, flight: Option<Flight>) -> Self {
        Self {
            frames: frames
                .into_iter()
                .filter(|frame| !frame.is_empty())
                .collect(),
            ending,
            flight,
            flush: true,
        }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        // hyper writes out what it holds only when the body is pending.
        if std::mem::take(&mut self.flush) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let frame = self.frames.pop_front();
        let closes = matches!(self.ending, Ending::Delivered | Ending::Closed);
        // The flight ends before the last frame leaves, so a client that has read it finds the record complete.
        if self.frames.is_empty()
            && closes
            && let Some(mut flight) = self.flight.take()
        {
            flight.delivered = self.ending == Ending::Delivered;
        }
        self.flush = frame.is_some() && !(closes && self.frames.is_empty());
        match (frame, self.ending) {
            (Some(frame), _) => Poll::Ready(Some(Ok(Frame::data(frame.into())))),
            (None, Ending::Delivered | Ending::Closed) => Poll::Ready(None),
            (None, Ending::Hang) => Poll::Pending,
            (None, Ending::Cut) => Poll::Ready(Some(Err(io::ErrorKind::ConnectionAborted.into()))),
        }
    }
}
