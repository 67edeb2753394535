//! `consort acp`, as an editor uses it.
