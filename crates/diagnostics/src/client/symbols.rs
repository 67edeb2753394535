//! What a file defines for other files to use.

use std::{ops::RangeInclusive, path::Path};

use serde_json::{Value, json};

use super::{Client, list, number, uri};
use crate::Error;

/// The protocol's numbers for a method, a constructor and a function. What those hold is local.
const FUNCTION_KINDS: [usize; 3] = [6, 9, 12];

pub(crate) struct Symbol {
    pub name: String,
    /// Counted from 0.
    pub lines: RangeInclusive<usize>,
}

impl Client {
    /// The definitions in an open document. There are none if the server cannot tell.
    pub async fn symbols_in(&mut self, path: &Path) -> Result<Vec<Symbol>, Error> {
        let mut symbols = Vec::new();
        if !self.offers("documentSymbolProvider") {
            return Ok(symbols);
        }
        let params = json!({ "textDocument": { "uri": uri(path) } });
        match self.request("textDocument/documentSymbol", params).await {
            Ok(tree) => collect(&tree, &mut symbols),
            // Some servers refuse a file that they cannot parse.
            Err(Error::Refused { .. }) => {}
            Err(error) => return Err(error),
        }
        Ok(symbols)
    }
}

fn collect(items: &Value, symbols: &mut Vec<Symbol>) {
    for item in list(items) {
        let range = item.get("range").unwrap_or(&item["location"]["range"]);
        symbols.push(Symbol {
            name: item["name"].as_str().unwrap_or_default().to_owned(),
            lines: number(&range["start"]["line"])..=number(&range["end"]["line"]),
        });
        if !FUNCTION_KINDS.contains(&number(&item["kind"])) {
            collect(&item["children"], symbols);
        }
    }
}
