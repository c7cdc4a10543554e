# The linters. tools/lint installs them into .tools/lint.
channels: [conda-forge, nodefaults]
dependencies:
  - clang-tools 21.*
  - clang-21
  - buildifier
  - shellcheck
