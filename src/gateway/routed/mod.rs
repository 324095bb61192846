//! Requests of the store's own clients. Keys with a route go to its store, and all else to this
//! machine's etcd. Answers come back as they are, but for the revisions of a resource that has moved.

mod binding;
mod watch;

use std::collections::BTreeMap;

use etcd_client::proto::{
    PbDeleteRequest, PbDeleteResponse, PbPutRequest, PbPutResponse, PbRangeRequest, PbRangeResponse,
    PbRangeStreamResponse, PbTxnRequest, PbTxnResponse,
};
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::HOST,
};

use self::binding::{Binding, routes};
use super::{
    body::{Body, Pipe, text},
    grpc::{self, Code, Status, method},
    history,
    keys::Span,
    messages::{Access, KeyRequest, KeyResponse},
    reader::{self, Budget, Message, Reader},
    reload::{InForce, Pass},
    rules::Destination,
    store::Store,
    twins::twin,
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
        method::PUT => write::<PbPutRequest, PbPutResponse>(&in_force, method::PUT, request).await,
        method::DELETE => write::<PbDeleteRequest, PbDeleteResponse>(&in_force, method::DELETE, request).await,
        method::TXN => write::<PbTxnRequest, PbTxnResponse>(&in_force, method::TXN, request).await,
        method::WATCH => Ok(grpc::streamed(|pipe| watch::serve(in_force, request, pipe))),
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

/// A request that has been read.
struct Call {
    metadata: HeaderMap,
    message: Message,
    budget: Budget,
}

impl Call {
    async fn read(in_force: &InForce, request: Request<Incoming>) -> Result<Self, Status> {
        let metadata = grpc::metadata(request.headers(), METADATA);
        let budget = in_force.pass().rules().budget.clone();
        Ok(Self { metadata, message: reader::request(request.into_body(), &budget).await?, budget })
    }

    /// The request as its store is to see it, but for its leases.
    async fn direct<Q: KeyRequest>(&self, pass: &mut Pass) -> Result<(Q, Binding), Status> {
        let (mut request, mut spans) = (self.message.decode::<Q>()?, Vec::new());
        request.each_access(&mut |access| {
            spans.push(match access {
                Access::Range { key, end } => Span::new(key, end),
                Access::Put { key, .. } => Span::new(key, b""),
            });
            Ok(())
        })?;
        let binding = Binding::after_any_hold(pass, spans).await?;
        history::to_store(&mut request, binding.to.revisions)?;
        Ok((request, binding))
    }

    async fn send(&self, method: &'static str, request: &impl KeyRequest, store: &Store) -> Result<Message, Status> {
        store.call(method, self.metadata.clone(), grpc::frame(request), &self.budget).await
    }

    /// Sends a write to another store than `main`, whose leases it names.
    async fn send_with_twins<Q: KeyRequest>(
        &self,
        method: &'static str,
        mut request: Q,
        main: &Store,
        store: &Store,
    ) -> Result<Message, Status> {
        let (mut leases, mut may_retry) = (Vec::new(), true);
        request.each_lease(|lease| leases.push(*lease));
        loop {
            let mut twins = BTreeMap::new();
            for id in &leases {
                twins.insert(*id, twin(*id, main, store, &self.budget).await?);
            }
            let mut firsts = leases.iter();
            request.each_lease(|lease| *lease = firsts.next().map_or(*lease, |first| twins[first]));
            match self.send(method, &request, store).await {
                Err(status) if status.code() == Code::NotFound && std::mem::take(&mut may_retry) => {
                    store.leases.forget()
                }
                answer => return answer,
            }
        }
    }
}

async fn shifted<A: KeyResponse>(answer: Message, to: &Destination) -> Result<Bytes, Status> {
    match to.revisions.shift {
        0 => Ok(answer.untouched()),
        shift => answer.edited(|answer: &mut A| history::to_client(answer, shift)).await,
    }
}

/// A read that new rules cut short is made again under them.
async fn range(in_force: &InForce, request: Request<Incoming>) -> Result<Response<Body>, Status> {
    let call = Call::read(in_force, request).await?;
    loop {
        let mut pass = in_force.pass();
        let (request, binding) = call.direct::<PbRangeRequest>(&mut pass).await?;
        let to = &binding.to;
        let answer = async {
            if to.store.is_local() && to.revisions.shift == 0 {
                return to.store.ask(method::RANGE, call.metadata.clone(), grpc::frame(&request)).await;
            }
            // To grpc-go, half a message is an internal error, after which nobody tries again.
            let whole = call.send(method::RANGE, &request, &to.store).await?;
            shifted::<PbRangeResponse>(whole, to).await.map(grpc::reply)
        };
        if let Ok(answer) = pass.guard(|old, new| binding.outlasts(old, new), answer).await {
            return answer;
        }
    }
}

async fn range_stream(in_force: InForce, request: Request<Incoming>, pipe: Pipe) -> Result<(), Status> {
    let call = Call::read(&in_force, request).await?;
    let mut pass = in_force.pass();
    let (request, binding) = call.direct::<PbRangeRequest>(&mut pass).await?;
    let request = grpc::request(method::RANGE_STREAM, call.metadata, Body::of(grpc::frame(&request)));
    let relay = async {
        let mut answers = Reader::of_response(binding.to.store.send(request).await?, call.budget);
        while let Some(part) = answers.next().await? {
            grpc::send(&pipe, shifted::<PbRangeStreamResponse>(part, &binding.to).await?).await;
        }
        Ok(())
    };
    pass.guard(|old, new| binding.outlasts(old, new), relay).await?
}

async fn write<Q: KeyRequest + 'static, A: KeyResponse>(
    in_force: &InForce,
    method: &'static str,
    request: Request<Incoming>,
) -> Result<Response<Body>, Status> {
    let call = Call::read(in_force, request).await?;
    let mut pass = in_force.pass();
    let (request, binding) = call.direct::<Q>(&mut pass).await?;
    let (to, main) = (binding.to.clone(), pass.rules().main.clone());
    let write = async move {
        let answer = match to.store == main {
            true => call.send(method, &request, &main).await?,
            false => Box::pin(call.send_with_twins(method, request, &main, &to.store)).await?,
        };
        shifted::<A>(answer, &to).await
    };
    pass.see_through(move |old, new| binding.outlasts(old, new), write).await.map(grpc::reply)
}
