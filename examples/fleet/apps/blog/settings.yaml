apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  theme: light
  url: https://blog.${domain}
