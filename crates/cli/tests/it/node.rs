//! The Node.js SDK.
