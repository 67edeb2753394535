//! What commands are shown of the files of settings that are closed to them: `.env` files and the shells' profiles.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use consort_common::{credentials, lock};
use consort_secrets::{FileView, StandIns, is_unchanged_copy, label_as_copy};

use super::files::FilePolicy;
use super::inventory::Inventory;
use crate::paths::{file_name, real};
use crate::secrets::{
    Found, InHome, InProject, Surroundings, Syntax, local_ports, read_whole, syntax_of, view,
};
use crate::{Mode, Policy, SandboxPaths};

/// Making a view may search the project's code, so each is kept for as long as its file stays the same.
#[derive(Default)]
pub struct ViewCache {
    stand_ins: StandIns,
    /// Each file's text, and its view.
    files: HashMap<PathBuf, (String, Option<String>)>,
}

impl std::fmt::Debug for ViewCache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ViewCache").finish_non_exhaustive()
    }
}

/// A file as commands may see it.
struct Shown {
    text: String,
    /// Whether that is all of it.
    is_whole: bool,
}

impl Policy {
    /// The ports of this machine at which the user's `.env` files name a server, such as a database. It walks nothing.
    pub fn service_ports(&self) -> Vec<u16> {
        let user = self.originals().last().unwrap_or(self);
        let allowed = user.allowed();
        let files = user.files(&allowed);
        let inventory = user.inventory.known(files);
        let mut ports = Vec::new();
        for path in &inventory.secrets {
            if syntax_for(path, files, &inventory).is_some() {
                ports.extend(local_ports(&read_whole(path).unwrap_or_default()));
            }
        }
        ports.sort_unstable();
        ports.dedup();
        ports
    }

    /// The user's `.env` files, each at its place in this policy's tree, which is made without them. One that is closed
    /// to commands has the text that the tree is to hold. The paths' folders need not exist. Empty outside a tree.
    pub fn views_for_tree(&self) -> Vec<FileView> {
        let mut views = Vec::new();
        let Some(user) = self.originals().last() else {
            return views;
        };
        let tops = [user, self].map(|policy| consort_git::top_of(&policy.settings.root));
        let [Some(users_top), Some(own_top)] = tops else {
            return views;
        };
        let allowed = user.allowed();
        let files = user.files(&allowed);
        // With no sandbox there is nothing to hide, and so no reason to wait for a walk.
        let inventory = if self.mode() == Mode::Full {
            user.inventory.known(files)
        } else {
            user.inventory.current(files)
        };
        for secret in &inventory.secrets {
            let Some(syntax) = syntax_for(secret, files, &inventory) else {
                continue;
            };
            let mut text = None;
            if files.hides(secret, &inventory.links) {
                text = Some(match show(secret, syntax, files, &inventory) {
                    Some(shown) if is_unchanged_copy(&shown.text) => shown.text,
                    Some(shown) => label_as_copy(shown.text, false),
                    None => continue,
                });
            }
            let links = inventory.links.iter().filter(|it| it.target == *secret);
            for name in links.map(|link| &link.path).chain([secret]) {
                if let Ok(relative) = name.strip_prefix(users_top) {
                    views.push(FileView {
                        path: own_top.join(relative),
                        origin: name.clone(),
                        text: text.clone(),
                        is_profile: false,
                    });
                }
            }
        }
        views
    }
}

/// Gives the hidden files of settings their views, and uncovers those that hold no secret.
pub fn add(files: FilePolicy, inventory: &Inventory, paths: &mut SandboxPaths) {
    for secret in &inventory.secrets {
        if !paths.hidden.contains(secret) {
            continue;
        }
        let Some(shown) = syntax_for(secret, files, inventory)
            .and_then(|syntax| show(secret, syntax, files, inventory))
        else {
            continue;
        };
        if shown.is_whole {
            paths.hidden.retain(|path| path != secret);
        } else {
            paths.views.push(in_place(secret, shown, false));
        }
    }
    for view in files.policy.views_for_tree() {
        // A file that the worker has changed is its own.
        let is_copy = read_whole(&view.path).is_some_and(|text| is_unchanged_copy(&text));
        if is_copy && real(&view.path) == view.path {
            paths.views.push(view);
        }
    }
    if files.policy.original.is_none() {
        paths.views.extend(profiles(files, inventory));
    }
}

fn profiles(files: FilePolicy, inventory: &Inventory) -> Vec<FileView> {
    let mut views = Vec::new();
    let Some(home) = &files.settings.home else {
        return views;
    };
    let surroundings = InHome {
        variables: &files.policy.variables,
    };
    for name in credentials::PROFILES {
        let Ok(path) = home.join(name).canonicalize() else {
            continue;
        };
        if files.in_project(&path) || files.denial(&path, &inventory.links, false).is_some() {
            continue;
        }
        if let Some(text) = read_whole(&path)
            && let Some(shown) = cached(&path, &text, Syntax::Profile, files, &surroundings)
        {
            views.push(in_place(&path, shown, true));
        }
    }
    views
}

fn in_place(path: &Path, shown: Shown, is_profile: bool) -> FileView {
    FileView {
        path: path.to_owned(),
        origin: path.to_owned(),
        text: Some(shown.text),
        is_profile,
    }
}

/// `None` if the file is another kind of secret, or is closed for another reason too.
fn syntax_for(path: &Path, files: FilePolicy, inventory: &Inventory) -> Option<Syntax> {
    if files.denial(path, &inventory.links, false).is_some() || files.policy.is_always_hidden(path)
    {
        return None;
    }
    if files.is_secret(path) {
        return syntax_of(file_name(path));
    }
    // Commands can make links, so one must not have a file read in a laxer way than another does.
    let links = inventory.links.iter().filter(|link| link.target == path);
    let mut syntaxes = links.map(|link| syntax_of(file_name(&link.path)));
    let first = syntaxes.next()??;
    syntaxes.all(|it| it == Some(first)).then_some(first)
}

fn show(path: &Path, syntax: Syntax, files: FilePolicy, inventory: &Inventory) -> Option<Shown> {
    let policy = files.policy;
    let text = read_whole(path)?;
    let surroundings = InProject {
        path,
        text: &text,
        root: &policy.originals().last().unwrap_or(policy).settings.root,
        templates: &inventory.templates,
        code: &policy.learned.committed,
        variables: &policy.variables,
        found: Found::default(),
    };
    cached(path, &text, syntax, files, &surroundings)
}

fn cached(
    path: &Path,
    text: &str,
    syntax: Syntax,
    files: FilePolicy,
    surroundings: &dyn Surroundings,
) -> Option<Shown> {
    let cache = &mut *lock(&files.policy.learned.views);
    if cache.files.get(path).is_none_or(|(known, _)| known != text) {
        let made = view(text, syntax, surroundings, &mut cache.stand_ins);
        cache.files.insert(path.to_owned(), (text.to_owned(), made));
    }
    let shown = cache.files[path].1.clone()?;
    Some(Shown {
        is_whole: shown == text,
        text: shown,
    })
}
