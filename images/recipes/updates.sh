#!/bin/bash
# Usage: updates.sh PACKAGES
# PACKAGES is a list that another recipe has made: a suite of Debian's, and then a name and a
# version on each line. Prints `update NAME VERSION NEWER` for each that the mirror has a newer of.
set -euo pipefail
export LC_ALL=C
# shellcheck source=images/recipes/apt.sh
declare -F fetch_package_lists >/dev/null || source "$(dirname -- "$0")/apt.sh"

declare -A installed
{
  read -r suite
  while read -r name version; do installed[$name]=$version; done
} <"${1:?usage: updates.sh PACKAGES}"

enter_scratch_folder
fetch_package_lists "$suite"
newest_versions "${!installed[@]}" | sort | while read -r name newest; do
  version=${installed[$name]:-$newest}
  if [[ $newest != "$version" ]] && dpkg --compare-versions "$newest" gt "$version"; then
    echo "update $name $version $newest"
  fi
done
