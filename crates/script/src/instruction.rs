use consort_protocol::Instruction;
use serde_json::{Value, json};

const FORMS: &str = "Yield 'STEP', 'STEP_ALL', { toolName, input }, { type: 'STEP_TEXT', text } or \
                     { type: 'GENERATE_N', n }.";

/// Reads what a generator yielded.
pub fn instruction(mut yielded: Value) -> Result<Instruction, String> {
    if let Some(tool_name) = yielded["toolName"].as_str().map(str::to_owned) {
        let include_tool_call = yielded["includeToolCall"] != false;
        // `args` is the name in the earliest agent files.
        let key = if yielded["input"].is_null() {
            "args"
        } else {
            "input"
        };
        return match yielded[key].take() {
            Value::Null => Ok(Instruction::Call {
                tool_name,
                input: json!({}),
                include_tool_call,
            }),
            input @ Value::Object(_) => Ok(Instruction::Call {
                tool_name,
                input,
                include_tool_call,
            }),
            other => Err(format!(
                "The `input` of `{tool_name}` must be an object, not {}.",
                glimpse(&other)
            )),
        };
    }
    match yielded.as_str().or(yielded["type"].as_str()) {
        Some("STEP") => Ok(Instruction::Step),
        Some("STEP_ALL") => Ok(Instruction::StepAll),
        Some("STEP_TEXT") => match yielded["text"].as_str() {
            Some(text) => Ok(Instruction::StepText(text.to_owned())),
            None => Err("`STEP_TEXT` needs a string: yield { type: 'STEP_TEXT', text }.".into()),
        },
        Some("GENERATE_N") => match yielded["n"].as_u64() {
            Some(n @ 1..) => Ok(Instruction::GenerateN(n as usize)),
            _ => Err(
                "`GENERATE_N` needs a whole number above 0: yield { type: 'GENERATE_N', n }."
                    .into(),
            ),
        },
        _ => Err(
            match ["tool", "name", "tool_name"]
                .iter()
                .find_map(|key| Some((key, yielded[key].as_str()?)))
            {
                Some((key, tool)) => {
                    format!(
                        "A tool is named by `toolName`, not `{key}`: yield {{ toolName: '{tool}', input: {{ ... }} }}."
                    )
                }
                None => format!("{} is not an instruction. {FORMS}", glimpse(&yielded)),
            },
        ),
    }
}

/// Advice on a call that its tool is about to refuse.
pub(crate) fn advice(instruction: &Instruction) -> Option<&'static str> {
    let Instruction::Call {
        tool_name, input, ..
    } = instruction
    else {
        return None;
    };
    (tool_name == "code_search" && input["pattern"].is_null() && !input["searchQueries"].is_null()).then_some(
        "`code_search` takes one `pattern`. `searchQueries` is a param of the `code-searcher` agent: spawn that, or \
         yield one call for each query.",
    )
}

fn glimpse(value: &Value) -> String {
    value.to_string().chars().take(200).collect()
}
