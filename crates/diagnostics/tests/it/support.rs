//! A project with the toy server.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use consort_diagnostics::{
    Availability, Error, Findings, Launch, Machine, Originals, Server, Site, definitions,
    read_text, report,
};
use consort_exec::{Confinement, Settings};
use consort_secrets::Redactor;
use tempfile::TempDir;
use tokio::time::Instant;

/// Only a test that has already failed waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);
const PATH: &str = "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin";

pub struct Toy {
    pub server: Arc<Server>,
    pub root: PathBuf,
    _folder: TempDir,
}

struct Unconfined(PathBuf);

impl Site for Unconfined {
    fn root(&self) -> &Path {
        &self.0
    }

    fn hides(&self, path: &Path) -> bool {
        path.ends_with("hidden.toy")
    }

    fn launch(&self, _command: &str) -> Result<Launch, Error> {
        Ok(Launch {
            settings: Settings {
                env: vec![("PATH".into(), PATH.into())],
                project: self.0.clone(),
                scratch: self.0.with_file_name("scratch"),
                state: self.0.with_file_name("state"),
                cache: self.0.with_file_name("cache"),
                home: None,
            },
            confinement: Confinement::None,
        })
    }
}

pub fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

impl Toy {
    pub fn new(files: &[(&str, &str)]) -> Self {
        Self::behaving("plain", PATIENCE, files)
    }

    pub fn behaving(mode: &str, time_limit: Duration, files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap().join("my project");
        for (name, text) in files {
            write(&root.join(name), text);
        }
        let script = root.with_file_name("server.py");
        write(&script, include_str!("server.py"));
        let settings = format!(
            "servers.toy = {{ command = ['python3', {script:?}, '{mode}'], extensions = ['.toy'] }}"
        );
        let machine = Machine {
            root: root.clone(),
            added_folders: Vec::new(),
            is_trusted: false,
            env: vec![("PATH".into(), PATH.into())],
        };
        let found = definitions(&toml::from_str(&settings).unwrap())[0].locate(&machine);
        let Availability::Ready(installation) = found else {
            panic!("python3 is {found:?}");
        };
        let server = Server::new(installation.into(), Arc::new(Unconfined(root.clone())));
        Self {
            server: Arc::new(server.with_time_limit(time_limit)),
            root,
            _folder: folder,
        }
    }

    /// Writes the files, and returns what they held.
    pub fn edit(&self, files: &[(&str, &str)]) -> Originals {
        let mut originals = Originals::new();
        for (name, text) in files {
            let path = self.root.join(name);
            originals.insert(path.clone(), read_text(&path).unwrap());
            write(&path, text);
        }
        originals
    }

    pub async fn check(&self, originals: Originals) -> Result<Findings, Error> {
        let mut check = self.server.check(originals);
        check.outcome_by(Instant::now() + PATIENCE).await.unwrap()
    }

    /// The lines of the report on an edit, without its tags.
    pub async fn told(&self, files: &[(&str, &str)]) -> Vec<String> {
        self.lines(self.check(self.edit(files)).await.unwrap())
    }

    pub fn lines(&self, findings: Findings) -> Vec<String> {
        let text = report(&[findings], &self.root, &Redactor::by_shape()).unwrap_or_default();
        let lines = text.trim().lines().filter(|line| !line.starts_with('<'));
        lines.map(str::to_owned).collect()
    }
}
