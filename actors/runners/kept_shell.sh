# shellcheck shell=bash
# Prepares for one command of the kept shell named "$0": see docs/reference/api.md. What
# the shell keeps is a script in the guest's memory, so it follows steps and forks, and ends with a
# boot. AIRLOCK_SHELL_ENV has the names of the request's own variables.

read -ra __airlock_lent <<<"$AIRLOCK_SHELL_ENV"
unset AIRLOCK_SHELL AIRLOCK_SHELL_ENV
__airlock_folder=/dev/shm/airlock-shells-$UID
[[ -d $__airlock_folder ]] || command -p mkdir -pm 700 "$__airlock_folder"
if [[ ! -O $__airlock_folder || -L $__airlock_folder ]]; then
  echo "airlock: $__airlock_folder is not a folder of this user's own" >&2
  exit 125
fi
__airlock_file=$__airlock_folder/$0

# Only changes are kept, so the values of a request's `env` are not.
declare -A __airlock_given __airlock_hidden
for __airlock_name in $(compgen -v); do
  __airlock_given[$__airlock_name]=${!__airlock_name-}
done

__airlock_is_as_given() { [[ -v __airlock_given[$1] && ${__airlock_given[$1]} == "${!1-}" ]]; }

# It runs in a subshell.
__airlock_describe() {
  local __airlock_name __airlock_names IFS=$'\n'
  __airlock_names=$(compgen -v)
  printf '__airlock_cwd=%q\n' "$PWD"
  umask -p
  for __airlock_name in "${!__airlock_given[@]}"; do
    declare -p "$__airlock_name" &>/dev/null || echo "unset $__airlock_name"
  done
  for __airlock_name in $__airlock_names; do
    case $__airlock_name in
      _ | __airlock_* | BASH* | EPOCH* | FUNCNAME | HISTCMD | IFS | LINENO | PIPESTATUS) continue ;;
      DIRSTACK | PWD | RANDOM | SECONDS | SHELLOPTS | SRANDOM) continue ;;
    esac
    if __airlock_is_as_given "$__airlock_name"; then
      printf '%s' "${__airlock_hidden[$__airlock_name]-}"
    else
      declare -p "$__airlock_name"
    fi
  done
  # shellcheck disable=SC2046  # One name a line.
  unset -f trap $(compgen -A function __airlock_)
  declare -f
  alias -p
  shopt -p
}

__airlock_save() {
  set +eux
  (__airlock_describe) >|"$__airlock_file.$$" &&
    command -p mv -f "$__airlock_file.$$" "$__airlock_file"
  return "$1"
}

# The command's own trap for EXIT runs after the save, and not in its place.
trap() {
  local __airlock_words __airlock_saving='{ __airlock_save $? && :; } 2>/dev/null'
  # shellcheck disable=SC2064
  builtin trap "$@" || return
  ((BASHPID == $$)) || return 0
  eval "__airlock_words=($(builtin trap -p EXIT))"
  [[ ${__airlock_words[2]-} == "$__airlock_saving"* ]] ||
    builtin trap -- "$__airlock_saving"$'\n'"${__airlock_words[2]-}" EXIT
}

__airlock_cwd=$PWD
if [[ -e $__airlock_file ]]; then
  # A function may have been defined with it on, and be printed that way.
  shopt -s extglob
  # shellcheck disable=SC1090
  source "$__airlock_file"
else
  shopt -s expand_aliases
fi
for __airlock_name in "${__airlock_lent[@]}"; do
  [[ -v __airlock_given[$__airlock_name] ]] || continue
  __airlock_pattern=$'\n'"declare -[^ ]+ $__airlock_name="
  if [[ -e $__airlock_file && $(<"$__airlock_file") =~ $__airlock_pattern ]]; then
    __airlock_hidden[$__airlock_name]=$(declare -p "$__airlock_name" 2>/dev/null)$'\n'
  fi
  export "$__airlock_name=${__airlock_given[$__airlock_name]}"
done
trap - EXIT
__airlock_oldpwd=${OLDPWD-}
if ! builtin cd -- "$__airlock_cwd" 2>/dev/null; then
  echo "airlock: the command was not run, since $__airlock_cwd is gone; the shell is in $PWD now" >&2
  exit 125
fi
OLDPWD=$__airlock_oldpwd
