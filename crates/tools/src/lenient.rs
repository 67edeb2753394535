//! Forms that models and scripts often use in place of the documented one, and that mean only one thing.

use serde::{Deserialize, Deserializer, de::DeserializeOwned, de::Error};
use serde_json::{Map, Value};

/// A list, a lone item, or a list that was encoded as a JSON string.
pub fn list<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let items = match Value::deserialize(deserializer)? {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        Value::String(text) => {
            serde_json::from_str(&text).unwrap_or_else(|_| vec![Value::String(text)])
        }
        item => vec![item],
    };
    let read = |(index, item)| {
        serde_json::from_value(item)
            .map_err(|error| Error::custom(format!("item {index}: {error}")))
    };
    items.into_iter().enumerate().map(read).collect()
}

/// `null` as the default.
pub fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// A boolean, one in quotes, or `null` as false.
pub fn flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(false),
        Value::String(text) => text.to_lowercase().parse().map_err(Error::custom),
        other => serde_json::from_value(other).map_err(Error::custom),
    }
}

/// An object, or one that was encoded as a JSON string.
pub fn object<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Map<String, Value>>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(text) if text.trim().is_empty() => Ok(None),
        Value::String(text) => serde_json::from_str(&text),
        other => serde_json::from_value(other),
    }
    .map_err(Error::custom)
}
