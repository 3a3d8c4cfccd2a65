variant: flatcar
version: 1.1.0
storage:
  files:
    - path: /etc/sysctl.d/50-inotify.conf
      mode: 0644
      contents:
        inline: |
          fs.inotify.max_user_instances=1024
