DEMO_PACKAGES += make python3

$(foreach script,$(wildcard client/demo/*.sh client/demo/*.py) client/demo/Makefile, \
	$(eval $(call stage_copy,$(PRIVATE)/demo/$(notdir $(script)),$(script))))

.PHONY: demo
demo:
	@$(call need_packages,$(DEMO_PACKAGES))
	@$(SUBMAKE) all
	@$(STAGE)/bin/pmweave demo
