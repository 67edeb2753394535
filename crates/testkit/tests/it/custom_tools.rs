//! OpenAI's custom tools, whose input is plain text.

use consort_testkit::{Flavor, Rule};
use serde_json::json;

use crate::client::Http;
use crate::conversation::{opening, reader};
use crate::rules::table;

fn declared() -> Http {
    opening(Flavor::OpenAi).set("/tools/0", json!({"type": "custom", "name": "read"}))
}

fn answered() -> Http {
    let call = json!({"type": "custom_tool_call", "id": "ctc_1", "call_id": "c", "name": "read", "input": "a"});
    let output = json!({"type": "custom_tool_call_output", "call_id": "c", "output": "alpha"});
    declared().set("/input/-", call).set("/input/-", output)
}

#[test]
fn a_call_streams_as_text() {
    let events = declared().send(&reader()).events();

    let of_type = |kind: &str| events.iter().find(|event| event["type"] == kind).unwrap();
    assert_eq!(
        of_type("response.custom_tool_call_input.delta")["delta"],
        "a"
    );
    assert_eq!(
        of_type("response.custom_tool_call_input.done")["input"],
        "a"
    );
    let item = &of_type("response.completed")["response"]["output"][2];
    assert_eq!(item["type"], "custom_tool_call");
    assert_eq!(item["input"], "a");
}

#[test]
fn a_declaration_needs_gpt_5_and_has_no_schema() {
    table(
        Rule::Shape,
        [
            (declared(), "/model", json!("gpt-4.1"), "'custom'"),
            (
                declared(),
                "/tools/0/parameters",
                json!({}),
                "Unknown parameter",
            ),
            (
                declared(),
                "/tools/0/format",
                json!({"type": "json"}),
                "format.type",
            ),
        ],
    );
}

#[test]
fn a_call_keeps_its_kind_of_id_and_of_output() {
    table(
        Rule::CallId,
        [(
            answered(),
            "/input/1/id",
            json!("fc_1"),
            "begins with 'ctc'",
        )],
    );
    let function =
        json!({"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"});
    table(
        Rule::Pairing,
        [
            (
                answered(),
                "/input/2/type",
                json!("function_call_output"),
                "No tool output found",
            ),
            (answered(), "/input/1", function, "No tool call found"),
        ],
    );
}
