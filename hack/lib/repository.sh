# shellcheck shell=bash
# This provider as a clusterctl repository: what a release ships and what the lab installs.

# shellcheck source=hack/lib/kubernetes.sh
source "$REPO/hack/lib/kubernetes.sh"

provider_version() {
  sed -n '/^version = /{s/.*"\(.*\)"/v\1/p;q}' "$REPO/Cargo.toml"
}

# write_repository FOLDER
write_repository() {
  local folder
  folder=$1/addon-etcd/$(provider_version)
  mkdir -p "$folder"
  provider_components >"$folder/addon-components.yaml"
  cp "$REPO/config/metadata.yaml" "$REPO"/config/templates/cluster{-template,class-}*.yaml "$folder"
  sed "s|OWNER/REPOSITORY|${GITHUB_REPOSITORY:-&}|; s|^  version: .*|  version: $(provider_version)|" \
    "$REPO/config/gitops/addon-provider.yaml" >"$folder/addon-provider.yaml"
}

# IMAGE, if set, replaces the manager's image.
provider_components() {
  local edit=''
  [[ -z ${IMAGE:-} ]] || edit="s|^( *(- )?image: ).*capi-etcd-manager.*|\\1$IMAGE|"
  kustomize "$REPO/config/default" | sed -E "$edit"
}
