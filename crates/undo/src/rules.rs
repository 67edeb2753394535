//! What git ignores in a project.

use std::path::Path;

pub(crate) use consort_disk::Rules;

use crate::Settings;

/// The rules in force in the project's root.
pub(crate) fn of_root(settings: &Settings) -> Rules {
    let config = settings.var("XDG_CONFIG_HOME").map(Path::to_owned);
    let config = config.or_else(|| Some(settings.var("HOME")?.join(".config")));
    let root = &settings.root;
    let mut rules = Rules::of_git(config.map(|config| config.join("git/ignore")));
    rules.add_folders_above(root, consort_git::top_of(root).unwrap_or(root));
    rules.add_folder(root);
    rules
}
