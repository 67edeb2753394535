//! The forms in which services issue their tokens.

use super::MAX_VALUE_BYTES as ANY;
use crate::random::{is_placeholder, is_random};
use crate::scan::{run_end, run_start};
use crate::{Evidence, Finding};
use Body::{Alphanumeric, Base64, Capitals, Dotted, Hex, ThreeParts, Tilde, Word};

/// Where prefixes overlap, the first form that fits gives the label.
pub(crate) const FORMS: &[Form] = &[
    plain("Anthropic key", "sk-ant-", Word, 32, ANY),
    random("API key", "sk-", Word, 29, ANY),
    plain("GitHub token", "ghp_", Alphanumeric, 30, ANY),
    plain("GitHub token", "gho_", Alphanumeric, 30, ANY),
    plain("GitHub token", "ghu_", Alphanumeric, 30, ANY),
    plain("GitHub token", "ghs_", Alphanumeric, 30, ANY),
    plain("GitHub token", "ghr_", Alphanumeric, 30, ANY),
    plain("GitHub token", "github_pat_", Word, 36, ANY),
    plain("GitLab token", "glpat-", Dotted, 20, ANY),
    plain("GitLab token", "gldt-", Dotted, 20, ANY),
    plain("GitLab token", "glrt-", Dotted, 20, ANY),
    plain("GitLab token", "glptt-", Dotted, 20, ANY),
    plain("GitLab token", "glcbt-", Dotted, 20, ANY),
    plain("GitLab token", "gloas-", Dotted, 20, ANY),
    plain("AWS key", "AKIA", Capitals, 16, 16),
    plain("AWS key", "ASIA", Capitals, 16, 16),
    random("AWS key", "ABSK", Base64, 100, ANY),
    plain("Google key", "AIza", Word, 35, 35),
    plain("Google secret", "GOCSPX-", Word, 24, ANY),
    plain("Google token", "ya29.", Dotted, 30, ANY),
    random("Google token", "1//0", Word, 40, ANY),
    plain("Slack token", "xoxb-", Word, 20, ANY),
    plain("Slack token", "xoxp-", Word, 20, ANY),
    plain("Slack token", "xoxa-", Word, 20, ANY),
    plain("Slack token", "xoxr-", Word, 20, ANY),
    plain("Slack token", "xoxs-", Word, 20, ANY),
    plain("Slack token", "xoxe-", Word, 20, ANY),
    plain("Slack token", "xoxc-", Word, 20, ANY),
    plain("Slack token", "xapp-", Word, 20, ANY),
    plain("Stripe key", "sk_live_", Alphanumeric, 20, ANY),
    plain("Stripe key", "rk_live_", Alphanumeric, 20, ANY),
    plain("Stripe key", "sk_test_", Alphanumeric, 20, ANY),
    plain("Stripe key", "rk_test_", Alphanumeric, 20, ANY),
    plain("webhook secret", "whsec_", Base64, 24, ANY),
    random("API key", "sk_", Alphanumeric, 32, ANY),
    plain("npm token", "npm_", Alphanumeric, 36, ANY),
    random("PyPI token", "pypi-", Word, 50, ANY),
    plain("RubyGems key", "rubygems_", Hex, 48, ANY),
    random("crates.io token", "cio", Alphanumeric, 32, 32),
    random("NuGet key", "oy2", Alphanumeric, 43, 43),
    plain("Docker token", "dckr_pat_", Word, 24, ANY),
    plain("Docker token", "dckr_oat_", Word, 24, ANY),
    random("Hugging Face token", "hf_", Alphanumeric, 30, ANY),
    plain("Groq key", "gsk_", Alphanumeric, 28, ANY),
    plain("xAI key", "xai-", Alphanumeric, 28, ANY),
    plain("Perplexity key", "pplx-", Alphanumeric, 40, ANY),
    random("Replicate token", "r8_", Alphanumeric, 35, ANY),
    plain("LangSmith key", "lsv2_", Word, 35, ANY),
    plain("Pinecone key", "pcsk_", Word, 40, ANY),
    random("Tavily key", "tvly-", Word, 28, ANY),
    random("SendGrid key", "SG.", Dotted, 60, ANY),
    random("Mailgun key", "key-", Hex, 32, 32),
    plain("Brevo key", "xkeysib-", Word, 64, ANY),
    random("Resend key", "re_", Word, 30, 36),
    plain("Shopify token", "shpat_", Hex, 32, ANY),
    plain("Shopify token", "shpca_", Hex, 32, ANY),
    plain("Shopify token", "shppa_", Hex, 32, ANY),
    plain("Shopify token", "shpss_", Hex, 32, ANY),
    plain("Square token", "sq0atp-", Word, 22, ANY),
    plain("Square token", "sq0csp-", Word, 22, ANY),
    plain("DigitalOcean token", "dop_v1_", Hex, 64, ANY),
    plain("DigitalOcean token", "doo_v1_", Hex, 64, ANY),
    plain("DigitalOcean token", "dor_v1_", Hex, 64, ANY),
    plain("Heroku key", "HRKU-", Word, 36, ANY),
    plain("Netlify token", "nfp_", Alphanumeric, 36, ANY),
    random("Fly token", "fo1_", Base64, 40, ANY),
    random("Fly token", "fm2_", Base64, 40, ANY),
    random("Supabase key", "sbp_", Word, 30, ANY),
    random("Supabase key", "sb_secret_", Word, 30, ANY),
    plain("PlanetScale secret", "pscale_tkn_", Dotted, 32, ANY),
    plain("PlanetScale secret", "pscale_pw_", Dotted, 32, ANY),
    plain("Databricks token", "dapi", Hex, 32, 32),
    random("Vault token", "hvs.", Word, 24, ANY),
    random("Vault token", "hvb.", Word, 24, ANY),
    random("Doppler token", "dp.pt.", Dotted, 40, ANY),
    random("Doppler token", "dp.st.", Dotted, 40, ANY),
    random("Doppler token", "dp.sa.", Dotted, 40, ANY),
    random("Doppler token", "dp.ct.", Dotted, 40, ANY),
    plain("Pulumi token", "pul-", Hex, 40, ANY),
    random("Tailscale key", "tskey-", Word, 24, ANY),
    random("Grafana token", "glsa_", Base64, 32, ANY),
    random("Grafana token", "glc_", Base64, 32, ANY),
    plain("Sentry token", "sntrys_", Base64, 40, ANY),
    plain("Sentry token", "sntryu_", Base64, 40, ANY),
    plain("New Relic key", "NRAK-", Capitals, 27, ANY),
    plain("SonarQube token", "squ_", Hex, 40, ANY),
    plain("SonarQube token", "sqp_", Hex, 40, ANY),
    plain("SonarQube token", "sqa_", Hex, 40, ANY),
    plain("CircleCI token", "CCIPAT_", Word, 40, ANY),
    plain("Atlassian token", "ATATT", Base64, 100, ANY),
    plain("Atlassian token", "ATCTT", Base64, 100, ANY),
    plain("Linear key", "lin_api_", Alphanumeric, 40, ANY),
    random("Notion token", "ntn_", Alphanumeric, 43, 50),
    random("Notion token", "secret_", Alphanumeric, 43, 50),
    plain("Figma token", "figd_", Word, 40, ANY),
    plain("Postman key", "PMAK-", Word, 50, ANY),
    plain("1Password token", "ops_eyJ", Base64, 100, ANY),
    plain("age key", "AGE-SECRET-KEY-1", Capitals, 58, ANY),
    plain("JSON web token", "eyJ", ThreeParts, 40, ANY),
    random("Discord token", "MTA", ThreeParts, 56, 76),
    random("Discord token", "MTE", ThreeParts, 56, 76),
    random("Discord token", "MTI", ThreeParts, 56, 76),
    random("Discord token", "MTM", ThreeParts, 56, 76),
    random("Discord token", "MTQ", ThreeParts, 56, 76),
    random("Telegram token", ":AA", Word, 33, 33).after(10),
    random("Azure secret", "8Q~", Tilde, 31, 34).after(3),
    random("Azure secret", "7Q~", Tilde, 31, 34).after(3),
    random("Terraform token", ".atlasv1.", Word, 60, ANY).after(14),
];

