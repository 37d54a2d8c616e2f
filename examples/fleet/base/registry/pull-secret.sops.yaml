# The credentials are made up. The demo encrypts its copy of this file with a throwaway age key.
apiVersion: v1
kind: Secret
metadata:
  name: registry
type: kubernetes.io/dockerconfigjson
stringData:
  .dockerconfigjson: '{"auths": {"registry.example.test": {"username": "demo", "password": "not-a-real-password"}}}'
