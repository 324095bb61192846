//! Requests of the store's own clients. Keys with a route go to its store, and all else to this
//! machine's etcd. Answers come back as they are.

use std::{future::pending, sync::Arc};

use etcd_client::proto::{
    PbDeleteRequest, PbPutRequest, PbRangeRequest, PbTxnRequest, PbWatchRequest, PbWatchRequestUnion,
};
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::HOST,
};

use super::{
    body::{Body, Pipe, text},
    grpc::{self, Status, method},
    keys::{Routes, Span},
    messages::{Access, KeyRequest},
    reader::{self, Budget, Reader},
    reload::{InForce, Pass},
    rules::Rules,
    store::Store,
};

const METADATA: &[&str] = &["hasleader", "client-api-version", "token", "authorization"];

pub async fn answer(in_force: InForce, request: Request<Incoming>) -> Response<Body> {
    if !grpc::is_call(&request) {
        // Anything else could be etcd's JSON API, whose keys would not be routed.
        if ![Method::GET, Method::HEAD].contains(request.method()) {
            return text(StatusCode::METHOD_NOT_ALLOWED, "besides gRPC, the etcd gateway serves only GET");
        }
        let answer = to_main(&in_force, request).await;
        return answer.unwrap_or_else(|status| text(StatusCode::SERVICE_UNAVAILABLE, status.message()));
    }
    let answer = match request.uri().path() {
        method::RANGE => range(&in_force, request).await,
        method::RANGE_STREAM => Ok(grpc::streamed(|pipe| range_stream(in_force, request, pipe))),
        method::PUT => write::<PbPutRequest>(&in_force, method::PUT, request).await,
        method::DELETE => write::<PbDeleteRequest>(&in_force, method::DELETE, request).await,
        method::TXN => write::<PbTxnRequest>(&in_force, method::TXN, request).await,
        method::WATCH => Ok(grpc::streamed(|pipe| watch(in_force, request, pipe))),
        _ => to_main(&in_force, request).await,
    };
    answer.unwrap_or_else(grpc::refusal)
}

async fn to_main(in_force: &InForce, mut request: Request<Incoming>) -> Result<Response<Body>, Status> {
    let main = {
        let pass = in_force.pass();
        routes(pass.rules())?;
        pass.rules().main.clone()
    };
    request.headers_mut().remove(HOST);
    main.send(request.map(Body::Relayed)).await
}

fn routes(rules: &Rules) -> Result<&Routes<Arc<Store>>, Status> {
    rules.routes.as_ref().ok_or_else(|| Status::unavailable("the etcd gateway has no readable orders; see its log"))
}

/// The one store that a request or a watch stream uses, and a span over all its keys. The span
/// stays one, however many watches come and go.
#[derive(Default)]
struct Binding(Option<(Arc<Store>, Span)>);

impl Binding {
    fn add(&mut self, rules: &Rules, span: Span) -> Result<(), Status> {
        let mixed = || {
            let reason = "these keys are in more than one store; ask for each routed resource by itself";
            Status::invalid_argument(reason)
        };
        let store = routes(rules)?.store_of(&span).map_err(|_| mixed())?.unwrap_or(&rules.main);
        self.0 = Some(match self.0.take() {
            None => (store.clone(), span),
            Some((bound, so_far)) if bound == *store => (bound, so_far.with(span)),
            Some(_) => return Err(mixed()),
        });
        Ok(())
    }

    fn store(&self, rules: &Rules) -> Arc<Store> {
        self.0.as_ref().map_or(&rules.main, |(store, _)| store).clone()
    }

    fn outlasts(&self, old: &Rules, new: &Rules) -> bool {
        match (&self.0, &old.routes, &new.routes) {
            (Some((_, span)), Some(old), Some(new)) => old.agree_on(new, span),
            (binding, ..) => binding.is_none(),
        }
    }
}

/// A request whose store is known.
struct Directed {
    store: Arc<Store>,
    metadata: HeaderMap,
    frame: Bytes,
    budget: Budget,
}

