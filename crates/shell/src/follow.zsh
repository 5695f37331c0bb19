\builtin emulate zsh +o xtrace +o errexit -c '__runpen_moved() {
  (( ZSH_SUBSHELL != __runpen_depth )) || \builtin print -rn -- "$PWD" >|$__runpen_folder
} 2>/dev/null'
chpwd_functions+=(__runpen_moved)
