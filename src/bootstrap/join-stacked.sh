# shellcheck shell=sh disable=SC2154 # The manager puts the variables in front.
# Starts this machine's stacked etcd member as kubeadm would, once the provider has added it as a learner.
# It fails until then, and systemd runs it again.
set -eu
cd /etc/capi-etcd/join
[ ! -e /etc/kubernetes/manifests/etcd.yaml ] || exit 0

url_at() { case $1 in *:*) echo "https://[$1]:2380" ;; *) echo "https://$1:2380" ;; esac }

# Sets members, one to a line, and the address of the one among them that waits for this machine.
find_own_member() {
  for peer in $peers; do
    members=$(curl --fail --silent --show-error --globoff --noproxy '*' --http1.1 --max-time 3 \
      --cacert ca.crt --cert client.pem "$peer/members") || continue
    members=$(echo "$members" | sed 's/},{/\n/g')
    for address in $(hostname -I); do
      if echo "$members" | grep -F "\"$(url_at "$address")\"" | grep -qv '"name"'; then return 0; fi
    done
  done
  echo "no member of the stacked etcd waits for this machine yet" >&2
  return 1
}
find_own_member

name=$(sed -n 's/.*--hostname-override=\([^ "]*\).*/\1/p' /var/lib/kubelet/kubeadm-flags.env)
[ -n "$name" ] || name=$(hostname | tr '[:upper:]' '[:lower:]')
own=$(url_at "$address")
cluster=$(echo "$members" | sed 's/.*"peerURLs":\["\([^"]*\)".*/\1/' |
  awk -v own="$own" -v name="$name" '{ printf "%s%s=%s", (NR > 1 ? "," : ""), ($0 == own ? name : "member-" NR), $0 }')
sed -e "s|@NAME@|$name|" -e "s|@ADDRESS@|$address|" -e "s|@CLUSTER@|$cluster|" kubeadm.template >kubeadm.yaml

install -D -m 644 ca.crt "$certificates/etcd/ca.crt"
install -m 600 ca.key "$certificates/etcd/ca.key"
for leaf in server peer healthcheck-client; do
  kubeadm init phase certs "etcd-$leaf" --config kubeadm.yaml
done
sync "$certificates"/etcd/*
kubeadm init phase etcd local --config kubeadm.yaml
sync /etc/kubernetes/manifests/etcd.yaml
