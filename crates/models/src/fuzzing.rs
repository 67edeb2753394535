//! What the fuzz targets need from inside this crate.

use std::{sync::Arc, time::Duration};

use consort_protocol::{Message, ToolSpec, Usage};
use reqwest::Response;

use crate::{
    Model, Models, Progress, Request, Stop,
    draft::{self, Draft},
    exchange,
    wire::{self, Shape},
};

impl Models {
    /// Reads `response` as a reply of `model`, and encodes the request that would follow it. Nothing is sent.
    pub async fn read_and_send_back(
        &self,
        model: &Model,
        response: Response,
        progress: &mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Result<(Message, Stop, Option<Usage>), String> {
        let tools = [ToolSpec {
            name: "tool".into(),
            description: "".into(),
            input_schema: Default::default(),
        }];
        let request = Request {
            tools: &tools,
            ..Request::default()
        };
        let (facts, shape) = (
            self.facts(model),
            Shape {
                max_output: 1000,
                ..Shape::default()
            },
        );
        let mut decoder = wire::encode(model, &request, &facts, &shape, &self.schemas).decoder;
        let mut draft = Draft::new(&request, progress);
        let stop = exchange::read(
            response,
            &mut *decoder,
            &mut draft,
            Duration::from_secs(60),
            || (),
        )
        .await;
        let stop = stop.map_err(|failure| failure.message)?;
        let message = draft::message(draft.pieces, stop, model, &request);
        wire::encode(
            model,
            &Request {
                messages: &[Arc::new(message.clone())],
                ..request
            },
            &facts,
            &shape,
            &self.schemas,
        );
        Ok((message, stop, draft.tokens))
    }
}
