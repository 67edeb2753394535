//! Prompt caches: exact prefixes, per service and model. Entries do not expire.

use std::collections::HashSet;

use crate::model::Family;
use crate::prompt::{BYTES_PER_TOKEN, Prompt};
use crate::signature::digest;
use crate::{Flavor, Usage};

/// How many blocks a Claude mark checks for an earlier entry, its own included.
const LOOK_BACK: usize = 20;

#[derive(Default)]
pub(crate) struct Cache(HashSet<u64>);

/// A prefix that ends at a block.
struct Boundary {
    key: u64,
    tokens: u64,
}

impl Cache {
    /// Bills a prompt, and returns the entries to store once its reply starts.
    pub fn bill(&self, prompt: &Prompt) -> (Usage, Vec<u64>) {
        let total = prompt.tokens();
        if prompt.flavor == Flavor::Ollama {
            return (
                Usage {
                    input: total,
                    ..Usage::default()
                },
                Vec::new(),
            );
        }
        let boundaries = boundaries(prompt);
        let needs_marks = prompt.model.is(Family::Claude);
        let stored: Vec<usize> = (0..boundaries.len())
            .filter(|&at| {
                (prompt.blocks[at].marked || !needs_marks)
                    && boundaries[at].tokens >= prompt.model.cache_minimum()
            })
            .collect();
        let reach = if needs_marks { LOOK_BACK } else { 1 };
        let hits = stored
            .iter()
            .flat_map(|&at| boundaries[..=at].iter().rev().take(reach));
        let cache_read = hits
            .filter(|hit| self.0.contains(&hit.key))
            .map(|hit| hit.tokens)
            .max()
            .unwrap_or(0);
        let cache_write = match stored.last() {
            Some(&at) if needs_marks || prompt.model.since(Family::Gpt, 5, 6) => {
                boundaries[at].tokens - cache_read
            }
            _ => 0,
        };
        let usage = Usage {
            input: total - cache_read - cache_write,
            cache_read,
            cache_write,
            output: 0,
        };
        (
            usage,
            stored.into_iter().map(|at| boundaries[at].key).collect(),
        )
    }

    pub fn store(&mut self, entries: Vec<u64>) {
        self.0.extend(entries);
    }
}

fn boundaries(prompt: &Prompt) -> Vec<Boundary> {
    let issuer = prompt.signer().issuer;
    let mut bytes = 0;
    let boundaries = prompt.blocks.iter().map(|block| {
        bytes += block.bytes;
        let settings =
            (block.message.is_some() && prompt.model.is(Family::Claude)).then_some(prompt.settings);
        Boundary {
            key: digest((issuer, block.prefix, settings)),
            tokens: bytes / BYTES_PER_TOKEN,
        }
    });
    boundaries.collect()
}
