# The linters. tools/lint installs them into .tools/lint.
channels: [conda-forge, nodefaults]
dependencies:
  - clang-tools 22.*
  - clang-22  # For its built-in headers.
  - buildifier
  - shellcheck
  - ruff 0.16.*
  - mypy 1.20.*
  - numpy  # These two for their types.
  - matplotlib-base
