//! Offers, plugins, tokens and purges.

use axum::Json;
use plane_graph::{Digest, RunId, description::NodeType};
use schemars::JsonSchema;
use serde::Serialize;

use super::route::{Given, Made, Nothing, Wasm};
use crate::{
    access::{CreateToken, ListTokens, NewToken, RevokeToken, TokenRow},
    api::{AddPlugin, Plugin, Purge, Role, Select},
    http::ApiError,
    offers::{FindOffer, ListOffers, Offer},
};

pub async fn list_offers(given: Given) -> Result<Json<Vec<Offer>>, ApiError> {
    Ok(Json(given.access.call(ListOffers).await?))
}

pub async fn show_offer(given: Given) -> Result<Json<Offer>, ApiError> {
    Ok(Json(given.access.call(FindOffer { name: given.name }).await?))
}

#[derive(Serialize, JsonSchema)]
pub struct Uploaded {
    /// What `plugin` and `with` name it by.
    digest: Digest,
    name: String,
    nodes: Vec<NodeType>,
}

pub async fn upload_plugin(given: Given<Nothing, Wasm>) -> Result<Json<Uploaded>, ApiError> {
    let added = given.access.call(AddPlugin { wasm: given.body.0.into(), file_stem: "plugin".into() }).await;
    let Plugin { pin, description } = added.map_err(|failure| failure.context("`body`"))?;
    Ok(Json(Uploaded { digest: pin.digest, name: pin.name.into(), nodes: description.nodes }))
}

#[derive(Serialize, JsonSchema)]
pub struct Purged {
    purged: Vec<RunId>,
}

pub async fn purge_run(Given { access, name, .. }: Given) -> Result<Json<Purged>, ApiError> {
    let purged = access.call(Select { named: vec![name], older_than: None, include_cleared: true }).await?.runs;
    access.call(Purge(purged.clone())).await?;
    Ok(Json(Purged { purged }))
}

pub async fn list_tokens(given: Given) -> Result<Json<Vec<TokenRow>>, ApiError> {
    Ok(Json(given.access.call(ListTokens).await?))
}

pub async fn create_token(given: Given<Nothing, CreateToken>) -> Result<Made<NewToken>, ApiError> {
    Ok(Made(true, given.access.call(given.body).await?))
}

pub async fn revoke_token(given: Given) -> Result<Json<Nothing>, ApiError> {
    given.access.call(RevokeToken { name: given.name }).await?;
    Ok(Json(Nothing {}))
}

#[derive(Serialize, JsonSchema)]
pub struct Me {
    name: String,
    roles: Vec<Role>,
}

pub async fn show_caller(Given { access, .. }: Given) -> Result<Json<Me>, ApiError> {
    Ok(Json(Me { name: access.identity.name.clone(), roles: access.identity.roles.clone() }))
}
