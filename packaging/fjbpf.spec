# `cargo xtask package` lays the files out, and defines the fjbpf_ macros.
%define __os_install_post %{nil}
%define _build_id_links none
# Every version of rpm reads this compression.
%define _binary_payload w6.gzdio

Name: fjbpf
Version: %{fjbpf_version}
Release: 1
Summary: %{fjbpf_summary}
License: (MIT OR Apache-2.0) AND LGPL-2.1-or-later
AutoReqProv: no

%description
%{fjbpf_description}

# The service is neither enabled nor started: profiling a whole machine is its owner's choice.
%post
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
    systemctl try-restart fjbpf.service || true
fi

# The recordings in /var/lib/fjbpf stay.
%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl disable --now fjbpf.service || true
fi

%files
%defattr(-,root,root,-)
%config(noreplace) /etc/default/fjbpf
/usr/bin/fjbpf
/usr/lib/fjbpf
/usr/lib/systemd/system/fjbpf.service
/usr/share/bash-completion/completions/fjbpf
/usr/share/fish/vendor_completions.d/fjbpf.fish
/usr/share/zsh/site-functions/_fjbpf
%doc /usr/share/doc/fjbpf
%doc /usr/share/man/man1/*
