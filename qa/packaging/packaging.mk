.PHONY: packages deb check-install

# What any target would install or unpack, all at once. PACKAGES='LINT DEMO' picks some lists.
PACKAGES ?= DEMO CHECK BENCH LINT FUZZ VM DEB INSTALL_TEST
DEB_PACKAGES := dpkg-dev
INSTALL_TEST_PACKAGES := debootstrap git util-linux
packages:
	@$(call need_packages,$(foreach list,$(PACKAGES),$($(list)_PACKAGES)))
	@$(if $(filter CHECK,$(PACKAGES)),$(SUBMAKE) unpacked)

# build/pcp-weave_VERSION-REVISION_ARCH.deb, for the Debian release that it is built on.
REVISION ?= 1
deb:
	@$(call need_packages,$(DEB_PACKAGES))
	@$(SUBMAKE) all
	@rm -rf $(BUILD)/deb
	@$(MAKE) --no-print-directory install PREFIX=/usr DESTDIR=$(abspath $(BUILD))/deb/root >/dev/null
	@qa/packaging/make-deb $(BUILD)/deb $(VERSION)-$(REVISION) $(BUILD)

# As root. It takes the last commit, and a quarter of an hour for each of SUITES.
SUITES ?= bookworm trixie sid
check-install:
	@$(call need_packages,$(INSTALL_TEST_PACKAGES))
	@set -e; for suite in $(SUITES); do qa/packaging/check-install $$suite; done
