//! Where the user's package managers keep what they download, and the settings that they need in the sandbox.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use consort_common::LogError;

use crate::Settings;
use crate::environment::Variables;
use crate::invocation::make_private_dir;

/// The settings of the user's `.npmrc` that decide what an install fetches and runs. None is a credential.
const NPM_SETTINGS: [&str; 12] = [
    "registry",
    "cafile",
    "strict-ssl",
    "ignore-scripts",
    "before",
    "min-release-age",
    "minimum-release-age",
    "save-exact",
    "save-prefix",
    "omit-lockfile-registry-resolved",
    "audit",
    "fund",
];

/// What is found out once for a shell.
#[derive(Default)]
pub(super) struct Packages {
    /// The folders of downloaded packages. They need not exist.
    pub stores: Vec<PathBuf>,
    /// A folder of files that stand in for the user's settings, which commands may read.
    pub settings_folder: Option<PathBuf>,
    /// A file there.
    pub npm_settings: Option<PathBuf>,
    /// Set if the project uses pnpm.
    pub pnpm_store: Option<PathBuf>,
    /// Yarn 1's, among the stores. It fetches every package that is not there, even to add one.
    #[cfg(target_os = "linux")]
    pub yarn_cache: Option<PathBuf>,
    /// Holds Cargo's stores.
    #[cfg(target_os = "linux")]
    pub cargo_home: Option<PathBuf>,
    /// Go's, among the stores.
    go_stores: Vec<PathBuf>,
}

struct User<'a> {
    variables: Variables,
    home: &'a Path,
}

impl Packages {
    /// Whether Go has downloaded nothing for the user so far, which leaves no folder to cover.
    pub fn lacks_go_store(&self) -> bool {
        !self.go_stores.is_empty() && !self.go_stores.iter().any(|store| store.is_dir())
    }

    /// The user's cache of Go modules.
    #[cfg(target_os = "linux")]
    pub fn go_modules(&self) -> Option<PathBuf> {
        match &self.go_stores[..] {
            [] => None,
            [usual] => Some(usual.join("mod")),
            [.., moved] => Some(moved.clone()),
        }
    }

    pub fn find(settings: &Settings) -> Self {
        let mut packages = Self::default();
        let Some(home) = &settings.home else {
            return packages;
        };
        let user = User {
            variables: settings.env.iter().cloned().collect(),
            home,
        };
        let uses = |name: &str| uses(&settings.project, name);

        let cargo = user.path("CARGO_HOME", ".cargo");
        for name in ["registry", "git"] {
            let store = cargo.join(name);
            if cargo.is_dir() && uses("Cargo.toml") {
                fs::create_dir_all(&store).log_error("create Cargo's store");
            }
            packages.stores.push(store);
        }
        #[cfg(target_os = "linux")]
        packages.cargo_home.replace(cargo);

        #[cfg(target_os = "linux")]
        if uses("package.json") {
            let cache = user.yarn_cache();
            packages.stores.push(cache.clone());
            packages.yarn_cache = Some(cache);
        }

        packages.go_stores = user.go_stores();
        packages.stores.extend_from_slice(&packages.go_stores);

        // It holds the hooks' environments, and unstaged changes while the hooks run.
        if uses(".pre-commit-config.yaml") {
            let usual = user.path("XDG_CACHE_HOME", ".cache").join("pre-commit");
            let store = user.variable("PRE_COMMIT_HOME").unwrap_or(usual);
            fs::create_dir_all(&store).log_error("create pre-commit's store");
            packages.stores.push(store);
        }

        // Its environments lie beside these, so the folder as a whole cannot be given a stand-in.
        if uses("poetry.lock") {
            let usual = user.path("XDG_CACHE_HOME", ".cache").join("pypoetry");
            let caches = user.variable("POETRY_CACHE_DIR").unwrap_or(usual);
            for name in ["cache", "artifacts"] {
                fs::create_dir_all(caches.join(name)).log_error("create Poetry's store");
                packages.stores.push(caches.join(name));
            }
        }

        let npmrc =
            fs::read_to_string(user.path("npm_config_userconfig", ".npmrc")).unwrap_or_default();
        if uses("pnpm-lock.yaml") || uses("pnpm-workspace.yaml") {
            let store = user.pnpm_store(&npmrc);
            fs::create_dir_all(&store).log_error("create pnpm's store");
            packages.stores.push(store.clone());
            packages.pnpm_store = Some(store);
        }

        let public = public_npm_settings(&npmrc);
        let folder = settings.cache.join("settings");
        let file = folder.join("npmrc");
        if !public.is_empty()
            && publish(&folder, &file, &public, 0o600)
                .log_error("copy npm's settings")
                .is_some()
        {
            packages.settings_folder = Some(folder);
            packages.npm_settings = Some(file);
        }
        packages
    }
}

