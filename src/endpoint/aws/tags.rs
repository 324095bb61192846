//! The tags that say whose a balancer or a target group is.

use aws_sdk_elasticloadbalancingv2::types::Tag;

use super::Nlb;
use super::caller::elb;
use crate::endpoint::Error;
use crate::endpoint::ownership::{Found, INSTANCE_KEY};

const NAMESPACE_TAG: &str = "etcd.cluster.x-k8s.io/namespace";
const NAME_TAG: &str = "etcd.cluster.x-k8s.io/name";

impl Nlb<'_> {
    pub(super) fn tags(&self) -> Vec<Tag> {
        let owner = self.owner;
        let ours = [(INSTANCE_KEY, &owner.instance), (NAMESPACE_TAG, &owner.namespace), (NAME_TAG, &owner.name)];
        let users = self.users_tags.iter().map(|(key, value)| (key.as_str(), value));
        let users = users.filter(|(key, _)| ours.iter().all(|(taken, _)| taken != key));
        ours.into_iter().chain(users).map(|(key, value)| Tag::builder().key(key).value(value).build()).collect()
    }

    /// Reads the tags on `arn` to tell whose `resource` is.
    ///
    /// The result of a creation needs this too: AWS answers with the existing resource if someone
    /// else has just made one with the same name and settings.
    pub(super) async fn identify<T>(&self, kind: &str, arn: &str, resource: T) -> Result<Found<T>, Error> {
        let request = self.caller.aws.elb.describe_tags().resource_arns(arn);
        let answer = match elb!(self, "DescribeTags", request) {
            Err(gone) if gone.is("LoadBalancerNotFound") || gone.is("TargetGroupNotFound") => {
                return Ok(Found::Nothing);
            }
            answer => answer?,
        };
        let instance = answer
            .tag_descriptions()
            .iter()
            .flat_map(|description| description.tags())
            .find(|tag| tag.key() == Some(INSTANCE_KEY))
            .and_then(Tag::value);
        Ok(if instance == Some(self.owner.instance.as_str()) {
            Found::Ours(resource)
        } else {
            Found::foreign(&format!("{kind} {}", self.caller.object), instance)
        })
    }
}
