kind: bundle
name: prod
version: 1.0
