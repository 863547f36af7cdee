#!/usr/bin/env bash
# Usage: compile-elsewhere.sh old-glibc|musl DIRECTORY
# Compiles the tracer in DIRECTORY against another C library's headers, with warnings as errors.
# Nothing is linked: this machine's libraries need this machine's C library.
set -euo pipefail
mkdir -p "$2/include"
work=$(realpath "$2")

# /usr/include would supply whatever the other C library lacks, so only these packages' headers do.
lend_headers() {
	dpkg-query --listfiles "$@" | sed 's|/x86_64-linux-gnu/|/|' |
		sed -n 's|^/usr/include/\([^/]*\).*|\1|p' | sort -u | while read -r name; do
		for place in /usr/include /usr/include/x86_64-linux-gnu; do
			[ ! -e "$place/$name" ] || ln -sfn "$place/$name" "$work/include/$name"
		done
	done
}

mapfile -t packages < <(awk '!/^#/ { print $2 }' packages/libraries.tsv)
lend_headers "${packages[@]}"
case $1 in
old-glibc)
	# The oldest glibc comes with the newest GCC, which finds its new warnings only when it optimizes.
	compiler=$work/toolchain/bin/x86_64-conda-linux-gnu-gcc
	[ -x "$compiler" ] || micromamba create --quiet --yes --prefix "$work/toolchain" \
		--channel conda-forge gcc_impl_linux-64=16 sysroot_linux-64=2.28
	optimization=-O2
	;;
musl)
	lend_headers linux-libc-dev
	compiler=musl-gcc
	optimization=-O0
	;;
*)
	echo "compile-elsewhere.sh knows old-glibc and musl, not $1." >&2
	exit 1
	;;
esac

export PKG_CONFIG_SYSTEM_INCLUDE_PATH=/usr/include:/usr/include/x86_64-linux-gnu
glib=GLIB_VERSION_2_68 # RHEL 9 has this one.
exec make -s --keep-going "-j$(nproc)" --assume-old=libraries "BUILD=$2" CI=true \
	"CC=$compiler -idirafter $work/include" "CFLAGS=$optimization -DGLIB_VERSION_MAX_ALLOWED=$glib \
	-DGLIB_VERSION_MIN_REQUIRED=$glib" "$2/tracer.a" "$2/tracer/command/main.o"
