$(eval $(call stage_copy,share/bash-completion/completions/pmweave,client/completion/pmweave.bash))
$(eval $(call stage_copy,share/zsh/site-functions/_pmweave,client/completion/_pmweave))
