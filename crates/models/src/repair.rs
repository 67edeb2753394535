//! Changes a refused request so that the next attempt can pass. No change is tried twice in a call.

use crate::{
    Progress,
    api::OnProgress,
    complete::Call,
    failure::{Cause, Failure},
    history::attachments::Suspect,
};

const LEAST_USEFUL_CAP: u64 = 256;
/// How many attachments are left out one at a time, newest first, before all are.
const MOST_SUSPECTS: usize = 8;

const ABOUT_MEDIA: &[&str] = &[
    "image",
    "multimodal",
    "vision",
    "pdf",
    "content must be a string",
];
const MEDIA_UNSUPPORTED: &[&str] = &[
    "support",
    "multimodal",
    "vision",
    "unknown variant",
    "must be a string",
];
const ONE_BAD_ATTACHMENT: &[&str] = &[
    "valid image",
    "invalid_image",
    "formats",
    "image_format",
    "media_type",
    "pdf",
];
/// A server that knows only functions names the type, or misses a function's fields in the list of tools.
const ABOUT_FREE_FORM_TOOLS: &[&str] = &["custom", "tool type", "tools[", "tools."];
const ABOUT_OUTPUT_CAP: &[&str] = &["max_tokens", "max_output_tokens", "max_completion_tokens"];

