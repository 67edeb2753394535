use std::{sync::Arc, time::Duration};

use reqwest::{Method, RequestBuilder, Url, header::HeaderValue};
use serde_json::Value;

use crate::{
    Provider, Settings,
    api::filled,
    catalog::Catalog,
    failure::{Cause, Failure},
    http::{self, Http},
    pacing::CoolDown,
    provider::Kind,
};

const ANTHROPIC_VERSION: &str = "2023-06-01";
const OLLAMA_PORT: u16 = 11434;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_LOOKUP_BYTES: usize = 16 << 20;

/// A provider as this user reaches it, with the state that all requests to it share.
pub(crate) struct Endpoint {
    pub provider: &'static Provider,
    pub key: Option<String>,
    /// The address, or what is wrong with it.
    pub base: Result<Url, String>,
    /// Whether the user gave the address.
    pub moved: bool,
    pub cool_down: CoolDown,
    pub catalog: Catalog,
    http: Arc<Http>,
}

impl Endpoint {
    pub fn new(provider: &'static Provider, settings: &Settings, http: Arc<Http>) -> Self {
        let given = settings
            .variable(provider.base_variable)
            .or_else(|| filled(settings.base_urls.get(provider.id)));
        let base = parse_base(provider, given.or(provider.default_base));
        let key = settings
            .variable(provider.key_variable)
            .or_else(|| filled(settings.keys.get(provider.id)));
        Self {
            provider,
            key: key.map(str::to_owned),
            catalog: Catalog::new(provider, base.as_ref().ok(), settings.cache_dir.as_deref()),
            base,
            moved: given.is_some(),
            cool_down: CoolDown::default(),
            http,
        }
    }

    /// People also reach Ollama as `openai-compatible`, where it cuts prompts just the same.
    pub fn is_ollama(&self) -> bool {
        let on_its_port = self
            .base
            .as_ref()
            .is_ok_and(|base| base.port() == Some(OLLAMA_PORT));
        self.provider.kind == Kind::Ollama
            || (self.provider.kind == Kind::Compatible && on_its_port)
    }

    /// The address without a password or query, for messages.
    pub fn address(&self) -> String {
        let shown = |url: &Url| {
            format!(
                "{}{}",
                url.origin().ascii_serialization(),
                url.path().trim_end_matches('/')
            )
        };
        self.base.as_ref().map(shown).unwrap_or_default()
    }

    /// The base with `path` and then `query` added. Each segment is escaped, so that a model's id stays one segment.
    pub fn url(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Url, Failure> {
        let mut url = self
            .base
            .clone()
            .map_err(|problem| Failure::new(Cause::Setup, problem))?;
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        Ok(url)
    }

    /// A request that carries no key.
    pub fn anonymous(&self, method: Method, url: Url) -> Result<RequestBuilder, Failure> {
        Ok(self
            .http
            .client(&url)
            .map_err(|problem| Failure::new(Cause::Setup, problem))?
            .request(method, url))
    }

    pub fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, Failure> {
        let request = self.anonymous(method, url)?;
        let (request, header, scheme) = match self.provider.kind {
            Kind::Anthropic => (
                request.header("anthropic-version", ANTHROPIC_VERSION),
                "x-api-key",
                "",
            ),
            Kind::Google => (request, "x-goog-api-key", ""),
            Kind::OpenRouter => (attributed(request), "authorization", "Bearer "),
            _ => (request, "authorization", "Bearer "),
        };
        let Some(key) = &self.key else {
            return Ok(request);
        };
        let value = HeaderValue::from_str(&format!("{scheme}{key}"))
            .ok()
            .filter(|_| key.is_ascii());
        let mut value = value.ok_or_else(|| {
            Failure::new(
                Cause::Auth,
                "it holds a line break or a character that no key has",
            )
        })?;
        value.set_sensitive(true);
        Ok(request.header(header, value))
    }

    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value, Failure> {
        fetch_json(self.request(Method::GET, self.url(path, query)?)?).await
    }
}

pub(crate) async fn fetch_json(request: RequestBuilder) -> Result<Value, Failure> {
    let mut response = request
        .timeout(LOOKUP_TIMEOUT)
        .send()
        .await
        .map_err(Failure::from_transport)?;
    if !response.status().is_success() {
        return Err(Failure::from_response(response).await);
    }
    serde_json::from_slice(&http::read_up_to(&mut response, MAX_LOOKUP_BYTES).await)
        .map_err(|_| Failure::new(Cause::WrongAddress, "the answer is not JSON"))
}

fn attributed(request: RequestBuilder) -> RequestBuilder {
    let request = request.header("x-openrouter-title", "consort");
    match env!("CARGO_PKG_REPOSITORY") {
        "" => request,
        home => request.header("http-referer", home),
    }
}

fn parse_base(provider: &Provider, given: Option<&str>) -> Result<Url, String> {
    let variable = provider.base_variable;
    let given = given.ok_or_else(|| {
        format!("{variable} is not set. Set it to the server's address, such as http://127.0.0.1:8080/v1")
    })?;
    let url = if provider.kind == Kind::Ollama {
        ollama_host(given)
    } else {
        Url::parse(given).ok()
    };
    let mut url = url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        format!(
            "{variable} (or the base URL configured for `{}`) must be a URL that starts with http:// or https://",
            provider.id
        )
    })?;
    // These three take an origin, but people paste the versioned address too.
    let version = match provider.kind {
        Kind::Anthropic | Kind::Ollama => "/v1",
        Kind::Google => "/v1beta",
        _ => "",
    };
    let path = url.path().trim_end_matches('/');
    let path = path.strip_suffix(version).unwrap_or(path).to_owned();
    url.set_path(&path);
    Ok(url)
}

/// Ollama's own spellings: `host`, `host:port` and `:port`, often with the address that the server listens on.
fn ollama_host(given: &str) -> Option<Url> {
    let mut url = if given.contains("://") {
        Url::parse(given).ok()?
    } else {
        let host = if given.starts_with(':') {
            "127.0.0.1"
        } else {
            ""
        };
        let mut url = Url::parse(&format!("http://{host}{given}")).ok()?;
        if url.port().is_none() && !given.ends_with(":80") {
            url.set_port(Some(OLLAMA_PORT)).ok()?;
        }
        url
    };
    if url.host_str() == Some("0.0.0.0") {
        url.set_host(Some("127.0.0.1")).ok()?;
    }
    Some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_write_them() {
        for (provider, given, expected) in [
            ("ollama", "0.0.0.0", "http://127.0.0.1:11434/"),
            ("ollama", ":9000", "http://127.0.0.1:9000/"),
            ("ollama", "box:9000", "http://box:9000/"),
            ("ollama", "https://box/v1/", "https://box/"),
            ("anthropic", "http://box/gateway/v1", "http://box/gateway"),
            ("openai", "http://box/v1/", "http://box/v1"),
        ] {
            assert_eq!(
                parse_base(Provider::find(provider).unwrap(), Some(given))
                    .unwrap()
                    .as_str(),
                expected
            );
        }
        let problem =
            parse_base(Provider::find("openai").unwrap(), Some("localhost:8080/v1")).unwrap_err();
        assert!(problem.starts_with("OPENAI_BASE_URL"), "{problem}");
    }
}
