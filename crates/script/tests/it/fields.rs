use consort_protocol::{AgentDefinition, Effort, OutputMode, ReasoningOptions};
use consort_script::{Remark, Severity, check_definition};
use serde_json::json;

#[test]
fn a_definition_with_every_field_is_taken_as_it_is() {
    let given = json!({
        "id": "a", "displayName": "A", "model": "x/y:free", "role": "fast", "version": "1.0.0", "publisher": "p",
        "reasoningOptions": { "enabled": true, "exclude": true, "max_tokens": 9, "effort": "low" },
        "providerOptions": { "sort": "price" }, "toolNames": ["set_output"], "mcpServers": { "s": { "command": "c" } },
        "spawnableAgents": ["codebuff/b@0.0.1"], "inputSchema": { "prompt": { "type": "string" }, "params": {} },
        "outputMode": "structured_output", "outputSchema": { "type": "object" }, "spawnerPrompt": "1",
        "includeMessageHistory": true, "inheritParentSystemPrompt": true, "instructionsPrompt": "2", "stepPrompt": "3",
        "readOnly": true, "maxSteps": 4, "compactContext": true, "windowedFileReads": true,
    });
    assert_eq!(
        definition_from_json(given.clone()),
        (Some(serde_json::from_value(given).unwrap()), vec![])
    );
}

#[test]
fn odd_but_clear_values_need_no_warning() {
    let (definition, remarks) = definition_from_json(json!({
        "id": "a", "model": null, "toolNames": "glob, read_files", "spawnableAgents": ["b", false, ["c", "b"]],
        "systemPrompt": ["one", "two"], "includeMessageHistory": "true", "outputMode": "allMessages", "colour": "red",
        "reasoningOptions": { "effort": "HIGH", "maxTokens": "5" },
    }));
    let expected = AgentDefinition {
        id: "a".into(),
        tool_names: vec!["glob".into(), "read_files".into()],
        spawnable_agents: vec!["b".into(), "c".into()],
        system_prompt: "one\ntwo".into(),
        include_message_history: true,
        output_mode: OutputMode::AllMessages,
        reasoning_options: Some(ReasoningOptions {
            effort: Some(Effort::High),
            max_tokens: Some(5),
            ..Default::default()
        }),
        ..Default::default()
    };
    assert_eq!((definition, remarks), (Some(expected), vec![]));
}

#[test]
fn mistakes_are_put_right_with_a_warning_each() {
    let (definition, remarks) = definition_from_json(json!({
        "id": "my agent", "systemPromt": "x", "maxSteps": -1, "readOnly": "always", "outputSchema": {},
    }));
    let definition = definition.unwrap();
    assert_eq!((&*definition.id, definition.read_only), ("my-agent", true));
    assert_eq!(
        (definition.output_mode, definition.tool_names),
        (OutputMode::StructuredOutput, vec!["set_output".into()])
    );
    let fields: Vec<_> = remarks
        .iter()
        .map(|remark| (remark.field.as_deref().unwrap(), remark.severity))
        .collect();
    assert_eq!(
        fields,
        ["id", "systemPromt", "readOnly", "maxSteps", "toolNames"]
            .map(|field| (field, Severity::Warning))
    );
}

#[test]
fn what_has_no_id_is_an_error() {
    for given in [
        json!({ "model": "m" }),
        json!({ "id": " " }),
        json!([]),
        json!(null),
    ] {
        let (definition, remarks) = definition_from_json(given);
        assert_eq!((definition, remarks[0].severity), (None, Severity::Error));
    }
}

fn definition_from_json(
    value: serde_json::Value,
) -> (Option<consort_protocol::AgentDefinition>, Vec<Remark>) {
    let has_steps = value["handleSteps"].is_string();
    check_definition(value, has_steps)
}
