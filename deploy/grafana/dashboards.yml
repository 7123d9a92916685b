apiVersion: 1
providers:
  - {name: hunch, type: file, options: {path: /etc/grafana/boards}}