/// No form is shorter, and most text fails this test at once.
const SHORTEST: usize = 20;

pub(crate) struct Form {
    pub label: &'static str,
    pub prefix: &'static str,
    body: Body,
    shortest: usize,
    longest: usize,
    must_be_random: bool,
    /// How many letters and digits of the token may stand before its prefix.
    lead: usize,
}

/// What follows the prefix.
#[derive(Clone, Copy, PartialEq)]
enum Body {
    Hex,
    /// Capital letters and digits.
    Capitals,
    Alphanumeric,
    /// Also `-` and `_`.
    Word,
    /// Words with dots between them.
    Dotted,
    /// At least three of those.
    ThreeParts,
    /// Also `~`.
    Tilde,
    /// In either alphabet.
    Base64,
}

/// A form whose prefix is proof enough.
const fn plain(
    label: &'static str,
    prefix: &'static str,
    body: Body,
    shortest: usize,
    longest: usize,
) -> Form {
    Form {
        label,
        prefix,
        body,
        shortest,
        longest,
        must_be_random: false,
        lead: 0,
    }
}

/// A form whose prefix also starts ordinary names.
const fn random(
    label: &'static str,
    prefix: &'static str,
    body: Body,
    shortest: usize,
    longest: usize,
) -> Form {
    Form {
        must_be_random: true,
        ..plain(label, prefix, body, shortest, longest)
    }
}

