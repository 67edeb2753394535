//! One tool whose schema a provider refuses would fail every request, and MCP servers write them in many dialects.

use consort_testkit::{Flavor, Provider, Reply};
use serde_json::{Value, json};

use crate::support::Client;

/// The schema as `flavor` gets it.
async fn sent(flavor: Flavor, schema: &Value) -> Value {
    let provider = Provider::replies([Reply::say("Hi.")]);
    let mut client = Client::of(&provider, flavor);
    client.tools[0].input_schema = schema.clone();
    client.hello().await.0.unwrap();
    provider.requests()[0].tools[0].schema.clone()
}

#[tokio::test]
async fn older_and_broken_dialects_go_out_as_draft_2020_12() {
    let schema = json!({"$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "properties": {
        "pair": {"type": "array", "items": [{"type": "number"}], "additionalItems": {"$ref": "#/properties/ttl"}},
        "ttl": {"type": "integer", "minimum": 0, "exclusiveMinimum": true, "required": true},
        "day": {"type": "string", "minimum": "2024-01-01", "description": null, "pattern": "^\\d+$"},
        "mail": {"type": "string", "pattern": "^(?!\\.).+$", "format": "email"},
        "list": {"type": ["array", "null"]},
        "map": {"type": "any", "propertyNames": {"maxLength": 9}, "anyOf": []},
        "type": "object",
    }});
    let ttl = json!({"type": "integer", "minimum": 0});
    let expected = json!({"type": "object", "properties": {
        "pair": {"type": "array", "prefixItems": [{"type": "number"}], "items": ttl},
        "ttl": ttl,
        "day": {"type": "string", "pattern": "^\\d+$"},
        "mail": {"type": "string", "format": "email"},
        "list": {"type": ["array", "null"], "items": {}},
        "map": {},
        "type": {},
    }});
    assert!(jsonschema::draft202012::meta::is_valid(&expected));
    for flavor in Flavor::ALL {
        assert_eq!(sent(flavor, &schema).await, expected, "{flavor:?}");
    }
}

#[tokio::test]
async fn parameters_that_claude_cannot_have_by_name_keep_their_meaning() {
    let properties = json!({"$top": {"type": "integer"}, "ids[]": {"type": "string"}, "q": {}});
    let schema = json!({"type": "object", "properties": properties, "required": ["$top"], "additionalProperties": false});
    assert_eq!(sent(Flavor::OpenAi, &schema).await, schema);
    for flavor in [Flavor::Anthropic, Flavor::OpenRouter] {
        let sent = jsonschema::draft202012::new(&sent(flavor, &schema).await).unwrap();
        let inputs = [
            json!({"$top": 1, "ids[]": "a", "q": 1}),
            json!({"$top": "a"}),
            json!({"$top": 1, "ids": "a"}),
        ];
        assert_eq!(
            inputs.map(|input| sent.is_valid(&input)),
            [true, false, false]
        );
    }
}
