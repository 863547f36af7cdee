#!/usr/bin/env bash
# Usage: setup.sh [GOAL...]
# Installs the missing Debian packages that these make goals need; with no goal, those of `test`.
set -euo pipefail

wanted() {
	awk '!/^#/ { print $2 }' packages/libraries.tsv
	cat packages/build.txt
	for goal in "${@:-test}"; do
		case $goal in
		test | soak) cat packages/test.txt ;;
		fuzz) cat packages/sanitize.txt ;;
		test-sanitized) cat packages/{test,sanitize}.txt ;;
		test-all) cat packages/{test,sanitize,full}.txt ;;
		test-systems | test-debian-13 | compile-*) cat packages/systems.txt ;;
		test-kernel*) cat packages/{test,kernels}.txt ;;
		bench) cat packages/{test,full,bench}.txt ;;
		lint | format) cat packages/{test,lint}.txt ;;
		esac
	done
}

# A name may be a package, or be provided by one.
installed() {
	dpkg-query --show --showformat '${db:Status-Status} ${Package} ${Provides}\n' |
		sed -n 's/^installed //p' | tr -s ', ' '\n'
}

if ! command -v apt-get >/dev/null; then
	echo "make setup needs apt-get. packages/libraries.tsv names Fedora's and Arch's packages." >&2
	exit 1
fi

mapfile -t missing < <(comm -23 <(wanted "$@" | sort -u) <(installed | sort -u))
[ ${#missing[@]} -gt 0 ] || exit 0

echo "Installing ${missing[*]}"
as_root=(env DEBIAN_FRONTEND=noninteractive LC_ALL=C)
[ "$EUID" = 0 ] || as_root=(sudo "${as_root[@]}")

# A machine that has just booted often runs an apt of its own. DPkg::Lock::Timeout would wait for
# dpkg's lock only, not for those of the lists and the downloads.
apt_get() {
	local errors deadline=$((SECONDS + 900))
	until { errors=$("${as_root[@]}" apt-get "$@" 2>&1 >&3); } 3>&1; do
		if [[ $errors != *"Could not get lock"* ]] || ((SECONDS > deadline)); then
			echo "$errors" >&2
			return 1
		fi
		echo "Waiting for another package manager to finish"
		sleep 3
	done
	[ -z "$errors" ] || echo "$errors" >&2
}

apt_get update
apt_get install --yes --no-install-recommends "${missing[@]}"
