//! Tells whether a path lies in one of the usual places of credentials.

use std::path::{Path, PathBuf};

use consort_common::credentials::places;

/// The places as they are named and as links resolve them. Sorted, and none lies inside another.
#[derive(Debug)]
pub struct CredentialPlaces(Vec<PathBuf>);

impl CredentialPlaces {
    pub fn new(home: Option<&Path>, variables: &[(String, String)]) -> CredentialPlaces {
        let variable = |wanted: &str| {
            let (_, value) = variables.iter().rfind(|(name, _)| name == wanted)?;
            Some(PathBuf::from(value))
        };
        let mut paths = Vec::new();
        for place in places(home, variable) {
            // Managers of dotfiles make these links, and tools are given real paths.
            if let Ok(target) = place.path.canonicalize()
                && !target.starts_with("/dev")
            {
                paths.push(target);
            }
            paths.push(place.path);
        }
        paths.sort();
        paths.dedup_by(|later, kept| later.starts_with(kept));
        CredentialPlaces(paths)
    }

    pub fn contains(&self, path: &Path) -> bool {
        let after = self.0.partition_point(|place| place.as_path() <= path);
        self.0[..after]
            .last()
            .is_some_and(|place| path.starts_with(place))
    }
}
