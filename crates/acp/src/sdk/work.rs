//! The methods for unmerged work.

use consort::{Client, Options};
use serde_json::Value;

use super::{
    json, off_thread, parse,
    wire::{ListWorkRequest, Place, WorkRequest},
};
use crate::rpc::Fault;

pub async fn list(base: Options, params: Value) -> Result<Value, Fault> {
    let ListWorkRequest { place } = parse(params)?;
    json(client(base, place).await?.work().await?)
}

pub async fn show(base: Options, params: Value) -> Result<Value, Fault> {
    let WorkRequest { place, id } = parse(params)?;
    json(client(base, place).await?.show_work(&id).await?)
}

pub async fn apply(base: Options, params: Value) -> Result<Value, Fault> {
    let WorkRequest { place, id } = parse(params)?;
    json(client(base, place).await?.apply_work(&id).await?)
}

pub async fn drop(base: Options, params: Value) -> Result<Value, Fault> {
    let WorkRequest { place, id } = parse(params)?;
    json(client(base, place).await?.drop_work(&id).await?)
}

async fn client(base: Options, place: Place) -> Result<Client, Fault> {
    off_thread(move || Ok(Client::new(place.apply(base))?)).await
}
