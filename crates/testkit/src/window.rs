//! What each service does with a prompt that is larger than its window.

use crate::prompt::{BYTES_PER_TOKEN, Prompt};
use crate::violation::Checked;
use crate::{Flavor, failure};

pub(crate) fn fit(prompt: &mut Prompt, window: u64) -> Checked {
    if prompt.flavor == Flavor::Ollama {
        drop_oldest(prompt, window);
    }
    match prompt.tokens() {
        tokens if tokens > window => Err(failure::overflow(prompt.flavor, tokens, window)),
        _ => Ok(()),
    }
}

/// Keeps the tools, the system prompt, the last message and as many before it as fit.
fn drop_oldest(prompt: &mut Prompt, window: u64) {
    let mut bytes: u64 = prompt.blocks.iter().map(|block| block.bytes).sum();
    let mut dropped = 0;
    for block in &mut prompt.blocks {
        let Some(message) = block.message else {
            continue;
        };
        let starts_message = message == dropped;
        if starts_message
            && (bytes / BYTES_PER_TOKEN <= window || message + 1 == prompt.messages.len())
        {
            break;
        }
        dropped = message + 1;
        bytes -= std::mem::take(&mut block.bytes);
    }
    prompt.messages.drain(..dropped);
    prompt
        .drops
        .extend((0..dropped).map(|at| format!("messages[{at}]")));
}
