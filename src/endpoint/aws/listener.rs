//! The TCP listener that joins the balancer to the target group.

use aws_sdk_elasticloadbalancingv2::types::{Action, ActionTypeEnum, Listener, ProtocolEnum};
use tracing::info;

use super::Nlb;
use super::balancer::Balancer;
use super::caller::{all_pages, elb};
use super::target_group::Group;
use crate::domain::ports;
use crate::endpoint::Error;

impl Nlb<'_> {
    pub(super) async fn ensure_listener(&self, balancer: &Balancer, group: &Group) -> Result<(), Error> {
        let client = &self.caller.aws.elb;
        let listeners = all_pages(|marker| async move {
            let request = client.describe_listeners().load_balancer_arn(&balancer.arn);
            elb!(self, "DescribeListeners", request.set_marker(marker)).map(|page| (page.listeners, page.next_marker))
        })
        .await?;
        let port = i32::from(ports::CLIENT);
        let forward = Action::builder().r#type(ActionTypeEnum::Forward).target_group_arn(&group.arn).build();
        match listeners.iter().find(|listener| listener.port == Some(port)) {
            Some(listener) if passes_through_to(listener, group) => {}
            Some(listener) => {
                let request = client
                    .modify_listener()
                    .set_listener_arn(listener.listener_arn.clone())
                    .protocol(ProtocolEnum::Tcp)
                    .default_actions(forward);
                elb!(self, "ModifyListener", request)?;
                info!(balancer = %self.name, "restored the listener");
            }
            None => {
                let request = client
                    .create_listener()
                    .load_balancer_arn(&balancer.arn)
                    .protocol(ProtocolEnum::Tcp)
                    .port(port)
                    .default_actions(forward)
                    .set_tags(Some(self.tags()));
                elb!(self, "CreateListener", request)?;
                info!(balancer = %self.name, "created the listener");
            }
        }
        Ok(())
    }
}

fn passes_through_to(listener: &Listener, group: &Group) -> bool {
    let [action] = listener.default_actions() else {
        return false;
    };
    // AWS names the group in the action, in its forward configuration, or in both.
    let weighted = action.forward_config().map(|forward| forward.target_groups());
    let weighted = weighted.unwrap_or_default().iter().filter_map(|entry| entry.target_group_arn());
    let arns: Vec<_> = weighted.chain(action.target_group_arn()).collect();
    listener.protocol == Some(ProtocolEnum::Tcp)
        && action.r#type == Some(ActionTypeEnum::Forward)
        && !arns.is_empty()
        && arns.iter().all(|arn| *arn == group.arn)
}
