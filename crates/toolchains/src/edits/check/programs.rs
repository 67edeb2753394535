//! What each program goes on to run.

use std::path::Path;

use super::{
    Walk, folder_of, operands, option_values, settings,
    shell::{Call, resolve},
};
use crate::paths::{extension, file_name};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Program {
    /// Runs the rest of its words as a command.
    Wrapper,
    Shell,
    Python,
    /// Runs the script that is its first operand.
    Interpreter,
    PackageManager,
    /// Runs several of one package's scripts.
    ScriptRunner,
    /// Runs a script in every package of a workspace.
    WorkspaceRunner,
    Make,
    Cargo,
    Cmake,
    /// Known only by its settings.
    Runner,
}

/// Options of wrappers whose values may look like programs, as in `uv run --with pytest`.
const WRAPPER_OPTIONS: [&str; 6] = [
    "--with",
    "--extra",
    "--group",
    "--package",
    "--python",
    "-p",
];

pub(super) fn is_shell(name: &str) -> bool {
    ["sh", "bash", "dash", "zsh", "ksh"].contains(&name)
}

fn program(name: &str) -> Option<Program> {
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    Some(match name {
        "env" | "exec" | "command" | "time" | "timeout" | "nice" | "nohup" | "xargs"
        | "xvfb-run" | "cross-env" | "dotenv" | "npx" | "pnpx" | "bunx" | "corepack" | "nyc"
        | "c8" | "uv" | "uvx" | "poetry" | "pipenv" | "pdm" | "hatch" | "bundle" | "valgrind" => {
            Program::Wrapper
        }
        "." | "source" | "eval" => Program::Shell,
        _ if is_shell(name) => Program::Shell,
        _ if ["python", "pypy", "coverage"].contains(&unversioned) => Program::Python,
        "node" | "tsx" | "ts-node" | "ruby" | "perl" | "php" | "lua" => Program::Interpreter,
        "npm" | "pnpm" | "yarn" | "bun" => Program::PackageManager,
        "run-s" | "run-p" | "npm-run-all" | "concurrently" => Program::ScriptRunner,
        "turbo" | "lerna" | "nx" => Program::WorkspaceRunner,
        "make" | "gmake" | "just" => Program::Make,
        "cargo" => Program::Cargo,
        "cmake" | "ctest" => Program::Cmake,
        _ if settings::runner(name).is_some() => Program::Runner,
        _ => return None,
    })
}

