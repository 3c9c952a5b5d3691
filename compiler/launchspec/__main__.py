from launchspec.cli.main import run

run()
