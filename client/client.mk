# See base/spill.h.
CLIENT_LIBS += -Wl,--wrap=calloc,--wrap=reallocarray,--wrap=free,--undefined=__wrap_free

CLIENT_OBJECTS := $(call objects_under,client)
$(BUILD)/libclient.a: $(filter-out %/client/main.o,$(CLIENT_OBJECTS))

STAGED += $(STAGE)/bin/pmweave
$(STAGE)/bin/pmweave: $(CLIENT_OBJECTS) $(BUILD)/libmetrics.a
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(LINK) -o $@ $^ $(CLIENT_LIBS) $(METRICS_LIBS)
