# shellcheck shell=bash
# shellcheck disable=SC2034 # The other files of the lab read these.
# Where things are: folders, addresses and ports. The exported ones also reach scenarios.

source "$REPO/hack/lib/kubernetes.sh"

LAB=$REPO/e2e/lab
LAB_CONFIG=$REPO/e2e/config
TOOLS=$CAPI_ETCD_CACHE/tools

export LAB_DIR=$CAPI_ETCD_CACHE/lab
LOGS=$LAB_DIR/logs
PKI=$LAB_DIR/pki
MACHINES=$LAB_DIR/machines
TSIG_SECRET_FILE=$LAB_DIR/dns/tsig-secret

# Machines are on the link 10.77.0.0/17 and fd77::/64. Balancers are behind the gateway, in
# 10.77.128.0/17 and fd77:0:0:1::/64.
export LAB_IPV4=10.77.0.1 LAB_IPV6=fd77::1
MANAGER_IPV4=10.77.0.2
MANAGER_IPV6=fd77::2

DNS_PORT=53
AWS_PORT=4566
MIRROR_PORT=8080
MANAGER_HEALTH_PORT=9440
AGENT_PORT=2382

export LAB_DNS_ZONE=lab.internal LAB_DNS_SERVER=$LAB_IPV4:$DNS_PORT LAB_TSIG_NAME=lab
export LAB_KUBERNETES_VERSION=v$KUBERNETES_RELEASE LAB_EARLIER_KUBERNETES_VERSION=v$EARLIER_KUBERNETES_RELEASE
export LAB_MIRROR_URL=http://$LAB_IPV4:$MIRROR_PORT LAB_MIRROR_URL_IPV6="http://[$LAB_IPV6]:$MIRROR_PORT"

ETCD_MINORS=(3.5 3.6 3.7)
# Runs the management cluster and stacked control planes, and gives `run` its etcdctl.
DEFAULT_ETCD_MINOR=3.6
DEFAULT_ETCD=$TOOLS/etcd-$DEFAULT_ETCD_MINOR
# Lists those that the running lab has.
ETCD_MINORS_FILE=$LAB_DIR/etcd-minors

export PATH=$PATH:/usr/sbin:/sbin
