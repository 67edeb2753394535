//! Puts a server's form to the user.

use consort_protocol::{Answer, Choice, Question};
use serde_json::{Map, Value, json};

use crate::Caller;

const SEND: &str = "Send my answers";
const DECLINE: &str = "Decline";
const MAX_FIELDS: usize = 30;

/// Answers an `elicitation/create` request. A field that is left empty takes its default.
pub(crate) async fn answer(server: &str, request: &Value, caller: &impl Caller) -> Value {
    let verdict = |action: &str| json!({ "action": action });
    let schema = &request["requestedSchema"];
    let Some(fields) = schema["properties"]
        .as_object()
        .filter(|fields| fields.len() <= MAX_FIELDS)
    else {
        return verdict("decline");
    };
    let message = format!(
        "The MCP server `{server}` asks: {}",
        request["message"].as_str().unwrap_or_default()
    );
    let mut questions = vec![question(
        server,
        message,
        vec![SEND.to_owned(), DECLINE.to_owned()],
        false,
    )];
    questions.extend(fields.iter().map(|(name, field)| {
        let label = ["description", "title"]
            .iter()
            .find_map(|key| field[key].as_str())
            .unwrap_or(name);
        let default = field
            .get("default")
            .map(|default| format!(" (default: {default})"))
            .unwrap_or_default();
        let options = choices(field).into_iter().map(|(label, _)| label).collect();
        question(
            name,
            format!("{label}{default}"),
            options,
            field["type"] == "array",
        )
    }));
    let answers = caller.ask(questions).await.unwrap_or_default();
    let given = |index| {
        answers
            .iter()
            .find(|answer| answer.question_index == index)
            .map(words)
            .unwrap_or_default()
    };
    match given(0).first() {
        Some(&SEND) => {}
        Some(_) => return verdict("decline"),
        None => return verdict("cancel"),
    }
    let mut content = Map::new();
    for (index, (name, field)) in fields.iter().enumerate() {
        let words = given(index + 1);
        let value = if words.is_empty() {
            field.get("default").cloned()
        } else {
            typed(field, &words)
        };
        let required = schema["required"]
            .as_array()
            .is_some_and(|names| names.iter().any(|known| known == name));
        match value {
            Some(value) => _ = content.insert(name.clone(), value),
            None if required || !words.is_empty() => {
                caller.progress(&format!(
                    "`{name}` has no valid answer, so the form was not sent.\n"
                ));
                return verdict("cancel");
            }
            None => {}
        }
    }
    json!({ "action": "accept", "content": content })
}

fn question(header: &str, question: String, labels: Vec<String>, multi_select: bool) -> Question {
    let options = labels
        .into_iter()
        .map(|label| Choice {
            label,
            description: None,
        })
        .collect();
    Question {
        question,
        header: Some(header.to_owned()),
        options,
        multi_select,
        validation: None,
    }
}

fn words(answer: &Answer) -> Vec<&str> {
    let all = answer
        .selected_option
        .iter()
        .chain(&answer.selected_options)
        .chain(&answer.other_text);
    all.map(|word| word.trim())
        .filter(|word| !word.is_empty())
        .collect()
}

/// A field's labels, each with the value that it stands for.
fn choices(field: &Value) -> Vec<(String, Value)> {
    if field["type"] == "boolean" {
        return vec![
            ("Yes".to_owned(), true.into()),
            ("No".to_owned(), false.into()),
        ];
    }
    let field = field.get("items").unwrap_or(field);
    let listed = ["enum", "oneOf", "anyOf"]
        .iter()
        .find_map(|key| field[key].as_array());
    let choice = |item: &Value| {
        let value = item.get("const").unwrap_or(item);
        Some((
            item["title"].as_str().or(value.as_str())?.to_owned(),
            value.clone(),
        ))
    };
    listed.into_iter().flatten().filter_map(choice).collect()
}

fn typed(field: &Value, words: &[&str]) -> Option<Value> {
    let choices = choices(field);
    let one = |word: &&str| match field["type"].as_str() {
        _ if !choices.is_empty() => choices
            .iter()
            .find(|(label, _)| label.eq_ignore_ascii_case(word))
            .map(|(_, value)| value.clone()),
        Some("integer") => word.parse::<i64>().ok().map(Value::from),
        Some("number") => word.parse().ok().map(Value::Number),
        _ => Some(Value::from(*word)),
    };
    if field["type"] == "array" {
        words.iter().map(one).collect()
    } else {
        one(words.first()?)
    }
}
