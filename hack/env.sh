# shellcheck shell=bash
# Where downloads and builds go. One folder outside the checkout serves every clone.

[[ -n ${HOME:-} ]] || export HOME=~
export CAPI_ETCD_CACHE=${CAPI_ETCD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/capi-etcd}
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$CAPI_ETCD_CACHE/target}

# A fresh rustup is not on PATH until the next login.
if ! command -v cargo >/dev/null; then
  export PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
fi
