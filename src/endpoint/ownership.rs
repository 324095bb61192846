//! Nothing is adopted, changed or deleted unless it carries this instance's ID.

use jiff::Timestamp;

use super::{Error, Names};

/// The tag, or the label, that holds the ID.
pub(super) const INSTANCE_KEY: &str = "etcd.cluster.x-k8s.io/instance";
pub(super) const RECORD_TTL: u32 = 300;
/// Keeps the ownership record within the 255 characters of one TXT string.
const MAX_OWNER_TEXT: usize = 120;

impl Names {
    /// The name of the TXT record that says whose the names are. The CRD leaves room for it.
    pub(super) fn ownership_name(&self) -> String {
        format!("_capi-etcd-owner.{}", self.base)
    }

    /// The time makes each version unique, so a change built on an older reading cannot apply.
    pub(super) fn ownership_text(&self) -> String {
        let cluster = format!("{}/{}", self.owner.namespace, self.owner.name);
        format!("instance={},owner={cluster:.MAX_OWNER_TEXT$},written={}", self.owner.instance, Timestamp::now())
    }
}

pub(super) fn instance_in(ownership_text: &str) -> Option<&str> {
    ownership_text.split(',').find_map(|field| field.strip_prefix("instance="))
}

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
