repos:
  - repo: local
    hooks:
      - id: launchspec-check
        name: generated files match their specs
        entry: make --silent check
        language: system
        pass_filenames: false
        always_run: true
