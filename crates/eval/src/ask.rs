//! One question to one model, for judges and for prompts.

use std::sync::Arc;

use consort::{
    Client, Error, ErrorKind, Options,
    models::{Model, ModelError, Request},
    protocol::{Message, ModelRole, ToolSpec, Usage},
};

use crate::budget::{Budget, OUT_OF_MONEY};

/// Code takes more tokens than prose, and too high a guess only sets more money aside.
const BYTES_PER_TOKEN: usize = 3;

/// Why a question got no answer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum AskError {
    #[error("{OUT_OF_MONEY}")]
    OutOfMoney,
    #[error(transparent)]
    Model(#[from] ModelError),
}

/// A model that is asked single questions, outside any conversation.
pub(crate) struct SingleModel {
    client: Client,
    model: Arc<Model>,
}

impl SingleModel {
    /// With no name, it is the client's model for reviews.
    pub fn new(client: &Client, name: Option<&str>) -> Result<Self, Error> {
        let model = name.map(str::to_owned).or(client.options().model.clone());
        let client = Client::new(Options {
            model,
            ..client.options().clone()
        })?;
        let chosen = client
            .models()
            .choose(None, ModelRole::Review)
            .map_err(|cause| Error::wrap(ErrorKind::Usage, cause))?;
        Ok(Self {
            client,
            model: chosen.model,
        })
    }

    pub fn name(&self) -> &str {
        self.model.name()
    }

    /// Adds what the call used to `usage`, whether or not it gave an answer.
    pub async fn ask(
        &self,
        system: &str,
        tools: &[ToolSpec],
        question: &str,
        budget: &Budget,
        usage: &mut Usage,
    ) -> Result<Message, AskError> {
        let models = self.client.models();
        let input_tokens = ((system.len() + question.len()) / BYTES_PER_TOKEN) as u64;
        models.ask_if_free(&self.model).await;
        let worst = models.worst_assumed_cost(&self.model, input_tokens);
        let reservation = budget
            .reserve(worst.unwrap_or_default())
            .await
            .filter(|reservation| !reservation.is_short);
        let _reservation = reservation.ok_or(AskError::OutOfMoney)?;
        let messages = [Arc::new(Message::user(question))];
        let request = Request {
            system,
            tools,
            messages: &messages,
            cache_key: "eval",
            ..Request::default()
        };
        let outcome = models.complete(&self.model, &request, &mut |_| {}).await;
        let used = match &outcome {
            Ok(reply) => reply.usage,
            Err(error) => error.usage,
        };
        *usage += used;
        budget.spend(used.known_cost + models.assume_cost(&self.model, &used, input_tokens));
        Ok(outcome?.message)
    }
}
