#!/usr/bin/env bash
# Usage: in-debian.sh SUITE ROOT COMMAND...
# Runs COMMAND at the top of this tree, in a system of that Debian suite. The system is kept in the
# directory ROOT, and is first made from the Debian archive that this machine's apt uses.
set -euo pipefail
suite=$1
root=$(realpath --canonicalize-missing "$2")
shift 2

if [ "$EUID" != 0 ]; then
	echo "Only root can make and enter a Debian $suite system." >&2
	exit 1
fi

if [ ! -e "$root" ]; then
	# shellcheck disable=SC2016 # apt expands the field.
	archive=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
	if [ -z "$archive" ]; then
		echo "apt lists no Debian archive to make $suite from. Has 'apt-get update' run?" >&2
		exit 1
	fi
	# An interrupted run must leave nothing that looks finished, and no mount.
	rm -rf "$root.partial"
	mkdir -p "$root.partial"
	unshare --mount debootstrap --variant=minbase --force-check-gpg --include=make \
		"$suite" "$root.partial" "$archive" | sed -n '/^[EW]:/p'
	echo force-unsafe-io >"$root.partial/etc/dpkg/dpkg.cfg.d/disposable"
	mkdir "$root.partial"/{source,host}
	mv "$root.partial" "$root"
fi
cp /etc/hosts /etc/resolv.conf "$root/etc/"

# The kernel refuses user namespaces inside a chroot, and the tests need them: hence pivot_root.
# The mounts end with the command.
# shellcheck disable=SC2016 # The inner shell expands its arguments.
exec unshare --mount sh -ec '
	mount --bind "$0" "$0"
	mount --bind . "$0/source"
	for directory in dev proc sys; do mount --rbind "/$directory" "$0/$directory"; done
	cd "$0"
	pivot_root . host
	umount --lazy /host
	cd /source
	exec env -i PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 "$@"' "$root" "$@"
