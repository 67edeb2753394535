//! `consort eval`.
