# shellcheck shell=bash
# The Kubernetes programs. kubectl also serves as kustomize.

KUBERNETES_RELEASE=1.34.3
# For a cluster that is to be upgraded.
EARLIER_KUBERNETES_RELEASE=1.34.0
KUBERNETES_BIN=$CAPI_ETCD_CACHE/kubernetes
KUBERNETES_PROGRAMS=(kubectl kubeadm kubelet kube-apiserver kube-controller-manager kube-scheduler)

ensure_kubernetes() {
  once "$KUBERNETES_BIN" "$KUBERNETES_RELEASE ${KUBERNETES_PROGRAMS[*]}" \
    "Fetch Kubernetes $KUBERNETES_RELEASE" fetch_kubernetes
}

ensure_earlier_kubernetes() {
  KUBERNETES_RELEASE=$EARLIER_KUBERNETES_RELEASE KUBERNETES_BIN=$KUBERNETES_BIN-v$EARLIER_KUBERNETES_RELEASE ensure_kubernetes
}

fetch_kubernetes() {
  local conda
  rm -rf "$KUBERNETES_BIN"
  mkdir -p "$KUBERNETES_BIN"
  if conda=$(command -v micromamba || command -v mamba || command -v conda); then
    kubernetes_from_conda "$conda"
  else
    kubernetes_from_release
  fi
}

kubernetes_from_conda() {
  local conda=$1 prefix=$CAPI_ETCD_CACHE/conda program
  rm -rf "$prefix"
  CONDA_PKGS_DIRS=$prefix/packages "$conda" create --yes --quiet --prefix "$prefix/environment" \
    --override-channels --channel conda-forge kubernetes-{client,node,server}="$KUBERNETES_RELEASE" >&2
  for program in "${KUBERNETES_PROGRAMS[@]}"; do
    install "$prefix/environment/bin/$program" "$KUBERNETES_BIN"
  done
  rm -rf "$prefix"
}

kubernetes_from_release() {
  local program url
  for program in "${KUBERNETES_PROGRAMS[@]}"; do
    url=https://dl.k8s.io/release/v$KUBERNETES_RELEASE/bin/linux/$ARCH/$program
    download "$url" "$KUBERNETES_BIN/$program"
    chmod +x "$KUBERNETES_BIN/$program"
  done
}

kustomize() { "$KUBERNETES_BIN/kubectl" kustomize "$@"; }
