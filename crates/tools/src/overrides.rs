//! Built-in tools that an embedding program carries out itself. The schema and the permission checks stay.
//!
//! Each tool that can be overridden says in its own module what to ask permission for, and what its handler is given.

use std::sync::Arc;

use consort_engine::{
    AgentSpec, CallDetails, Context, EditStyle, Prepared, Tool, ToolError, ToolResult,
};
use consort_policy::Access;
use consort_protocol::{ToolInfo, ToolSpec};
use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::Value;

use crate::{LocalWorkspace, WORKSPACE_TOOLS, workspace_tool};

/// The one tool of another crate that Codebuff's SDK lets a program override.
const FILE_CHANGE_HOOKS: &str = "run_file_change_hooks";

/// Carries out a call, given its input.
pub type Handler = Arc<dyn Fn(Value, Context) -> BoxFuture<'static, ToolResult> + Send + Sync>;

/// Checks a call's input as the built-in tool would, and hands it over.
pub(crate) type RunOverride = fn(Value, Override) -> BoxFuture<'static, ToolResult>;

/// The names of the tools that can be overridden.
pub fn overridable_tools() -> impl Iterator<Item = &'static str> {
    let own = WORKSPACE_TOOLS
        .iter()
        .filter(|tool| tool.run_override.is_some());
    own.map(|tool| tool.name).chain([FILE_CHANGE_HOOKS])
}

/// `built_in` with `handler` doing its work. A tool that cannot be overridden stays as it is.
pub fn overridden(
    workspace: &Arc<LocalWorkspace>,
    built_in: Arc<dyn Tool>,
    handler: Handler,
) -> Arc<dyn Tool> {
    let run: Option<RunOverride> = match built_in.name() {
        FILE_CHANGE_HOOKS => Some(|input, over| Box::pin(run_file_change_hooks(input, over))),
        name => workspace_tool(name).and_then(|tool| tool.run_override),
    };
    let Some(run) = run else {
        return built_in;
    };
    Arc::new(Overridden {
        workspace: workspace.clone(),
        built_in,
        handler,
        run,
    })
}

struct Overridden {
    workspace: Arc<LocalWorkspace>,
    built_in: Arc<dyn Tool>,
    handler: Handler,
    run: RunOverride,
}

impl Tool for Overridden {
    fn name(&self) -> &str {
        self.built_in.name()
    }

    fn spec(&self) -> ToolSpec {
        self.built_in.spec()
    }

    fn info(&self) -> ToolInfo {
        self.built_in.info()
    }

    fn describe(&self, input: &Value) -> Option<CallDetails> {
        self.built_in.describe(input)
    }

    fn prepare(self: Arc<Self>, input: &Value, caller: &Context) -> Result<Prepared, String> {
        let mut prepared = self.built_in.clone().prepare(input, caller)?;
        let input = input.clone();
        prepared.run = Box::new(move |context| {
            let over = Override {
                workspace: self.workspace.clone(),
                context,
                handler: self.handler.clone(),
            };
            (self.run)(input, over)
        });
        Ok(prepared)
    }

    fn implied_by(&self, agent: &AgentSpec) -> bool {
        self.built_in.implied_by(agent)
    }

    fn edit_style(&self) -> Option<EditStyle> {
        self.built_in.edit_style()
    }

    fn is_overridden(&self) -> bool {
        true
    }
}

/// One call of an overridden tool.
pub(crate) struct Override {
    pub workspace: Arc<LocalWorkspace>,
    pub context: Context,
    handler: Handler,
}

impl Override {
    pub async fn hand_over(&self, input: Value) -> ToolResult {
        let handling = (self.handler)(input, self.context.clone());
        self.context
            .wait(handling)
            .await
            .ok_or(ToolError::Stopped)?
    }

    pub async fn permit_write(&self, typed: &str) -> Result<(), ToolError> {
        let path = self.workspace.resolve(typed)?;
        self.context.permit(&Access::Write(path)).await?;
        Ok(())
    }

    /// Hands over a call that changes one file.
    pub async fn hand_over_edit(&self, typed: &str, input: Value) -> ToolResult {
        self.permit_write(typed).await?;
        self.context.begin_effect().await?;
        self.hand_over(input).await
    }

    /// Hands over a search under these real paths. Handlers know the folder only as `cwd`.
    pub async fn hand_over_search(
        &self,
        paths: &[std::path::PathBuf],
        mut input: Value,
    ) -> ToolResult {
        for path in paths {
            self.context.permit(&Access::Read(path.clone())).await?;
        }
        if let Some(fields) = input.as_object_mut()
            && let Some(path) = fields.shift_remove("path")
        {
            fields.insert("cwd".to_owned(), path);
        }
        self.hand_over(input).await
    }
}

async fn run_file_change_hooks(input: Value, over: Override) -> ToolResult {
    let files: Vec<String> = parse(&input["files"])?;
    for file in &files {
        over.permit_write(file).await?;
    }
    if !files.is_empty() {
        over.context.begin_effect().await?;
    }
    over.hand_over(input).await
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(input: &'a Value) -> Result<T, ToolError> {
    T::deserialize(input).map_err(ToolError::failed)
}
