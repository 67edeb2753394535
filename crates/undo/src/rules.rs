//! Which paths are ignored. Ignore files are read only once a question needs them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::{Settings, git, is_cache};

/// The rules in force in one folder.
pub(crate) struct Rules {
    folder: PathBuf,
    parent: Option<Arc<Rules>>,
    global: Option<Arc<Path>>,
    own: OnceLock<Own>,
}

struct Own {
    patterns: Gitignore,
    is_repository: bool,
}

impl Rules {
    pub fn of_root(settings: &Settings) -> Arc<Self> {
        let config = settings.var("XDG_CONFIG_HOME").map(Path::to_owned);
        let config = config.or_else(|| Some(settings.var("HOME")?.join(".config")));
        let global: Option<Arc<Path>> = config.map(|config| config.join("git/ignore").into());
        let start = |folder: &Path| {
            Arc::new(Self {
                folder: folder.to_owned(),
                parent: None,
                global: global.clone(),
                own: OnceLock::new(),
            })
        };
        let top = git::top_of(&settings.root).unwrap_or(&settings.root);
        let mut rules = start(top);
        for name in settings.root.iter().skip(top.iter().count()) {
            let folder = rules.folder.join(name);
            // A repository that ignores the whole project, as one of dotfiles does, has no say inside it.
            rules = if rules.matches(&folder, true) {
                start(&folder)
            } else {
                rules.enter(Path::new(name))
            };
        }
        rules
    }

    /// The rules of the folder at `relative`, below this one.
    pub fn enter(self: &Arc<Self>, relative: &Path) -> Arc<Self> {
        relative.iter().fold(self.clone(), |parent, name| {
            let (folder, global) = (parent.folder.join(name), parent.global.clone());
            Arc::new(Self {
                folder,
                global,
                parent: Some(parent),
                own: OnceLock::new(),
            })
        })
    }

    /// Whether `path`, directly in this folder, is ignored. Well-known generated folders always are.
    pub fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        self.matches(path, is_folder) || is_folder && is_cache(path)
    }

    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let own = self.own.get_or_init(|| self.read());
        let found = own.patterns.matched(path, is_folder);
        match &self.parent {
            Some(parent) if found.is_none() && !own.is_repository => {
                parent.matches(path, is_folder)
            }
            _ => found.is_ignore(),
        }
    }

    fn read(&self) -> Own {
        let is_repository = self.folder.join(".git").exists();
        let global = self
            .global
            .as_deref()
            .filter(|_| is_repository)
            .map(Path::to_owned);
        let files = global
            .into_iter()
            .chain([".git/info/exclude", ".gitignore"].map(|name| self.folder.join(name)));
        let mut builder = GitignoreBuilder::new(&self.folder);
        for file in files.filter(|file| file.is_file()) {
            // A bad pattern ignores nothing, which only widens what is covered.
            builder.add(file);
        }
        Own {
            patterns: builder.build().unwrap_or_else(|_| Gitignore::empty()),
            is_repository,
        }
    }
}
