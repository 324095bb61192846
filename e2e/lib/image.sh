# shellcheck shell=bash
# The machine image: the lab's own files, as a layer over the Debian root file system.

IMAGE_LAYER=$LAB_DIR/image

# These would touch the host's kernel, or only spend time.
MASKED_UNITS=(
  systemd-{sysctl,modules-load,binfmt,pstore,networkd,networkd-wait-online}.service
  {console-getty,e2scrub_reap}.service timers.target
  proc-sys-fs-binfmt_misc.automount sys-{kernel-{config,debug,tracing},fs-fuse-connections}.mount
)

write_image_layer() {
  local unit program
  cp -r "$LAB_CONFIG/machine" "$IMAGE_LAYER"
  chmod -R u=rwX,go=rX "$IMAGE_LAYER"
  for unit in "${MASKED_UNITS[@]}"; do ln -s /dev/null "$IMAGE_LAYER/etc/systemd/system/$unit"; done
  for program in kubectl kubelet; do ln -s "/opt/lab/kubernetes/$program" "$IMAGE_LAYER/usr/bin"; done
}
