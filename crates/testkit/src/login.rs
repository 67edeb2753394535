//! OpenRouter's PKCE flow, with a user who always agrees.

use std::collections::HashMap;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::signature::digest;
use crate::violation::{Breach, Checked, refuse, require};
use crate::{Flavor, Rule};

/// The outcome of a visit to OpenRouter's consent page.
#[derive(Clone, Debug)]
pub struct Authorization {
    /// The one-use code, which a headless user pastes.
    pub code: String,
    /// Where the browser goes next: the callback URL with the code added.
    pub redirect: Option<String>,
}

/// The challenge of each code that has not been used.
#[derive(Default)]
pub(crate) struct Logins(HashMap<String, String>);

impl Logins {
    pub fn authorize(&mut self, query: &str) -> Checked<Authorization> {
        let fields: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        let Some(challenge) = fields.get("code_challenge") else {
            refuse!(Shape, "code_challenge is required")
        };
        require!(
            fields
                .get("code_challenge_method")
                .is_some_and(|method| method == "S256"),
            Shape,
            "Invalid code_challenge_method"
        );
        let code = format!("{:016x}", digest(query));
        self.0.insert(code.clone(), challenge.to_string());
        let redirect = fields.get("callback_url").map(|url| {
            format!(
                "{url}{}code={code}",
                if url.contains('?') { '&' } else { '?' }
            )
        });
        Ok(Authorization { code, redirect })
    }

    pub fn exchange(&mut self, body: &Value) -> Checked<Value> {
        require!(
            body["code_challenge_method"] == "S256",
            Shape,
            "Invalid code_challenge_method"
        );
        let challenge = body["code"].as_str().and_then(|code| self.0.remove(code));
        let proof = body["code_verifier"]
            .as_str()
            .map(|verifier| BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier)));
        if challenge.is_none() || challenge != proof {
            return Err(Breach {
                status: 403,
                ..Breach::new(Rule::Key, "Invalid code or code_verifier")
            });
        }
        Ok(json!({"key": Flavor::OpenRouter.key()}))
    }
}
