#!/bin/sh
# Install the plugin of this clone, and its locked dependencies, into the Python environment in the folder $1.
set -eu
project="$(dirname "$0")/../.."
# -I keeps Python from importing modules from the current folder, which holds the pull request.
"$1/bin/python" -I -m pip install --quiet --no-deps --require-hashes --requirement "$project/requirements/archive.txt"
"$1/bin/python" -I -m pip install --quiet --no-deps --build-constraint "$project/requirements/dev.txt" "$project"
