//! Talks to model providers: Anthropic Messages, OpenAI Responses, Chat Completions and Gemini.
//!
//! [`Models`] is one client's view of the providers. [`Models::choose`] turns a name or a role into a [`Model`], and
//! [`Models::complete`] turns a [`Request`] into a [`Reply`], retrying what is worth retrying. Any history can go to
//! any model: it is first made into a transcript that obeys every provider's rules, and only then encoded.
//!
//! ```
//! use consort_models::{Models, Settings};
//! use consort_protocol::ModelRole;
//!
//! let env = [("ANTHROPIC_API_KEY".to_owned(), "dummy".to_owned())].into();
//! let models = Models::new(Settings { env, ..Settings::default() });
//! let fast = models.choose(None, ModelRole::Fast)?;
//! assert!(fast.model.name().starts_with("anthropic/"));
//! # Ok::<(), consort_models::ChooseError>(())
//! ```

mod address;
mod api;
mod auth;
mod catalog;
mod check;
mod choose;
mod complete;
mod draft;
mod edits;
mod endpoint;
mod exchange;
mod explain;
mod failure;
mod family;
#[cfg(feature = "fuzzing")]
mod fuzzing;
mod history;
mod http;
mod ids;
mod live;
mod local;
mod login;
mod markup;
mod models;
mod output_cap;
mod pacing;
mod pricing;
mod provider;
mod proxy;
mod repair;
mod schema;
mod schema_cache;
mod search;
mod sse;
mod stand_in;
mod transport;
mod wire;

pub use address::AddressError;
pub use api::{
    ErrorKind, Limits, ModelError, Progress, ProviderSettings, Reply, Request, Settings, Stop,
};
pub use check::{ModelCheck, ProviderCheck};
pub use choose::{ChooseError, Chosen, Model};
pub use draft::MAX_ARGUMENT_DEPTH;
pub use edits::EditStyle;
pub use exchange::{MAX_REPLY_BYTES, MAX_STREAM_BYTES};
pub use http::{Http, HttpError, describe as describe_http_error, is_loopback};
pub use live::{LiveStep, LiveVerdict};
pub use login::{BrowserLogin, ChatGptLogin, LoginError, PastedLogin, SignOut, SignOutError};
pub use models::Models;
pub use pricing::{ASSUMED_PRICE, TokenPrice};
pub use provider::{CHATGPT_USAGE_URL, PROVIDERS, Protocol, Provider, key_variables};
pub use search::{Found, Source};
pub use sse::MAX_EVENT_BYTES;
pub use stand_in::StandIns;
