//! Tools' schemas as they are sent. Rewriting them anew would be most of the work of a short request.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use consort_common::lock;
use serde_json::{Value, value::RawValue};

use crate::{family::Family, schema};

/// A program that embeds consort may define tools without end.
const MOST_SCHEMAS: usize = 4096;

/// The original's text, in which the order of keys counts, and whether it is for Claude.
type Key = (Vec<u8>, bool);

#[derive(Default)]
pub(crate) struct SchemaCache(Mutex<HashMap<Key, Arc<RawValue>>>);

impl SchemaCache {
    pub fn on_wire(&self, original: &Value, family: Family) -> Arc<RawValue> {
        let is_claude = matches!(family, Family::Claude(_));
        let key = (
            serde_json::to_vec(original).expect("a value is JSON"),
            is_claude,
        );
        let mut known = lock(&self.0);
        if known.len() >= MOST_SCHEMAS {
            known.clear();
        }
        let rewrite = || {
            let portable = schema::portable(original);
            let taken = if is_claude {
                schema::with_plain_names(portable)
            } else {
                portable
            };
            serde_json::value::to_raw_value(&taken)
                .expect("a value is JSON")
                .into()
        };
        known.entry(key).or_insert_with(rewrite).clone()
    }
}
