# shellcheck shell=bash
# Completion for shmq and shmq-VERB. The program itself says what fits.
_shmq() {
    local words=() word glue='' i
    # Bash cuts words at = and :, which belong to options and URLs.
    for ((i = 1; i <= COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if ((i > 1)) && [[ $glue || $word == [=:] ]]; then
            words[-1]+=$word
        else
            words+=("$word")
        fi
        glue=
        [[ $word != [=:] ]] || glue=yes
    done

    mapfile -t COMPREPLY < <("${1/#\~\//$HOME/}" --suggest "${words[@]}" 2>/dev/null)
    case ${COMPREPLY[0]-} in
    :files)
        COMPREPLY=()
        compopt -o default
        ;;
    :commands)
        mapfile -t COMPREPLY < <(compgen -c -- "$2")
        compopt -o filenames
        ;;
    *)
        COMPREPLY=("${COMPREPLY[@]%%$'\t'*}")
        ;;
    esac
}

complete -F _shmq shmq @commands@
