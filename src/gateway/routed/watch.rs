//! A watch stream. It is bound to a store by its first watch, and ends when that changes.

use std::future::pending;

use etcd_client::proto::{PbWatchRequest, PbWatchRequestUnion, PbWatchResponse};
use hyper::{Request, body::Incoming};

use super::{METADATA, binding::Binding};
use crate::{
    gateway::{
        body::{Body, Pipe},
        grpc::{self, Status, method},
        history::{self, Creations},
        keys::Span,
        reader::Reader,
        reload::{InForce, Pass},
    },
    protocol::Revisions,
};

fn span(request: &PbWatchRequest) -> Option<Span> {
    match &request.request_union {
        Some(PbWatchRequestUnion::CreateRequest(create)) => Some(Span::new(&create.key, &create.range_end)),
        _ => None,
    }
}

pub async fn serve(in_force: InForce, request: Request<Incoming>, pipe: Pipe) -> Result<(), Status> {
    let (metadata, budget) = (grpc::metadata(request.headers(), METADATA), in_force.pass().rules().budget.clone());
    let mut requests = Reader::of_request(request.into_body(), budget.clone());
    // Before the first watch there is no telling whose progress is meant.
    let (first, keys) = loop {
        let Some(message) = requests.next().await? else { return Ok(()) };
        let request = message.decode()?;
        if let Some(keys) = span(&request) {
            break (request, keys);
        }
    };
    let mut pass = in_force.pass();
    let binding = Binding::after_any_hold(&mut pass, vec![keys]).await?;
    let (to, creations, (to_store, body)) = (binding.to.clone(), Creations::default(), Body::pipe());
    let answering = async {
        let answers = Reader::of_response(to.store.send(grpc::request(method::WATCH, metadata, body)).await?, budget);
        relay(answers, to.revisions, &creations, &pipe).await
    };
    tokio::select! {
        biased;
        ended = forward(first, requests, (pass, binding), &creations, to_store) => ended,
        ended = answering => ended,
    }
}

/// Goes on after the client's last request, to end the stream if its route changes.
async fn forward(
    mut request: PbWatchRequest,
    mut requests: Reader,
    (mut pass, mut binding): (Pass, Binding),
    creations: &Creations,
    to_store: Pipe,
) -> Result<(), Status> {
    loop {
        if !binding.to.revisions.are_plain() {
            creations.to_store(&mut request, binding.to.revisions);
        }
        let next = async {
            grpc::send(&to_store, grpc::frame(&request)).await;
            requests.next().await
        };
        let Some(message) = pass.guard(|old, new| binding.outlasts(old, new), next).await?? else { break };
        request = message.decode()?;
        span(&request).map(|span| binding.add(pass.rules(), span)).transpose()?;
    }
    drop(to_store);
    pass.guard(|old, new| binding.outlasts(old, new), pending()).await
}

async fn relay(mut answers: Reader, revisions: Revisions, creations: &Creations, pipe: &Pipe) -> Result<(), Status> {
    if revisions.are_plain() {
        while let Some(chunk) = answers.chunk().await? {
            grpc::send(pipe, chunk).await;
        }
        return Ok(());
    }
    while let Some(answer) = answers.next().await? {
        let mut sequel = None;
        let shifted = answer.edited(|answer: &mut PbWatchResponse| {
            sequel = creations.amend(answer);
            history::to_client(answer, revisions.shift)
        });
        grpc::send(pipe, shifted.await?).await;
        if let Some(sequel) = sequel {
            grpc::send(pipe, grpc::frame(&sequel)).await;
        }
    }
    Ok(())
}
