use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(JsonSchema, Clone, Debug, Default, Serialize, Deserialize)]
pub struct Network {
    /// The networks, such as 10.0.0.0/16, in which members reach each other and are reached by
    /// clients. By default any address of a machine will do that its peers can reach. After a
    /// change, members move one at a time, and only to an address that all the others reach.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub cidrs: Vec<Cidr>,
}

#[derive(JsonSchema, Clone, Debug, Serialize, Deserialize)]
#[schemars(inline, extend("x-kubernetes-validations" = [{
    "rule": "isCIDR(self)",
    "message": "give a network with its prefix length, such as 10.0.0.0/16 or fd00::/64",
}]))]
pub struct Cidr(#[schemars(length(max = 64))] pub String);

impl Network {
    pub fn cidrs(&self) -> Vec<ipnet::IpNet> {
        self.cidrs.iter().flat_map(|cidr| cidr.0.parse()).collect()
    }
}
