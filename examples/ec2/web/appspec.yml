version: 0.0
os: linux
files:
  - { source: site, destination: /srv/web }
  - { source: web.service, destination: /etc/systemd/system }
hooks:
  ApplicationStop:
    - { location: scripts/stop.sh, timeout: 60 }
  ApplicationStart:
    - { location: scripts/start.sh, timeout: 60 }
