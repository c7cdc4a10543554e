#!/usr/bin/env bash
# Runs a script with the build environment's Python, which has the safetensors library.
exec "$PYTHON" -I "$@"
