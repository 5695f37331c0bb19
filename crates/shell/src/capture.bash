# shellcheck shell=bash disable=SC1090,SC1091,SC2317
# Reads the user's rc files as an interactive bash would, and appends its state to the file $1.
# $2 is the agent-only file. A record is four fields, each ended by NUL: kind, name, detail, text.
__runpen_out=$1 __runpen_agent=$2 __runpen_file=
set --
__runpen_known=$'\n'$(compgen -v)$'\n'
# shellcheck disable=SC2046
{ set -f; printf 'builtin\0%s\0\0\0' $(compgen -b -k); set +f; } >>"$__runpen_out"

alias() {
  {
    builtin printf 'origin\0%s\0\0' "$*"
    builtin printf '%s:0\n' "${BASH_SOURCE[@]:1}"
    builtin printf '\0'
  } >>"$__runpen_out"
  builtin alias "$@"
}
# `exec tmux` would take the state with it.
exec() { ((BASH_SUBSHELL == 0)) || builtin exec "$@"; }

# Its last argument keeps `$_` as it was.
__runpen_note() {
  [[ ${BASH_SOURCE[1]-} == "$__runpen_file" ]] && builtin return
  __runpen_file=${BASH_SOURCE[1]-}
  builtin printf 'read\0%s\0\0\0' "$__runpen_file" >>"$__runpen_out"
}

__runpen_exports() {
  builtin local __runpen_name IFS=$'\n'
  for __runpen_name in $(builtin compgen -e); do
    builtin printf '%s\0%s\0\0%s\0' "$1" "$__runpen_name" "${!__runpen_name-}"
  done
}

__runpen_dump() {
  builtin local __runpen_name IFS=$'\n'
  builtin printf 'options\0\0\0%s\0' "$BASHOPTS"
  builtin set -f +eux +o posix
  builtin shopt -u nocasematch
  builtin shopt -s extdebug
  for __runpen_name in "${!BASH_ALIASES[@]}"; do
    builtin printf 'alias\0%s\0\0%s\0' "$__runpen_name" "${BASH_ALIASES[$__runpen_name]}"
  done
  for __runpen_name in $(builtin compgen -A function); do
    builtin printf 'function\0%s\0' "$__runpen_name"
    builtin declare -F -- "$__runpen_name"
    builtin printf '\0'
    builtin declare -f -- "$__runpen_name"
    builtin printf '\0'
  done
  for __runpen_name in $(builtin compgen -v); do
    [[ $__runpen_known == *$'\n'"$__runpen_name"$'\n'* ]] && builtin continue
    builtin printf 'variable\0%s\0\0' "$__runpen_name"
    builtin declare -p -- "$__runpen_name"
    builtin printf '\0'
  done
  __runpen_exports export
  builtin printf 'end\0\0\0\0'
}

# One group, so that it is parsed before any rc can define an alias.
{
  set -T
  trap '__runpen_note "$_"' DEBUG
  [[ ! -r /etc/bash.bashrc ]] || builtin . /etc/bash.bashrc || :
  if [[ -r ~/.bashrc ]]; then
    builtin . ~/.bashrc || :
  elif [[ -r ~/.bash_profile ]]; then
    builtin . ~/.bash_profile || :
  fi
  __runpen_exports before >>"$__runpen_out" || :
  [[ -z $__runpen_agent ]] || builtin . "$__runpen_agent" || :
  builtin trap - DEBUG RETURN ERR
  builtin unset -f alias exec
  builtin unset HISTFILE
  __runpen_dump >>"$__runpen_out" || :
}
