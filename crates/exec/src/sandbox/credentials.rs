//! How the sandbox covers the usual places of credentials.

use std::path::PathBuf;

use consort_common::credentials::places;

use super::rules::Access;
use crate::Settings;

pub(super) fn existing(settings: &Settings) -> Vec<(PathBuf, Access)> {
    let variable = |wanted: &str| {
        let (_, value) = settings.env.iter().rfind(|(name, _)| name == wanted)?;
        Some(PathBuf::from(value))
    };
    let mut found = Vec::new();
    for place in places(settings.home.as_deref(), variable) {
        // A link to /dev/null must stay usable.
        let metadata = place.path.metadata();
        if !metadata.is_ok_and(|it| it.is_file() || it.is_dir()) {
            continue;
        }
        let access = if place.is_opened_at_start {
            Access::Blank
        } else {
            Access::Hidden
        };
        found.push((place.path, access));
    }
    found
}
