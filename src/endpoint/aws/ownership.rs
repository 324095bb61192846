//! Nothing is adopted, changed or deleted unless it carries this instance's ID.

use aws_sdk_elasticloadbalancingv2::types::Tag;

use super::session::{Session, elb};
use crate::endpoint::Error;

pub(super) const INSTANCE_TAG: &str = "etcd.cluster.x-k8s.io/instance";
const NAMESPACE_TAG: &str = "etcd.cluster.x-k8s.io/namespace";
const NAME_TAG: &str = "etcd.cluster.x-k8s.io/name";

/// What a look-up by name found.
pub(super) enum Found<T> {
    Nothing,
    Ours(T),
    /// Holds the message for the operator.
    Foreign(String),
}

impl<T> Found<T> {
    /// `instance` is the ID that the object carries, if any.
    pub(super) fn foreign(object: &str, instance: Option<&str>) -> Self {
        Self::Foreign(match instance {
            Some(instance) => format!(
                "{object} belongs to another EtcdCluster (instance {instance}), perhaps in another \
                 management cluster; restore that one's state Secret, use another DNS name, or \
                 delete the object if its etcd is gone for good"
            ),
            None => format!(
                "{object} exists and is not marked as this provider's; delete it or use another \
                 DNS name"
            ),
        })
    }

    pub(super) fn free_or_ours(self) -> Result<Option<T>, Error> {
        match self {
            Self::Foreign(message) => Err(Error::Foreign(message)),
            found => Ok(found.ours()),
        }
    }

    pub(super) fn ours(self) -> Option<T> {
        match self {
            Self::Ours(resource) => Some(resource),
            Self::Nothing | Self::Foreign(_) => None,
        }
    }
}

impl Session<'_> {
    pub(super) fn tags(&self) -> Vec<Tag> {
        let owner = &self.site.owner;
        [(INSTANCE_TAG, &owner.instance), (NAMESPACE_TAG, &owner.namespace), (NAME_TAG, &owner.name)]
            .map(|(key, value)| Tag::builder().key(key).value(value).build())
            .into()
    }

    /// Reads the tags on `arn` to tell whose `resource` is.
    ///
    /// The result of a creation needs this too: AWS answers with the existing resource if someone
    /// else has just made one with the same name and settings.
    pub(super) async fn identify<T>(&self, kind: &str, arn: &str, resource: T) -> Result<Found<T>, Error> {
        let request = self.aws.elb.describe_tags().resource_arns(arn);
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
            .find(|tag| tag.key() == Some(INSTANCE_TAG))
            .and_then(Tag::value);
        Ok(if instance == Some(self.site.owner.instance.as_str()) {
            Found::Ours(resource)
        } else {
            Found::foreign(&format!("{kind} {}", self.elb_object()), instance)
        })
    }
}
