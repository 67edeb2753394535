//! Tools that run in a workspace.
//!
//! The lead describes and schedules each call, and sends its input to the workspace, which runs it. So such a tool has
//! no state of its own, and the same definition serves both ends.

use std::sync::Arc;

use consort_engine::{
    AgentSpec, CallDetails, Context, EditStyle, Lane, Prepared, Tool, ToolError, ToolResult,
    parse_input, tool_spec,
};
use consort_protocol::{Action, ToolInfo, ToolSpec};
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{CallContext, LocalWorkspace, Workspace, overrides::RunOverride};

/// A tool that touches files or processes. Its items mean what those of `TypedTool` do.
pub(crate) trait WorkspaceTool: 'static {
    type Input: DeserializeOwned + JsonSchema + Send + 'static;
    const NAME: &'static str;
    const INFO: ToolInfo;
    const DESCRIPTION: &'static str;
    /// How a call is checked and handed to an embedding program's handler, if the tool can be overridden.
    const OVERRIDE: Option<RunOverride> = None;
    /// See [`Tool::edit_style`].
    const EDIT_STYLE: Option<EditStyle> = None;

    fn lane(input: &Self::Input) -> Lane;

    fn summary(_input: &Self::Input) -> String {
        String::new()
    }

    fn action(_input: Self::Input) -> Option<Action> {
        None
    }

    fn implied_by(_agent: &AgentSpec) -> bool {
        false
    }

    fn run(
        input: Self::Input,
        workspace: &Arc<LocalWorkspace>,
        call: &CallContext,
    ) -> impl Future<Output = ToolResult> + Send;
}

/// A [`WorkspaceTool`] that takes its input as JSON, so that tools can share a list.
pub(crate) struct Definition {
    pub name: &'static str,
    pub info: ToolInfo,
    pub run: fn(Value, Arc<LocalWorkspace>, CallContext) -> BoxFuture<'static, ToolResult>,
    pub run_override: Option<RunOverride>,
    edit_style: Option<EditStyle>,
    spec: fn() -> ToolSpec,
    schedule: fn(&Value) -> Result<(Lane, String), ToolError>,
    describe: fn(&Value) -> Option<CallDetails>,
    implied_by: fn(&AgentSpec) -> bool,
}

pub(crate) const fn define<T: WorkspaceTool>() -> Definition {
    Definition {
        name: T::NAME,
        info: T::INFO,
        run: |input, workspace, call| {
            Box::pin(async move {
                T::run(
                    serde_json::from_value(input).map_err(ToolError::failed)?,
                    &workspace,
                    &call,
                )
                .await
            })
        },
        run_override: T::OVERRIDE,
        edit_style: T::EDIT_STYLE,
        spec: || tool_spec::<T::Input>(T::NAME, T::DESCRIPTION),
        schedule: |input| {
            let input = parse_input(input)?;
            Ok((T::lane(&input), T::summary(&input)))
        },
        describe: |input| {
            let input = T::Input::deserialize(input).ok()?;
            Some(CallDetails {
                summary: T::summary(&input),
                action: T::action(input),
            })
        },
        implied_by: T::implied_by,
    }
}

/// A workspace tool as the engine sees it.
pub(crate) struct BoundTool {
    pub definition: &'static Definition,
    pub workspace: Arc<dyn Workspace>,
}

impl Tool for BoundTool {
    fn name(&self) -> &str {
        self.definition.name
    }

    fn spec(&self) -> ToolSpec {
        (self.definition.spec)()
    }

    fn info(&self) -> ToolInfo {
        self.definition.info
    }

    fn describe(&self, input: &Value) -> Option<CallDetails> {
        (self.definition.describe)(input)
    }

    fn prepare(self: Arc<Self>, input: &Value, _: &Context) -> Result<Prepared, String> {
        let (lane, summary) =
            (self.definition.schedule)(input).map_err(|error| error.to_string())?;
        let input = input.clone();
        let name = self.definition.name;
        let workspace = self.workspace.clone();
        Ok(Prepared {
            lane,
            summary,
            run: Box::new(move |context| workspace.call_tool(name, input, context.into())),
        })
    }

    fn implied_by(&self, agent: &AgentSpec) -> bool {
        (self.definition.implied_by)(agent)
    }

    fn edit_style(&self) -> Option<EditStyle> {
        self.definition.edit_style
    }
}
