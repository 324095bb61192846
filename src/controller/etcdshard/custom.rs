//! Custom resources, which the main store's gateways route.

use super::{resources::Resource, shard::Shard, store::Store};
use crate::{
    api::Reason,
    controller::runtime::error::{Error, halted},
    plan,
    protocol::Route,
};

pub struct Routing<'a, 'b> {
    pub shard: &'a Shard<'a>,
    pub main: &'a mut Store<'b>,
    pub urls: Vec<String>,
}

impl Routing<'_, '_> {
    /// The keys that show a resource to be installed.
    fn signs(&self, resource: &Resource) -> Vec<String> {
        let root = self.shard.root();
        // A restored main store has the CRDs, and no API server yet.
        let definition = self.main.may_have_served().then(|| resource.definition_key(&root));
        [format!("{}/", resource.key(&root))].into_iter().chain(definition).collect()
    }

    fn wanted(&self) -> plan::shards::Routing {
        let (resources, root) = (&self.shard.resources, self.shard.root());
        plan::shards::Routing {
            shard: self.shard.id.to_string(),
            route: Route {
                keys: resources.iter().map(|resource| resource.key(&root)).collect(),
                urls: self.urls.clone(),
            },
            signs: resources.iter().flat_map(|resource| self.signs(resource)).collect(),
        }
    }

    fn installed(&self, sign: Option<String>) -> Option<&Resource> {
        let sign = sign?;
        self.shard.resources.iter().find(|resource| self.signs(resource).contains(&sign))
    }

    fn too_late(&self, sign: Option<String>) -> Result<(), Error> {
        self.installed(sign).map_or(Ok(()), |resource| {
            let message = format!(
                "the CRD {resource} is installed already, and its objects would vanish; a shard has to be Ready before its CRDs are installed"
            );
            Err(halted(Reason::CRDInstalled, message))
        })
    }

    pub async fn admit(&mut self) -> Result<(), Error> {
        let wanted = self.wanted();
        let sign = self.main.decide(|state, gateways| wanted.admit(state, gateways)).await?;
        self.too_late(sign)
    }

    pub async fn add(&mut self) -> Result<(), Error> {
        let wanted = self.wanted();
        let sign = self.main.decide(|state, gateways| wanted.add(state, gateways)).await?;
        self.too_late(sign)
    }

    pub async fn remove(&mut self) -> Result<(), Error> {
        let (wanted, is_forced) = (self.wanted(), self.shard.is_forced());
        let sign = self.main.decide(|state, gateways| wanted.remove(state, gateways, is_forced)).await?;
        self.installed(sign).map_or(Ok(()), |resource| {
            let message =
                format!("the CRD {resource} is installed, and its objects are in this shard; delete the CRD first");
            Err(halted(Reason::HoldsData, message))
        })
    }
}
