//! Cuts a body into gRPC messages, within bounds on memory.

use std::{sync::Arc, time::Duration};

use http_body_util::BodyExt;
use hyper::{
    Response,
    body::{Bytes, Incoming},
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit},
    task::spawn_blocking,
    time::timeout,
};

use super::{
    body::{Body, holding},
    grpc::{self, Code, HEAD_BYTES, Status},
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const ROOM_TIMEOUT: Duration = Duration::from_secs(5);
/// About what a stream takes besides its messages.
const OVERHEAD_BYTES: usize = 4 << 10;
/// Enough for a health check, or its answer.
pub const SMALL_BYTES: usize = 256;
/// Editing more takes long enough to hold up other clients.
const LARGE_BYTES: usize = 1 << 20;

/// Threads that edit large messages. They are few, to leave etcd its cores.
static EDITORS: Semaphore = Semaphore::const_new(2);

type Room = (OwnedSemaphorePermit, Option<SemaphorePermit<'static>>);

/// Bytes that messages share, from their first byte until they are passed on.
#[derive(Clone)]
pub struct Budget {
    free: Arc<Semaphore>,
    largest: usize,
    reserve: Option<Arc<Semaphore>>,
    common: Option<&'static Semaphore>,
}

impl Budget {
    pub fn new(total: usize, largest: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(total)), largest, reserve: None, common: None }
    }

    /// So many small messages need not wait behind larger ones.
    pub fn with_reserve(self, messages: usize) -> Self {
        Self { reserve: Some(Arc::new(Semaphore::new(messages))), ..self }
    }

    /// Large messages must also fit into these bytes, which other budgets draw on too.
    pub fn within(self, common: &'static Semaphore) -> Self {
        Self { common: Some(common), ..self }
    }

    pub fn with_largest(&self, largest: usize) -> Self {
        Self { largest, ..self.clone() }
    }

    async fn take(&self, length: usize) -> Result<Room, Status> {
        if length > self.largest {
            let message = format!("grpc: trying to send message larger than max ({length} vs. {})", self.largest);
            return Err(Status::resource_exhausted(message));
        }
        let reserve = self.reserve.as_ref().filter(|_| length <= SMALL_BYTES);
        if let Some(place) = reserve.and_then(|reserve| reserve.clone().try_acquire_owned().ok()) {
            return Ok((place, None));
        }
        let room = timeout(ROOM_TIMEOUT, self.free.clone().acquire_many_owned((length + OVERHEAD_BYTES) as u32)).await;
        let room = room.ok().and_then(Result::ok);
        let own = room.ok_or_else(|| {
            Status::unavailable("the etcd gateway holds too much for this client; read what it sends")
        })?;
        let Some(common) = self.common.filter(|_| length > LARGE_BYTES) else { return Ok((own, None)) };
        match timeout(ROOM_TIMEOUT, common.acquire_many(length as u32)).await {
            Ok(Ok(common)) => Ok((own, Some(common))),
            _ => Err(Status::unavailable("the etcd gateway holds too many large answers; ask for smaller pages")),
        }
    }
}

pub struct Message {
    /// With its head.
    frame: Bytes,
    room: Room,
}

impl Message {
    pub fn size(&self) -> usize {
        self.frame.len() - HEAD_BYTES
    }

    pub fn decode<M: prost::Message + Default>(&self) -> Result<M, Status> {
        M::decode(&self.frame[HEAD_BYTES..])
            .map_err(|error| Status::internal(format!("grpc: cannot decode a message: {error}")))
    }

    pub fn untouched(self) -> Bytes {
        holding(self.frame, self.room)
    }

    pub async fn edited<M: prost::Message + Default + 'static>(
        self,
        edit: impl FnOnce(&mut M) -> Result<(), Status>,
    ) -> Result<Bytes, Status> {
        let size = self.size();
        let (message, room) = aside_if_large(size, move || (self.decode::<M>(), self.room)).await?;
        let mut message = message?;
        edit(&mut message)?;
        aside_if_large(size, move || holding(grpc::frame(&message), room)).await
    }
}

async fn aside_if_large<T: Send + 'static>(
    size: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Status> {
    if size <= LARGE_BYTES {
        return Ok(work());
    }
    let editor = EDITORS.acquire().await;
    let done = spawn_blocking(move || {
        let _editor = editor;
        work()
    });
    done.await.map_err(|_| Status::internal("the etcd gateway failed to edit a message"))
}

pub struct Reader {
    body: Body,
    budget: Budget,
    unread: Bytes,
    /// How the body ends, if nothing more is said.
    end: Status,
}

impl Reader {
    pub fn of_request(body: Incoming, budget: Budget) -> Self {
        Self { body: Body::Relayed(body), budget, unread: Bytes::new(), end: Status::ok("") }
    }

    pub fn of_response(response: Response<Body>, budget: Budget) -> Self {
        let (head, body) = response.into_parts();
        let end = grpc::status_in(&head.headers);
        let end = end.unwrap_or_else(|| Status::unavailable("the store's answer has no gRPC status"));
        Self { body: if head.status.is_success() { body } else { Body::EMPTY }, budget, unread: Bytes::new(), end }
    }

