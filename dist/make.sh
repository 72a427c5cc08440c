#!/bin/sh
# Makes the archive, for `./dev dist`. The compiler and most libraries are conda-forge's, since
# those are built for an old glibc.
set -eu
arch=$(uname -m)
platform=linux-$(echo "$arch" | sed s/x86_64/64/)
tools=$PWD/build/tools/compiler
compiler=$tools/bin/$arch-conda-linux-gnu
libraries=$PWD/build/tools/libraries
top=$PWD/build/dist/archive/tpoold
notices=$top/share/doc/tpoold/notices

[ -e "$compiler-gcc" ] ||
    micromamba create -qy -p "$tools" -c conda-forge "gcc_$platform=16" "sysroot_$platform=2.28" patchelf
# The packages need more than these libraries of theirs do. Later builds of SQLite need ICU,
# and those of ncurses look for xterm in terminfo/78, where no system has it.
[ -e "$libraries/lib" ] || micromamba create -qy --no-deps --always-copy -p "$libraries" -c conda-forge \
    cloudpickle=3.1 jansson=2 libcap=2 libevent=2.1 libsqlite=3.50 libsystemd0=257 ncurses=6.4 util-linux=2

# conda-forge lacks these. Debian's libcsv and inih need only old functions of glibc.
(cd /usr/include && cp --parents csv.h ini.h bsd/sys/*.h systemd/*sd-*.h "$libraries/include")
cp -P "/usr/lib/$arch-linux-gnu"/libcsv.so* "/usr/lib/$arch-linux-gnu"/libinih.so* "$libraries/lib"
for package in inih:-linih libbsd: libsystemd:-l:libsystemd.so.0; do
    printf 'Name:\nDescription:\nVersion: 1\nLibs: %s\n' "${package#*:}" >"$libraries/lib/pkgconfig/${package%%:*}.pc"
done

[ -e build/dist/build.ninja ] || PKG_CONFIG_LIBDIR=$libraries/lib/pkgconfig CC=$compiler-gcc \
    CFLAGS="-isystem $libraries/include" LDFLAGS="-L$libraries/lib -Wl,-rpath-link,$libraries/lib" \
    meson setup build/dist --prefix / --datadir share --mandir share/man -Dstrip=true -Dstatic_client_libraries=false
meson setup --reconfigure build/dist
rm -rf "$top"
meson install -C build/dist --destdir "$top"
rm -r "${top:?}/lib" "$top/share/systemd" "$top/libexec/tpoold/end-jobs"

mkdir -p "$top/lib/tpoold" "$top/lib/python" "$notices"
for name in cap.so.2 csv.so.3 event_core-2.1.so.7 inih.so.1 jansson.so.4 ncursesw.so.6 smartcols.so.1 \
    sqlite3.so.0 systemd.so.0 tinfow.so.6; do
    "$compiler-strip" -o "$top/lib/tpoold/lib$name" "$libraries/lib/lib$name"
    # Paths that lead to this build, such as that of ncurses' terminals, are made to lead to /usr.
    FROM=$libraries perl -0777 -pi -e 's|\Q$ENV{FROM}\E([^\0]*)|pack "a" . length $&, "/usr$1"|ge' "$top/lib/tpoold/lib$name"
done
# Unlike a RUNPATH, an RPATH wins over the LD_LIBRARY_PATH of a user's modules.
# shellcheck disable=SC2016 # the loader expands $ORIGIN
{
    "$tools/bin/patchelf" --force-rpath --set-rpath '$ORIGIN/../lib/tpoold' "$top"/bin/*
    "$tools/bin/patchelf" --force-rpath --set-rpath '$ORIGIN/../../lib/tpoold' "$top"/libexec/tpoold/tpool*
}
cp -r src/python/tpool "$libraries/cloudpickle" "$top/lib/python"
find "$top" -name __pycache__ -prune -exec rm -r {} +
cp README.md "$top"

for record in "$libraries"/conda-meta/*.json; do
    name=$(jq -r .name "$record")
    # SQLite is in the public domain. The notice of util-linux is for its programs; Debian's follows.
    [ "$name" = libsqlite ] || [ "$name" = util-linux ] ||
        cp -r "$(jq -r .extracted_package_dir "$record")/info/licenses" "$notices/$name"
    jq -r '"\(.name) \(.version), build \(.build) of conda-forge: \(.license)"' "$record"
done >"$notices/README"
for name in libbsd-dev libcsv3 libinih1; do
    mkdir "$notices/$name"
    cp "/usr/share/doc/$name/copyright" "$notices/$name"
    dpkg-query -Wf '${Package} ${Version} of Debian\n' $name
done >>"$notices/README"
install -Dm644 /usr/share/doc/libsmartcols1/copyright "$notices/util-linux/copyright"
cp /usr/share/common-licenses/LGPL-2.1 "$notices"
cat >>"$notices/README" <<'END'

Of util-linux only libsmartcols is here, and of libbsd only the macros for lists and trees.
The libraries are in lib/tpoold, where you may replace them. These are under the LGPL, and
whoever passes this archive on must offer their source, at the versions above:

  libsmartcols  https://www.kernel.org/pub/linux/utils/util-linux/
  libsystemd    https://github.com/systemd/systemd
  libcsv        https://sourceforge.net/projects/libcsv/
END
tar -C build/dist/archive --owner 0 --group 0 -cf - tpoold | gzip -9n >"build/tpoold-linux-$arch.tar.gz"
