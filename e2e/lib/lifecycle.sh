# shellcheck shell=bash
# Bringing the whole lab up and down.

# up [--minimal]: with the flag, it leaves out what only scenarios need.
up() {
  # shellcheck disable=SC2034 # setup.sh and manager.sh read it.
  [[ ${1:-} != --minimal ]] || ETCD_MINORS=("$DEFAULT_ETCD_MINOR") MINIMAL=1
  keep_root
  "$LAB" down
  setup build_product
  "$LAB" internal start_lab "$(product_folder)" "${ETCD_MINORS[@]}"
}

reload() {
  build_product
  stage "Restart the provider" "$LAB" internal redeploy_product "$(product_folder)"
}

require_lab() { is_running network || die "the lab is not up; start it with: e2e/lab up"; }

down() {
  local machines=("$MACHINES"/*)
  if is_running ""; then
    say "Stopping the lab in $LAB_DIR: its management cluster and ${#machines[@]} machines"
  fi
  [[ ! -f $CGROUP_HOMES ]] || stop_process ""
  rm -rf --one-file-system "$LAB_DIR"
}

# start_lab BINARIES ETCD_MINOR...
start_lab() {
  umask 022
  mkdir "$LAB_DIR" "$LAB_DIR"/{bin,run,shared} "$LOGS" "$MACHINES"
  printf '%s\n' "${@:2}" >"$ETCD_MINORS_FILE"
  cgroup_homes >"$CGROUP_HOMES"
  # A lab whose folder was deleted may still be running.
  stop_process ""
  delegate_cgroup ""
  ln -s "$KUBERNETES_BIN/kubectl" "$TOOLS/cluster-api/clusterctl" "$DEFAULT_ETCD"/etcd{ctl,utl} "$LAB_DIR/bin"
  ln -s "$TOOLS/porcupine/porcupine" "$STORAGE_TESTS/storage-tests" "$LAB_DIR/bin"
  write_rootfs_launchers "$LAB_DIR/bin"
  make_credentials
  start_network
  stage "Start the management cluster, DNS and AWS" \
    in_parallel start_management_cluster start_surroundings write_repositories
  start_lab_provider
  stage "clusterctl init --addon etcd" install_providers
  start_kube_controllers
  stage "Start Cluster API" start_cluster_api
  stage "Start the etcd provider" deploy_product "$1"
}

start_surroundings() {
  write_image_layer
  configure_dns
  start_dns
  fill_mirror
  start_mirror
  start_aws
}
