# OTF2 is written only where its library, release 3 or later, is there at build time.
CHECK_PACKAGES += libopen-trace-format2-dev otf2-tools

OTF2_LIBS := $(shell pkg-config --libs 'otf2 >= 3' 2>/dev/null)
CLIENT_LIBS += $(OTF2_LIBS) -lm

$(BUILD)/obj/client/export/otf2.o $(BUILD)/tidy/client/export/otf2.ok: EXTRA_CFLAGS = \
	$(if $(OTF2_LIBS),-DHAVE_OTF2 $(call package_cflags,otf2))
# So that installing the library rebuilds it.
$(BUILD)/obj/client/export/otf2.o: $(BUILD)/otf2.libs
.PHONY: look-for-otf2
$(BUILD)/otf2.libs: look-for-otf2
	@mkdir -p $(@D)
	@echo '$(OTF2_LIBS)' | cmp -s - $@ || echo '$(OTF2_LIBS)' >$@

GENERATED += $(BUILD)/gen/view_counters.h
$(BUILD)/gen/view_counters.h: metrics/pcp/pmchart.view
	@mkdir -p $(@D)
	@sed -n 's/^\toptional-plot .* metric \([^ ]*\).*/"\1",/p' $< >$@