impl Walk<'_> {
    pub(super) fn program(&mut self, call: &Call) {
        let first = &call.words[0];
        let arguments = &call.words[1..];
        let name = file_name(Path::new(first));
        let name = if name.is_empty() { first } else { name };
        if first.contains('/') && self.is_project_file(call, first) {
            return self.execute(call, first, false);
        }
        if let Some(runner) = settings::runner(name) {
            self.settings(runner, &call.folder, arguments);
        }
        match program(name) {
            Some(Program::Wrapper) => self.wrapped(call),
            Some(Program::Shell) => self.shell_call(call),
            Some(Program::Python) => self.python(call),
            Some(Program::Interpreter) => self.interpreter(call),
            Some(Program::PackageManager) => self.package_manager(call, name),
            Some(Program::ScriptRunner) => self.script_runner(call),
            Some(Program::WorkspaceRunner) => self.workspace_runner(call),
            Some(Program::Make) => self.make(call, name == "just"),
            Some(Program::Cargo) => self.cargo(call),
            Some(Program::Cmake) => self.cmake(call),
            Some(Program::Runner) => {}
            // What is left of `$PYTHON run.py`, or of `"$script"` in a loop.
            None if first.contains('*') || !extension(Path::new(first)).is_empty() => {
                self.execute(call, first, false);
            }
            None => self.tool_settings(name, &call.folder),
        }
    }

    /// Whether a word names a file of the project's own, and not one that was installed.
    fn is_project_file(&self, call: &Call, word: &str) -> bool {
        resolve(&call.folder, word).is_some_and(|path| {
            let installed = ["node_modules", ".venv", "venv"];
            let is_installed = path
                .iter()
                .any(|part| installed.iter().any(|it| part == *it));
            self.project.edit(&path).is_some() || (!is_installed && self.project.existed(&path))
        })
    }

    /// Follows the command that starts somewhere among the arguments.
    pub(super) fn wrapped(&mut self, call: &Call) {
        let folder = folder_of(call, &["--directory", "--chdir", "-C"]);
        for index in 1..call.words.len() {
            let word = &call.words[index];
            let previous = call.words[index - 1].as_str();
            if WRAPPER_OPTIONS.contains(&previous) {
                continue;
            }
            let inner = Call {
                words: call.words[index..].to_vec(),
                folder: folder.clone(),
                is_examined: call.is_examined,
            };
            let is_script = !previous.starts_with('-') && self.is_project_file(&inner, word);
            if is_script || program(file_name(Path::new(word))).is_some() {
                return self.call(&inner);
            }
            // A word that is not the wrapper's own is an unknown program, and the rest are its arguments.
            let is_own = word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                || word.contains('=')
                || ["run", "exec", "x", "dlx"].contains(&word.as_str());
            if !is_own {
                self.tool_settings(file_name(Path::new(word)), &folder);
                if !previous.starts_with('-') {
                    return;
                }
            }
        }
    }

    fn shell_call(&mut self, call: &Call) {
        let arguments = &call.words[1..];
        let is_short_option = |word: &str| word.starts_with('-') && !word.starts_with("--");
        // `-euo pipefail` takes a value, as `-o` does.
        let mut with_values: Vec<&str> = arguments.iter().map(String::as_str).collect();
        with_values.retain(|word| is_short_option(word) && word.ends_with('o'));
        let Some(operand) = operands(arguments, &with_values).first().copied() else {
            return;
        };
        let mut before = arguments.iter().take_while(|word| *word != operand);
        let is_inline = before.any(|flag| is_short_option(flag) && flag.contains('c'));
        if call.words[0] == "eval" {
            self.shell(&arguments.join(" "), &call.folder, None);
        } else if is_inline {
            self.shell(operand, &call.folder, None);
        } else {
            self.execute(call, operand, true);
        }
    }

    fn python(&mut self, call: &Call) {
        let mut words = call.words.iter().enumerate().skip(1);
        while let Some((index, word)) = words.next() {
            match word.as_str() {
                "-c" => return,
                "-m" => return self.python_module(call, &call.words[index + 1..]),
                "-W" | "-X" | "--source" | "--rcfile" | "--omit" | "--include" => {
                    words.next();
                }
                "run" => {}
                option if option.starts_with('-') => {}
                // A manifest, whose list of dependencies is no part of the check.
                "setup.py" => return self.shadows(&call.folder, &[]),
                script => return self.execute(call, script, false),
            }
        }
    }

    fn python_module(&mut self, call: &Call, words: &[String]) {
        let Some(module) = words.first() else {
            return;
        };
        let path = module.replace('.', "/");
        for file in [format!("{path}.py"), format!("{path}/__main__.py")] {
            let exists =
                resolve(&call.folder, &file).is_some_and(|path| self.project.existed(&path));
            if exists {
                return self.execute(call, &file, false);
            }
        }
        self.shadows(&call.folder, &[module]);
        if program(module).is_some() {
            self.call(&Call {
                words: words.to_vec(),
                ..call.clone()
            });
        } else {
            self.tool_settings(module, &call.folder);
        }
    }

    pub(super) fn interpreter(&mut self, call: &Call) {
        let arguments = &call.words[1..];
        let loaders = ["-r", "--require", "--import", "--loader"];
        for file in option_values(arguments, &loaders) {
            self.setup_file(&call.folder, file);
        }
        if let Some(name) = option_values(arguments, &["--run"]).first() {
            return self.package_script(&call.folder, name, false);
        }
        let has_no_script = ["--test", "-e", "--eval", "-p"];
        let Some(script) = operands(arguments, &loaders).first().copied() else {
            return;
        };
        let mut options = arguments.iter().take_while(|word| *word != script);
        if options.any(|option| has_no_script.contains(&option.as_str())) {
            return;
        }
        if script.contains("node_modules/") {
            let tool = Path::new(script).with_extension("");
            if let Some(runner) = settings::runner(file_name(&tool)) {
                self.settings(runner, &call.folder, arguments);
            }
        } else if self.is_project_file(call, script) || script.contains('*') {
            self.execute(call, script, false);
        } else {
            self.execute(call, &format!("{script}.js"), false);
        }
    }
}
