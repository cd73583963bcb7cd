# What writes to the rings, behind emit.h. The bash builtin links these too.
EMIT_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard pmda/libweave/*.c pmda/ring/*.c))
$(BUILD)/obj/pmda/libweave/%.o $(BUILD)/obj/pmda/ring/%.o: \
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

WRAPPERS := $(basename $(notdir $(wildcard pmda/libweave/preload/*.c)))
MPI_SOURCES := $(wildcard pmda/libweave/preload/mpi/*.c)
CHECK_PACKAGES += libopenmpi-dev
ifeq ($(call package_libs,ompi-c),)
NOT_TIDIED += $(MPI_SOURCES)
else
WRAPPERS += mpi
endif
STAGED += $(WRAPPERS:%=$(STAGE)/$(PRIVATE)/preload/%.so)
$(MPI_SOURCES:%.c=$(BUILD)/obj/%.o) $(MPI_SOURCES:%.c=$(BUILD)/tidy/%.ok): \
	EXTRA_CFLAGS += $(call package_cflags,ompi-c)

define link_wrapper
@mkdir -p $(@D)
@echo "  LINK  $@"
@$(LINK) -shared -o $@ $^ -Wl,-z,now,-rpath,'$$ORIGIN/../..' $(1)
endef

$(STAGE)/$(PRIVATE)/preload/%.so: $(BUILD)/obj/pmda/libweave/preload/%.o $(LIBWEAVE)
	$(call link_wrapper,-ldl)

$(STAGE)/$(PRIVATE)/preload/mpi.so: $(MPI_SOURCES:%.c=$(BUILD)/obj/%.o) $(LIBWEAVE)
	$(call link_wrapper,$(call package_libs,ompi-c))
