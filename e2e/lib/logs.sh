# shellcheck shell=bash
# Saves what is needed to understand a failure. It takes what it can from a lab that is half down.

save_logs() {
  local out=$1 folder
  [[ -d $LOGS ]] || die "there is no lab to take logs from"
  mkdir -p "$out"
  cp -r "$LOGS/." "$out"
  save_objects "$out" || say "could not save every object of the management cluster"
  for folder in "$MACHINES"/*; do
    save_machine_logs "$folder/disk/var/log" "$out/machines/${folder##*/}" ||
      say "could not save every log of machine ${folder##*_}"
  done
  chown -R "${SUDO_UID:-0}:${SUDO_GID:-0}" --from 0 "$out"
}

save_objects() {
  local get=(kube get --all-namespaces --request-timeout 20s) kinds
  kinds=$("${get[@]}" customresourcedefinitions -o name | sed -n 's|.*/\(.*\.cluster\.x-k8s\.io\)$|\1|p' | paste -sd,) &&
    "${get[@]}" "$kinds" -o yaml >"$1/objects.yaml" &&
    "${get[@]}" secrets >"$1/secrets.txt" &&
    "${get[@]}" events --sort-by .metadata.creationTimestamp -o wide >"$1/events.txt"
}

# From the disk, so that it also works on a machine that is off or frozen.
save_machine_logs() {
  local from=$1 out=$2 file
  [[ -d $from/journal ]] || return 0
  mkdir -p "$out"
  for file in "$from"/{cloud-init,pod}*; do cp -r "$file" "$out"; done
  "$LAB_DIR/bin/journalctl" --directory "$from/journal" --no-pager --output short-iso-precise >"$out/journal.log"
}
