apiVersion: v2
name: greeter
version: 1.0.0
kubeVersion: ">=1.34.0-0"
