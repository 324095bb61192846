//! The one destination of a request or of a watch stream.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use crate::{
    gateway::{
        grpc::{self, Status},
        keys::Span,
        reload::Pass,
        rules::{Destination, Destinations, Rules},
    },
    protocol::Revisions,
};

/// Only a gateway that cannot read the main store holds for so long.
const HOLD_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Binding {
    pub to: Destination,
    /// Over all its keys. It stays one, however many watches come and go.
    span: Option<Span>,
}

pub fn routes(rules: &Rules) -> Result<&Destinations, Status> {
    rules.routes.as_ref().ok_or_else(|| Status::unavailable("the etcd gateway has no readable orders; see its log"))
}

fn mixed() -> Status {
    Status::invalid_argument("these keys are in more than one store; ask for each routed resource by itself")
}

fn main(rules: &Rules) -> Destination {
    Destination { store: rules.main.clone(), revisions: Revisions::default() }
}

/// `None` under a hold.
fn destination(rules: &Rules, span: &Span) -> Result<Option<Destination>, Status> {
    Ok(routes(rules)?.store_of(span).map_err(|_| mixed())?.cloned().unwrap_or_else(|| Some(main(rules))))
}

impl Binding {
    pub async fn after_any_hold(pass: &mut Pass, spans: Vec<Span>) -> Result<Self, Status> {
        let mut deadline = None;
        loop {
            routes(pass.rules())?;
            let mut all = spans.iter().map(|span| destination(pass.rules(), span));
            let first = all.next().unwrap_or_else(|| Ok(Some(main(pass.rules()))))?;
            all.try_for_each(|other| if other? == first { Ok(()) } else { Err(mixed()) })?;
            if let Some(to) = first {
                return Ok(Self { to, span: spans.into_iter().reduce(Span::with) });
            }
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + HOLD_TIMEOUT);
            timeout_at(deadline, pass.renew()).await.map_err(|_| grpc::unsent())?;
        }
    }

    pub fn add(&mut self, rules: &Rules, span: Span) -> Result<(), Status> {
        if destination(rules, &span)?.as_ref() != Some(&self.to) {
            return Err(mixed());
        }
        self.span = self.span.take().into_iter().chain([span]).reduce(Span::with);
        Ok(())
    }

    pub fn outlasts(&self, old: &Rules, new: &Rules) -> bool {
        match (&self.span, &old.routes, &new.routes) {
            (Some(span), Some(old), Some(new)) => old.agree_on(new, span),
            (span, ..) => span.is_none(),
        }
    }
}
