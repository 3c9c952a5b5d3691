from launchspec.commands.cli import run

run()
