#compdef shmq @commands@
# Completion for shmq and shmq-VERB. The program itself says what fits.

local -a lines
lines=(${(f)"$(${(Q)${~words[1]}} --suggest "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)"})
compset -P 1 '--*='

case $lines[1] in
:files) _files ;;
:commands) _command_names -e ;;
*)
    lines=(${lines/$'\t'/:})
    _describe argument lines
    ;;
esac
