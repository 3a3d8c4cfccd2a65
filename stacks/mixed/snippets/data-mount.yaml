# The installed system mounts the array that the install boot made.
variant: flatcar
version: 1.1.0
systemd:
  units:
    - name: var-lib-data.mount
      enabled: true
      contents: |
        [Mount]
        What=/dev/disk/by-label/data
        Where=/var/lib/data
        Type=xfs

        [Install]
        RequiredBy=local-fs.target
