//! `consort trace`.