impl User<'_> {
    fn variable(&self, wanted: &str) -> Option<PathBuf> {
        let (_, value) = self
            .variables
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
        Some(PathBuf::from(value)).filter(|path| path.is_absolute())
    }

    fn path(&self, variable: &str, in_home: &str) -> PathBuf {
        self.variable(variable)
            .unwrap_or_else(|| self.home.join(in_home))
    }

    /// The first holds the checksum database, and usually the modules too.
    fn go_stores(&self) -> Vec<PathBuf> {
        let usual_file = if cfg!(target_os = "macos") {
            self.home.join("Library/Application Support/go/env")
        } else {
            self.path("XDG_CONFIG_HOME", ".config").join("go/env")
        };
        let saved =
            fs::read_to_string(self.variable("GOENV").unwrap_or(usual_file)).unwrap_or_default();
        let setting = |name: &str| {
            self.variable(name)
                .or_else(|| Some(value_in(&saved, name)?.into()))
        };
        let paths = setting("GOPATH").unwrap_or_else(|| self.home.join("go"));
        let mut stores: Vec<_> = std::env::split_paths(OsStr::new(&paths))
            .take(1)
            .map(|first| first.join("pkg"))
            .collect();
        if let Some(modules) = setting("GOMODCACHE") {
            stores.push(modules);
        }
        stores
    }

    #[cfg(target_os = "linux")]
    fn yarn_cache(&self) -> PathBuf {
        // Yarn keeps root's cache out of the home folder.
        let home = if rustix::process::getuid().is_root() {
            Path::new("/usr/local/share")
        } else {
            self.home
        };
        let caches = self.variable("XDG_CACHE_HOME");
        let usual = caches.unwrap_or_else(|| home.join(".cache")).join("yarn");
        self.variable("YARN_CACHE_FOLDER").unwrap_or(usual)
    }

    fn pnpm_store(&self, npmrc: &str) -> PathBuf {
        let [config, data] = if cfg!(target_os = "macos") {
            ["Library/Preferences", "Library"]
        } else {
            [".config", ".local/share"]
        };
        let config = self.path("XDG_CONFIG_HOME", config).join("pnpm/rc");
        let own = fs::read_to_string(config).unwrap_or_default();
        if let Some(store) = self.variable("npm_config_store_dir") {
            return store;
        }
        if let Some(store) = value_in(npmrc, "store-dir").or_else(|| value_in(&own, "store-dir")) {
            return self.home.join(store.strip_prefix("~/").unwrap_or(store));
        }
        let data = self.path("XDG_DATA_HOME", data).join("pnpm");
        self.variable("PNPM_HOME").unwrap_or(data).join("store")
    }
}

/// The files of this name in the project, in a folder at its top, or above it.
pub(super) fn files_named(project: &Path, name: &str) -> impl Iterator<Item = PathBuf> {
    let inner = fs::read_dir(project).into_iter().flatten().flatten();
    let around = project.ancestors().map(Path::to_owned);
    let folders = around.chain(inner.map(|entry| entry.path()));
    folders
        .map(move |folder| folder.join(name))
        .filter(|file| file.is_file())
}

pub(super) fn uses(project: &Path, name: &str) -> bool {
    files_named(project, name).next().is_some()
}

/// The lines of the form `name = value`.
fn assignments(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines()
        .filter_map(|line| line.split_once('='))
        .map(|(name, value)| (name.trim(), value.trim()))
}

fn value_in<'a>(text: &'a str, wanted: &str) -> Option<&'a str> {
    let (_, value) = assignments(text)
        .filter(|(name, _)| *name == wanted)
        .last()?;
    Some(value)
}

/// The user's `.npmrc` is hidden for its tokens. Without its registries, npm would ask a public one for private names.
pub(super) fn public_npm_settings(npmrc: &str) -> String {
    let mut public = String::new();
    for (name, value) in assignments(npmrc) {
        let is_scope = name.starts_with('@') && name.ends_with(":registry");
        if !is_scope && !NPM_SETTINGS.contains(&name) {
            continue;
        }
        let mut value = value.trim_matches(['"', '\'']).to_owned();
        if let Ok(mut url) = url::Url::parse(&value)
            && url.set_password(None).is_ok()
            && url.set_username("").is_ok()
        {
            // Some registries take their token in the path or the query.
            url.set_query(None);
            if url.path().split('/').any(looks_like_token) {
                url.set_path("/");
            }
            value = url.into();
        }
        public += &format!("{name}={value}\n");
    }
    public
}

fn looks_like_token(segment: &str) -> bool {
    segment.len() >= 16 && consort_secrets::is_random(segment.as_bytes())
}

/// Other shells of the project may be reading the file, so it is replaced in one step.
pub(super) fn publish(folder: &Path, file: &Path, text: &str, mode: u32) -> io::Result<()> {
    if fs::read_to_string(file).is_ok_and(|old| old == text) {
        return Ok(());
    }
    make_private_dir(folder)?;
    let draft = folder.join(format!("draft-{:016x}", fastrand::u64(..)));
    fs::write(&draft, text)?;
    fs::set_permissions(&draft, fs::Permissions::from_mode(mode))?;
    fs::rename(draft, file)
}

#[cfg(test)]
mod tests {
    use super::public_npm_settings;

    #[test]
    fn a_registry_is_passed_on_without_a_token_in_its_address() {
        let npmrc = "registry=https://npm.example/q8Zr3Kx7Lm2Vb9Tn4Wd6/me/
                     @a:registry=https://me:word@npm.example/repository/npm-private/?key=word";

        assert_eq!(
            public_npm_settings(npmrc),
            "registry=https://npm.example/\n@a:registry=https://npm.example/repository/npm-private/\n"
        );
    }
}
