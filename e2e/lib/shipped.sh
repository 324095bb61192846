# shellcheck shell=bash
# The product as users get it, for the scenarios `image` and `install-elsewhere`. Both builds may
# download, so they run before the scenario enters the lab's network.

STATIC_MANAGER=$TOOLS/static/$MANAGER
INSTALLED_CLI=$TOOLS/installed

# docs/guides/install.md exports it, but the lab's Deployment must name the image that `image` makes.
unset IMAGE

ensure_static_manager() {
  local folder=${LAB_BIN:-$LAB_DIR/bin}
  is_static "$folder/$MANAGER" || folder=$(stage "Build a static manager" "$REPO/hack/build-release" "$MANAGER")
  install -D "$folder/$MANAGER" "$STATIC_MANAGER"
}

ensure_installed_cli() {
  local commit
  commit=$(commit_checkout "$INSTALLED_CLI.git")
  once "$INSTALLED_CLI" "$commit" "cargo install --git" install_cli "file://$INSTALLED_CLI.git"
}

# Commits the files as they are now to a repository of the lab's, so that uncommitted work is tested
# too. The same files give the same commit, which is printed.
commit_checkout() (
  local who commit
  export GIT_CONFIG_GLOBAL=/dev/null
  for who in AUTHOR COMMITTER; do export "GIT_${who}_"{NAME=lab,EMAIL=lab@lab.internal,DATE='@0 +0000'}; done
  [[ -d $1 ]] || git init --quiet --bare --initial-branch=main "$1"
  export GIT_DIR=$1
  git -C "$REPO" --work-tree=. add --all
  commit=$(git commit-tree -m checkout "$(git write-tree)")
  git update-ref HEAD "$commit"
  echo "$commit"
)

# The command of docs/reference/cli.md. With --debug and the feature that the scenarios add, it shares the
# lab's build of the dependencies.
install_cli() {
  rm -rf "$INSTALLED_CLI"
  env --chdir="$REPO" hack/cargo install --locked --git "$1" cluster-api-provider-etcd \
    --bin clusterctl-etcd --bin kubectl-etcd --root "$INSTALLED_CLI" --debug --features tokio/test-util >&2
}
