//! Runs real git, Python, Node.js and cargo on projects in temporary folders.

mod branch;
mod crashes;
mod dependencies;
mod ignored;
mod landing;
mod merge_cases;
mod merging;
mod mirror;
mod project;
mod sandbox;
mod snapshots;
mod trees;