    /// The next bytes, with no regard for where messages end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Status> {
        while let Some(frame) = self.body.frame().await {
            match frame.map_err(|error| grpc::broken(&error))?.into_data() {
                Ok(data) => return Ok(Some(data)),
                Err(frame) => {
                    if let Some(status) = frame.trailers_ref().and_then(grpc::status_in) {
                        self.end = status;
                    }
                    self.body = Body::EMPTY;
                }
            }
        }
        if self.end.code() == Code::Ok { Ok(None) } else { Err(self.end.clone()) }
    }

    /// Not to be called again after it was cancelled.
    pub async fn next(&mut self) -> Result<Option<Message>, Status> {
        let cut_short = || Status::internal("grpc: a message is cut short");
        let (compressed, length) = loop {
            if let [compressed, a, b, c, d, ..] = self.unread[..] {
                break (compressed != 0, u32::from_be_bytes([a, b, c, d]) as usize);
            }
            self.unread = match (self.chunk().await?, self.unread.is_empty()) {
                (Some(chunk), true) => chunk,
                (Some(chunk), false) => [&self.unread[..], &chunk[..]].concat().into(),
                (None, true) => return Ok(None),
                (None, false) => return Err(cut_short()),
            };
        };
        if compressed {
            return Err(Status::unimplemented("the etcd gateway takes no compressed messages"));
        }
        let room = self.budget.take(length).await?;
        let total = HEAD_BYTES + length;
        if self.unread.len() >= total {
            return Ok(Some(Message { frame: self.unread.split_to(total), room }));
        }
        let mut frame = Vec::with_capacity(total);
        loop {
            frame.extend_from_slice(&self.unread.split_to(self.unread.len().min(total - frame.len())));
            if frame.len() == total {
                return Ok(Some(Message { frame: frame.into(), room }));
            }
            self.unread = self.chunk().await?.ok_or_else(cut_short)?;
        }
    }

    pub async fn only(mut self) -> Result<Message, Status> {
        match self.next().await? {
            Some(message) if self.next().await?.is_none() => Ok(message),
            _ => Err(Status::internal("grpc: this method carries exactly one message")),
        }
    }
}

/// The request of a method that takes one.
pub async fn request(body: Incoming, budget: &Budget) -> Result<Message, Status> {
    let message = timeout(REQUEST_TIMEOUT, Reader::of_request(body, budget.clone()).only()).await;
    message.map_err(|_| Status::deadline_exceeded("the request did not reach the etcd gateway in time"))?
}

#[cfg(test)]
mod tests {
    use etcd_client::proto::PbPutRequest;
    use hyper::body::Frame;

    use super::*;

    fn reader(chunks: Vec<Bytes>, end: Status, budget: Budget) -> Reader {
        let (pipe, body) = Body::pipe();
        tokio::spawn(async move {
            for chunk in chunks {
                grpc::send(&pipe, chunk).await;
            }
            let _ = pipe.send(Frame::trailers(grpc::trailers(&end))).await;
        });
        Reader::of_response(Response::new(body), budget)
    }

    fn put(length: usize) -> PbPutRequest {
        PbPutRequest { value: vec![7; length], ..Default::default() }
    }

    #[tokio::test]
    async fn messages_and_the_status_come_out_whole_however_the_bytes_are_cut() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let sent: Vec<_> = (0..5).map(|_| put(random.usize(..20))).collect();
            let mut bytes: Bytes = sent.iter().flat_map(grpc::frame).collect();
            let mut chunks = Vec::new();
            while !bytes.is_empty() {
                chunks.push(bytes.split_to(random.usize(..40).min(bytes.len())));
            }
            let end = Status::not_found("100% gone\n");
            let mut reader = reader(chunks, end.clone(), Budget::new(1 << 20, 100));
            for message in sent {
                assert_eq!(
                    reader.next().await.unwrap().unwrap().decode::<PbPutRequest>().unwrap(),
                    message,
                    "seed {seed}"
                );
            }
            let found = reader.next().await.err().unwrap();
            assert_eq!((found.code(), found.message()), (end.code(), end.message()), "seed {seed}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_message_takes_room_until_its_bytes_are_dropped() {
        let budget = Budget::new(OVERHEAD_BYTES + 100, 100);
        let read = |length| read(length, &budget);
        assert_eq!(read(101).await.err().unwrap().code(), Code::ResourceExhausted);
        let unsent = read(50).await.unwrap().untouched();
        assert_eq!(read(50).await.err().unwrap().code(), Code::Unavailable);
        drop(unsent);
        assert!(read(50).await.is_ok());
    }

    async fn read(length: usize, budget: &Budget) -> Result<Message, Status> {
        reader(vec![grpc::frame(&put(length))], Status::ok(""), budget.clone()).only().await
    }

    #[tokio::test(start_paused = true)]
    async fn a_small_message_passes_when_larger_ones_have_taken_all_room() {
        let budget = Budget::new(OVERHEAD_BYTES + 1000, 1000).with_reserve(1);
        let _unsent = read(900, &budget).await.unwrap();
        assert!(read(900, &budget).await.is_err());
        assert!(read(20, &budget).await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn only_large_messages_wait_for_other_budgets_and_they_are_edited_like_any() {
        static COMMON: Semaphore = Semaphore::const_new(3 * LARGE_BYTES);
        let [slow, other] = [(); 2].map(|()| Budget::new(8 * LARGE_BYTES, 4 * LARGE_BYTES).within(&COMMON));
        let shorten = |request: &mut PbPutRequest| {
            request.value.truncate(3);
            Ok(())
        };
        let unsent = read(2 * LARGE_BYTES, &slow).await.unwrap().edited(shorten).await.unwrap();
        assert_eq!(unsent, grpc::frame(&put(3)));
        assert_eq!(read(2 * LARGE_BYTES, &other).await.err().unwrap().code(), Code::Unavailable);
        assert!(read(LARGE_BYTES - 100, &other).await.is_ok());
        drop(unsent);
        assert!(read(2 * LARGE_BYTES, &other).await.is_ok());
    }
}
