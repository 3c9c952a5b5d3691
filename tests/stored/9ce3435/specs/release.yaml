kind: bundle
name: k1
doc: The K1 launch files.
version: 1.0.0
launches: [D-kv6-*]
