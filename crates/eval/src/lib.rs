//! Evaluations of coding agents, decided by tests.
