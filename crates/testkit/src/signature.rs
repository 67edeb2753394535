//! Reasoning signatures. They carry what they are bound to, so a later provider can check an earlier one's.

use std::hash::{DefaultHasher, Hash, Hasher};

pub(crate) fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// What Gemini accepts in place of a signature on another model's call.
pub(crate) const PLACEHOLDER: &str = "skip_thought_signature_validator";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Valid,
    /// Genuine, but issued after another prefix.
    Moved,
    /// Forged, altered or issued by another model.
    Invalid,
}

/// A model at one point of a conversation.
#[derive(Clone, Copy)]
pub(crate) struct Signer {
    pub issuer: u64,
    pub prefix: u64,
}

impl Signer {
    /// Three hexadecimal words, which is also valid base64.
    pub fn sign(self, content: &str, nonce: u64) -> String {
        format!(
            "{:016x}{nonce:016x}{:016x}",
            self.prefix,
            digest((self.issuer, self.prefix, nonce, content))
        )
    }

    pub fn verify(self, signature: &str, content: &str) -> Verdict {
        let word = |at: usize| u64::from_str_radix(signature.get(at..at + 16)?, 16).ok();
        match (word(0), word(16)) {
            (Some(prefix), Some(nonce))
                if (Self { prefix, ..self }).sign(content, nonce) == signature =>
            {
                if prefix == self.prefix {
                    Verdict::Valid
                } else {
                    Verdict::Moved
                }
            }
            _ => Verdict::Invalid,
        }
    }
}
