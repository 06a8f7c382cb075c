//! Finds the container that a process is in, from the names that runtimes give their cgroups.

use fjbpf_model::event::Container;

use super::Handle;

const ID_DIGITS: usize = 64;
const UID_LENGTH: usize = 36;

impl Handle {
    pub fn container(&self) -> Option<Container> {
        self.read("cgroup").ok()?.lines().find_map(in_cgroup)
    }
}

/// Where containers nest, the innermost.
fn in_cgroup(path: &str) -> Option<Container> {
    let is_id = |word: &&str| word.len() == ID_DIGITS && word.chars().all(|c| c.is_ascii_hexdigit());
    // Podman and CRI-O name the cgroup of a container's monitor after it too.
    let names = || path.rsplit('/').filter(|name| !name.contains("conmon"));
    let id = names().flat_map(|name| name.split(['-', '.', ':'])).find(is_id)?;
    let uid = |name: &str| {
        let uid = name.rsplit_once("pod")?.1.get(..UID_LENGTH)?.replace('_', "-");
        let is_uid = uid.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
        (is_uid && uid.chars().all(|c| c == '-' || c.is_ascii_hexdigit())).then_some(uid)
    };
    Some(Container { id: id.into(), pod: names().find_map(uid) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtimes_names_give_the_container_and_the_pod() {
        let (id, uid) = ("3f".repeat(32), "6c1f0a52-9d1e-4b7a-8f53-0e2d7c9b41aa");
        for (path, pod) in [
            ("0::/system.slice/docker-ID.scope", None),
            ("4:cpu,cpuacct:/docker/ID", None),
            ("0::/machine.slice/libpod-ID.scope/container", None),
            ("0::/kubepods/burstable/podUID/ID", Some(uid)),
            ("0::/../../kubepods-besteffort.slice/kubepods-besteffort-podU_D.slice/crio-ID.scope", Some(uid)),
            ("0::/system.slice/containerd.service/kubepods-podU_D.slice:cri-containerd:ID", Some(uid)),
        ] {
            let path = path.replace("UID", uid).replace("U_D", &uid.replace('-', "_")).replace("ID", &id);
            assert_eq!(
                in_cgroup(&path),
                Some(Container { id: id.clone(), pod: pod.map(Into::into) }),
                "{path}"
            );
        }
        for path in ["0::/", "0::/system.slice/app.service", &format!("0::/libpod-conmon-{id}.scope")] {
            assert_eq!(in_cgroup(path), None);
        }
    }
}
