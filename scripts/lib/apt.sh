# shellcheck shell=bash
# Installs Debian's packages, or only unpacks them.

need_packages() {
    local package missing=()
    if ! command -v apt-get >/dev/null; then
        say "no apt here; assuming that these are installed, under whatever names: $*"
        return
    fi
    for package; do
        has_package "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing with apt: ${missing[*]}"
    apt_install "${missing[@]}"
}

# need_server PACKAGE [ADVICE]: Debian's package would start its server and enable it at boot. Its
# scripts do both through four commands, so dpkg gets a PATH on which those do nothing.
need_server() (
    command -v "$1" >/dev/null && return
    command -v apt-get >/dev/null || die "found no $1; ${2:-install it}"
    say "installing with apt: $1 (its service is neither started nor enabled)"
    inert=$(mktemp -d)
    trap 'rm -rf "$inert"' EXIT
    for name in invoke-rc.d update-rc.d deb-systemd-invoke deb-systemd-helper; do
        ln -s /bin/true "$inert/$name"
    done
    apt_install -o "DPkg::Path=$inert:/usr/sbin:/usr/bin:/sbin:/bin" "$1"
)

# unpack_package PACKAGE DIR [SUITE]: unpacks a package into DIR without installing it. It comes
# from the system's sources, or from another suite on the system's Debian mirror.
unpack_package() (
    package=$1 dir=$2 suite=${3:-}
    [[ -d $dir ]] && return
    say "unpacking $package${suite:+ from Debian $suite} into ${dir#"$ROOT"/}"
    enter_private_apt ${suite:+deb "$suite"}
    "${apt[@]}" download "$package" >&2
    mkdir -p "${dir%/*}"
    dpkg-deb -x ./*.deb "$dir.new"
    mv "$dir.new" "$dir"
)

# unpack_source PACKAGE DIR: the same for a package's source in this release, with Debian's patches applied.
unpack_source() (
    package=$1 dir=$2
    [[ -d $dir ]] && return
    need_packages dpkg-dev
    say "unpacking the source of $package into ${dir#"$ROOT"/}"
    enter_private_apt deb-src "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)"
    "${apt[@]}" source --download-only "$package" >&2
    mkdir -p "${dir%/*}"
    rm -rf "$dir.new"
    dpkg-source -q --extract --no-copy ./*.dsc "$dir.new" >&2
    mv "$dir.new" "$dir"
)

# enter_private_apt [TYPE SUITE]: moves this subshell to a scratch directory, and sets `apt` to an apt-get
# with package lists of its own. So it takes no root, and the system's apt learns nothing of the suite.
enter_private_apt() {
    local mirror
    work=$(scratch_dir)
    trap 'rm -rf "$work"' EXIT
    cd "$work" || exit
    mkdir -p lists/partial cache
    apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache"
        -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)")
    if (($#)); then
        # shellcheck disable=SC2016 # apt expands the field
        mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
        [[ $mirror ]] || die "apt knows no Debian mirror; run apt-get update"
        echo "$1 [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $2 main" >sources.list
        apt+=(-o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=- -o APT::Default-Release=)
    fi
    apt_update "${apt[@]}"
}

has_package() {
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

apt_install() {
    ((EUID == 0)) || command -v sudo >/dev/null || die "that takes root, and there is no sudo"
    apt_update as_root apt-get -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends \
        -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 "$@" >/dev/null
}

# apt_update APT-GET...: one dead source among the system's is no reason to give up.
apt_update() {
    "$@" update >&2 || say "some package lists could not be updated; going on with the rest"
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}
