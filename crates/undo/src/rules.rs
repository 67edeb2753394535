//! What git ignores in a project.

// The rules come from `.gitignore` files, `.git/info/exclude` and `~/.config/git/ignore`. A folder
// that a command adds to them is treated as before until consort next starts.

pub(crate) use consort_disk::Rules;

use crate::Settings;

/// The rules in force in the project's root.
pub(crate) fn of_root(settings: &Settings) -> Rules {
    let config = match settings.var("XDG_CONFIG_HOME") {
        Some(config) => Some(config.to_owned()),
        None => settings.var("HOME").map(|home| home.join(".config")),
    };
    let root = &settings.root;
    let mut rules = Rules::of_git(config.map(|config| config.join("git/ignore")));
    rules.add_folders_above(root, consort_git::top_of(root).unwrap_or(root));
    rules.add_folder(root);
    rules
}
