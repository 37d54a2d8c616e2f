apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 2
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
    spec:
      imagePullSecrets:
        - name: registry
      containers:
        - name: app
          image: registry.example.test/shop:1.4.0
          ports:
            - containerPort: 8080
