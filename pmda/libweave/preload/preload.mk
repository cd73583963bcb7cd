PRELOAD := $(STAGE)/$(PRIVATE)/preload
CHECK_PACKAGES += libopenmpi-dev libmpich-dev mpich gfortran libamdhip64-5

WRAPPERS := $(addprefix $(PRELOAD)/,io.so malloc.so pthread.so mpi.so hip.so side.so)
WEAK_LIBRARY := $(STAGE)/$(PRIVATE)/libweave_weak.so
STAGED += $(WRAPPERS) $(WEAK_LIBRARY)

$(filter-out %/pthread.so %/side.so,$(WRAPPERS)): $(PRELOAD)/%.so: $(BUILD)/obj/pmda/libweave/preload/%.o
$(PRELOAD)/pthread.so: $(call objects_under,pmda/libweave/preload/pthread)
$(PRELOAD)/side.so: $(call objects_under,pmda/libweave/preload/side)
$(PRELOAD)/hip.so: pmda/libweave/preload/hip.map
$(PRELOAD)/mpi.so $(PRELOAD)/side.so: pmda/libweave/preload/unversioned.map $(WEAK_LIBRARY)
$(WRAPPERS): $(BUILD)/obj/pmda/libweave/preload/guard.o $(STAGE)/lib/libpcp_weave.so
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(LINK) -shared -o $@ $(filter %.o,$^) -ldl -Wl,--no-as-needed $(filter %.so,$^) \
		-Wl,-z,now,-rpath,'$$ORIGIN/../..:$$ORIGIN/..' \
		$(patsubst %,-Xlinker --version-script=%,$(filter %.map,$^))

$(WEAK_LIBRARY): $(BUILD)/obj/pmda/libweave/preload/weak.o
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(LINK) -shared -o $@ $^ -Wl,-z,now,-z,initfirst,-soname,$(@F)

# Each MPI has types of its own, so each gets a back end, named after the library that it is for.
# It makes no tail calls, since mpi.c tells its calls from Fortran's by where they return to.
MPI_SOURCES := $(wildcard pmda/libweave/preload/mpi/*.c)
mpi_library = $(shell objdump -p $$(pkg-config --variable=libdir $(1) 2>/dev/null)/$(2) 2>/dev/null | \
	awk '$$1 == "SONAME" { print $$2 }')

# $(call mpi_back_end,PACKAGE,SONAME)
define mpi_back_end
ifneq ($(2),)
STAGED += $(PRELOAD)/mpi/$(2)
$(PRELOAD)/mpi/$(2): $(MPI_SOURCES) $(wildcard pmda/libweave/preload/mpi/*.h) \
		pmda/libweave/weave.h pmda/libweave/api/wrappers.h $(STAGE)/lib/libpcp_weave.so
	@mkdir -p $$(@D)
	@echo "  LINK  $$@"
	@$$(LINK) $$(COMPILE_FLAGS) $(call package_cflags,$(1)) -fPIC -fvisibility=hidden \
		-fno-optimize-sibling-calls -shared -o $$@ \
		$$(filter %.c %.so,$$^) -Wl,-z,now,-rpath,'$$$$ORIGIN/../../..' $(call package_libs,$(1))
endif
endef
$(eval $(call mpi_back_end,ompi-c,$(call mpi_library,ompi-c,libmpi.so)))
$(eval $(call mpi_back_end,mpich,$(or $(call mpi_library,mpich,libmpich.so),$(call mpi_library,mpich,libmpi.so))))

ifeq ($(call package_libs,ompi-c),)
NOT_TIDIED += $(MPI_SOURCES)
endif
$(MPI_SOURCES:%.c=$(BUILD)/obj/%.o) $(MPI_SOURCES:%.c=$(BUILD)/tidy/%.ok): \
	EXTRA_CFLAGS += $(call package_cflags,ompi-c)

$(BUILD)/fuzz_symbols: $(BUILD)/obj/pmda/libweave/preload/pthread/symbols.o
$(BUILD)/fuzz_side_object: $(BUILD)/obj/pmda/libweave/preload/side/object.o
