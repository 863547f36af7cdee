# These goals try the tree on other systems than this machine's. They need root.
test-systems: compile-old-glibc compile-musl test-debian-13

compile-old-glibc compile-musl: compile-%: libraries
	scripts/compile-elsewhere.sh $* $(BUILD)/$*

test-debian-13: $(AFTER_SETUP)
	scripts/in-debian.sh trixie $(BUILD)/debian-13 \
		make setup test BUILD=/var/tmp/build CI=$(CI) PYTEST_FLAGS="$(PYTEST_FLAGS)"

# Emulation is slow, so these are the attach tests alone, and a run here first builds their programs.
KERNEL_TESTS = BUILD=$(BUILD) $(PYTHON) -m pytest -q -m 'not full' \
	tests/test_attach.py tests/test_harmless.py -k '$(KERNEL_SELECTION)' $(PYTEST_FLAGS)
KERNEL_SELECTION = (test_attach or detach) and not (refuses or full_disk or closed_pipe or \
	sleeper or SIGINT or SIGTERM or SIGHUP or group or report_on_request)

test-kernels: test-kernel-bookworm test-kernel-trixie

test-kernel-bookworm test-kernel-trixie: test-kernel-%: test-this-kernel
	scripts/on-kernel.sh $* $(BUILD)/kernels/$* $(BUILD)/tests/cache \
		env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(KERNEL_TESTS)

test-this-kernel: $(TRACER)
	$(KERNEL_TESTS)

.PHONY: test-kernels test-kernel-bookworm test-kernel-trixie test-this-kernel
.PHONY: test-systems compile-old-glibc compile-musl test-debian-13