impl Call<'_> {
    /// Changes the request in a way that answers `failure`. Returns whether there was one.
    pub fn repair(&mut self, failure: &Failure, progress: &mut OnProgress<'_>) -> bool {
        if self.lower_cap(failure, progress) {
            return true;
        }
        match failure.cause {
            Cause::Overflow if failure.status == Some(413) => self.send_fewer_bytes(progress),
            Cause::BadSeal => self.sent.seals && turn_on(&mut self.adjustments.without_seals),
            // llama.cpp answers a bad request with a 500.
            Cause::Transient if self.model.is_local() => self.leave_out(failure, progress),
            Cause::Refused | Cause::NoSuchModel => self.leave_out(failure, progress),
            _ => false,
        }
    }

    /// Leaves out the part of the request that the server has objected to.
    fn leave_out(&mut self, failure: &Failure, progress: &mut OnProgress<'_>) -> bool {
        if self.sent.attachments.count > 0 && failure.mentions(ABOUT_MEDIA) {
            return self.leave_out_media(failure, progress);
        }
        let quirks = &mut self.adjustments.quirks;
        if failure.mentions(&["must alternate", "after role 'tool'"])
            && turn_on(&mut quirks.alternate)
        {
            return true;
        }
        if self.sent.betas
            && failure.mentions(&["beta", "block_binding"])
            && turn_on(&mut quirks.no_betas)
        {
            return true;
        }
        if failure.mentions(&["stream_options"]) && turn_on(&mut quirks.no_stream_options) {
            return true;
        }
        if failure.mentions(&["eager_input_streaming"]) && turn_on(&mut quirks.buffered_calls) {
            return true;
        }
        if self.sent.free_form_tools
            && failure.mentions(ABOUT_FREE_FORM_TOOLS)
            && turn_on(&mut quirks.no_free_form_tools)
        {
            return true;
        }
        if self.sent.effort_above_high
            && failure.mentions(&["effort", "xhigh", "'max'"])
            && turn_on(&mut quirks.high_at_most)
        {
            let name = self.model.name();
            progress(Progress::Notice(&format!(
                "{name} refused that effort, so it gets `high`."
            )));
            return true;
        }
        self.sent.reasoning_options
            && failure.mentions(&["reasoning", "thinking", "effort"])
            && turn_on(&mut quirks.default_reasoning)
    }

    fn leave_out_media(&mut self, failure: &Failure, progress: &mut OnProgress<'_>) -> bool {
        let name = self.model.name();
        if self.adjustments.suspect == Suspect::Nothing {
            progress(Progress::Notice(&format!(
                "{name} refused an attachment, so it gets a note in its place."
            )));
        }
        // One broken picture says nothing about the others.
        let is_text_only =
            failure.mentions(MEDIA_UNSUPPORTED) && !failure.mentions(ONE_BAD_ATTACHMENT);
        if is_text_only {
            return turn_on(&mut self.adjustments.quirks.text_only);
        }
        let suspects = self.sent.attachments.count.min(MOST_SUSPECTS);
        self.adjustments.suspect = match self.adjustments.suspect {
            Suspect::Nothing => Suspect::FromEnd(0),
            Suspect::FromEnd(later) if later + 1 < suspects => Suspect::FromEnd(later + 1),
            Suspect::FromEnd(_) if suspects > 1 => Suspect::All,
            Suspect::FromEnd(_) | Suspect::All => return false,
        };
        true
    }

    /// A 413 is about bytes, of which attachments have many for their tokens. Pruning the text would not help.
    fn send_fewer_bytes(&mut self, progress: &mut OnProgress<'_>) -> bool {
        let bytes = self.sent.attachments.bytes;
        if bytes == 0 {
            return false;
        }
        let name = self.model.name();
        progress(Progress::Notice(&format!(
            "The request was too large for {name}, so it gets fewer of the pictures and documents."
        )));
        self.adjustments.quirks.max_attachment_bytes = Some(bytes / 3 * 2);
        true
    }

    fn lower_cap(&mut self, failure: &Failure, progress: &mut OnProgress<'_>) -> bool {
        let Some(cap) = self.cap_that_fits(failure) else {
            return false;
        };
        let is_useful = (LEAST_USEFUL_CAP..self.adjustments.max_output).contains(&cap);
        if !is_useful || !turn_on(&mut self.cap_lowered) {
            return false;
        }
        if failure.cause == Cause::OutOfMoney {
            let name = self.model.name();
            progress(Progress::Notice(&format!(
                "Credit is low, so this reply of {name} is capped at {cap} tokens."
            )));
        }
        self.adjustments.max_output = cap;
        true
    }

    /// The output cap that `failure` asks for. A window or a maximum that it names is remembered.
    fn cap_that_fits(&self, failure: &Failure) -> Option<u64> {
        match failure.cause {
            Cause::OutOfMoney => failure.number_after(&["can only afford"]).map(with_margin),
            Cause::Refused if failure.mentions(&["request too large for"]) => {
                self.cap_within_rate_limit(failure)
            }
            Cause::Refused if failure.mentions(ABOUT_OUTPUT_CAP) => {
                self.cap_within_maximum(failure)
            }
            Cause::Overflow => self.cap_within_window(failure),
            _ => None,
        }
    }

    /// The cap counts towards a minute's allowance. What is left of that depends on the prompt.
    fn cap_within_rate_limit(&self, failure: &Failure) -> Option<u64> {
        let requested = failure.number_after(&[", requested"])?;
        let limit = failure.number_after(&["): limit"])?;
        let excess = requested.checked_sub(limit)?;
        self.adjustments
            .max_output
            .checked_sub(excess)
            .map(with_margin)
    }

    fn cap_within_maximum(&self, failure: &Failure) -> Option<u64> {
        let over = format!("{} >", self.adjustments.max_output);
        let phrases = [
            &over,
            "at most",
            "less than or equal to `",
            "less than or equal to",
            "<=",
            "[1,",
        ];
        let most = failure.number_after(&phrases)?.max(LEAST_USEFUL_CAP);
        self.models
            .learn(self.model, |learned| learned.max_output = Some(most));
        self.learned_cap()
    }

    fn cap_within_window(&self, failure: &Failure) -> Option<u64> {
        let window = failure.number_after(&["maximum context length is", "\"n_ctx\":"])?;
        if window == 0 {
            return None;
        }
        self.models
            .learn(self.model, |learned| learned.window = Some(window));
        // The cap counts towards what was requested, and may be all that does not fit.
        let requested = failure.number_after(&["you requested about", "you requested"])?;
        let prompt = requested.checked_sub(self.adjustments.max_output)?;
        let room = window.checked_sub(prompt)?;
        self.learned_cap().filter(|cap| *cap <= room)
    }

    fn learned_cap(&self) -> Option<u64> {
        // Without a cap, the same request would fail again.
        if !self.model.takes_output_cap() {
            return None;
        }
        Some(self.models.limits(self.model).max_output)
    }
}

/// Sets the flag, and returns whether that changed it.
fn turn_on(flag: &mut bool) -> bool {
    !std::mem::replace(flag, true)
}

fn with_margin(tokens: u64) -> u64 {
    tokens / 10 * 9
}
