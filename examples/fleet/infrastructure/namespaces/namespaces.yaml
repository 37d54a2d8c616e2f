apiVersion: v1
kind: Namespace
metadata:
  name: blog
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
