MAN_PAGES := $(sort $(wildcard man/*.[1-8]))
TEMPLATES += $(foreach page,$(MAN_PAGES), \
	share/man/man$(subst .,,$(suffix $(page)))/$(notdir $(page))=$(page))

$(foreach page,$(wildcard man/*.md),$(eval $(call stage_copy,share/doc/weave/$(notdir $(page)),$(page))))
