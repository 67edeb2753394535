//! Properties of consort's parsers, for libFuzzer. `scripts/fuzz` builds and runs them.
#![no_main]

mod commands;
mod edits;
mod markdown;
mod rules;
mod streams;

use std::{env, sync::LazyLock};

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(
        || match env::var("FUZZ_TARGET").unwrap_or_default().as_str() {
            "commands" => commands::check,
            "edits" => edits::check,
            "markdown" => markdown::check,
            "rules" => rules::check,
            "streams" => streams::check,
            other => panic!("there is no fuzz target `{other}`"),
        },
    );

/// A panic cannot unwind out of this function, so it aborts, and libFuzzer saves the input.
#[unsafe(export_name = "LLVMFuzzerTestOneInput")]
unsafe extern "C" fn test_one_input(data: *const u8, size: usize) -> i32 {
    // SAFETY: libFuzzer passes `size` readable bytes, which outlive the call.
    TARGET(unsafe { std::slice::from_raw_parts(data, size) });
    0
}
