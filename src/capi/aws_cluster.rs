//! The defaults that CAPA's AWSCluster gives our balancer.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{items, text};

#[derive(Debug, Default, PartialEq)]
pub struct AwsCluster {
    pub region: Option<String>,
    pub vpc_id: Option<String>,
    pub subnet_ids: Vec<String>,
    pub security_group_ids: Vec<String>,
    pub tags: BTreeMap<String, String>,
}

impl AwsCluster {
    pub const KIND: &str = "AWSCluster";

    /// CAPA fills the network in steps, so nothing is taken before it is ready.
    pub fn read(object: &Value) -> Self {
        let (spec, status) = (&object["spec"], &object["status"]);
        if status["ready"] != true && status["initialization"]["provisioned"] != true {
            return Self::default();
        }
        let mut by_zone = BTreeMap::new();
        for subnet in items(&spec["network"]["subnets"]).filter(|subnet| is_for_machines(subnet)) {
            // In a managed VPC, `id` is only a name.
            if let Some(id) = text(&subnet["resourceID"]).or(text(&subnet["id"])) {
                by_zone.entry(text(&subnet["availabilityZone"])).or_insert(id);
            }
        }
        let group = &status["networkStatus"]["securityGroups"]["controlplane"]["id"];
        Self {
            region: text(&spec["region"]),
            vpc_id: text(&spec["network"]["vpc"]["id"]),
            subnet_ids: by_zone.into_values().collect(),
            security_group_ids: text(group).into_iter().collect(),
            tags: serde_json::from_value(spec["additionalTags"].clone()).unwrap_or_default(),
        }
    }
}

fn is_for_machines(subnet: &Value) -> bool {
    subnet["isPublic"] != true
        && text(&subnet["zoneType"]).is_none_or(|kind| kind == "availability-zone")
        && subnet["tags"]["sigs.k8s.io/cluster-api-provider-aws/association"] != "secondary"
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn one_private_subnet_for_each_ordinary_zone_is_taken_once_ready() {
        let secondary = json!({"sigs.k8s.io/cluster-api-provider-aws/association": "secondary"});
        let mut object = json!({
            "spec": {"region": "r", "additionalTags": {"team": "a"}, "network": {"vpc": {"id": "vpc-1"}, "subnets": [
                {"id": "name", "resourceID": "subnet-public", "availabilityZone": "a", "isPublic": true},
                {"id": "name", "resourceID": "subnet-pods", "availabilityZone": "a", "tags": secondary},
                {"id": "name", "resourceID": "subnet-a", "availabilityZone": "a", "isPublic": false},
                {"id": "name", "resourceID": "subnet-a2", "availabilityZone": "a"},
                {"id": "subnet-b", "availabilityZone": "b", "zoneType": "availability-zone"},
                {"id": "subnet-edge", "availabilityZone": "c", "zoneType": "local-zone"},
            ]}},
            "status": {"networkStatus": {"securityGroups": {"controlplane": {"id": "sg-1"}, "node": {"id": "sg-2"}}}},
        });
        assert_eq!(AwsCluster::read(&object), AwsCluster::default());
        object["status"]["ready"] = true.into();
        let expected = AwsCluster {
            region: Some("r".into()),
            vpc_id: Some("vpc-1".into()),
            subnet_ids: vec!["subnet-a".into(), "subnet-b".into()],
            security_group_ids: vec!["sg-1".into()],
            tags: [("team".into(), "a".into())].into(),
        };
        assert_eq!(AwsCluster::read(&object), expected);
    }
}
