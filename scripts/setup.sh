# shellcheck shell=bash
# Installs what the other scripts lack, and says so first. They source it from the top folder.

# need PACKAGE:PROOF... installs each Debian package whose proof, a command or a path, is missing.
need() {
    local missing=() entry sudo=()
    for entry in "$@"; do
        command -v "${entry#*:}" >/dev/null || [ -e "${entry#*:}" ] || missing+=("${entry%%:*}")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing with apt-get: ${missing[*]}" >&2
    [ "$(id -u)" = 0 ] || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
}

# need_gcc PREFIX DEBIAN_ARCH installs a C compiler and library for one target.
need_gcc() {
    if [ "$(dpkg --print-architecture)" = "$2" ]; then
        need "g++:$1-g++"
    else
        need "g++-$1:$1-g++" "libc6-dev-$2-cross:/usr/$1/include/stdio.h"
    fi
}

# Where a standard library goes that rustup cannot supply.
sysroot=$PWD/target/cross/$(rustc --version | cut -d' ' -f2)

# need_rust TRIPLE installs Rust's standard library for a target.
need_rust() {
    [ ! -d "$(rustc --print target-libdir --target "$1")" ] || return 0
    [ ! -d "$sysroot/lib/rustlib/$1" ] || return 0
    echo "Installing Rust's standard library for $1" >&2
    rustup target add "$1" || build_standard_library "$1"
}

# cross_test TRIPLE OPTION... builds tests of the library for a target, and runs them under QEMU.
# They run one at a time, since QEMU's /proc/self/maps is wrong while another thread changes a mapping.
cross_test() {
    local triple=$1 prefix=${1/-unknown/} qemu=qemu-${1%%-*} flags=
    shift
    [ ! -d "$sysroot/lib/rustlib/$triple" ] || flags="\"--sysroot\", \"$sysroot\""
    RUST_TEST_THREADS=1 QEMU_LD_PREFIX=/usr/$prefix \
        cargo test --locked --release --target "$triple" --package powerlift --all-features \
        --config "target.$triple.linker = \"$prefix-gcc\"" \
        --config "target.$triple.runner = \"${qemu/powerpc/ppc}\"" \
        --config "target.$triple.rustflags = [$flags]" "$@"
}

# For a target whose library rustup cannot download: builds it from its source.
build_standard_library() {
    local triple=$1
    echo "rustup has no $triple here, so building the library in $sysroot" >&2
    rustup component add rust-src
    RUSTC_BOOTSTRAP=1 RUSTFLAGS="-Zforce-unstable-if-unmarked -Cembed-bitcode=yes" \
        cargo build --quiet --locked --release --target "$triple" --target-dir "$sysroot/build" \
        --features backtrace,panic-unwind \
        --config "target.$triple.linker = \"${triple/-unknown/}-gcc\"" \
        --manifest-path "$(rustc --print sysroot)/lib/rustlib/src/rust/library/sysroot/Cargo.toml"
    mkdir -p "$sysroot/lib/rustlib/$triple/lib"
    cp "$sysroot/build/$triple"/release/build/*/*/out/*.{rlib,rmeta} "$sysroot/lib/rustlib/$triple/lib"
}
