apiVersion: example.test/v1
kind: SecretFetcher
metadata:
  name: app-secrets
argsOneLiner: shared password
