#!/usr/bin/env bash
# Usage: on-kernel.sh SUITE DIRECTORY WRITABLE COMMAND...
# Runs COMMAND at the top of this tree, as root, under that Debian suite's kernel in qemu. The guest
# sees this machine's files, and may change only those in WRITABLE. The kernel is kept in DIRECTORY.
# Yama is on, and only a tracer may write to read-only memory; KERNEL_FLAGS and QEMU_FLAGS add more.
set -euo pipefail
suite=$1
directory=$(realpath --canonicalize-missing "$2")
writable=$(realpath "$3")
shift 3
PATH=$PATH:/usr/sbin

# apt gets lists of its own, and checks the suite's signatures as ever.
fetch_kernel() {
	local archive package work=$directory.partial
	# shellcheck disable=SC2016 # apt expands the field.
	archive=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
	rm -rf "$work"
	mkdir -p "$work"/lists/partial
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $archive $suite main" \
		>"$work/sources.list"
	local options=(-q -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=-
		-o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o Dir::State::status=/dev/null)
	apt-get "${options[@]}" update
	package=$(apt-cache "${options[@]}" depends linux-image-amd64 | awk '/Depends/ { print $2 }')
	(cd "$work" && apt-get "${options[@]}" download "$package")
	dpkg-deb --extract "$work"/*.deb "$work/files"
	[ -e "$work/files/lib" ] || ln -s usr/lib "$work/files/lib"
	local version=${package#linux-image-}
	depmod --basedir "$work/files" "$version"
	mkdir -p "$work"/kept/initramfs/modules
	cp "$work/files/boot/vmlinuz-$version" "$work/kept/vmlinuz"
	# The modules are numbered in the order in which they must be loaded.
	modprobe --dirname "$work/files" --set-version "$version" --show-depends --all \
		virtio_pci 9pnet_virtio 9p fuse | awk '/^insmod/ && !seen[$2]++ { print 10 + n++, $2 }' |
		while read -r number module; do
			xz --decompress --force --stdout "$module" >"$work/kept/initramfs/modules/$number.ko"
		done
	mv "$work/kept" "$directory"
	rm -rf "$work"
}

[ -e "$directory" ] || fetch_kernel

cp /bin/busybox "$directory/initramfs/"
printf 'cd %q && exec %s' "$PWD" "${*@Q}" >"$directory/initramfs/command"
# The kernel refuses user namespaces inside a chroot, and the tests need them: hence switch_root.
cat >"$directory/initramfs/init" <<EOF
#!/busybox sh
for module in /modules/*; do /busybox insmod \$module; done
/busybox mkdir -p /root
share() { /busybox mount -t 9p -o trans=virtio,cache=loose,msize=512000 "\$@"; }
share -r root /root
/busybox mount -t proc none /root/proc
/busybox mount -t sysfs none /root/sys
/busybox mount -t devtmpfs none /root/dev
/busybox mount -t tmpfs none /root/var/tmp
share writable /root${writable@Q}
/busybox ln -s /proc/self/fd /root/dev/fd
/busybox ip link set lo up
/busybox cp /command /root/var/tmp/
echo 1 >/root/proc/sys/kernel/yama/ptrace_scope
export PATH=/usr/sbin:/usr/bin:/sbin:/bin TMPDIR=/var/tmp
exec /busybox switch_root /root /bin/bash -c \
	'uname -r; bash /var/tmp/command 2>&1 | cat; echo "guest status \${PIPESTATUS[0]}"; busybox poweroff -f'
EOF
chmod +x "$directory/initramfs/init"
(cd "$directory/initramfs" && find . | cpio --quiet --create --format=newc) >"$directory/initrd"

# shellcheck disable=SC2086 # QEMU_FLAGS holds several words.
qemu-system-x86_64 -nodefaults -display none -serial stdio -no-reboot -cpu max -smp 2 -m 2G \
	-kernel "$directory/vmlinuz" -initrd "$directory/initrd" \
	-append "console=ttyS0 quiet panic=-1 mitigations=off proc_mem.force_override=ptrace ${KERNEL_FLAGS-}" \
	-virtfs local,path=/,mount_tag=root,security_model=none,multidevs=remap,readonly=on \
	-virtfs "local,path=$writable,mount_tag=writable,security_model=none" \
	${QEMU_FLAGS-} </dev/null | tee "$directory/log"
grep -q '^guest status 0' "$directory/log"
