//! Recording Events.

use std::sync::Mutex;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Client,
    runtime::events::{Event, EventType, Recorder, Reporter},
};

use crate::{domain::sha256_hex, plan::Note, sync::lock};

/// The API server's limit on an Event's note.
const MAX_NOTE_BYTES: usize = 1024;
/// A recorder folds repeats into one Event, for which it keeps a copy of each for minutes, however
/// many there are. It is replaced after this many.
const EVENTS_PER_RECORDER: usize = 1000;

pub struct Events {
    client: Client,
    reporter: Reporter,
    /// With the number of Events that it has been given.
    recorder: Mutex<(Recorder, usize)>,
}

impl Events {
    pub fn new(client: Client, reporter: Reporter) -> Self {
        let recorder = Mutex::new((Recorder::new(client.clone(), reporter.clone()), 0));
        Self { client, reporter, recorder }
    }

    /// Logs a note and records it as an Event. A lost Event must not hold anything up.
    pub fn tell(&self, regarding: ObjectReference, Note { warning, reason, mut message }: Note) {
        tracing::info!(reason = reason.as_str(), "{message}");
        message.truncate(message.floor_char_boundary(MAX_NOTE_BYTES));
        // The recorder folds Events with the same action into one, whatever their notes say.
        let action = format!("{reason}-{}", &sha256_hex(&message)[..8]);
        let type_ = if warning { EventType::Warning } else { EventType::Normal };
        let event = Event { type_, reason: reason.to_string(), note: Some(message), action, secondary: None };
        let (recorder, span) = (self.recorder(), tracing::Span::current());
        tokio::spawn(async move {
            if let Err(error) = recorder.publish(&event, &regarding).await {
                tracing::warn!(parent: &span, %error, "cannot record an Event");
            }
        });
    }

    fn recorder(&self) -> Recorder {
        let (recorder, given) = &mut *lock(&self.recorder);
        if *given == EVENTS_PER_RECORDER {
            (*recorder, *given) = (Recorder::new(self.client.clone(), self.reporter.clone()), 0);
        }
        *given += 1;
        recorder.clone()
    }
}

#[cfg(test)]
mod tests {
    use axum::{Router, body::Bytes, http::Method};
    use tokio::sync::mpsc;

    use super::*;
    use crate::api::Reason;

    #[tokio::test]
    async fn a_repeat_is_folded_until_its_copy_has_been_let_go() {
        let (asked, mut requests) = mpsc::unbounded_channel();
        let echo = Router::new()
            .fallback(async move |method: Method, event: Bytes| asked.send(method).map(|()| event).unwrap());
        let events = Events::new(Client::new(echo, "default"), "test".into());
        let mut tell = async |message: &str| {
            let store = ObjectReference { name: Some("store".into()), ..ObjectReference::default() };
            events.tell(store, Note { warning: false, reason: Reason::Joining, message: message.into() });
            let method = requests.recv().await.unwrap();
            tokio::task::yield_now().await;
            method
        };
        assert_eq!([tell("again").await, tell("again").await], [Method::POST, Method::PATCH]);
        for number in 3..EVENTS_PER_RECORDER {
            assert_eq!(tell(&number.to_string()).await, Method::POST);
        }
        let repeats = [tell("again").await, tell("again").await, tell("again").await];
        assert_eq!(repeats, [Method::PATCH, Method::POST, Method::PATCH]);
    }
}
