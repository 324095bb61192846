//! What `restore` shows before it brings back a part.

use super::{
    Error,
    access::Access,
    past::{Past, refusal},
    screen,
    session::Session,
    store::Store,
};
use crate::{
    agent::{Missing, Target},
    protocol::Only,
};

/// Does on this computer all that the machine would, but for the writing.
pub async fn rehearse(
    session: &Session,
    store: &Store,
    past: &Past,
    only: &Only,
    owners: &[String],
) -> Result<(), Error> {
    let client = Access::sign(session, store).await?.any_member(&store.urls()).await.map_err(Error::Unreachable)?;
    let routes = store.state(session).await?.shards.routes;
    let routed = routes.into_values().flat_map(|route| route.keys).collect();
    let target = Target { client: &client, routed, quota_bytes: store.spec.etcd.quota.0 };
    let (replay, folder) = past.fetch(owners).await?;
    let values = tempfile::tempfile_in(&folder).map_err(|error| Error::Failed(error.to_string()))?;
    let missing = Missing::find(replay, only, &target, values).await.map_err(refusal)?;
    missing.keys().try_for_each(|key| screen::print(&key.escape_ascii().to_string()))?;
    screen::print(&screen::one_line(&missing.summary(missing.keys().count(), "that would come back")))
}
