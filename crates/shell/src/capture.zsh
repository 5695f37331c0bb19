# Reads the user's rc files as an interactive zsh would, and appends its state to the file $1.
# $2 is the agent-only file. A record is four fields, each ended by NUL: kind, name, detail, text.
# All of this is parsed before any rc can define an alias.
__runpen_out=$1 __runpen_agent=$2 __runpen_file=
set --
zmodload zsh/parameter
__runpen_known=(${(k)parameters})
typeset -A __runpen_defaults=("${(@kv)options}")
__runpen_modules=(${(k)modules[(R)loaded]})
builtin printf 'builtin\0%s\0\0\0' ${(k)builtins} ${(k)reswords} >>$__runpen_out

alias() {
  builtin printf 'origin\0%s\0\0' "$*" >>|"$__runpen_out"
  builtin printf '%s\n' "${funcfiletrace[@]}" >>|"$__runpen_out"
  builtin printf '\0' >>|"$__runpen_out"
  builtin alias "$@"
}
# `exec tmux` would take the state with it.
exec() { (( ZSH_SUBSHELL == 0 )) || builtin exec "$@"; }

__runpen_exports() {
  builtin emulate -L zsh
  builtin local name
  for name in ${(k)parameters[(R)*export*]}; do
    builtin printf '%s\0%s\0\0%s\0' $1 $name "${(P)name}"
  done
}

__runpen_dump() {
  builtin local __runpen_name __runpen_in
  builtin local -a __runpen_options
  __runpen_options=("${(@kv)options[@]}")
  builtin emulate -LR zsh
  builtin setopt extendedglob no_aliases
  for __runpen_name __runpen_in in $__runpen_options; do
    [[ $__runpen_in == $__runpen_defaults[$__runpen_name] ]] ||
      builtin printf 'option\0%s\0%s\0\0' $__runpen_name $__runpen_in
  done
  (( ! $#aliases )) || builtin printf 'alias\0%s\0\0%s\0' "${(@kv)aliases}"
  (( ! $#galiases )) || builtin printf 'global\0%s\0\0%s\0' "${(@kv)galiases}"
  (( ! $#nameddirs )) || builtin printf 'folder\0%s\0\0%s\0' "${(@kv)nameddirs}"

  # A box has no file of the user's, so their own autoloaded functions are read now.
  for __runpen_in in ${fpath:#/usr/*}; do
    for __runpen_name in $__runpen_in/[^_]*(N-.:t); do
      (( ! $+functions[$__runpen_name] )) || builtin autoload +X -- $__runpen_name
    done
  done >/dev/null
  for __runpen_name in ${(k)functions_source[(R)[^/]*|/(^usr/*)]:#_*}; do
    builtin autoload +X -- $__runpen_name
  done >/dev/null
  for __runpen_name in ${(k)functions}; do
    builtin printf 'function\0%s\0%s\0' $__runpen_name "$functions_source[$__runpen_name]"
    builtin functions -- $__runpen_name
    builtin printf '\0'
  done

  for __runpen_name in ${${(k)parameters[(R)^*(special|export|local|undefined)*]}:|__runpen_known} fpath; do
    builtin printf 'variable\0%s\0\0' $__runpen_name
    [[ $parameters[$__runpen_name] != *hideval* ]] || builtin typeset -g +H -- $__runpen_name
    builtin typeset -p -- $__runpen_name
    builtin printf '\0'
  done
  for __runpen_name in ${${(k)modules[(R)loaded]}:|__runpen_modules}; do
    builtin printf 'module\0%s\0\0' $__runpen_name
    builtin zmodload -lF $__runpen_name
    builtin printf '\0'
  done
  builtin printf 'styles\0\0\0'
  builtin zstyle -L
  builtin printf '\0'
  __runpen_exports export
  builtin printf 'end\0\0\0\0'
}

setopt rcs
trap '[[ ${(%):-%x} == "$__runpen_file" ]] || { __runpen_file=${(%):-%x}; builtin printf "read\0%s\0\0\0" "$__runpen_file" >>|"$__runpen_out"; }' DEBUG
[[ ! -r ${ZDOTDIR:-$HOME}/.zshenv ]] || builtin . "${ZDOTDIR:-$HOME}/.zshenv" || :
builtin printf 'rc\0%s\0\0\0' "${ZDOTDIR:-$HOME}/.zshrc" >>|"$__runpen_out"
if [[ ! -o globalrcs ]]; then :
elif [[ -r /etc/zsh/zshrc ]]; then builtin . /etc/zsh/zshrc || :
elif [[ -r /etc/zshrc ]]; then builtin . /etc/zshrc || :
fi
[[ ! -r ${ZDOTDIR:-$HOME}/.zshrc ]] || builtin . "${ZDOTDIR:-$HOME}/.zshrc" || :
__runpen_exports before >>|"$__runpen_out" || :
[[ -z $__runpen_agent ]] || builtin . "$__runpen_agent" || :
builtin trap - DEBUG
builtin unfunction -m alias exec
__runpen_dump >>|"$__runpen_out" || :
