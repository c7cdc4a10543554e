# shellcheck shell=bash
# Creates conda environments under .tools. Source it, then call ensure_environment.

micromamba_url=https://github.com/mamba-org/micromamba-releases/releases/download/2.3.3-0/micromamba-linux-64

# Prints the path of a conda client, fetching micromamba into the folder $1 if there is none.
conda_client() {
  local fetched=$1/micromamba url=${KVHAUL_MICROMAMBA_URL:-$micromamba_url}
  command -v micromamba || command -v mamba || command -v conda || {
    if [[ ! -x $fetched ]]; then
      curl --fail --silent --show-error --location --output "$fetched.part" "$url" || {
        echo "Cannot fetch $url. Install micromamba, or set KVHAUL_MICROMAMBA_URL." >&2
        return 1
      }
      chmod +x "$fetched.part"
      mv "$fetched.part" "$fetched"
    fi
    echo "$fetched"
  }
}

# ensure_environment FOLDER PINS [COMMAND...]: makes FOLDER hold the packages that the file PINS
# lists. COMMAND finishes an install.
ensure_environment() (
  set -euo pipefail
  local folder=$1 pins=$2 client
  mkdir -p "${folder%/*}"
  exec 9>"$folder.lock"
  flock 9
  # The copy of the pins is written last, so an interrupted install starts over.
  cmp -s "$pins" "$folder/pins.yml" && return
  client=$(conda_client "${folder%/*}")
  echo "Installing the tools of ${pins##*/} into $folder" >&2
  [[ ! -d $folder ]] || chmod -R u+w "$folder"
  rm -rf "$folder"
  "$client" env create --quiet --yes --prefix "$folder" --file "$pins" >&2
  "${@:3}"
  cp "$pins" "$folder/pins.yml"
)
