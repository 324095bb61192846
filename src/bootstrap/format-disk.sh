# shellcheck shell=sh disable=SC2154 # The manager puts the variables in front.
# Ignition's own way would stop the boot over a disk that is missing or has another file system.
# Like this, the agent starts and says that the disk is not mounted.
for _ in $(seq 60); do [ -b "$device" ] || sleep 1; done
if [ -b "$device" ]; then
  blkid --probe "$device"
  # 2 means that it has found no file system, partition table or other signature.
  [ $? != 2 ] || "mkfs.$filesystem" -L etcd "$device"
fi
mkdir -p "$folder"
echo "$device $folder $filesystem $options 0 2" >>/etc/fstab
mount "$folder"
systemctl daemon-reload
