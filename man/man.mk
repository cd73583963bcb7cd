MAN_PAGES := $(sort $(wildcard man/*.[1-8]))
TEMPLATES += $(foreach page,$(MAN_PAGES), \
	share/man/man$(subst .,,$(suffix $(page)))/$(notdir $(page))=$(page))