impl Body {
    fn allows(self, byte: u8) -> bool {
        match self {
            Hex => byte.is_ascii_hexdigit(),
            Capitals => byte.is_ascii_uppercase() || byte.is_ascii_digit(),
            Alphanumeric => byte.is_ascii_alphanumeric(),
            Word => byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'),
            Dotted | ThreeParts => Word.allows(byte) || byte == b'.',
            Tilde => Dotted.allows(byte) || byte == b'~',
            Base64 => Word.allows(byte) || matches!(byte, b'+' | b'/' | b'='),
        }
    }
}

impl Form {
    const fn after(self, lead: usize) -> Form {
        Form { lead, ..self }
    }

    fn find(&self, text: &[u8], at: usize) -> Option<Finding<'static>> {
        let start = run_start(text, at, self.lead, |byte| byte.is_ascii_alphanumeric());
        if !starts_a_word(text, start) {
            return None;
        }
        let body_start = at + self.prefix.len();
        let end = run_end(text, body_start, ANY, |byte| self.body.allows(byte));
        // A full stop ends the sentence, not the token.
        let end = run_start(text, end, end - body_start, |byte| byte == b'.');
        let body = &text[body_start..end];
        let goes_on = text.get(end).is_some_and(u8::is_ascii_alphanumeric);
        if body.len() < self.shortest || body.len() > self.longest {
            return None;
        }
        if goes_on && body.len() < ANY || is_placeholder(body) {
            return None;
        }
        if self.body == ThreeParts && body.split(|byte| *byte == b'.').count() < 3 {
            return None;
        }
        let is_words = || {
            !body
                .iter()
                .any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
        };
        if (self.must_be_random || is_words()) && !is_random(body) {
            return None;
        }
        // Any three letters turn up after a slash in a long stretch of base64.
        let is_bare = self.prefix.bytes().all(|byte| byte.is_ascii_alphanumeric());
        if is_bare && lies_in_base64(text, start, end) {
            return None;
        }
        Some(Finding::new(start..end, self.label, Evidence::Certain))
    }
}

/// Also after an escape such as JSON's `\n`, a URL's `%3D` or a colour code, and in Telegram's `/bot`.
fn starts_a_word(text: &[u8], at: usize) -> bool {
    match &text[..at] {
        [.., b'\\', b'n' | b't' | b'r'] | [.., b'%', _, _] | [.., b'/', b'b', b'o', b't'] => true,
        [.., b'[' | b';', b'0'..=b'9', b'm']
        | [.., b'[' | b';', b'0'..=b'9', b'0'..=b'9', b'm'] => true,
        [.., before] => !before.is_ascii_alphanumeric(),
        [] => true,
    }
}

fn lies_in_base64(text: &[u8], start: usize, end: usize) -> bool {
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
    let before = &text[run_start(text, start, 32, is_base64)..start];
    let after = &text[end..run_end(text, end, 32, is_base64)];
    is_random(before) || is_random(after)
}

pub(crate) fn find(text: &[u8], at: usize) -> Option<Finding<'static>> {
    let rest = &text[at..];
    let could_be_token = |byte: &u8| Base64.allows(*byte) || matches!(byte, b'.' | b':' | b'~');
    if !rest.get(..SHORTEST)?.iter().all(could_be_token) {
        return None;
    }
    FORMS
        .iter()
        .filter(|form| form.prefix.as_bytes()[0] == rest[0])
        .filter(|form| rest.starts_with(form.prefix.as_bytes()))
        .find_map(|form| form.find(text, at))
}
