//! The loader of a build without the feature `runtime`. Every script fails, with a message that says why.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use consort_protocol::{Error, Instruction, ProgramFactory, Resumption, StepProgram};

use crate::{
    Loaded, Problem, Settings, Severity,
    tool_script::{Delivery, LogLine, Pause, ScriptError, Start},
};

const CANNOT_RUN: &str =
    "This script cannot run, because consort was built without its Cargo feature `scripts`.";

/// Stands in for the loader of agent files.
#[derive(Clone)]
pub struct Scripts(());

impl Scripts {
    /// The settings are not used.
    pub fn new(_settings: Settings) -> Self {
        Self(())
    }

    /// Gives an error for each file, and no agents.
    pub fn load(&self, paths: &[PathBuf]) -> Loaded {
        let mut loaded = Loaded::default();
        for path in paths {
            loaded.problems.push(Problem {
                path: path.clone(),
                line: None,
                message: CANNOT_RUN.to_owned(),
                hint: None,
                severity: Severity::Error,
            });
        }
        loaded
    }

    /// A program that fails at its first step.
    pub fn program_from_source(&self, _source: &str) -> ProgramFactory {
        Arc::new(|_| Box::new(Failing))
    }
}

struct Failing;

#[async_trait]
impl StepProgram for Failing {
    async fn next(&mut self, _: Resumption<'_>) -> Result<Option<Instruction>, Error> {
        Err(Error::failed(CANNOT_RUN))
    }
}

/// Stands in for a running tool script.
pub struct ToolScript(());

impl ToolScript {
    /// Always fails.
    pub fn new(_start: &Start) -> Result<Self, ScriptError> {
        Err(ScriptError::Failed(CANNOT_RUN.to_owned()))
    }

    /// Always fails.
    pub async fn begin(&self, _start: &Start) -> Result<Pause, ScriptError> {
        Err(ScriptError::Ended)
    }

    /// Always fails.
    pub async fn deliver(&self, _delivery: Delivery<'_>) -> Result<Pause, ScriptError> {
        Err(ScriptError::Ended)
    }

    /// Always empty.
    pub fn take_log(&self) -> Vec<LogLine> {
        Vec::new()
    }
}
