//! The servers that consort knows, and those that the settings add.

use std::path::Path;

use consort_settings::{BUILT_IN_LANGUAGE_SERVERS, DiagnosticSettings, LanguageServerSettings};
use serde_json::{Value, json};

/// A language server, whether or not it is installed.
#[derive(Clone, Debug, Default)]
pub struct Definition {
    /// Its name in the settings and in messages.
    pub name: String,
    pub(crate) kind: Kind,
    /// The program, then its arguments.
    pub(crate) command: Vec<String>,
    /// The extensions of its files, without the dot.
    pub extensions: Vec<String>,
    language: Option<String>,
    /// The names of files that it reads as it starts. It is started again when one of them changes.
    pub(crate) project_files: &'static [&'static str],
    pub(crate) options: Value,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    Pyright,
    TypeScript,
    Gopls,
    RustAnalyzer,
    #[default]
    Custom,
}

/// The servers that are switched on. A file goes to the first installed one that handles it, and the user's come first.
pub fn definitions(settings: &DiagnosticSettings) -> Vec<Definition> {
    if !settings.enabled() {
        return Vec::new();
    }
    let mut names: Vec<&str> = settings.servers.keys().map(String::as_str).collect();
    names.retain(|name| !BUILT_IN_LANGUAGE_SERVERS.contains(name));
    names.extend(BUILT_IN_LANGUAGE_SERVERS);

    let mut definitions = Vec::new();
    for name in names {
        let mut definition = built_in(name);
        definition.name = name.to_owned();
        if let Some(changes) = settings.servers.get(name) {
            if !changes.enabled() {
                continue;
            }
            definition.apply(changes);
        }
        definitions.push(definition);
    }
    definitions
}

fn built_in(name: &str) -> Definition {
    let words = |text: &str| text.split(' ').map(str::to_owned).collect();
    match name {
        "pyright" => Definition {
            kind: Kind::Pyright,
            command: words("pyright-langserver --stdio"),
            extensions: words("py pyi"),
            project_files: &["pyproject.toml", "pyrightconfig.json"],
            options: json!({ "python": { "analysis": { "autoSearchPaths": true } } }),
            ..Definition::default()
        },
        "typescript-language-server" => Definition {
            kind: Kind::TypeScript,
            command: words("typescript-language-server --stdio"),
            extensions: words("ts tsx mts cts js jsx mjs cjs"),
            project_files: &["tsconfig.json", "jsconfig.json", "package.json"],
            // Each of these saves a process.
            options: json!({
                "disableAutomaticTypingAcquisition": true,
                "tsserver": { "useSyntaxServer": "never" },
            }),
            ..Definition::default()
        },
        "gopls" => Definition {
            kind: Kind::Gopls,
            command: words("gopls"),
            extensions: words("go"),
            project_files: &["go.mod", "go.sum", "go.work"],
            options: json!({ "pullDiagnostics": true }),
            ..Definition::default()
        },
        "rust-analyzer" => Definition {
            kind: Kind::RustAnalyzer,
            command: words("rust-analyzer"),
            extensions: words("rs"),
            project_files: &["Cargo.toml", "Cargo.lock"],
            // `cargo check` reads the disk, so it could not tell which errors were there before.
            options: json!({ "checkOnSave": false, "cachePriming": { "enable": false } }),
            ..Definition::default()
        },
        _ => Definition {
            options: json!({}),
            ..Definition::default()
        },
    }
}

impl Definition {
    fn apply(&mut self, changes: &LanguageServerSettings) {
        if let Some(command) = &changes.command {
            self.command.clone_from(command);
        }
        if let Some(extensions) = &changes.extensions {
            let bare = |it: &String| it.trim_start_matches(['*', '.']).to_owned();
            self.extensions = extensions.iter().map(bare).collect();
        }
        self.language.clone_from(&changes.language);
        if let Some(options) = &changes.options {
            merge(&mut self.options, options);
        }
    }

    /// Whether a file is in this server's language.
    pub fn handles(&self, path: &Path) -> bool {
        path.extension()
            .is_some_and(|extension| self.extensions.iter().any(|it| extension == it.as_str()))
    }

    pub(crate) fn language_of<'a>(&'a self, path: &'a Path) -> &'a str {
        if let Some(language) = &self.language {
            return language;
        }
        match path.extension().and_then(|it| it.to_str()).unwrap_or("") {
            "py" | "pyi" => "python",
            "ts" | "mts" | "cts" => "typescript",
            "tsx" => "typescriptreact",
            "js" | "mjs" | "cjs" => "javascript",
            "jsx" => "javascriptreact",
            "rs" => "rust",
            other => other,
        }
    }

    /// What stands for a new file in the project as it was. The protocol cannot hide a file that is on the disk.
    pub(crate) fn stand_in_for_absent(&self, text: &str) -> String {
        if self.kind != Kind::Gopls {
            return String::new();
        }
        // Without this line, gopls would report nothing else about the package.
        let clause = text.lines().find(|line| line.starts_with("package "));
        format!("{}\n", clause.unwrap_or_default())
    }
}

/// Lays `upper` over `lower`, table by table.
pub(crate) fn merge(lower: &mut Value, upper: &Value) {
    match (lower, upper) {
        (Value::Object(lower), Value::Object(upper)) => {
            for (key, value) in upper {
                merge(lower.entry(key).or_insert(Value::Null), value);
            }
        }
        (lower, upper) => *lower = upper.clone(),
    }
}
