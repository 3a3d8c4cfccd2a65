# Runs in the install boot, while nothing uses the disks. It erases sdb and sdc at every install.
variant: flatcar
version: 1.1.0
storage:
  disks:
    - device: /dev/sdb
      wipe_table: true
      partitions: [{ number: 1, label: data-a }]
    - device: /dev/sdc
      wipe_table: true
      partitions: [{ number: 1, label: data-b }]
  raid:
    - name: data
      level: raid1
      devices: [/dev/disk/by-partlabel/data-a, /dev/disk/by-partlabel/data-b]
  filesystems:
    - device: /dev/md/data
      format: xfs
      label: data
      wipe_filesystem: true
