apiVersion: apps/v1
kind: Deployment
metadata:
  name: blog
spec:
  replicas: 2
  selector:
    matchLabels:
      app: blog
  template:
    metadata:
      labels:
        app: blog
    spec:
      imagePullSecrets:
        - name: registry
      containers:
        - name: app
          image: registry.example.test/blog:1.4.0
          ports:
            - containerPort: 8080
