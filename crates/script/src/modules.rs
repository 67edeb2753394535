//! Finds and compiles the modules of one agent file, and tells `js/loader.js` about them.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    path::Path,
    rc::Rc,
    sync::Arc,
};

use serde_json::{Value, json};

use crate::{
    Settings,
    cache::Slot,
    compile::{Compiled, compile},
    disk::{Answer, Query, Text},
    problem::Failure,
};

const CODE_EXTENSIONS: [&str; 8] = ["ts", "tsx", "js", "mjs", "cjs", "mts", "cts", "jsx"];

/// What stack traces call a `handleSteps` that was given as text.
const STEPS_TEXT: &str = "handleSteps.ts";

pub(crate) struct Modules {
    pub settings: Arc<Settings>,
    files: Box<dyn Fn(Query) -> Answer>,
    compiled: RefCell<HashMap<String, Rc<Compiled>>>,
}

impl Modules {
    pub fn new(settings: Arc<Settings>, files: impl Fn(Query) -> Answer + 'static) -> Self {
        Self {
            settings,
            files: Box::new(files),
            compiled: RefCell::default(),
        }
    }

    /// Answers the loader's requests; nothing for any other.
    pub fn serve(
        &self,
        request: &str,
        subject: &str,
        detail: &str,
    ) -> Option<Result<Value, String>> {
        Some(match request {
            "resolve" => Ok(self.resolve(subject, detail).as_deref().into()),
            "text" => self.text(subject).map(|text| text.content.as_str().into()),
            "module" if !is_code(subject) => Ok(Value::Null),
            "module" => self
                .module(subject)
                .map(|module| json!(module.linked))
                .map_err(|failure| {
                    let line = failure
                        .frames
                        .first()
                        .map(|frame| format!(":{}", frame.line))
                        .unwrap_or_default();
                    format!(
                        "{}{line}: {}",
                        self.settings.shorten(subject),
                        failure.message
                    )
                }),
            "steps" => self.steps(subject),
            _ => return None,
        })
    }

    pub fn text(&self, path: &str) -> Result<Arc<Text>, String> {
        (self.files)(Query::Read(path.to_owned())).into_text(&self.settings.shorten(path))
    }

    pub fn module(&self, path: &str) -> Result<Rc<Compiled>, Failure> {
        if let Some(module) = self.compiled.borrow().get(path) {
            return Ok(module.clone());
        }
        let text = self.text(path)?;
        let slot = Slot::new(&self.settings.cache_dir, "code", path, &text.digest);
        let module = match slot.read() {
            Some(module) => module,
            None => compile(path, &text.content).inspect(|module| slot.write(module))?,
        };
        Ok(self
            .compiled
            .borrow_mut()
            .entry(path.to_owned())
            .or_insert(Rc::new(module))
            .clone())
    }

    /// Reads what the modules so far may ask for once they run, so that it is among the sources.
    pub fn read_ahead(&self) {
        let mut waiting: Vec<_> = self.compiled.borrow().keys().cloned().collect();
        let mut visited: HashSet<_> = waiting.iter().cloned().collect();
        while let Some(path) = waiting.pop() {
            // A broken module is reported when something asks for it.
            let Some(Ok(module)) =
                (self.text(&path).is_ok() && is_code(&path)).then(|| self.module(&path))
            else {
                continue;
            };
            let specifiers = module
                .linked
                .imports
                .iter()
                .map(|import| &import.from)
                .chain(&module.linked.requests);
            let found = specifiers
                .filter_map(|specifier| self.resolve(specifier, &path))
                .map(|path| path.to_string());
            waiting.extend(found.filter(|path| visited.insert(path.clone())));
        }
    }

    pub fn author_line(&self, path: &str, line: u32, column: u32) -> Option<u32> {
        self.compiled.borrow().get(path)?.author_line(line, column)
    }

    /// The file that a specifier names. Packages are never looked for.
    fn resolve(&self, specifier: &str, importer: &str) -> Option<Arc<str>> {
        let specifier = specifier.strip_prefix("file://").unwrap_or(specifier);
        let specifier = specifier.strip_suffix("?raw").unwrap_or(specifier);
        let base = if specifier.starts_with(['.', '/']) {
            Path::new(importer).parent()?
        } else if specifier.contains('/') && !specifier.contains(['@', ':']) {
            // Codebuff's own tsconfig.json makes this folder the `baseUrl`.
            Path::new(importer)
                .ancestors()
                .find(|folder| folder.ends_with(".agents"))?
        } else {
            return None;
        };
        let named = base.join(specifier.strip_prefix("./").unwrap_or(specifier));
        let named = named.to_str()?;
        let has_extension = Path::new(specifier).extension().is_some();
        let typescript = [
            (".js", ".ts"),
            (".js", ".tsx"),
            (".jsx", ".tsx"),
            (".mjs", ".mts"),
            (".cjs", ".cts"),
        ];
        let extended = |infix| {
            CODE_EXTENSIONS
                .iter()
                .chain(&["json"])
                .map(move |end| format!("{named}{infix}.{end}"))
        };
        (has_extension.then(|| named.to_owned()).into_iter())
            .chain(
                typescript.iter().filter_map(|(said, meant)| {
                    Some(format!("{}{meant}", named.strip_suffix(said)?))
                }),
            )
            .chain(extended(""))
            .chain(extended("/index"))
            .find_map(|candidate| match (self.files)(Query::Find(candidate)) {
                Answer::File(real) => Some(real),
                _ => None,
            })
    }

    /// Compiles the source of a function or a method into a module that exports it.
    fn steps(&self, source: &str) -> Result<Value, String> {
        let source = source.trim_end().trim_end_matches(';');
        let module = compile(STEPS_TEXT, &format!("export default ({source}\n)"))
            .or_else(|first| {
                compile(
                    STEPS_TEXT,
                    &format!("export default Object.values({{{source}\n}})[0]"),
                )
                .map_err(|_| first)
            })
            .map_err(|failure| {
                format!(
                    "The text of `handleSteps` is not a function: {}",
                    failure.message
                )
            })?;
        let described = json!([STEPS_TEXT, module.linked]);
        self.compiled
            .borrow_mut()
            .insert(STEPS_TEXT.to_owned(), Rc::new(module));
        Ok(described)
    }
}

fn is_code(path: &str) -> bool {
    path.rsplit_once('.')
        .is_some_and(|(_, extension)| CODE_EXTENSIONS.contains(&extension))
}
