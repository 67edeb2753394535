//! Slips that models make in a call's input, and that can mean only one thing. Refusing one costs a model call.

use serde_json::{Map, Value};

/// What other agents' tools call a field, and our names for it.
const SYNONYMS: [(&[&str], &[&str]); 2] = [
    (
        &["file_path", "filePath", "file", "files"],
        &["path", "paths"],
    ),
    (&["cmd"], &["command"]),
];

/// `input` as `schema` would have it.
pub(crate) fn mend(schema: &Value, input: &Value) -> Value {
    let parsed = |text: &str| serde_json::from_str::<Value>(text).ok();
    let mended = match (schema["type"].as_str(), input) {
        (Some("object"), Value::Object(fields)) => Some(mend_fields(schema, fields.clone()).into()),
        (Some("array"), Value::Array(items)) => Some(
            items
                .iter()
                .map(|item| mend(&schema["items"], item))
                .collect(),
        ),
        (Some("number" | "integer"), Value::String(text)) => parsed(text).filter(Value::is_number),
        (Some("boolean"), Value::String(text)) => {
            parsed(&text.to_lowercase()).filter(Value::is_boolean)
        }
        _ => None,
    };
    mended.unwrap_or_else(|| input.clone())
}

fn mend_fields(schema: &Value, mut fields: Map<String, Value>) -> Map<String, Value> {
    let known = &schema["properties"];
    let missing = |fields: &Map<String, Value>| -> Vec<&str> {
        let required = schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        required
            .filter(|name| !fields.contains_key(*name))
            .collect()
    };
    for name in missing(&fields) {
        let theirs = SYNONYMS
            .iter()
            .filter(|(_, ours)| ours.contains(&name))
            .flat_map(|(theirs, _)| *theirs);
        let given: Vec<_> = theirs
            .filter(|other| fields.contains_key(**other) && known[**other].is_null())
            .collect();
        if let [other] = given[..]
            && let Some(value) = fields.shift_remove(*other)
        {
            fields.insert(name.to_owned(), value);
        }
    }
    // The fields of a list's only item, given in place of the list.
    if let [list] = missing(&fields)[..]
        && known[list]["items"]["type"] == "object"
    {
        let (own, stray): (Map<_, _>, Map<_, _>) = fields
            .into_iter()
            .partition(|(name, _)| !known[name].is_null());
        fields = own;
        if !stray.is_empty() {
            fields.insert(list.to_owned(), vec![Value::Object(stray)].into());
        }
    }
    fields
        .into_iter()
        .map(|(name, value)| (name.clone(), mend(&known[&name], &value)))
        .collect()
}
