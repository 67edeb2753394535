//! A conversation's timeline, as a page or in Chrome's trace format.
