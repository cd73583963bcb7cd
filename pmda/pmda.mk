BUILD_PACKAGES += libpcp-pmda3-dev
AGENT_LIBS += -lpcp_pmda

AGENT_OBJECTS := $(filter-out $(BUILD)/obj/pmda/libweave/%,$(call objects_under,pmda))
$(BUILD)/libagent.a: $(filter-out %/pmda/main.o,$(AGENT_OBJECTS))

STAGED += $(STAGE)/$(PRIVATE)/pmdaweave
$(STAGE)/$(PRIVATE)/pmdaweave: $(AGENT_OBJECTS) $(BUILD)/libmetrics.a
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(LINK) -o $@ $^ $(AGENT_LIBS) $(METRICS_LIBS)

$(foreach file,Install Remove system.sh weave.conf,$(eval $(call stage_copy,$(PRIVATE)/$(file),pmda/$(file))))
