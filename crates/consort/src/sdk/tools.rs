//! Tools made from closures.

use std::sync::Arc;

use consort_engine::{
    AgentSpec, Checker, Context, Lane, Prepared, Tool, ToolError, ToolOutput, ToolResult,
};
use consort_protocol::{Part, ToolSpec, did_you_mean};
use consort_tools::{Handler, overridable_tools};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Failure, explain, schema_of};
use crate::Error;

/// The built-in agents that do a request's own work.
const GENERALISTS: [&str; 7] = [
    "base",
    "base-fast",
    "base-max",
    "base-plan",
    "coordinator",
    "worker",
    "teammate",
];
/// The shortest limit among providers.
const NAME_BYTES: usize = 64;

/// A tool of the embedding program's own. The built-in leads and workers get it, and so does any agent that lists it.
///
/// It runs without asking, unless a deny rule names it. Its input is checked against its schema first. Cancelling drops
/// its future, and a call that a crash cut short is never run again.
///
/// ```
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Order {
///     /// As printed on the receipt
///     number: u32,
/// }
///
/// let tool = consort::CustomTool::new("order_status", "Look an order up.", async |order: Order| {
///     Ok(format!("Order {} has shipped.", order.number))
/// })?;
/// # Ok::<(), consort::Error>(())
/// ```
#[derive(Clone)]
pub struct CustomTool {
    spec: ToolSpec,
    checker: Option<Arc<Checker>>,
    handler: Handler,
    lane: Lane,
    listed_only: bool,
}

impl CustomTool {
    /// A tool whose schema is derived from the input type, a struct whose doc comments go to the model. The model reads
    /// a string result as it is, any other as JSON, and an error as a failed call.
    pub fn new<I, O, F>(
        name: &str,
        description: &str,
        run: impl FnOnce(I) -> F + Clone + Send + Sync + 'static,
    ) -> Result<Self, Error>
    where
        I: DeserializeOwned + JsonSchema + Send + 'static,
        O: Serialize,
        F: Future<Output = Result<O, Failure>> + Send + 'static,
    {
        Self::from_schema(
            name,
            description,
            schema_of::<I>(),
            async move |input: Value, _: Context| {
                let input = serde_json::from_value(input)
                    .map_err(|error| format!("Invalid input: {error}"))?;
                let output = run(input).await.map_err(|failure| explain(&failure))?;
                let value = serde_json::to_value(output)
                    .map_err(|error| format!("The result is not JSON: {error}"))?;
                Ok(output_from_parts(vec![Part::Json { value }]))
            },
        )
    }

    /// A tool with a JSON Schema of an object, whose handler also gets the calling agent's [`Context`].
    pub fn from_schema<F: Future<Output = ToolResult> + Send + 'static>(
        name: &str,
        description: &str,
        mut input_schema: Value,
        handler: impl FnOnce(Value, Context) -> F + Clone + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let invalid =
            |problem: &str| Error::usage(format!("The tool `{name}` cannot be used: {problem}."));
        let is_plain = name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
        if name.is_empty() || name.len() > NAME_BYTES || !is_plain {
            return Err(invalid(&format!(
                "a name is 1 to {NAME_BYTES} letters, digits, `_` and `-`"
            )));
        }
        // It would take that tool's calls without their permission checks.
        if overridable_tools().any(|known| known == name) {
            return Err(invalid(
                "a built-in tool has that name. Choose another, or override the tool",
            ));
        }
        let checker = Some(Arc::new(
            Checker::new(&input_schema).map_err(|problem| invalid(&problem.to_string()))?,
        ));
        let fields = input_schema
            .as_object_mut()
            .filter(|fields| fields.get("type").is_none_or(|kind| kind == "object"));
        let fields =
            fields.ok_or_else(|| invalid("its input must be an object with named fields"))?;
        fields.entry("type").or_insert("object".into());
        fields.entry("properties").or_insert(json!({}));
        let spec = ToolSpec {
            name: name.to_owned(),
            description: description.to_owned(),
            input_schema,
        };
        Ok(Self {
            spec,
            checker,
            handler: shared(handler),
            lane: Lane::Change,
            listed_only: false,
        })
    }

    /// Shows the model an input.
    #[must_use]
    pub fn example(mut self, input: Value) -> Self {
        self.spec.description += &format!("\nExample input: {input}");
        self
    }

    /// Lets a call run beside the reads and concurrent calls of the same reply. By default it runs alone, in order.
    #[must_use]
    pub fn concurrent(self) -> Self {
        Self {
            lane: Lane::Look,
            ..self
        }
    }

    /// Leaves the check of its input to the handler, for one that accepts more than its schema can say.
    #[must_use]
    pub fn unchecked(self) -> Self {
        Self {
            checker: None,
            ..self
        }
    }

    /// Keeps it from every agent that does not list it.
    #[must_use]
    pub fn listed_only(self) -> Self {
        Self {
            listed_only: true,
            ..self
        }
    }
}