async fn direct<Q: KeyRequest>(
    in_force: &InForce,
    request: Request<Incoming>,
) -> Result<(Directed, Binding, Pass), Status> {
    let metadata = grpc::metadata(request.headers(), METADATA);
    let budget = in_force.pass().rules().budget.clone();
    let message = reader::request(request.into_body(), &budget).await?;
    let (pass, mut binding, mut leased) = (in_force.pass(), Binding::default(), false);
    let rules = pass.rules();
    routes(rules)?;
    let mut request: Q = message.decode()?;
    request.each_access(&mut |access| match access {
        Access::Range { key, end } => binding.add(rules, Span::new(key, end)),
        Access::Put { key, lease } => {
            leased |= *lease != 0;
            binding.add(rules, Span::new(key, b""))
        }
    })?;
    let store = binding.store(rules);
    if leased && store != rules.main {
        return Err(Status::invalid_argument("a routed key cannot have a lease: those are the main store's"));
    }
    Ok((Directed { store, metadata, frame: grpc::frame(&request), budget }, binding, pass))
}

async fn range(in_force: &InForce, request: Request<Incoming>) -> Result<Response<Body>, Status> {
    let (call, binding, mut pass) = direct::<PbRangeRequest>(in_force, request).await?;
    let answer = async {
        if call.store.is_local() {
            return call.store.ask(method::RANGE, call.metadata, call.frame).await;
        }
        // To grpc-go, half a message is an internal error, after which nobody tries again.
        let whole = call.store.call(method::RANGE, call.metadata, call.frame, &call.budget).await?;
        Ok(grpc::reply(whole.untouched()))
    };
    pass.guard(|old, new| binding.outlasts(old, new), answer).await?
}

async fn range_stream(in_force: InForce, request: Request<Incoming>, pipe: Pipe) -> Result<(), Status> {
    let (call, binding, mut pass) = direct::<PbRangeRequest>(&in_force, request).await?;
    let request = grpc::request(method::RANGE_STREAM, call.metadata, Body::of(call.frame));
    pass.guard(|old, new| binding.outlasts(old, new), relay(&call.store, request, call.budget, &pipe)).await?
}

async fn write<Q: KeyRequest>(
    in_force: &InForce,
    method: &'static str,
    request: Request<Incoming>,
) -> Result<Response<Body>, Status> {
    let (call, binding, pass) = direct::<Q>(in_force, request).await?;
    let write = async move { call.store.call(method, call.metadata, call.frame, &call.budget).await };
    let answer = pass.see_through(move |old, new| binding.outlasts(old, new), write).await?;
    Ok(grpc::reply(answer.untouched()))
}

async fn relay(store: &Store, request: Request<Body>, budget: Budget, pipe: &Pipe) -> Result<(), Status> {
    let mut answers = Reader::of_response(store.send(request).await?, budget);
    while let Some(chunk) = answers.chunk().await? {
        grpc::send(pipe, chunk).await;
    }
    Ok(())
}

/// The client's side of a watch stream.
struct Watcher {
    requests: Reader,
    binding: Binding,
    pass: Pass,
}

impl Watcher {
    async fn next(&mut self) -> Result<Option<Bytes>, Status> {
        loop {
            let next = self.pass.guard(|old, new| self.binding.outlasts(old, new), self.requests.next()).await??;
            let Some(message) = next else { return Ok(None) };
            let request: PbWatchRequest = message.decode()?;
            if let Some(PbWatchRequestUnion::CreateRequest(create)) = &request.request_union {
                self.binding.add(self.pass.rules(), Span::new(&create.key, &create.range_end))?;
            }
            // Before the first watch there is no telling whose progress is meant.
            if self.binding.0.is_some() {
                return Ok(Some(grpc::frame(&request)));
            }
        }
    }

    /// Goes on after the client's last request, to end the stream if its route changes.
    async fn forward(mut self, first: Bytes, to_store: Pipe) -> Result<(), Status> {
        let mut next = Some(first);
        while let Some(frame) = next {
            self.pass.guard(|old, new| self.binding.outlasts(old, new), grpc::send(&to_store, frame)).await?;
            next = self.next().await?;
        }
        drop(to_store);
        self.pass.guard(|old, new| self.binding.outlasts(old, new), pending()).await
    }
}

async fn watch(in_force: InForce, request: Request<Incoming>, pipe: Pipe) -> Result<(), Status> {
    let (metadata, pass) = (grpc::metadata(request.headers(), METADATA), in_force.pass());
    let budget = pass.rules().budget.clone();
    let requests = Reader::of_request(request.into_body(), budget.clone());
    let mut watcher = Watcher { requests, binding: Binding::default(), pass };
    let Some(first) = watcher.next().await? else { return Ok(()) };
    let store = watcher.binding.store(watcher.pass.rules());
    let (to_store, body) = Body::pipe();
    tokio::select! {
        biased;
        ended = watcher.forward(first, to_store) => ended,
        ended = relay(&store, grpc::request(method::WATCH, metadata, body), budget, &pipe) => ended,
    }
}
