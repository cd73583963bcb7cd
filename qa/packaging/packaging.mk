.PHONY: deb check-install

# build/pcp-weave_VERSION-REVISION_ARCH.deb, for the Debian release that it is built on.
REVISION ?= 1
deb:
	@$(call need_packages,dpkg-dev)
	@$(SUBMAKE) all
	@rm -rf $(BUILD)/deb
	@$(MAKE) --no-print-directory install PREFIX=/usr DESTDIR=$(abspath $(BUILD))/deb/root >/dev/null
	@qa/packaging/make-deb $(BUILD)/deb $(VERSION)-$(REVISION) $(BUILD)

# As root. It takes the last commit, and a quarter of an hour for each of SUITES.
SUITES ?= bookworm trixie sid
check-install:
	@$(call need_packages,debootstrap git util-linux)
	@set -e; for suite in $(SUITES); do qa/packaging/check-install $$suite; done