impl Tool for CustomTool {
    fn name(&self) -> &str {
        &self.spec.name
    }

    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn prepare(self: Arc<Self>, input: &Value, _: &Context) -> Result<Prepared, String> {
        if let Some(checker) = &self.checker
            && let Err(problems) = checker.check(input)
        {
            return Err(format!("Invalid input, so nothing was done: {problems}."));
        }
        let lane = self.lane;
        let input = input.clone();
        let run = async move |context: Context| -> ToolResult {
            context.begin_effect().await?;
            context
                .wait((self.handler)(input, context.clone()))
                .await
                .ok_or(ToolError::Stopped)?
        };
        Ok(Prepared {
            lane,
            summary: String::new(),
            run: Box::new(move |context| Box::pin(run(context))),
        })
    }

    fn implied_by(&self, agent: &AgentSpec) -> bool {
        !self.listed_only && GENERALISTS.contains(&agent.definition.id.as_str())
    }
}

/// Does the work of a built-in tool, once the call has passed that tool's permission checks.
///
/// The handler gets the input as Codebuff spells it. For `read_files` that is `{filePaths}`, and the result's value
/// maps each path to its text or to `null`. The handler runs outside the sandbox, and undo does not cover it. So a
/// read-only agent is refused any command that might write, and a search must leave out denied files by itself.
#[derive(Clone)]
pub struct ToolOverride {
    pub(crate) name: &'static str,
    pub(crate) handler: Handler,
}

impl ToolOverride {
    /// The tools that touch the project can be overridden; the error lists them.
    pub fn new<F: Future<Output = ToolResult> + Send + 'static>(
        name: &str,
        handler: impl FnOnce(Value, Context) -> F + Clone + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let overridable: Vec<_> = overridable_tools().collect();
        let Some(&name) = overridable.iter().find(|known| **known == name) else {
            return Err(
                Error::usage(format!("The tool `{name}` cannot be overridden."))
                    .hint(did_you_mean(name, overridable_tools()))
                    .hint(format!("These can: {}.", overridable.join(", "))),
            );
        };
        Ok(Self {
            name,
            handler: shared(handler),
        })
    }
}

fn shared<F: Future<Output = ToolResult> + Send + 'static>(
    handler: impl FnOnce(Value, Context) -> F + Clone + Send + Sync + 'static,
) -> Handler {
    Arc::new(move |input, context: Context| {
        let handling = handler.clone()(input, context.clone());
        Box::pin(async move { with_checked_media(handling.await?, &context).await })
    })
}

async fn with_checked_media(mut output: ToolOutput, context: &Context) -> ToolResult {
    if output.media.is_empty() {
        return Ok(output);
    }
    let redactor = context.redactor();
    let checking = tokio::task::spawn_blocking(move || {
        consort_files::check_media(&mut output.media, &mut output.text, &redactor);
        output
    });
    checking.await.map_err(ToolError::failed)
}

/// A result from Codebuff's output parts. Several values become a list, and a lone `errorMessage` is a failure.
pub fn output_from_parts(parts: Vec<Part>) -> ToolOutput {
    let mut values = Vec::new();
    let mut media = Vec::new();
    for part in parts {
        match part {
            Part::Json { value } => values.push(value),
            Part::Text { text, .. } | Part::Reasoning { text, .. } => values.push(text.into()),
            Part::ToolCall(call) => values.push(json!(call)),
            Part::Media { data, media_type }
            | Part::File {
                data, media_type, ..
            }
            | Part::Image {
                image: data,
                media_type,
            } => {
                media.push(Part::Media { data, media_type });
            }
        }
    }
    let texts = values.iter().map(|value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    });
    let text = texts.collect::<Vec<_>>().join("\n");
    let value = if values.len() > 1 {
        values.into()
    } else {
        values.pop().unwrap_or_default()
    };
    ToolOutput {
        is_error: value["errorMessage"].is_string(),
        media,
        ..ToolOutput::new(value, text)
    }
}
