# What writes to the rings, behind emit.h. The bash builtin links these too.
EMIT_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard pmda/libweave/*.c pmda/ring/*.c) \
	metrics/event/traceparent.c)
$(BUILD)/obj/pmda/libweave/%.o $(BUILD)/obj/pmda/ring/%.o $(BUILD)/obj/metrics/event/traceparent.o: \
	EXTRA_CFLAGS += -fPIC -fvisibility=hidden -fno-plt

LIBWEAVE_OBJECTS := $(EMIT_OBJECTS) $(call objects_under,pmda/libweave/api)
LIBWEAVE := $(STAGE)/lib/libpcp_weave.so
STAGED += $(LIBWEAVE).1 $(LIBWEAVE) $(STAGE)/lib/libpcp_weave.a \
	$(STAGE)/include/pcp/weave.h $(STAGE)/include/pcp/weave_field.h
TEMPLATES += lib/pkgconfig/libpcp_weave.pc=pmda/libweave/libpcp_weave.pc

# Bound at once, since the dynamic linker is not safe in a signal handler.
$(LIBWEAVE).1: $(LIBWEAVE_OBJECTS) pmda/libweave/libpcp_weave.map
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(LINK) -shared -o $@ $(filter %.o,$^) -Wl,-soname,$(@F),-z,nodelete,-z,now \
		-Wl,--version-script,$(filter %.map,$^)

$(LIBWEAVE): $(LIBWEAVE).1
	@ln -sf $(<F) $@

# One object with its internals made local, so that they cannot clash with a program's names.
$(STAGE)/lib/libpcp_weave.a: $(LIBWEAVE_OBJECTS)
	@mkdir -p $(@D)
	@$(LD) -r -o $(BUILD)/obj/libpcp_weave.o $^
	@objcopy --localize-hidden $(BUILD)/obj/libpcp_weave.o
	@rm -f $@
	@$(AR) rcs $@ $(BUILD)/obj/libpcp_weave.o

$(STAGE)/include/pcp/%.h: pmda/libweave/%.h
	@install -D -m 644 $< $@
