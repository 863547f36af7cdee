# These goals try the tree on other systems than this machine's. They need root.
test-systems: compile-old-glibc compile-musl test-debian-13

compile-old-glibc compile-musl: compile-%: libraries
	scripts/compile-elsewhere.sh $* $(BUILD)/$*

test-debian-13: $(AFTER_SETUP)
	scripts/in-debian.sh trixie $(BUILD)/debian-13 \
		make setup test BUILD=/var/tmp/build CI=$(CI) PYTEST_FLAGS="$(PYTEST_FLAGS)"

.PHONY: test-systems compile-old-glibc compile-musl test-debian-13
